#include "ops/vf/kernels/whole_registers.h"

namespace tilepipe::simd {
namespace {

template <int slots>
const Instruction* copy_slots(Frame& frame, const Instruction* instruction) {
  Slot* to = &operand<Slot>(frame, instruction, 0);
  const Slot* from = &operand<Slot>(frame, instruction, 1);
  if constexpr (slots * sizeof(Slot) == kRegisterBytes) {
    for_each_part([&](int part) { store(to + part * kVectorBytes / 8, load<U32>(from + part * kVectorBytes / 8)); });
  } else {
    for (int i = 0; i < slots; ++i) to[i] = from[i];
  }
  return instruction + 1;
}

Handler find_copy(int slots) {
  if (slots == slot_count(Kind::Register)) return copy_slots<slot_count(Kind::Register)>;
  if (slots == slot_count(Kind::Mask)) return copy_slots<slot_count(Kind::Mask)>;
  return slots == slot_count(Kind::Address) ? copy_slots<slot_count(Kind::Address)> : copy_slots<1>;
}

template <class T>
const Instruction* splat_scalar(Frame& frame, const Instruction* instruction) {
  fill_register(operand<Register>(frame, instruction, 0).bytes, static_cast<T>(operand<Slot>(frame, instruction, 1)));
  return instruction + 1;
}

template <class T>
const Instruction* select_lanes(Frame& frame, const Instruction* instruction) {
  auto& result = operand<Register>(frame, instruction, 0);
  const auto& a = operand<Register>(frame, instruction, 1);
  const auto& b = operand<Register>(frame, instruction, 2);
  const auto& mask = operand<Mask>(frame, instruction, 3);
  for_each_part([&](int part) {
    set_part(result, part,
             blend(active_lanes<T>(mask, part), part_of<Vector<T>>(a, part), part_of<Vector<T>>(b, part)));
  });
  return instruction + 1;
}

// Makes two registers, from `make(part)`, which gives that part of both. Reads all before it writes any.
template <class V, class Make>
inline void write_pair(Frame& frame, const Instruction* instruction, Make make) {
  V first[kParts];
  V second[kParts];
  for_each_part([&](int part) { make(part, first[part], second[part]); });
  auto& first_result = operand<Register>(frame, instruction, 0);
  auto& second_result = operand<Register>(frame, instruction, 1);
  for_each_part([&](int part) {
    set_part(first_result, part, first[part]);
    set_part(second_result, part, second[part]);
  });
}

template <class T>
inline void split_alternately(Frame& frame, const Instruction* instruction, const uint8_t* low, const uint8_t* high) {
  using V = Vector<T>;
  write_pair<V>(frame, instruction, [&](int part, V& even, V& odd) {
    const uint8_t* from = (part < kParts / 2 ? low : high) + part % (kParts / 2) * 2 * kVectorBytes;
    even = alternate<0>(load<V>(from), load<V>(from + kVectorBytes));
    odd = alternate<1>(load<V>(from), load<V>(from + kVectorBytes));
  });
}

template <class T>
const Instruction* de_interleave(Frame& frame, const Instruction* instruction) {
  split_alternately<T>(frame, instruction, operand<Register>(frame, instruction, 2).bytes,
                       operand<Register>(frame, instruction, 3).bytes);
  return instruction + 1;
}

template <class T>
const Instruction* interleave(Frame& frame, const Instruction* instruction) {
  using V = Vector<T>;
  const auto& a = operand<Register>(frame, instruction, 2);
  const auto& b = operand<Register>(frame, instruction, 3);
  auto zipped = [&](int part) {
    const V x = part_of<V>(a, part / 2);
    const V y = part_of<V>(b, part / 2);
    return part % 2 == 0 ? zip<0>(x, y) : zip<1>(x, y);
  };
  write_pair<V>(frame, instruction, [&](int part, V& low, V& high) {
    low = zipped(part);
    high = zipped(kParts + part);
  });
  return instruction + 1;
}

template <class Lanes, int layout, bool ties_away>
const Instruction* narrow(Frame& frame, const Instruction* instruction) {
  if (body_of(frame).saturates_floats) [[unlikely]]
    return convert_lanes(frame, instruction);
  auto& result = operand<Register>(frame, instruction, 0);
  const auto& source = operand<Register>(frame, instruction, 1);
  const auto& mask = operand<Mask>(frame, instruction, 2);
  narrow_register<Lanes, layout, ties_away>(result.bytes, source.bytes);
  return finish<uint32_t>(result, mask, instruction);
}

template <class Lanes, int layout>
const Instruction* widen(Frame& frame, const Instruction* instruction) {
  auto& result = operand<Register>(frame, instruction, 0);
  const auto& source = operand<Register>(frame, instruction, 1);
  const auto& mask = operand<Mask>(frame, instruction, 2);
  const uint64_t lanes =
      layout == 0 ? mask.lanes32 : even_bits(mask.lanes16[0] >> 1) | even_bits(mask.lanes16[1] >> 1) << 32;
  if (layout == 1 && lanes == 0) report_unreached_lanes(frame, instruction, 2);
  for_each_part([&](int part) {
    set_part(result, part, blend(lanes >> part * kFloatLanes, widen_part<Lanes, layout>(source.bytes, part), F32{}));
  });
  return instruction + 1;
}

Handler find_conversion(DType from, DType to, int layout, bool ties_away) {
  return by_conversion(from, to, layout, ties_away, [to]<class Lanes, int half, bool away>() -> Handler {
    return to == DType::FP32 ? widen<Lanes, half> : narrow<Lanes, half, away>;
  });
}

inline bool is_plain(Frame& frame, Touch touch, int64_t address, int64_t extent, int alignment) {
  const auto& pointer = operand<TilePointer>(frame, touch.instruction, touch.first);
  return address >= pointer.begin && address <= pointer.end - extent && (address & (alignment - 1)) == 0;
}

template <int bytes>
inline bool any_stored(const uint8_t* stored, int64_t address) {
  if constexpr (bytes <= 8) return (stored[address >> 3] >> (address & 7) & ((1 << bytes) - 1)) != 0;
  uint64_t found = 0;
#pragma GCC unroll 8
  for (int i = 0; i < bytes / 64; ++i) found |= load<uint64_t>(stored + (address >> 3) + 8 * i);
  return found != 0;
}

template <int bytes>
inline bool any_flagged(const uint8_t* units, int64_t address) {
  const uint8_t* first = units + (address >> 5);
  if constexpr (bytes <= kBlockBytes) return *first != 0;
  if constexpr (bytes == 2 * kBlockBytes) return load<uint16_t>(first) != 0;
  if constexpr (bytes == 4 * kBlockBytes) return load<uint32_t>(first) != 0;
  return (load<uint64_t>(first) | (bytes > kRegisterBytes ? load<uint64_t>(first + 8) : 0)) != 0;
}

alignas(64) constexpr struct Undefined {
  uint8_t bytes[2 * kRegisterBytes]{};
  constexpr Undefined() {
    for (uint8_t& byte : bytes) byte = 0xFF;
  }
} kUndefined;

template <int bytes>
[[gnu::always_inline]] inline const uint8_t* source_of(Frame& frame, const Instruction* instruction, int results = 1) {
  constexpr int kAlignment = bytes < kBlockBytes ? bytes : kBlockBytes;
  const BodyFrame& body = body_of(frame);
  const Touch touch{instruction, results, false};
  const int64_t address = address_of(frame, touch);
  if (!is_plain(frame, touch, address, bytes, kAlignment)) [[unlikely]]
    return admit(frame, touch, address, bytes, kAlignment) ? body.ub + address : kUndefined.bytes;
  if (body.trails != nullptr) {
    if (any_flagged<bytes>(body.flagged_units, address)) [[unlikely]]
      meet_flagged(frame, instruction, address, bytes);
    if (any_stored<bytes>(body.stored, address)) [[unlikely]]
      meet_stores(frame, touch, address, bytes);
    extend_trail(frame, touch, address, shape_of(bytes));
  }
  return body.ub + address;
}

const Instruction* load_register(Frame& frame, const Instruction* instruction) {
  const uint8_t* from = source_of<kRegisterBytes>(frame, instruction);
  auto& result = operand<Register>(frame, instruction, 0);
  for_each_part([&](int part) { set_part(result, part, load<U32>(from + part * kVectorBytes)); });
  return after_load(frame, instruction);
}

template <class T>
const Instruction* load_broadcast(Frame& frame, const Instruction* instruction) {
  const T value = load<T>(source_of<sizeof(T)>(frame, instruction));
  fill_register(operand<Register>(frame, instruction, 0).bytes, value);
  return after_load(frame, instruction);
}

template <class T>
const Instruction* load_de_interleaved(Frame& frame, const Instruction* instruction) {
  const uint8_t* from = source_of<2 * kRegisterBytes>(frame, instruction, 2);
  split_alternately<T>(frame, instruction, from, from + kRegisterBytes);
  return after_load(frame, instruction);
}

template <class T>
const Instruction* load_unpacked(Frame& frame, const Instruction* instruction) {
  const uint8_t* from = source_of<kRegisterBytes / 2>(frame, instruction);
  unpack_register<T>(operand<Register>(frame, instruction, 0).bytes, from);
  return after_load(frame, instruction);
}

const Instruction* load_halved_mask(Frame& frame, const Instruction* instruction) {
  const uint8_t* from = source_of<2 * kBlockBytes>(frame, instruction);
  auto word = [&](int i) {
    return even_bits(load<uint64_t>(from + 16 * i)) | even_bits(load<uint64_t>(from + 16 * i + 8)) << 32;
  };
  set_mask(operand<Mask>(frame, instruction, 0), {word(0), word(1), word(2), word(3)});
  return after_load(frame, instruction);
}

inline void note_change(Trail& trail, const uint8_t* to, int64_t pitch, const Register& source) {
  for (int i = 0; i < kRegisterBytes && !trail.has_changed; i += 8)
    trail.has_changed =
        load<uint64_t>(to + i / kBlockBytes * pitch + i % kBlockBytes) != load<uint64_t>(source.bytes + i);
}

template <class T>
const Instruction* store_register(Frame& frame, const Instruction* instruction) {
  const BodyFrame& body = body_of(frame);
  const Touch touch{instruction, 0, true};
  const int64_t address = address_of(frame, touch);
  if (!is_full<sizeof(T)>(operand<Mask>(frame, instruction, kAccessOperands + 1)) ||
      !is_plain(frame, touch, address, kRegisterBytes, kBlockBytes)) [[unlikely]]
    return store_lanes(frame, instruction);
  const auto& source = operand<Register>(frame, instruction, kAccessOperands);
  uint8_t* to = body.ub + address;
  if (body.trails != nullptr) note_change(trail_of(frame, touch), to, kBlockBytes, source);
  for_each_part([&](int part) { store(to + part * kVectorBytes, part_of<U32>(source, part)); });
  if (body.trails != nullptr) {
    __builtin_memset(body.stored + (address >> 3), 0xFF, kRegisterBytes / 8);
    extend_trail(frame, touch, address, shape_of(kRegisterBytes));
  }
  return instruction + 1;
}

template <class T>
const Instruction* store_blocks(Frame& frame, const Instruction* instruction) {
  const BodyFrame& body = body_of(frame);
  const Touch touch{instruction, 0, true};
  const int64_t address = address_of(frame, touch);
  const auto stride = operand<Slot>(frame, instruction, kAccessOperands + 2);
  const auto pitch = static_cast<int64_t>(stride * kBlockBytes);
  if (stride < 2 || stride > 0xFFFF || !is_full<sizeof(T)>(operand<Mask>(frame, instruction, kAccessOperands + 1)) ||
      !is_plain(frame, touch, address, (kBlocks - 1) * pitch + kBlockBytes, kBlockBytes)) [[unlikely]]
    return store_block_lanes(frame, instruction);
  const auto& source = operand<Register>(frame, instruction, kAccessOperands);
  uint8_t* to = body.ub + address;
  if (body.trails != nullptr) note_change(trail_of(frame, touch), to, pitch, source);
  using Block = Vector<uint8_t, kBlockBytes>;
#pragma GCC unroll 8
  for (int block = 0; block < kBlocks; ++block) store(to + block * pitch, part_of<Block>(source, block));
  if (body.trails != nullptr) {
    uint8_t* marks = body.stored + (address >> 3);
#pragma GCC unroll 8
    for (int block = 0; block < kBlocks; ++block) store(marks + block * (pitch >> 3), ~uint32_t{0});
    extend_trail(frame, touch, address, shape_of(kBlockBytes, pitch));
  }
  return instruction + 1;
}

}  // namespace

template <>
const vf::MoveKernels& table_for<vf::MoveKernels, kTarget>() {
  static constexpr MoveKernels kTable{
      .copy = find_copy,
      .splat = [](int width) { return with_width(width, []<class T>(T) -> Handler { return splat_scalar<T>; }); },
      .select = [](int width) { return with_width(width, []<class T>(T) -> Handler { return select_lanes<T>; }); },
      .interleave = [](int width) { return with_width(width, []<class T>(T) -> Handler { return interleave<T>; }); },
      .de_interleave =
          [](int width) { return with_width(width, []<class T>(T) -> Handler { return de_interleave<T>; }); },
      .convert = find_conversion,
      .load = load_register,
      .load_broadcast =
          [](int width) { return with_width(width, []<class T>(T) -> Handler { return load_broadcast<T>; }); },
      .load_de_interleaved =
          [](int width) { return with_width(width, []<class T>(T) -> Handler { return load_de_interleaved<T>; }); },
      .load_unpacked =
          [](int width) { return with_width(width, []<class T>(T) -> Handler { return load_unpacked<T>; }); },
      .load_halved_mask = load_halved_mask,
      .store = [](int width) { return with_width(width, []<class T>(T) -> Handler { return store_register<T>; }); },
      .store_blocks =
          [](int width) { return with_width(width, []<class T>(T) -> Handler { return store_blocks<T>; }); },
  };
  return kTable;
}

}  // namespace tilepipe::simd
