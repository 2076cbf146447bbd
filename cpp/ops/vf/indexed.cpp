// Gathers and scatters: loads and stores whose addresses come from a register.
#include <algorithm>

#include "engines/vf/body.h"
#include "ops/vf/access.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

// The active lanes of a gather or a scatter. Each element takes a lane as wide as the wider of itself and its index.
template <class Element, class Index>
class ActiveElements {
 public:
  static constexpr int kWidth = sizeof(Element), kPitch = std::max(sizeof(Element), sizeof(Index));

  ActiveElements(Frame& frame, Touch touch, const Register& indices, const Mask& active) {
    const int64_t start = address_of(frame, touch);
    const auto& tile = operand<TilePointer>(frame, touch.instruction, touch.first);
    if (!static_cast<Body&>(frame).may_take_shortcuts() || start < 0 || start > tile.end || start % kWidth != 0) return;
    const int64_t lowest = -((start - tile.begin) / kWidth), room = (tile.end - start) / kWidth - lowest;
    bool is_outside = start < tile.begin;
    int count = 0;
    auto add = [&](int lane) {
      Index index;
      std::memcpy(&index, indices.bytes + lane * sizeof index, sizeof index);
      const auto number = static_cast<uint64_t>(static_cast<int64_t>(index));
      is_outside |= number - lowest >= static_cast<uint64_t>(room);
      addresses_[count] = static_cast<int32_t>(start + number * kWidth);
      lanes_[count++] = static_cast<uint8_t>(lane);
    };
    if (is_full<kPitch>(active)) {
      if (!add_all(indices, start, lowest, room)) is_outside = true;
      count = kRegisterBytes / kPitch;
    } else {
      for_each_active(active, kPitch, add);
    }
    count_ = is_outside ? 0 : count;
  }

  // Empty unless all are aligned and within their tile, and nothing watches.
  std::span<const int32_t> addresses() const { return {addresses_.data(), static_cast<size_t>(count_)}; }
  // Calls `visit(address, offset in the register)` for each.
  template <class Visit>
  void for_each(Visit visit) const {
    for (int i = 0, count = count_; i < count; ++i)
      visit(static_cast<size_t>(addresses_[i]), size_t{lanes_[i]} * kPitch);
  }
  // The element's bits of BodyFrame::stored.
  static unsigned marks_of(size_t address) { return ((1U << kWidth) - 1) << address % 8; }

 private:
  // In 32 bits and without a branch, so that the compiler takes several lanes at once.
  bool add_all(const Register& indices, int64_t start, int64_t lowest, int64_t room) {
    Index least = std::numeric_limits<Index>::max(), most = std::numeric_limits<Index>::min();
    for (int lane = 0; lane < kRegisterBytes / kPitch; ++lane) {
      Index index;
      std::memcpy(&index, indices.bytes + lane * sizeof index, sizeof index);
      least = std::min(least, index);
      most = std::max(most, index);
      addresses_[lane] = static_cast<int32_t>(static_cast<uint32_t>(start) + static_cast<uint32_t>(index) * kWidth);
      lanes_[lane] = static_cast<uint8_t>(lane);
    }
    return std::cmp_greater_equal(least, lowest) && std::cmp_less(most, lowest + room);
  }

  std::array<int32_t, kRegisterBytes / kPitch> addresses_;
  std::array<uint8_t, kRegisterBytes / kPitch> lanes_;
  int count_ = 0;
};

const Instruction* gather_lanes(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const Touch touch{instruction, 1, false};
  const DType index_type = op.args[kOwn].dtype();
  const int width = width_of(op.args[kPointer]);
  const int pitch = std::max(width, width_of(index_type));
  const auto& indices = operand<Register>(frame, instruction, 1 + kAccessOperands);
  Register result{};
  for_each_active(operand<Mask>(frame, instruction, 2 + kAccessOperands), pitch, [&](int lane) {
    const int64_t address = advanced(address_of(frame, touch), get_lane(indices, lane, index_type), width);
    read_bytes(frame, touch, address, result.bytes + ptrdiff_t{lane} * pitch, width, width);
  });
  operand<Register>(frame, instruction, 0) = result;
  return after_load(frame, instruction);
}

template <class Element, class Index>
const Instruction* gather_quickly(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 1, false};
  Body& body = static_cast<Body&>(frame);
  const ActiveElements<Element, Index> elements(frame, touch,
                                                operand<Register>(frame, instruction, 1 + kAccessOperands),
                                                operand<Mask>(frame, instruction, 2 + kAccessOperands));
  unsigned is_remarkable = elements.addresses().empty() ? 1 : 0;
  if (body.trails != nullptr) {
    elements.for_each([&, flagged = body.flagged_units, stored = body.stored](size_t address, size_t /*offset*/) {
      is_remarkable |= flagged[address / kBlockBytes] | (stored[address / 8] & elements.marks_of(address));
    });
  }
  if (is_remarkable != 0) return gather_lanes(frame, instruction);
  if (body.trails != nullptr) body.scatter_trail(touch, elements.addresses(), sizeof(Element));
  Register& result = operand<Register>(frame, instruction, 0) = {};
  elements.for_each([&, ub = body.ub](size_t address, size_t offset) {
    std::memcpy(result.bytes + offset, ub + address, sizeof(Element));
  });
  return instruction + 1;
}

const Instruction* gather_blocks(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 1, false};
  const auto& offsets = operand<Register>(frame, instruction, 1 + kAccessOperands);
  Register result{};
  for (int block = 0; block < kBlocks; ++block) {
    if (!has_bit(operand<Mask>(frame, instruction, 2 + kAccessOperands), 4 * block)) continue;
    read_bytes(frame, touch, static_cast<int64_t>(address_of(frame, touch) + get_lane(offsets, block, DType::UInt32)),
               result.bytes + ptrdiff_t{block} * kBlockBytes, kBlockBytes, kBlockBytes);
  }
  operand<Register>(frame, instruction, 0) = result;
  return after_load(frame, instruction);
}

Operand expand_gather(Call& call) {
  enum : uint8_t { kSource, kIndices, kMask, kMode };
  const bool takes_blocks = call[kMode].as<CopyMode>() != CopyMode::Normal;
  if (call[kSource].is(Kind::Register)) {
    if (!call[kMask].is_none() || takes_blocks)
      call.fail(Code::InvalidArgument, "from a register takes neither a mask nor `data_copy_mode`");
    require_alike(call, kSource, kIndices);
    return call.builder.call("ir.vf_permute", {call[kSource], call[kIndices]});
  }
  if (call[kMask].is_none()) call.fail(Code::InvalidArgument, "from a tile needs a mask");
  DType dtype = call[kSource].dtype();
  if (takes_blocks) {
    call.require_dtype(kIndices, {DType::UInt32, DType::Int32});
    return emit_access(call, "ir.vf_gather_blocks", call[kSource], {}, {call[kIndices], call[kMask], dtype});
  }
  if (width_of(call[kIndices]) < std::clamp(width_of(dtype), 2, 4))
    call.fail(Code::DTypeMismatch, cat("cannot index ", dtype, " elements with ", call[kIndices].dtype()));
  if (width_of(dtype) == 1) dtype = is_signed(dtype) ? DType::Int16 : DType::UInt16;
  return emit_access(call, "ir.vf_gather", call[kSource], {}, {call[kIndices], call[kMask], dtype});
}

constexpr int kSource = kAccessOperands;

// Of equal indices the last wins.
const Instruction* scatter(Frame& frame, const Instruction* instruction) {
  const Op& op = op_of(instruction);
  const Touch touch{instruction, 0, true};
  const DType index_type = op.args[kOwn + 2].dtype();
  const int width = width_of(op.args[kOwn]);
  const int pitch = std::max(width, width_of(index_type));
  const auto& indices = operand<Register>(frame, instruction, kSource + 2);
  const uint8_t* from = operand<Register>(frame, instruction, kSource).bytes;
  auto for_each_element = [&](auto visit) {
    for_each_active(operand<Mask>(frame, instruction, kSource + 1), pitch, [&](int lane) {
      visit(advanced(address_of(frame, touch), get_lane(indices, lane, index_type), width),
            from + ptrdiff_t{lane} * pitch);
    });
  };
  for_each_element(
      [&](int64_t address, const uint8_t* value) { write_bytes(frame, touch, address, value, width, width); });
  if (body_of(frame).trails == nullptr) return instruction + 1;
  // A lane whose value is no longer there has been overwritten by another.
  const auto& tile = operand<TilePointer>(frame, instruction, kPointer);
  for_each_element([&](int64_t address, const uint8_t* value) {
    if (address < tile.begin || address > tile.end - width ||
        std::memcmp(body_of(frame).ub + address, value, width) == 0)
      return;
    meet_flagged(frame, instruction);
    if (frame.watchers > 0)
      frame.owner->audience().tell<&Observer::lanes_collided>(Topic::Registers, frame, Span::range(address, width));
  });
  return after_load(frame, instruction);
}

template <class Element, class Index>
const Instruction* scatter_quickly(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 0, true};
  Body& body = static_cast<Body&>(frame);
  const ActiveElements<Element, Index> elements(frame, touch, operand<Register>(frame, instruction, kSource + 2),
                                                operand<Mask>(frame, instruction, kSource + 1));
  if (elements.addresses().empty()) return scatter(frame, instruction);
  const uint8_t* from = operand<Register>(frame, instruction, kSource).bytes;
  uint8_t* ub = body.ub;
  auto differs = [&] {
    bool found = false;
    elements.for_each([&](size_t address, size_t offset) {
      found |= std::memcmp(ub + address, from + offset, sizeof(Element)) != 0;
    });
    return found;
  };
  if (body.trails != nullptr && !trail_of(frame, touch).has_changed) trail_of(frame, touch).has_changed = differs();
  elements.for_each([&](size_t address, size_t offset) { std::memcpy(ub + address, from + offset, sizeof(Element)); });
  if (body.trails == nullptr) return instruction + 1;
  elements.for_each([&, stored = body.stored](size_t address, size_t /*offset*/) {
    stored[address / 8] |= elements.marks_of(address);
  });
  const bool has_collided = body.scatter_trail(touch, elements.addresses(), sizeof(Element)) && differs();
  // Storing the lanes again changes nothing.
  return has_collided ? scatter(frame, instruction) : instruction + 1;
}

template <bool scatters>
Handler decode_indexed(const Op& op) {
  const DType element = op.args[scatters ? kOwn : int{kPointer}].dtype(),
              index = op.args[scatters ? kOwn + 2 : kOwn].dtype();
  return with_bits_type(element, [index]<class Element>(Element) {
    return with_bits_type(index, []<class Index>(Index) -> Handler {
      using Bits = std::make_unsigned_t<Element>;
      return scatters ? scatter_quickly<Bits, Index> : gather_quickly<Bits, Index>;
    });
  });
}

Operand expand_scatter(Call& call) {
  if (width_of(call[2]) < std::clamp(width_of(call[1]), 2, 4))
    call.fail(Code::DTypeMismatch, cat("cannot index ", call[1].dtype(), " elements with ", call[2].dtype()));
  return emit_access(call, "ir.vf_scatter", call[0], {}, {call[1], call[3], call[2]});
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  add_access(registry, Role::Read,
             {.name = "ir.vf_gather",
              .params = {reg("indices").steering(), mask(), dtype("dtype")},
              .cost = Cost::Indexed,
              .verify = returns_last_dtype,
              .decode = decode_indexed<false>});
  add_access(registry, Role::Read,
             {.name = "ir.vf_gather_blocks",
              .params = {reg("offsets").steering(), mask(), dtype("dtype")},
              .traits = Trait::IndexesBlocks,
              .verify = returns_last_dtype,
              .decode = always<gather_blocks>});
  add_operation(
      registry,
      {.name = "vf.gather",
       .doc = "The lanes of a register, or the elements or blocks of a tile, that the indices name.",
       .params = {place("src").or_else(Kind::Register), reg("index", kIntegers), mask().optional(), copy_mode()},
       .expand = expand_gather,
       .rules = {&kUnsignedIndices}});
  add_access(registry, Role::Write,
             {.name = "ir.vf_scatter",
              .params = {reg("src"), mask(), reg("indices").steering()},
              .cost = Cost::Indexed,
              .decode = decode_indexed<true>});
  add_operation(registry, {.name = "vf.scatter",
                           .doc = "Stores each active lane to the element that its index names.",
                           .params = {place(), reg("src"), reg("index", kIntegers), mask()},
                           .expand = expand_scatter,
                           .rules = {&kUnsignedIndices}});
});

}  // namespace
}  // namespace tilepipe::vf
