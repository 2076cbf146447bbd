#include "inspect/non_finite.h"

#include <algorithm>
#include <cmath>

#include "numerics/convert.h"

namespace tilepipe::inspect {
namespace {

using Class = Number::Class;

bool is_finite(const Number& number) { return number.classify() == Class::Finite; }

std::string element_name(const Buffer& buffer, int64_t bit) {
  const std::optional<Index> index = buffer.index_of(bit);
  return buffer.name.empty() || !index ? std::string(buffer.name) : cat(buffer.name, list_text(index->list()));
}

}  // namespace

NonFiniteSearch::NonFiniteSearch(Journal& journal, const Structure& structure, const LaunchOptions& options)
    : Slice(journal, structure, options) {
  follows_non_finite = true;
}

void NonFiniteSearch::meet(const Operation& operation) {
  for (const Operation::Target& target : operation.targets) {
    const Cells& cells = target.cells;
    const Memory& memory = journal.memories[cells.matrix.memory];
    for (int64_t row = 0; memory.is_global && is_float(cells.dtype()) && row < cells.matrix.rows; ++row) {
      for (int64_t col = 0; col < cells.matrix.cols; ++col) {
        const int64_t bit = cells.bit_at(row, col);
        if (is_finite({bits_at(memory.data, bit, cells.bits()), cells.dtype()})) continue;
        want(cells.matrix.memory, bit, cells.bits());
        stores_[operation.event.site] = operation.event;
      }
    }
  }
}

void NonFiniteSearch::meet(NodeId id) {
  const Node& node = journal.nodes[id];
  if (node.access < 0) return;
  const ElementAccess& access = journal.accesses[node.access];
  if (access.mode == Mode::Read || !journal.memories[access.memory].is_global ||
      is_finite({access.after, node.event.site->leaves[0].dtype}))
    return;
  wanted.add(access.memory, access.span());
  stores_[node.event.site] = node.event;
}

template <class Uses>
void NonFiniteSearch::add_scalars(std::vector<Named>& operands, const Uses& uses) {
  for (const Use& use : uses) {
    if (!use.steers && use.operand != nullptr && use.operand->is_scalar())
      operands.push_back({use.operand->is_value() ? use.operand->value()->name : "", {use.bits, use.operand->dtype()}});
  }
}

void NonFiniteSearch::pass(const Passage& passage) {
  // Each look costs as much as a pass over the operation.
  constexpr int kMostLooks = 16;
  const Operation& operation = passage.operation;
  int looks = 0;
  for (const Passage::Made& made : passage.made) {
    if (!operation.computes || !made.is_unlinked || is_finite(made.value)) continue;
    const Cells& cells = made.target->cells;
    std::vector<Named> operands;
    for_each_source(operation, cells.matrix.memory, made.bit, cells.bits(),
                    [&](const Link& link, int64_t row, int64_t col) {
                      if (link.kind == Link::Kind::Steers) return;
                      const int64_t bit = link.src.bit_at(row, col);
                      const Slot bits = bits_at(journal.memories[link.src.matrix.memory].data, bit, link.src.bits());
                      operands.push_back({element_name(operation.buffers[link.buffer], bit), {bits, link.src.dtype()}});
                    });
    add_scalars(operands, operation.uses);
    const Named result{element_name(operation.buffers[made.target->buffer], made.bit), made.value};
    if (note_origin(operation.event, -1, result, operands) || ++looks == kMostLooks) return;
  }
}

void NonFiniteSearch::pass(const Node& node) {
  const ElementAccess* access = node.access >= 0 ? &journal.accesses[node.access] : nullptr;
  if (!computes(node)) return;
  const Site& site = *node.event.site;
  std::vector<Named> operands;
  Named result{"", value_of(node)};
  if (access != nullptr) {
    operands.push_back({site.op->args[0].value()->name, {access->before, result.value.dtype}});
  } else {
    result.name = site.op->results[node.result]->name;
  }
  add_scalars(operands, uses_of(node));
  auto accounts_for_it = [&](const Named& operand) { return operand.value.classify() >= result.value.classify(); };
  if (std::ranges::none_of(operands, accounts_for_it)) note_origin(node.event, node.thread, result, operands);
}

bool NonFiniteSearch::note_origin(const Event& event, int thread, const Named& result,
                                  const std::vector<Named>& operands) {
  constexpr size_t kMostShown = 4;
  if (operands.empty()) return false;
  const bool are_finite = std::ranges::all_of(operands, is_finite, &Named::value);
  auto text_of = [](const Named& each) {
    return each.name.empty() ? each.value.text() : cat(each.name, " = ", each.value.text());
  };
  std::vector<std::string> texts;
  for (const Named& each : operands) {
    if (texts.size() <= kMostShown && std::ranges::count(texts, text_of(each)) == 0) texts.push_back(text_of(each));
  }
  if (texts.size() > kMostShown) {
    auto size_of = [](const Named& each) { return std::abs(to_double(each.value.bits, each.value.dtype)); };
    texts = {
        cat(operands.size(), " elements, of which the largest is ", text_of(std::ranges::max(operands, {}, size_of)))};
  }
  Place place = event.place("makes");
  if (thread >= 0) place.detail = cat("thread ", thread, ", ", place.detail);
  const bool is_nan = result.value.classify() == Class::NaN;
  origins_[are_finite][{event.location()->file, event.location()->line}] = {
      Code::NonFinite,
      Severity::Warning,
      cat("`", name_in_source(*event.site->op), "` makes ", is_nan ? "a NaN" : "an infinity", " from ",
          are_finite ? "finite operands" : "infinities", ", and it reaches global memory"),
      are_finite
          ? "keep the operands in range, as by subtracting the maximum before `exp` or adding an epsilon before a "
            "division, or compute in a wider dtype"
          : "if a whole row is masked, its maximum is -inf too; mask with a large finite number, or skip such rows",
      {std::move(place)},
      {cat(text_of(result), " comes from ", enumerate(texts, "and"))}};
  return are_finite;
}

std::vector<Finding> NonFiniteSearch::finish() {
  std::vector<Finding> findings;
  if (origins_.empty()) return findings;
  for (auto& [line, finding] : origins_.rbegin()->second) {
    // With several stores, it is not known which one this origin reaches.
    if (stores_.size() == 1) finding.places.push_back(stores_.begin()->second.place("stores"));
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace tilepipe::inspect
