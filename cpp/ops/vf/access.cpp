// Pointers into tiles, address registers, and what all loads and stores share.
#include "ops/vf/access.h"

#include "engines/port.h"
#include "ops/vf/rules.h"
#include "support/integers.h"

namespace tilepipe::vf {
namespace {

using namespace param;

Operand offset_in_elements(const Call& call, const Operand& pointer, const Operand& offset) {
  if (!offset.is_list()) return offset;
  const std::vector<Operand>& items = offset.items();
  if (items.size() != 2 || !items[0].is_integer() || !items[1].is_integer())
    call.fail(Code::InvalidArgument, "needs one integer as its offset, or [row, column]");
  Builder& builder = call.builder;
  return builder.call("scalar.add", {builder.call("scalar.mul", {items[0], pointer.tile().shape.cols}), items[1]});
}

const Instruction* point_at_tile(Frame& frame, const Instruction* instruction) {
  const TileValue& tile = frame.tiles[operand<Slot>(frame, instruction, 1)];
  if (tile.declaration < 0)
    halt_at(frame, instruction, Code::UndefinedName,
            "a tile of this call has not been assigned on the path that led here");
  const Declaration& whole = frame.owner->module().declarations[tile.declaration];
  const Matrix part = frame.owner->matrix(op_of(instruction).args[0].tile(), tile);
  body_of(frame).ub = reinterpret_cast<uint8_t*>(Port(*frame.owner).ub(whole.end));
  operand<TilePointer>(frame, instruction, 0) = {part.address + bytes_of(part.dtype, part.index(0, 0)), whole.address,
                                                 whole.end, tile.declaration};
  return instruction + 1;
}

const Instruction* advance(Frame& frame, const Instruction* instruction) {
  TilePointer pointer = operand<TilePointer>(frame, instruction, 1);
  pointer.address = address_of(frame, {instruction, 1});
  operand<TilePointer>(frame, instruction, 0) = pointer;
  return instruction + 1;
}

const Instruction* step(Frame& frame, const Instruction* instruction) {
  operand<TilePointer>(frame, instruction, 0).address = address_of(frame, {instruction, 0});
  return instruction + 1;
}

// The index of the operand that is not an integer, in `pointer + n`, `n + pointer` or `pointer - n`.
int pointer_operand(const Call& call) {
  const int pointer = call[0].is_scalar() && call.op.def->variant > 0 ? 1 : 0;
  if (call[pointer].is_scalar() || !call[1 - pointer].is_integer())
    call.builder.fail(Code::TypeMismatch, "only a number of elements can be added to a tile or taken from it");
  return pointer;
}

// The variant is the sign.
Operand expand_pointer_sum(Call& call) {
  const int pointer = pointer_operand(call);
  const Operand count = call.builder.cast(call[1 - pointer], DType::Int64);
  return call.builder.call(call[pointer].is(Kind::Tile) ? "ir.shift_tile" : "ir.vf_advance",
                           {call[pointer], count, call.op.def->variant * width_of(call[pointer])});
}

void run_shift_tile(Exec& exec) {
  TileValue shifted = exec.tile(0);
  const int64_t size = info_of(Space::Vec).size;
  const int64_t address = saturating_add(shifted.address, saturating_mul(exec.integer(1), exec.integer(2)));
  if (address < 0 || address > size) {
    exec.report(Severity::Error, Code::OutOfBounds, cat("this offset from ", exec.name(0), " leads outside UB"));
  } else {
    shifted.address = address;
  }
  shifted.is_view = true;
  exec.values.tiles[exec.site.descriptor] = shifted;
  exec.set_result(exec.site.descriptor);
}

Operand expand_pointer_slice(Call& call) {
  const std::vector<Operand>& slices = call[1].items();
  if (slices.size() != 2 || slices[0].tag() != Operand::Tag::Slice || slices[1].tag() != Operand::Tag::Slice) {
    call.builder.fail(Code::InvalidOperation, "a vector function can slice a tile, but cannot read one element of it",
                      "write tile[r0:r1, c0:c1], or load the element with vf.load_align and LoadDist.BRC");
  }
  if (!call.tile(0).has_layout(Layout::ND))
    call.builder.fail(Code::Unsupported, "a vector function can slice only ND tiles", "slice it before the call");
  std::vector<Operand> corner;
  for (const Operand& slice : slices) {
    const std::vector<Operand>& parts = slice.items();
    if (!parts[2].is_none() && parts[2].known_integer() != 1)
      call.builder.fail(Code::Unsupported, "a slice cannot have a step");
    corner.push_back(parts[0].is_none() ? Operand(0) : parts[0]);
  }
  return call.builder.call("address.add", {call[0], offset_in_elements(call, call[0], corner)});
}

Operand expand_address_register(Call& call) {
  enum : uint8_t { kNumbers, kDType, kLoops };
  Builder& builder = call.builder;
  const std::vector<Operand>& numbers = call[kNumbers].items();
  const std::vector<Operand>& loops = call[kLoops].items();
  // August 2026 gives index, stride, index, stride. Later releases give a stride for each enclosing loop.
  const bool has_indices =
      numbers.size() % 2 == 0 && (numbers.size() > loops.size() ||
                                  !call.has_todays_meaning("`vf.create_addr_reg`, which took indices and strides"));
  const size_t axes = has_indices ? numbers.size() / 2 : numbers.size();
  if (axes < 1 || axes > 4) call.fail(Code::InvalidArgument, "needs strides for one to four loops");
  if (!has_indices && axes > loops.size())
    call.fail(Code::InvalidArgument, cat("has ", axes, " strides, but lies in ", loops.size(), " `for` loops"));
  Operand total = 0;
  for (size_t axis = 0; axis < axes; ++axis) {
    const Operand& index = has_indices ? numbers[2 * axis] : loops[loops.size() - axes + axis];
    const Operand& stride = numbers[has_indices ? 2 * axis + 1 : axis];
    total =
        builder.call("scalar.add", {total, builder.call("scalar.mul", {builder.cast(index, DType::Int64), stride})});
  }
  return builder.call("ir.vf_offset", {builder.call("scalar.mul", {total, width_of(call[kDType].as<DType>())})});
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  registry.add({.name = "ir.vf_point",
                .params = {tile("tile").in(Space::Vec)},
                .traits = Trait::Pure,
                .verify = [](Call& call) { call.returns({Kind::Address, call[0].dtype(), call.tile(0)}); },
                .decode = always<point_at_tile>});
  const std::vector moved{place("pointer"), integer("index").or_else(Kind::Offset), integer("scale")};
  registry.add({.name = "ir.vf_advance",
                .params = moved,
                .traits = {Trait::Pure, Trait::AdvancesPointer},
                .verify = [](Call& call) { call.returns(call[0].type()); },
                .decode = always<advance>});
  registry.add({.name = "ir.vf_step", .params = moved, .traits = Trait::MovesPointer, .decode = always<step>});
  registry.add({.name = "ir.shift_tile",
                .params = {tile("tile").in(Space::Vec), integer("index"), integer("scale")},
                .scopes = Scope::Kernel,
                .verify = [](Call& call) { call.returns(call[0].type()); },
                .run = run_shift_tile});
  auto add_sum = [&](std::string_view name, int sign) {
    add_operation(registry,
                  {.name = name,
                   .doc = "The place in UB that many elements away, for a vector function to load from or store to.",
                   .params = {anything("lhs"), anything("rhs")},
                   .scopes = {Scope::Kernel, Scope::VectorFunction},
                   .variant = sign,
                   .expand = expand_pointer_sum});
  };
  add_sum("tile.add", 1);
  add_sum("tile.sub", -1);
  add_sum("address.add", 1);
  add_sum("address.sub", -1);
  registry.add({.name = "address.getitem",
                .doc = "The place where a slice starts.",
                .params = {place(), anything("index")},
                .expand = expand_pointer_slice});
  registry.add({.name = "address.shape",
                .doc = "The rows and columns of its tile.",
                .params = {place()},
                .is_property = true,
                .expand = [](Call& call) -> Operand {
                  return std::vector<Operand>{call.tile(0).shape.rows, call.tile(0).shape.cols};
                }});
  registry.add({.name = "ir.vf_offset",
                .params = {integer("bytes")},
                .traits = Trait::Pure,
                .verify = [](Call& call) { call.returns({Kind::Offset}); },
                .decode = [](const Op& /*op*/) { return move_kernels().copy(1); }});
  add_operation(
      registry,
      {.name = "vf.create_addr_reg",
       .doc = "An offset for aligned loads and stores: the sum of each loop's iteration number times its stride.",
       .params = {integer("strides").variadic(), dtype("dtype").keyword().defaults_to(DType::FP32),
                  integers("loops").keyword().optional().supplied(Implicit::LoopCounters)},
       .expand = expand_address_register,
       .rules = {&kAddressIndices, &kAddressStrides}});
});

}  // namespace

Param place(std::string_view name) { return {name, Kind::Address}; }

Param copy_mode() {
  static const EnumDef kCopyMode{"DataCopyMode", {"NORM", "DATA_BLOCK_LOAD", "DATA_BLOCK_COPY"}};
  return choice("data_copy_mode", kCopyMode).defaults_to(CopyMode::Normal);
}

void add_access(Registry& registry, Role role, OpDef def) {
  def.params.insert(def.params.begin(), {{"pointer", Kind::Address, role},
                                         integer("index").or_else(Kind::Offset),
                                         integer("scale"),
                                         integer("number"),
                                         string("order"),
                                         string("registers")});
  registry.add(std::move(def));
}

Operand emit_access(const Call& call, std::string_view name, const Operand& pointer, const Operand& offset,
                    std::vector<Operand> own) {
  Operand index = offset.is_none() ? Operand(0) : offset_in_elements(call, pointer, offset);
  if (!index.is(Kind::Offset)) {
    if (!index.is_integer())
      call.fail(Code::TypeMismatch,
                cat("needs an integer or an address register as its offset, not ", index.describe()));
    index = call.builder.cast(index, DType::Int64);
  }
  const int scale = index.is(Kind::Offset) ? 1 : width_of(pointer);
  own.insert(own.begin(), {pointer, index, scale, 0, Operand::of_string({}), Operand::of_string({})});
  return call.builder.call(name, std::move(own));
}

void emit_step(const Call& call, const Operand& pointer, const Operand& count, int64_t unit_bytes) {
  if (count.is_none()) return;
  if (!count.is_integer()) call.fail(Code::TypeMismatch, cat("needs an integer to advance by, not ", count.describe()));
  if (count.known_integer() != 0)
    call.builder.call("ir.vf_step", {pointer, call.builder.cast(count, DType::Int64), unit_bytes});
}

void read_bytes(Frame& frame, Touch touch, int64_t address, void* to, int64_t bytes, int alignment) {
  if (admit(frame, touch, address, bytes, alignment)) {
    std::memcpy(to, body_of(frame).ub + address, bytes);
  } else {
    std::memset(to, static_cast<int>(kPoison), bytes);
  }
}

void write_bytes(Frame& frame, Touch touch, int64_t address, const void* from, int64_t bytes, int alignment) {
  if (!admit(frame, touch, address, bytes, alignment)) return;
  uint8_t* to = body_of(frame).ub + address;
  if (body_of(frame).trails != nullptr && !trail_of(frame, touch).has_changed)
    trail_of(frame, touch).has_changed = std::memcmp(to, from, bytes) != 0;
  std::memcpy(to, from, bytes);
}

}  // namespace tilepipe::vf
