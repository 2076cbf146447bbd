// Scalars that live together: the fields of structs, the items of arrays, and the fields of a tiling argument.
//
// A cell is a variable. An access whose place is known only while running lists every cell that it could reach, as
// rows of `width`, so that passes see what it uses and a body captures it.
#include <cstring>
#include <stdexcept>

#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using namespace param;

constexpr int64_t kMaxCells = 32768;

Operand expand_cells(Call& call) {
  const int64_t count = call[0].known_integer().value_or(0);
  if (count < 1 || count > kMaxCells)
    call.builder.fail(Code::Limit, cat("an array can have at most ", kMaxCells, " scalars"));
  Value model = call.builder.constant(call[1].as<DType>(), 0);
  std::vector<Operand> cells;
  cells.reserve(count);
  for (int64_t i = 0; i < count; ++i) cells.emplace_back(call.builder.variable_for({model}, ""));
  return cells;
}

// Sets every bit, which gives NaN or -1, so that code which reads a cell before writing it cannot pass by luck.
const Instruction* poison(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  const DType dtype = site.leaves[0].dtype;
  const Slot bits = dtype == DType::Bool ? 1 : is_signed(dtype) ? ~Slot{0} : ~Slot{0} >> (64 - bits_of(dtype));
  for (int32_t leaf = 0; leaf < site.first_leaf[1]; ++leaf) frame.slots[site.slots[leaf]] = bits;
  return instruction + 1;
}

enum : uint8_t { kRow, kColumn, kWidth, kCells, kValue };

Slot& chosen_cell(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  const Slot row = frame.slots[site.slots[kRow]];
  const Slot column = frame.slots[site.slots[kColumn]];
  const Slot width = frame.slots[site.slots[kWidth]];
  const Slot count = site.first_leaf[kCells + 1] - site.first_leaf[kCells];
  if (column >= width)
    halt_at(frame, instruction, Code::OutOfBounds, cat("index ", column, " is outside an array of ", width));
  if (row >= count || row * width >= count)
    halt_at(frame, instruction, Code::OutOfBounds, cat("index ", row, " is outside an array of ", count / width));
  return frame.slots[site.slots[site.first_leaf[kCells] + row * width + column]];
}

const Instruction* get_cell(Frame& frame, const Instruction* instruction) {
  frame.slots[instruction->slot[0]] = chosen_cell(frame, instruction);
  return instruction + 1;
}

const Instruction* set_cell(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  chosen_cell(frame, instruction) = frame.slots[site.slots[site.first_leaf[kValue]]];
  return instruction + 1;
}

// The host packs a tiling argument as one slot for each scalar.
const Instruction* unpack(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  const Argument& packed = frame.core->grid->arguments[Pointer::from_slot(frame.slots[site.slots[0]]).argument];
  if (packed.bytes != std::ssize(site.results) * int64_t{sizeof(Slot)})
    throw std::invalid_argument("a tiling argument does not match the program");
  for (size_t i = 0; i < site.results.size(); ++i)
    std::memcpy(&frame.slots[site.results[i]], packed.data + i * sizeof(Slot), sizeof(Slot));
  return instruction + 1;
}

const Family family(kOutsideVectorFunctions, [](Registry& registry) {
  const Param cells{"cells", Kind::List};
  const Param width = integer("width").constant();
  registry.add({.name = "ir.cells",
                .params = {integer("count").constant(), dtype("dtype").of(kScalarTypes)},
                .expand = expand_cells});
  registry.add({.name = "ir.poison_cells", .params = {cells}, .traits = Trait::AssignsCells, .decode = always<poison>});
  registry.add({.name = "ir.get_cell",
                .params = {integer("row"), integer("column"), width, cells},
                .construct = Construct::GetCell,
                .scopes = kAnyScope,
                .verify = [](Call& call) { call.returns(call[kCells].items().at(0).type()); },
                .decode = always<get_cell>});
  registry.add({.name = "ir.set_cell",
                .params = {integer("row"), integer("column"), width, cells, scalar("value")},
                .construct = Construct::SetCell,
                .traits = Trait::AssignsCells,
                .verify = [](Call& call) { call.cast(kValue, call[kCells].items().at(0).dtype()); },
                .decode = always<set_cell>});
  registry.add({.name = "ir.unpack",
                .params = {pointer("packed"), {"dtypes", Kind::List}},
                .verify =
                    [](Call& call) {
                      for (const Operand& item : call[1].items()) call.returns(Type::scalar(item.as<DType>()));
                    },
                .decode = always<unpack>});
});

}  // namespace
}  // namespace tilepipe
