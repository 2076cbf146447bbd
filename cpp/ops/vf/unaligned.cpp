// Loads and stores at any element, and the streams that carry the end of one unaligned store into the next.
#include <algorithm>

#include "engines/vf/body.h"
#include "machine/exec.h"
#include "ops/vf/access.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

Stream& stream_of(Frame& frame, const Instruction* instruction, int slot) {
  std::vector<Stream>& streams = static_cast<Body&>(frame).streams;
  const Slot id = operand<Slot>(frame, instruction, slot);
  const auto found = std::ranges::find(streams, id, &Stream::id);
  return found != streams.end() ? *found : streams.emplace_back(Stream{id});
}

// The count in that slot, in bytes.
int64_t bytes_to_move(Frame& frame, const Instruction* instruction, int slot, int width) {
  const auto count = static_cast<int64_t>(operand<Slot>(frame, instruction, slot));
  const int lanes = kRegisterBytes / width;
  if (count < 0 || count > lanes) {
    report_at(frame, instruction, Severity::Error, Code::OutOfBounds,
              cat("a register has ", lanes, " of these elements, and this moves ", count));
  }
  return std::clamp<int64_t>(count, 0, lanes) * width;
}

const Instruction* load_anywhere(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 1, false};
  const Op& op = op_of(instruction);
  const int width = width_of(op.args[kPointer]);
  const int64_t address = address_of(frame, touch);
  if (!op.args[kOwn + 1].is_none() && address % kBlockBytes != 0 &&
      !stream_of(frame, instruction, 2 + kAccessOperands).is_primed) {
    report_at(frame, instruction, Severity::Error, Code::InvalidOperation,
              "this load takes its first bytes from an unalign register that holds nothing yet",
              "call vf.load_unalign_pre with the register and the tile first");
  }
  Register result{};
  read_bytes(frame, touch, address, &result, bytes_to_move(frame, instruction, 1 + kAccessOperands, width), width);
  operand<Register>(frame, instruction, 0) = result;
  return after_load(frame, instruction);
}

const Instruction* prime(Frame& frame, const Instruction* instruction) {
  stream_of(frame, instruction, 0).is_primed = true;
  return instruction + 1;
}

const Instruction* store_anywhere(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 0, true};
  const int width = width_of(op_of(instruction).args[kOwn]);
  write_bytes(frame, touch, address_of(frame, touch), &operand<Register>(frame, instruction, kAccessOperands),
              bytes_to_move(frame, instruction, kAccessOperands + 1, width), width);
  return instruction + 1;
}

// Writes up to the last 32-byte boundary, and holds the rest back.
void append(Frame& frame, const Instruction* instruction, int64_t address, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  const Touch touch{instruction, 0, true};
  Stream& stream = stream_of(frame, instruction, kAccessOperands + 1);
  if (stream.held > 0 && static_cast<uint64_t>(stream.address) + stream.held != static_cast<uint64_t>(address))
    static_cast<Body&>(frame).report_unflushed(stream, "the next store through its register goes elsewhere");
  if (stream.held == 0) stream.address = address;
  std::memcpy(stream.bytes.data() + stream.held, from, bytes);
  const int64_t total = stream.held + bytes;
  stream.held =
      std::min<int64_t>(total, static_cast<int64_t>((static_cast<uint64_t>(stream.address) + total) % kBlockBytes));
  stream.writer = event_at(frame, *instruction->site);
  const int64_t written = total - stream.held;
  if (written == 0) return;
  write_bytes(frame, touch, stream.address, stream.bytes.data(), written, 1);
  std::memmove(stream.bytes.data(), stream.bytes.data() + written, stream.held);
  stream.address = static_cast<int64_t>(static_cast<uint64_t>(stream.address) + written);
}

const Instruction* append_lanes(Frame& frame, const Instruction* instruction) {
  const int width = width_of(op_of(instruction).args[kOwn]);
  append(frame, instruction, address_of(frame, {instruction, 0}),
         &operand<Register>(frame, instruction, kAccessOperands),
         bytes_to_move(frame, instruction, kAccessOperands + 2, width));
  return instruction + 1;
}

void check_squeezed_store(Frame& frame, const Instruction* instruction, int64_t base) {
  const CoreState::Squeezed& state = frame.core->squeezed;
  auto warn = [&](Code code, const std::string& message, const char* help) {
    report_at(frame, instruction, Severity::Warning, code, message, help);
  };
  constexpr const char* kAlternate =
      "let each vf.squeeze with STORE_REG be followed by its store; give the others "
      "gather_mode=pl.SqueezeMode.NO_STORE_REG";
  if (!state.is_known) {
    warn(Code::UndefinedData,
         "this store takes its offset from the AR register, which holds what an earlier kernel left in it",
         "call vf.clear_spr() before the first vf.squeeze of each list");
  } else if (state.store != nullptr && state.base != base && state.stored > 0) {
    warn(Code::InvalidOperation,
         cat("this store lands ", state.stored, " bytes past its place, as the one AR register also counts what ",
             line_text(state.store->op->location), " stored elsewhere"),
         "finish one list with its `_post` store and call vf.clear_spr() before the next starts");
  }
  if (state.skipped != nullptr) {
    warn(Code::InvalidOperation,
         cat("two squeezes run before this store, at ", line_text(state.skipped->op->location), " and ",
             line_text(state.squeeze->op->location), ", and the core may hang"),
         kAlternate);
  } else if (state.squeeze == nullptr && !state.is_out_of_step) {
    warn(Code::InvalidOperation, "no squeeze has left a count for this store, and the core may hang", kAlternate);
  }
}

const Instruction* append_squeezed(Frame& frame, const Instruction* instruction) {
  CoreState::Squeezed& state = frame.core->squeezed;
  const int64_t base = address_of(frame, {instruction, 0});
  check_squeezed_store(frame, instruction, base);
  append(frame, instruction, static_cast<int64_t>(static_cast<uint64_t>(base) + state.stored),
         &operand<Register>(frame, instruction, kAccessOperands), state.waiting);
  state = {.stored = state.stored + state.waiting,
           .is_known = state.is_known,
           .store = instruction->site,
           .base = base,
           .is_out_of_step = state.is_out_of_step || state.skipped != nullptr};
  return instruction + 1;
}

// One bit for each lane as wide as the tile's elements.
int mask_bytes(const Operand& pointer) { return kBlockBytes / width_of(pointer); }

const Instruction* append_mask(Frame& frame, const Instruction* instruction) {
  const auto& source = operand<Mask>(frame, instruction, kAccessOperands);
  const int bytes = mask_bytes(op_of(instruction).args[kPointer]);
  append(frame, instruction, address_of(frame, {instruction, 0}), bytes == 8 ? &source.lanes32 : source.lanes16, bytes);
  return instruction + 1;
}

Handler decode_append(const Op& op) {
  if (op.args[kOwn].is(Kind::Mask)) return append_mask;
  return op.args[kOwn + 2].is_none() ? append_squeezed : append_lanes;
}

const Instruction* flush(Frame& frame, const Instruction* instruction) {
  Stream& stream = stream_of(frame, instruction, kAccessOperands);
  write_bytes(frame, {instruction, 0, true}, stream.address, stream.bytes.data(), std::exchange(stream.held, 0), 1);
  return instruction + 1;
}

int lanes_of(const Operand& operand) { return kRegisterBytes / width_of(operand); }

Operand expand_load(Call& call) {
  enum : uint8_t { kTile, kStride, kPostUpdate, kRepeatStride, kCount };
  const Operand result = emit_access(call, "ir.vf_load_anywhere", call[kTile], {},
                                     {call[kCount].is_none() ? lanes_of(call[kTile]) : call[kCount]});
  // Later releases have no `post_update`: there a stride asks for it.
  const bool steps = call[kPostUpdate].is_none()
                         ? !call[kStride].is_none() &&
                               call.has_todays_meaning("the stride of `vf.load`, which did not move the pointer")
                         : call[kPostUpdate].known_integer() != 0;
  if (steps) emit_step(call, call[kTile], call[kStride], width_of(call[kTile]));
  return result;
}

Operand expand_store(Call& call) {
  enum : uint8_t { kTile, kSource, kCount, kPostUpdate, kRepeatStride };
  call.require_range(kCount, 0, lanes_of(call[kSource]), Code::OutOfBounds);
  const Operand count = call[kCount].is_none() ? lanes_of(call[kSource]) : call[kCount];
  emit_access(call, "ir.vf_store_anywhere", call[kTile], {}, {call[kSource], count});
  if (call[kPostUpdate].known_integer() != 0) emit_step(call, call[kTile], count, width_of(call[kSource]));
  return {};
}

// The manual's signature has the tile first, and its examples have the register first.
Operand expand_load_unaligned(Call& call) {
  const int tile = call[0].is(Kind::Stream) ? 1 : 0;
  if (!call[tile].is(Kind::Address) || !call[1 - tile].is(Kind::Stream))
    call.fail(Code::TypeMismatch, "needs a tile and an unalign register");
  const bool is_offset = call[2].is(Kind::Offset);
  const Operand result = emit_access(call, "ir.vf_load_anywhere", call[tile], is_offset ? call[2] : Operand(),
                                     {lanes_of(call[tile]), call[1 - tile]});
  if (!is_offset) {
    const bool takes_all = call[2].is_none() && call[3].known_integer() != 0;
    emit_step(call, call[tile], takes_all ? lanes_of(call[tile]) : call[2], width_of(call[tile]));
  }
  return result;
}

Operand expand_store_unaligned(Call& call) {
  enum : uint8_t { kTile, kSource, kStream, kStride, kPostUpdate };
  if (call[kSource].is(Kind::Mask)) {
    if (width_of(call[kTile]) != 2 && width_of(call[kTile]) != 4)
      call.fail(Code::DTypeMismatch, "stores a mask only to a tile of 16-bit or 32-bit elements");
    emit_access(call, "ir.vf_append", call[kTile], {}, {call[kSource], call[kStream]});
    emit_step(call, call[kTile], mask_bytes(call[kTile]), 1);
    return {};
  }
  call.require_range(kStride, 0, lanes_of(call[kSource]), Code::OutOfBounds);
  emit_access(call, "ir.vf_append", call[kTile], {}, {call[kSource], call[kStream], call[kStride]});
  if (call[kPostUpdate].known_integer() != 0) emit_step(call, call[kTile], call[kStride], width_of(call[kSource]));
  return {};
}

Operand expand_flush(Call& call) {
  emit_access(call, "ir.vf_flush", call[0], {}, {call[1]});
  if (call.op.args.size() > 2 && call[3].known_integer() != 0) emit_step(call, call[0], call[2], width_of(call[0]));
  return {};
}

Operand expand_stream(Call& call) { return call.builder.call("ir.vf_stream", {call.builder.new_label()}); }

void define_instructions(Registry& registry, const Param& stream) {
  registry.add({.name = "ir.vf_stream",
                .params = {integer("id")},
                .traits = Trait::Pure,
                .verify = [](Call& call) { call.returns({Kind::Stream}); },
                .decode = [](const Op& /*op*/) { return move_kernels().copy(1); }});
  add_access(registry, Role::Read,
             {.name = "ir.vf_load_anywhere",
              .params = {integer("count"), stream.optional()},
              .verify = [](Call& call) { call.returns(register_type(call[kPointer].dtype())); },
              .decode = always<load_anywhere>});
  add_access(
      registry, Role::Write,
      {.name = "ir.vf_store_anywhere", .params = {reg("src"), integer("count")}, .decode = always<store_anywhere>});
  add_access(registry, Role::Write,
             {.name = "ir.vf_append",
              .params = {reg_or_mask("src"), stream, integer("count").optional()},
              .decode = decode_append});
  add_access(registry, Role::Write, {.name = "ir.vf_flush", .params = {stream}, .decode = always<flush>});
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  const Param stream{"align_reg", Kind::Stream};
  const Param stride = integer("stride").optional();
  const Param updates = flag("post_update").defaults_to(false);
  // The device's compiler takes it, and generates nothing from it.
  const Param repeat = integer("repeat_stride").defaults_to(0).by_keyword().only_in(kAugust);
  define_instructions(registry, stream);
  add_operation(registry, {.name = "vf.load",
                           .doc = "Loads a register from any element of a tile.",
                           .params = {place(), stride, flag("post_update").optional().only_in(kAugust), repeat,
                                      integer("count").optional().by_keyword().only_in(kAugust)},
                           .expand = expand_load,
                           .rules = {&kConstantStrides}});
  add_operation(registry,
                {.name = "vf.store",
                 .doc = "Stores the first lanes of a register at any element of a tile.",
                 .params = {place(), reg("src"), integer("count").optional(), updates.only_in(kAugust), repeat},
                 .expand = expand_store,
                 .rules = {&kConstantStrides}});
  add_operation(registry,
                {.name = "vf.load_unalign_init", .doc = "An unalign register for loads.", .expand = expand_stream});
  add_operation(
      registry,
      {.name = "vf.unalign_reg_for_store", .doc = "An unalign register for stores.", .expand = expand_stream});
  add_operation(registry, {.name = "vf.load_unalign_pre",
                           .doc = "Prepares an unalign register for loads from a place.",
                           .params = {stream, place()},
                           .decode = always<prime>});
  add_operation(
      registry,
      {.name = "vf.load_unalign",
       .doc = "Loads a register from any element of a tile, and advances the tile by `stride` elements.",
       .params = {place().or_else(Kind::Stream), stream.or_else(Kind::Address), stride.or_else(Kind::Offset), updates},
       .expand = expand_load_unaligned,
       .rules = {&kStreamFirst}});
  add_operation(registry,
                {.name = "vf.store_unalign",
                 .doc = "Appends `stride` lanes, the lanes that vf.squeeze selected, or a mask, to a stream of stores.",
                 .params = {place(), reg_or_mask("src"), stream, stride, updates},
                 .expand = expand_store_unaligned});
  add_operation(registry, {.name = "vf.store_unalign_post",
                           .doc = "Stores the bytes that a stream of stores still holds.",
                           .params = {place(), stream, stride.needed_in(kToday), updates},
                           .expand = expand_flush});
  add_operation(registry, {.name = "vf.squeeze_store_unalign",
                           .doc = "Appends the lanes that vf.squeeze selected to a stream of stores.",
                           .params = {place(), reg("src"), stream},
                           .expand = [](Call& call) {
                             return emit_access(call, "ir.vf_append", call[0], {}, {call[1], call[2]});
                           }});
  add_operation(registry, {.name = "vf.squeeze_store_unalign_post",
                           .doc = "Stores the bytes that a stream of squeezed lanes still holds.",
                           .params = {place(), stream},
                           .expand = expand_flush});
});

}  // namespace
}  // namespace tilepipe::vf
