#include "inspect/history/rerun.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tilepipe::inspect {
namespace {

constexpr int64_t kUbBytes = info_of(Space::Vec).size;

bool works_on_lanes(const Site& site) {
  const Op& op = *site.op;
  if (op.def->construct != Construct::None) return false;
  return vf::is_access(op) || std::ranges::any_of(site.leaves, is_wide, &Site::Leaf::kind) ||
         (!op.results.empty() && is_wide(op.results[0]->type.kind));
}

// One end of a wire, as elements of its buffer.
Cells cells_of(const Wire& wire, const Wire::End& end, const Buffer& buffer) {
  const Matrix& whole = buffer.whole.matrix;
  const int64_t both =
      wire.to.first | wire.to.length | wire.to.step | wire.from.first | wire.from.length | wire.from.step;
  Cells cells{{.address = end.value == kUbEnd ? 0 : whole.address, .dtype = whole.dtype, .memory = whole.memory},
              buffer.whole.are_bits};
  const int64_t own = end.first | end.length | end.step;
  if (wire.kind == Link::Kind::BitForBit || own % cells.bits() != 0) {
    cells.matrix.dtype = DType::UInt8;
    cells.are_bits = (wire.kind == Link::Kind::BitForBit ? both : own) % 8 != 0;
  }
  cells.matrix.origin = end.first / cells.bits();
  cells.matrix.rows = wire.count;
  cells.matrix.cols = end.length / cells.bits();
  cells.matrix.row = {end.step / cells.bits()};
  return cells;
}

// The bits between the lanes of a mask count too, for whoever reads it at another width.
Cells all_of(const Buffer& value) {
  Cells all = value.whole;
  if (!all.are_bits) return all;
  all.matrix.cols = kRegisterBytes;
  all.matrix.col = {1};
  return all;
}

Slot active_lanes(const vf::Mask& mask, DType dtype) {
  int count = 0;
  for (const uint64_t word : mask.bits)
    count += std::popcount(word & vf::lane_starts(static_cast<int>(bytes_of(dtype))));
  return count;
}

}  // namespace

CallRerun::CallRerun(Journal& journal, const Structure& structure, const LaunchOptions& options)
    : Observer({Topic::Registers, Topic::Instructions}),
      journal_(journal),
      structure_(structure),
      launch_({journal.program, journal.arguments, options}),
      tracker_(journal, structure) {
  block_.audience.add(*this);
}

void CallRerun::run(Call& call) {
  call_ = &call;
  tile_names_.clear();
  held_.clear();
  block_.assign(launch_, call.event.block);
  Core& core = block_.cores[call.event.core];
  core.start(block_, call.event.core, *journal_.program.entries[static_cast<int>(CoreKind::Vector)]);
  core.mask = call.mask;
  core.squeezed = call.squeezed;
  Exec exec(core, call.event, call.values.values(), nullptr);
  exec.control = call.control;
  std::copy_n(journal_.memories[call.patch.memory].data, kUbBytes, Port(exec).ub(kUbBytes));
  tracker_.start_body(exec.site, call.uses, call.guard);
  exec.run();
}

void CallRerun::registers_started(Frame& frame) {
  ++frame.watchers;
  wiring_.start_call(static_cast<vf::Body&>(frame));
}

void CallRerun::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (instruction.site == nullptr) return;
  tracker_.begin(frame, *instruction.site);
  works_on_lanes_ = works_on_lanes(*instruction.site);
  touched_.clear();
  if (works_on_lanes_) wiring_.save_instruction(static_cast<vf::Body&>(frame), instruction);
}

void CallRerun::instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) {
  if (instruction.site == nullptr) return;
  const Site& site = *instruction.site;
  if (works_on_lanes_) return enter_instruction(static_cast<vf::Body&>(frame), site);
  tracker_.end(frame, instruction, next);
  if (site.results.empty() || site.leaves.empty() || site.leaves[0].kind != Kind::Tile) return;
  const ValueInfo& pointer = *site.op->results[0];
  if (pointer.type.kind == Kind::Address && !pointer.name.empty())
    tile_names_.try_emplace(vf::operand<vf::TilePointer>(frame, &instruction, 0).declaration, pointer.name);
}

Buffer CallRerun::value_buffer(int index, int64_t place) const {
  const int results = wiring_.results();
  const Operand* operand = index < results ? nullptr : tracker_.uses()[index - results].operand;
  const ValueInfo& value = *(operand != nullptr ? operand->value() : wiring_.site().op->results[index]);
  const DType dtype = wiring_.dtype(index);
  const bool is_mask = wiring_.kind(index) == Kind::Mask;
  const int64_t lanes =
      is_wide(wiring_.kind(index)) ? kRegisterBytes * 8 / std::max(bits_of(dtype), is_mask ? 8 : 0) : 1;
  const Matrix whole{.address = place,
                     .rows = 1,
                     .cols = lanes,
                     .col = {is_mask ? bytes_of(dtype) : 1},
                     .dtype = dtype,
                     .memory = journal_.values_memory};
  return {.name = value.name, .whole = {whole, is_mask}};
}

Buffer CallRerun::tile_buffer() {
  const auto& pointer = reinterpret_cast<const vf::TilePointer&>(wiring_.saved(wiring_.results() + vf::kPointer));
  Buffer buffer = journal_.declared(static_cast<int32_t>(pointer.declaration),
                                    &wiring_.site().op->args[vf::kPointer].tile(), call_->patch.memory);
  if (const auto name = tile_names_.find(pointer.declaration); name != tile_names_.end()) buffer.name = name->second;
  return buffer;
}

Buffer CallRerun::stream_buffer(int64_t place) const {
  const DType dtype = wiring_.site().op->args[vf::kPointer].dtype();
  const int64_t cols = int64_t{sizeof(vf::Stream::bytes)} * 8 / bits_of(dtype);
  return {.name = tracker_.uses()[wiring_.stream()].operand->value()->name,
          .whole = {{.address = place, .rows = 1, .cols = cols, .dtype = dtype, .memory = journal_.values_memory}}};
}

Slot CallRerun::stream_id() const { return tracker_.uses()[wiring_.stream()].bits; }

std::optional<Buffer> CallRerun::source_buffer(int end) {
  if (end == kUbEnd) return tile_buffer();
  if (end == kStreamEnd) {
    const auto held = held_.find(stream_id());
    return held != held_.end() ? std::optional(stream_buffer(held->second)) : std::nullopt;
  }
  const NodeId node = tracker_.uses()[end - wiring_.results()].node;
  return node != kNoNode ? std::optional(value_buffer(end, journal_.nodes[node].place)) : std::nullopt;
}

void CallRerun::enter_results(vf::Body& body, const Site& site, Operation& operation, std::vector<int>& targets) {
  Node node = tracker_.node_for(body, site);
  node.is_data = node.is_data || vf::is_access(*site.op);
  for (const auto results = static_cast<int16_t>(wiring_.results()); node.result < results; ++node.result) {
    const Kind kind = wiring_.kind(node.result);
    const Slot* value = body.slots + site.results[node.result];
    node.place = journal_.add_value(value, slot_count(kind) * int64_t{sizeof(Slot)});
    node.bits = kind == Kind::Mask ? active_lanes(*reinterpret_cast<const vf::Mask*>(value), wiring_.dtype(node.result))
                                   : *value;
    node.is_in_lanes = true;
    const Buffer buffer = value_buffer(node.result, node.place);
    targets[node.result] = static_cast<int>(operation.buffers.size());
    operation.targets.push_back({all_of(buffer), targets[node.result]});
    operation.buffers.push_back(buffer);
    results_.push_back(node);
  }
}

void CallRerun::enter_stores(vf::Body& body, Operation& operation, std::vector<int>& targets) {
  const Buffer tile = tile_buffer();
  const Memory& ub = journal_.memories[call_->patch.memory];
  targets[kUbEnd] = static_cast<int>(operation.buffers.size());
  operation.buffers.push_back(tile);
  operation.written_tile = targets[kUbEnd];
  for (const Span& span : touched_) {
    const DType dtype = tile.whole.matrix.dtype;
    const bool is_whole = (span.offset | span.length | span.stride) % bytes_of(dtype) == 0;
    const int bits = is_whole ? bits_of(dtype) : 8;
    const Matrix part{.address = span.offset,
                      .rows = span.count,
                      .cols = span.length * 8 / bits,
                      .row = {span.stride * 8 / bits},
                      .dtype = is_whole ? dtype : DType::UInt8,
                      .memory = call_->patch.memory};
    operation.targets.push_back({{part}, targets[kUbEnd]});
  }
  operation.patches.push_back({call_->patch.memory, touched_, read_spans(ub.data, touched_)});
  ub.write(touched_, read_spans(reinterpret_cast<const std::byte*>(body.ub), touched_));
  if (wiring_.stream() < 0) return;
  const auto stream = std::ranges::find(body.streams, stream_id(), &vf::Stream::id);
  const vf::Stream& now = stream != body.streams.end() ? *stream : vf::Stream{};
  const Buffer held = stream_buffer(journal_.add_value(now.bytes.data(), std::ssize(now.bytes)));
  targets[kStreamEnd] = static_cast<int>(operation.buffers.size());
  operation.targets.push_back({held.whole, targets[kStreamEnd]});
  operation.buffers.push_back(held);
}

void CallRerun::enter_instruction(vf::Body& body, const Site& site) {
  const Op& op = *site.op;
  const std::vector<Use>& uses = tracker_.uses();
  Operation operation{event_at(body, site), tracker_.guard_of(site)};
  bool has_data_masks = false;
  for (int index = wiring_.results(); index < wiring_.count(); ++index) {
    const Use& use = uses[index - wiring_.results()];
    const bool is_in_lanes = is_wide(wiring_.kind(index));
    if (!is_in_lanes || use.steers) operation.uses.push_back(use);
    if (!is_in_lanes || !journal_.is_data(use.node)) continue;
    has_data_masks = has_data_masks || (use.steers && wiring_.kind(index) == Kind::Mask);
    if (structure_.of(site).leaves[index - wiring_.results()].decides)
      operation.decisions.push_back(all_of(*source_buffer(index)));
  }
  // By the ends of wires, their buffers.
  std::vector<int> targets(kStreamEnd + 1, -1), sources(kStreamEnd + 1, -1);
  results_.clear();
  enter_results(body, site, operation, targets);
  if (vf::is_access(op) && vf::is_store(op)) enter_stores(body, operation, targets);
  for (const Wire& wire : wiring_.find(touched_, has_data_masks)) {
    int& source = sources[wire.from.value];
    if (source < 0) {
      const std::optional<Buffer> buffer = source_buffer(wire.from.value);
      if (!buffer) continue;
      source = static_cast<int>(operation.buffers.size());
      operation.buffers.push_back(*buffer);
    }
    // Indices and masks that are no data only steer, which the uses say.
    const bool is_steering = wire.kind == Link::Kind::Steers;
    if (is_steering && !journal_.is_data(uses[wire.from.value - wiring_.results()].node)) continue;
    operation.links.push_back({cells_of(wire, wire.to, operation.buffers[targets[wire.to.value]]),
                               cells_of(wire, wire.from, operation.buffers[source]), source, true,
                               wire.kind == Link::Kind::BitForBit, wire.kind});
  }
  if (targets[kStreamEnd] >= 0) held_[stream_id()] = operation.buffers[targets[kStreamEnd]].whole.matrix.address;
  operation.is_coarse = op.def->flow == Flow::Custom;
  operation.computes = wiring_.is_lanewise() || (!wiring_.only_moves() && !op.def->is_internal());
  const bool takes_lanes = vf::is_access(op) || std::ranges::count(site.leaves, Kind::Register, &Site::Leaf::kind) > 0;
  if (takes_lanes && wiring_.results() > 0 && wiring_.kind(0) == Kind::Register)
    operation.if_unlinked = wiring_.is_lanewise() ? "is left out by the mask" : "is left out by the mask or the layout";
  journal_.add(std::move(operation));
  // Last, so that they are read first: a result that is wanted makes its lanes wanted.
  for (const Node& node : results_) tracker_.node_of(site.results[node.result]) = journal_.add(node, uses);
}

}  // namespace tilepipe::inspect
