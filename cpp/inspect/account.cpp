#include "inspect/account.h"

#include <algorithm>
#include <utility>

#include "support/zeros.h"

namespace tilepipe::inspect {
namespace {

std::string place_key(const Event& event) {
  std::string key = cat(kind_of_core(event.core) == CoreKind::Cube ? "c" : "v");
  for (const Location* call = event.location().get(); call != nullptr; call = call->caller.get())
    key += cat("\n", call->file, ":", call->line, ":", call->column, ":", call->end_column);
  return key;
}

std::string element_text(const Buffer& buffer, int64_t bit) {
  const std::optional<Index> index = buffer.index_of(bit);
  const std::string_view name = buffer.name.empty() ? "lane " : buffer.name;
  return index ? cat(name, list_text(index->list())) : cat("a place outside ", name);
}

std::string scalar_text(const Use& use) {
  const std::string value = Number{use.bits, use.operand->dtype()}.text();
  const bool has_name = use.operand->is_value() && !use.operand->value()->name.empty();
  return has_name ? cat(use.operand->value()->name, " = ", value) : value;
}

bool covers(std::span<const Span> spans, const Span& bytes) {
  return std::ranges::any_of(spans, [&](const Span& span) { return overlap(span, bytes); });
}

auto whole_range(const Journal& journal, int argument) {
  return journal.global.range_of(argument, Span::range(0, journal.arguments[argument].bytes));
}

// Another argument in the same buffer.
struct Alias {
  Span span;
  const HostArray* array;

  // False in the gaps of a strided array.
  bool has_element_at(int64_t byte) const {
    const int64_t within = byte - span.offset;
    return within >= 0 && within < span.length && array->index_of(within);
  }
};

// Bytes that several arguments share go to those that the kernel may read, if it may read any.
std::vector<Alias> aliases_read_instead(const Journal& journal, int argument) {
  if (journal.program.may_read[argument]) return {};
  std::vector<Alias> aliases;
  for (int other = 0; other < std::ssize(journal.arguments); ++other) {
    const auto range = whole_range(journal, other);
    if (journal.program.may_read[other] && range.buffer == whole_range(journal, argument).buffer)
      aliases.push_back({range.span, &journal.arrays[other]});
  }
  return aliases;
}

}  // namespace

Account::Account(Journal& journal, const Structure& structure, const LaunchOptions& options, const Question& question)
    : Slice(journal, structure, options), question_(question), asked_(journal.argument(question.argument)) {
  const Matrix& whole = asked_.whole.matrix;
  for (int64_t byte = 0; byte < asked_.array->element_bytes; ++byte) {
    want(whole.memory, (whole.address + question.byte + byte) * 8, 8);
    direct_bytes_.emplace(whole.memory, whole.address + question.byte + byte);
  }
}

std::vector<Account::Loop> Account::loops_of(const Execution& execution) const {
  std::vector<const Node*> iterations;
  for (NodeId guard = execution.guard; guard != kNoNode; guard = journal.nodes[guard].guard) {
    if (journal.nodes[guard].event.site->op->is(Construct::For))
      iterations.insert(iterations.begin(), &journal.nodes[guard]);
  }
  std::vector<Loop> loops;
  auto add_loops_of = [&](const Event& event) {
    for (size_t i = 0; i < event.site->loops.size(); ++i) {
      Loop loop{event.site->loops[i], event.loops[i], -1};
      for (const Node* each : iterations) {
        if (each->event.site->op->results[0] == loop.variable)
          loop = {loop.variable, static_cast<int64_t>(each->bits), each->place};
      }
      loops.push_back(loop);
    }
  };
  for (const Node* each : iterations) {
    if (execution.thread >= 0 && each->thread < 0)
      loops.push_back({each->event.site->op->results[0], static_cast<int64_t>(each->bits), each->place});
  }
  if (running_call != nullptr) add_loops_of(running_call->event);
  add_loops_of(execution.event);
  return loops;
}

std::string Account::context_of(const Execution& execution) const {
  std::string text = execution.event.core_text();
  if (execution.thread >= 0) text += cat(", thread ", execution.thread);
  for (const Loop& loop : loops_of(execution)) text += cat(", ", loop.variable->name, " = ", loop.value);
  return text;
}

template <class Uses, class Extent>
void Account::meet_write(const Execution& write, int32_t memory, std::span<const Span> spans, DType dtype,
                         const Uses& uses, Extent extent) {
  const Matrix& whole = asked_.whole.matrix;
  if (memory != whole.memory) return;
  const int64_t width = asked_.array->element_bytes;
  const std::string_view name = name_in_source(*write.event.site->op);
  if (question_.neighbour && !has_met_neighbour_ &&
      covers(spans, Span::range(whole.address + *question_.neighbour, width))) {
    has_met_neighbour_ = true;
    remarks_.push_back({write.event.location(),
                        cat("the nearest write is this `", name, "` of ", extent(), " (", context_of(write), ")")});
    runners_.insert({write.event.block, write.event.core, write.thread});
    for (const Use& use : uses) {
      if (use.steers) mark(use.node, true);
    }
    mark(write.guard, true);
  }
  // A write that is wanted has a step of its own.
  const Span element = Span::range(whole.address + question_.byte, width);
  if (!covers(spans, element) || (writes_ > 0 && wanted.any_in(memory, element)) || writes_++ != 1) return;
  const bool has_value = bits_of(dtype) == width * 8;
  const Number value{has_value ? bits_at(journal.memories[memory].data, element.offset * 8, bits_of(dtype)) : 0, dtype};
  loser_ = {write.event.location(),
            cat("this `", name, "`", has_value ? cat(" of ", value.text()) : "", " (", context_of(write), ")")};
  mark(write.guard, true);
  for (const Use& use : uses) {
    if (use.steers && !journal.is_data(use.node)) mark(use.node, true);
  }
}

bool Account::is_beside_steps(const Execution& execution) const {
  if (!runners_.contains({execution.event.block, execution.event.core, execution.thread})) return false;
  return execution.guard == kNoNode || journal.nodes[execution.guard].is_steering ||
         journal.nodes[execution.guard].is_wanted;
}

void Account::meet(const Operation& operation) {
  const bool computes_or_stores = operation.computes || operation.written_tile >= 0;
  if (computes_or_stores && !folds_.empty() && is_beside_steps({operation.event, operation.guard}))
    bystanders_.insert(operation.event.site->op);
  for (const Patch& patch : operation.patches) {
    if (!journal.memories[patch.memory].is_global) continue;
    const Cells& cells = operation.targets[0].cells;
    meet_write({operation.event, operation.guard}, patch.memory, patch.spans, cells.dtype(), operation.uses, [&] {
      Box box;
      for (int64_t row = 0; row < cells.matrix.rows; ++row) {
        for (int64_t col = 0; col < cells.matrix.cols; ++col) {
          if (const std::optional<Index> index = asked_.index_of(cells.bit_at(row, col))) box.add(*index);
        }
      }
      return cat(asked_.name, box.text());
    });
  }
}

void Account::meet(NodeId id) {
  current_node_ = id;
  const Node& node = journal.nodes[id];
  if (node.access >= 0 && journal.accesses[node.access].mode != Mode::Read) {
    const ElementAccess& access = journal.accesses[node.access];
    const Span span = access.span();
    std::memcpy(journal.memories[access.memory].data + access.address, &access.after, access.bytes);
    meet_write({node.event, node.guard, node.thread}, access.memory, {&span, 1}, node.event.site->leaves[0].dtype,
               uses_of(node), [&] { return element_text(asked_, access.address * 8); });
  }
  // What a branch has passed over may be what is missing.
  if (node.skips && (running_call != nullptr || question_.idle_guards.contains(node.event.site) ||
                     is_beside_steps({node.event, node.guard, node.thread})))
    journal.nodes[id].is_steering = true;
}

std::pair<size_t, bool> Account::fold(const Execution& execution, bool is_direct) {
  const Op* op = execution.event.site->op;
  auto known = by_op_.find(op);
  if (known == by_op_.end()) {
    const auto [entry, is_new] = by_place_.try_emplace(place_key(execution.event), folds_.size());
    if (is_new) folds_.emplace_back();
    known = by_op_.emplace(op, entry->second).first;
  }
  Fold& own = folds_[known->second];
  runners_.insert({execution.event.block, execution.event.core, execution.thread});
  if (own.op == nullptr) own.op = op;
  if (own.op != op) return {known->second, false};
  if (++own.step.repeats > 1 && (own.is_direct || !is_direct)) return {known->second, false};
  own.is_direct = is_direct;
  own.step.operation = name_in_source(*op);
  own.step.event = execution.event;
  own.step.thread = execution.thread;
  own.step.loops.clear();
  for (const Loop& loop : loops_of(execution)) own.step.loops.emplace_back(loop.variable->name, loop.value);
  return {known->second, true};
}

template <class Uses>
void Account::add_scalars(Fold& fold, const Op& op, const Uses& uses, bool is_shown) {
  // A later execution may have taken the place of the one whose scalars are there.
  if (!fold.ops_with_scalars.insert(&op).second) {
    if (!is_shown) return;
    std::erase_if(fold.operands, [](const auto& operand) { return operand.box.empty(); });
    fold.ops_with_scalars = {&op};
  }
  for (const Use& use : uses) {
    const bool is_condition = op.is(Construct::If) || op.is(Construct::For);
    if ((use.steers && !is_condition) || use.operand == nullptr || !use.operand->is_scalar()) continue;
    // What another part of the same call has made is no operand of the call.
    const Node* maker = use.node != kNoNode ? &journal.nodes[use.node] : nullptr;
    if (maker != nullptr && maker->event.site != nullptr && maker->event.location() == op.location) continue;
    const std::string text = scalar_text(use);
    if (std::ranges::count(fold.operands, text, &Source::name) == 0) fold.operands.push_back({text});
  }
}

void Account::add_operand(Fold& fold, const Buffer& buffer, int64_t bit) {
  const std::optional<Index> index = buffer.index_of(bit);
  if (!index || buffer.name.empty()) return;
  const Space space =
      buffer.declaration >= 0 ? journal.program.module->declarations[buffer.declaration].type.tile.space : Space::DDR;
  const auto found = std::ranges::find_if(
      fold.operands, [&](const Source& each) { return each.space == space && each.name == buffer.name; });
  (found != fold.operands.end() ? *found : fold.operands.emplace_back(Source{std::string(buffer.name), space}))
      .box.add(*index);
  if (buffer.array != nullptr) fold.step.only_moves = false;
}

void Account::note(Fold& fold, std::string_view kind, std::string text) {
  if (fold.kinds_of_notes.insert(kind).second) fold.step.notes.push_back(std::move(text));
}

void Account::note_reader(size_t fold, const Buffer& tile, const Execution& execution) {
  if (tile.declaration >= 0) readers_[{tile.whole.matrix.memory, tile.declaration}] = {fold, tile, loops_of(execution)};
}

void Account::note_if_left(Fold& fold, const Buffer& tile, int64_t bit, const Execution& execution) {
  const auto reader = readers_.find({tile.whole.matrix.memory, tile.declaration});
  if (reader == readers_.end() || &folds_[reader->second.fold] == &fold || fold.kinds_of_notes.contains("left")) return;
  // That is what an accumulator is for.
  if (execution.event.pipe == Pipe::M && folds_[reader->second.fold].step.event.pipe == Pipe::M) return;
  for (const Loop& own : loops_of(execution)) {
    const auto theirs = std::ranges::find(reader->second.loops, own.variable, &Loop::variable);
    if (theirs == reader->second.loops.end() || theirs->value == own.value) continue;
    const std::string variable = cat(own.variable->name, " = ", own.value);
    return note(fold, "left",
                cat(element_text(tile, bit), " was left by ",
                    own.iteration >= 0 ? cat("iteration ", own.iteration, " (", variable, ")")
                                       : cat("the iteration with ", variable),
                    ", and ", line_text(folds_[reader->second.fold].step.event.location()), " reads it at ",
                    own.variable->name, " = ", theirs->value));
  }
}

// The way goes on through each operand of which the element takes just one.
void Account::pass_directly(const Operation& operation, const Passage::Made& made) {
  const Cells& cells = made.target->cells;
  std::map<int, std::vector<std::pair<int32_t, int64_t>>> by_buffer;
  for_each_source(operation, cells.matrix.memory, made.bit, cells.bits(),
                  [&](const Link& link, int64_t row, int64_t col) {
                    std::vector<std::pair<int32_t, int64_t>>& bytes = by_buffer[link.buffer];
                    const int64_t first = link.src.bit_at(row, col) / 8;
                    for (int byte = 0; byte < (link.src.bits() + 7) / 8 && bytes.size() <= 2 * sizeof(Slot); ++byte)
                      bytes.emplace_back(link.src.matrix.memory, first + byte);
                  });
  for (const auto& [buffer, bytes] : by_buffer) {
    if (bytes.size() <= 2 * sizeof(Slot)) direct_bytes_.insert(bytes.begin(), bytes.end());
  }
  for (const Use& use : operation.uses) direct_nodes_.insert(use.node);
}

void Account::pass(const Passage& passage) {
  if (passage.made.empty()) return;
  const Operation& operation = passage.operation;
  const Execution execution{operation.event, operation.guard};
  std::vector<const Passage::Made*> direct;
  for (const Passage::Made& made : passage.made) {
    const Cells& cells = made.target->cells;
    const auto first = direct_bytes_.lower_bound({cells.matrix.memory, made.bit / 8});
    const auto last = direct_bytes_.lower_bound({cells.matrix.memory, (made.bit + cells.bits() + 7) / 8});
    if (first != last) direct.push_back(&made);
    direct_bytes_.erase(first, last);
  }
  if (!direct.empty()) pass_directly(operation, *direct[0]);
  const auto [number, is_shown] = fold(execution, !direct.empty());
  Fold& own = folds_[number];
  const Passage::Made& shown = direct.empty() ? passage.made[0] : *direct[0];
  const Buffer& target = operation.buffers[shown.target->buffer];
  if (is_shown) {
    own.step.target = target.name;
    own.step.position = target.index_of(shown.bit).value_or(Index{}).list();
    own.step.value = shown.value;
  }
  for (const Passage::Made& made : passage.made) {
    const Buffer& buffer = operation.buffers[made.target->buffer];
    const std::optional<Index> index = own.op == operation.event.site->op ? buffer.index_of(made.bit) : std::nullopt;
    if (index && buffer.name == own.step.target) own.made.add(*index);
    if (made.is_unlinked && !operation.if_unlinked.empty() && !own.kinds_of_notes.contains("unlinked"))
      note(own, "unlinked", cat(element_text(buffer, made.bit), " ", operation.if_unlinked));
  }
  if (operation.computes || operation.is_coarse || target.array != nullptr) own.step.only_moves = false;
  note_if_left(own, target, shown.bit, execution);
  if (operation.is_coarse)
    note(own, "coarse", "its flow is known only coarsely: each element is taken to come from all of these");
  int last_buffer = -1;
  for (const Passage::Taken& taken : passage.taken) {
    const Buffer& source = operation.buffers[taken.link->buffer];
    add_operand(own, source, taken.bit);
    if (std::exchange(last_buffer, taken.link->buffer) != taken.link->buffer) note_reader(number, source, execution);
  }
  add_scalars(own, *operation.event.site->op, operation.uses, is_shown);
}

Buffer Account::buffer_of(const Node& node) {
  const ElementAccess& access = journal.accesses[node.access];
  const Operand& container = node.event.site->op->args[0];
  return journal.declared(access.declaration, container.is(Kind::Tile) ? &container.tile() : nullptr, access.memory);
}

void Account::pass(const Node& node) {
  const ElementAccess* access = node.access >= 0 ? &journal.accesses[node.access] : nullptr;
  bool is_direct = direct_nodes_.erase(current_node_) > 0;
  const bool writes = access != nullptr && access->mode != Mode::Read;
  for (int byte = 0; writes && byte < access->bytes; ++byte)
    is_direct = direct_bytes_.erase({access->memory, access->address + byte}) > 0 || is_direct;
  if (is_direct) {
    for (const Use& use : uses_of(node)) direct_nodes_.insert(use.node);
    for (int byte = 0; access != nullptr && !access->replaces && byte < access->bytes; ++byte)
      direct_bytes_.emplace(access->memory, access->address + byte);
  }
  if (node.event.site == nullptr) return;
  const Op& op = *node.event.site->op;
  const ValueInfo* result = node.event.site->has_result() ? op.results[node.result] : nullptr;
  if (!writes && !op.is(Construct::If) && (result == nullptr || result->type.kind != Kind::Scalar)) return steer(node);
  const Execution execution{node.event, node.guard, node.thread};
  const auto [number, is_shown] = fold(execution, is_direct);
  Fold& own = folds_[number];
  own.step.only_moves = false;
  if (is_shown) {
    own.step.target = result != nullptr ? result->name : "";
    own.step.value = {node.bits, result != nullptr ? result->type.dtype : DType::Bool};
  }
  if (access != nullptr) {
    Buffer buffer = buffer_of(node);
    if (op.args[0].is(Kind::Tile) && !op.args[0].value()->name.empty())
      buffer.name = name_in_source(*op.args[0].value());
    const std::optional<Index> index = buffer.index_of(access->address * 8);
    if (writes && is_shown) {
      own.step.target = buffer.name;
      own.step.position = index.value_or(Index{}).list();
      own.step.value = {access->after, node.event.site->leaves[0].dtype};
    }
    if (writes && index) own.made.add(*index);
    if (writes) note_if_left(own, buffer, access->address * 8, execution);
    if (!access->replaces) {
      add_operand(own, buffer, access->address * 8);
      note_reader(number, buffer, execution);
    }
  }
  add_scalars(own, op, uses_of(node), is_shown);
}

void Account::pass_over(const Operation& operation, int64_t byte) {
  const Op& op = *operation.event.site->op;
  if (!steering_ops_.emplace(&op, -1).second) return;
  const Buffer& tile = operation.buffers[operation.written_tile];
  passed_over_.emplace_back(
      place_key(operation.event),
      Explanation::Remark{op.location, cat("this `", name_in_source(op), "` writes to `", tile.name, "`, but leaves ",
                                           element_text(tile, byte * 8), " as it is")});
  runners_.insert({operation.event.block, operation.event.core, -1});
  // What data has decided here stays out of the answer, unless it is a decision.
  for (const Use& use : operation.uses) {
    if (use.steers && !journal.is_data(use.node)) mark(use.node, true);
  }
  if (!journal.is_data(operation.guard)) mark(operation.guard, true);
}

void Account::add_steering(const LocationRef& location, const std::string& text) {
  Explanation::Remark& line = steering_[{location->file, location->line}];
  line.location = location;
  if (!text.empty() && line.text.find(text) == std::string::npos && line.text.size() < 40)
    line.text = line.text.empty() ? text : cat(text, ", ", line.text);
}

void Account::steer(const Node& node) {
  if (node.event.site == nullptr || !steering_ops_.emplace(node.event.site->op, node.result).second) return;
  const Op& op = *node.event.site->op;
  if (!op.location || op.is_implied) return;
  const ValueInfo* result = node.event.site->has_result() ? op.results[node.result] : nullptr;
  std::string text;
  if (op.is(Construct::If)) {
    text = cat("the condition is ", node.bits != 0 ? "true" : "false");
  } else if (op.is(Construct::For) && node.skips) {
    text = "the loop is empty";
  } else if (op.has(Trait::Reshapes)) {
    std::vector<int64_t> numbers;
    for (const Use& use : uses_of(node)) {
      if (use.operand != nullptr && use.operand->is_scalar()) numbers.push_back(static_cast<int64_t>(use.bits));
    }
    text = cat(name_in_source(op), " ", list_text(numbers));
  } else if (result != nullptr && result->type.kind == Kind::Mask) {
    const int64_t lanes = kRegisterBytes / bytes_of(result->type.dtype);
    if (std::cmp_less(node.bits, lanes))
      text = cat(result->name.empty() ? "the mask" : result->name, " has ", node.bits, " of ", lanes, " lanes");
  } else if (result != nullptr && result->type.kind == Kind::Scalar && !result->name.empty()) {
    text = cat(result->name, " = ", Number{node.bits, result->type.dtype}.text());
  }
  add_steering(op.location, text);
  for (LocationRef call = op.location->caller; call; call = call->caller) add_steering(call, {});
}

void Account::leave_call() {
  direct_bytes_.erase(direct_bytes_.lower_bound({journal.values_memory, 0}),
                      direct_bytes_.lower_bound({journal.values_memory + 1, 0}));
  direct_nodes_.erase(direct_nodes_.lower_bound(static_cast<NodeId>(journal.nodes.size())), direct_nodes_.end());
}

void Account::find_inputs(Explanation& explanation) const {
  for (int argument = 0; argument < std::ssize(journal.arguments); ++argument) {
    const auto [memory, span] = whole_range(journal, argument);
    if (span.length == 0 || !wanted.any_in(memory, span)) continue;
    const std::vector<Alias> aliases = aliases_read_instead(journal, argument);
    const HostArray& array = journal.arrays[argument];
    const uint8_t* plane = wanted.plane(memory).data() + span.offset;
    auto needs_name = [&, start = span.offset](int64_t byte) {
      return plane[byte] != 0 &&
             std::ranges::none_of(aliases, [&](const Alias& alias) { return alias.has_element_at(start + byte); });
    };
    Explanation::Input input{argument};
    Box box;
    constexpr int64_t kStretch = 256;
    for (int64_t byte = 0; byte < span.length; byte += array.element_bytes) {
      while (byte + kStretch < span.length && all_zero(plane + byte, kStretch)) byte += kStretch;
      bool is_input = false;
      for (int64_t each = byte; each < std::min(byte + array.element_bytes, span.length) && !is_input; ++each)
        is_input = needs_name(each);
      const std::optional<Index> index = is_input ? array.index_of(byte) : std::nullopt;
      if (!index) continue;
      box.add(*index);
      input.elements.push_back(array.number_of(*index));
    }
    if (input.elements.empty()) continue;
    input.text = cat(std::ssize(input.elements) < box.volume() ? cat(input.elements.size(), " elements of ") : "",
                     journal.program.module->declarations[argument].name, box.text());
    explanation.inputs.push_back(std::move(input));
  }
}

Explanation Account::finish() {
  Explanation explanation{.remarks = std::move(remarks_)};
  for (const auto& [key, reader] : readers_) {
    const Declaration& whole = journal.program.module->declarations[key.second];
    if (const auto byte = wanted.first_in(key.first, Span::range(whole.address, whole.end - whole.address)))
      note(folds_[reader.fold], "unwritten",
           cat("nothing wrote ", element_text(reader.tile, *byte * 8), ", so it holds what the memory did"));
  }
  if (writes_ > 1) {
    loser_.text = cat("it was written ", writes_ == 2 ? "twice" : cat(writes_, " times"),
                      "; this one won: the first step, over ", loser_.text);
    explanation.remarks.push_back(loser_);
  }
  for (auto& [key, remark] : passed_over_) {
    if (!by_place_.contains(key)) explanation.remarks.push_back(std::move(remark));
  }
  std::set<std::pair<std::string, int>> named;
  for (const Fold& each : folds_) named.emplace(each.step.event.location()->file, each.step.event.location()->line);
  for (const Explanation::Remark& each : explanation.remarks) named.emplace(each.location->file, each.location->line);
  for (const Op* op : bystanders_) {
    const std::pair line(op->location->file, op->location->line);
    if (!named.contains(line) && !steering_.contains(line)) explanation.bystanders.push_back(op->location);
  }
  std::erase_if(steering_, [&](const auto& line) { return line.second.text.empty() && named.contains(line.first); });
  for (Fold& each : folds_) {
    if (each.made.volume() > 1) each.step.extent = each.made.text();
    for (const Source& source : each.operands) each.step.operands.push_back(cat(source.name, source.box.text()));
    explanation.steps.push_back(std::move(each.step));
  }
  for (auto& [line, remark] : steering_) explanation.steering.push_back(std::move(remark));
  find_inputs(explanation);
  return explanation;
}

}  // namespace tilepipe::inspect
