// Scalars that live together: the fields of structs, the items of arrays, and the fields of a tiling argument.
//
// A cell is a variable. An access whose place is known only while running lists every cell that it could reach, as
// rows of `width`, so that passes see what it uses and a body captures it.
#include <cstring>
#include <stdexcept>

#include "ir/builder.h"
#include "machine/exec.h"
#include "numerics/convert.h"
#include "ops/simt/crowds.h"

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
Slot poison_of(DType dtype) { return dtype == DType::Bool ? 1 : extend(~Slot{0}, dtype); }

const Instruction* poison(Frame& frame, const Instruction* instruction) {
  const Site& site = *instruction->site;
  const Slot bits = poison_of(site.leaves[0].dtype);
  for (int32_t leaf = 0; leaf < site.first_leaf[1]; ++leaf) frame.slots[site.slots[leaf]] = bits;
  return instruction + 1;
}

bool poison_in_crowd(simt::ThreadBlock& team, const Instruction& instruction) {
  const Site& site = *instruction.site;
  for (int32_t leaf = 0; leaf < site.first_leaf[1]; ++leaf)
    team.set_line(site.slots[leaf], poison_of(site.leaves[0].dtype));
  return true;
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

// The cell that each thread of a crowd names.
class ChosenCells {
 public:
  ChosenCells(simt::ThreadBlock& team, const Site& site)
      : rows_(team.lanes_of(site.slots[kRow], 0)),
        columns_(team.lanes_of(site.slots[kColumn], 1)),
        width_(team.columns[site.slots[kWidth]].first),
        cells_(std::span(site.slots)
                   .subspan(site.first_leaf[kCells], site.first_leaf[kCells + 1] - site.first_leaf[kCells])) {}

  bool is_uniform() const { return rows_.is_uniform && columns_.is_uniform; }
  // Its slot, or -1 if there is no such cell.
  int32_t operator()(int position) const {
    const Slot row = rows_[position], column = columns_[position];
    return column < width_ && row < cells_.size() && row * width_ < cells_.size() ? cells_[row * width_ + column] : -1;
  }

 private:
  simd::Lanes rows_, columns_;
  Slot width_;
  std::span<const int32_t> cells_;
};

bool get_cell_in_crowd(simt::ThreadBlock& team, const Instruction& instruction) {
  const ChosenCells cell_of(team, *instruction.site);
  if (!cell_of.is_uniform() || cell_of(0) < 0) return simt::choose_in_crowd(team, instruction, cell_of);
  team.copy(instruction.slot[0], cell_of(0));
  return true;
}

bool set_cell_in_crowd(simt::ThreadBlock& team, const Instruction& instruction) {
  const Site& site = *instruction.site;
  const ChosenCells cell_of(team, site);
  const int32_t value = site.slots[site.first_leaf[kValue]];
  if (cell_of.is_uniform() && cell_of(0) >= 0) {
    team.copy(cell_of(0), value);
    return true;
  }
  // A bad index halts the block, so it does not matter what the threads before it have changed.
  const Crowd crowd = team.crowd();
  for (int position = 0; position < crowd.count; ++position) {
    const int32_t cell = cell_of(position);
    if (cell < 0) return false;
    team.columns.lanes(cell)[crowd[position]] = team.columns[value][crowd[position]];
  }
  return true;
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
  registry.add({.name = "ir.poison_cells",
                .params = {cells},
                .traits = Trait::AssignsCells,
                .decode = always<poison>,
                .decode_crowd = always<poison_in_crowd>});
  registry.add({.name = "ir.get_cell",
                .params = {integer("row"), integer("column"), width, cells},
                .construct = Construct::GetCell,
                .scopes = kAnyScope,
                .verify = [](Call& call) { call.returns(call[kCells].items().at(0).type()); },
                .decode = always<get_cell>,
                .decode_crowd = always<get_cell_in_crowd>});
  registry.add({.name = "ir.set_cell",
                .params = {integer("row"), integer("column"), width, cells, scalar("value")},
                .construct = Construct::SetCell,
                .traits = Trait::AssignsCells,
                .verify = [](Call& call) { call.cast(kValue, call[kCells].items().at(0).dtype()); },
                .decode = always<set_cell>,
                .decode_crowd = always<set_cell_in_crowd>});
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
