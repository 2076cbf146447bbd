// A tile group with event ids passes data from the first stage that uses it to the second.
#include <algorithm>
#include <set>

#include "ir/pass_rules.h"
#include "passes/pipeline_reuse.h"

namespace tilepipe {
namespace {

// Empty if the device lets the groups lie on the same bytes.
std::string sharing_problem(const PlacedGroup& group, const std::vector<const PlacedGroup*>& partners) {
  const std::string other = cat("the group at ", line_text(partners[0]->op->location));
  if (partners.size() > 1) return cat("more than one other group, such as ", other);
  if (group.slots() != partners[0]->slots())
    return cat(other, ", which has ", partners[0]->slots(), " slots and not ", group.slots());
  const bool are_alike =
      std::ranges::equal(group.tiles, partners[0]->tiles, {}, &Declaration::mutexes, &Declaration::mutexes);
  return are_alike ? "" : cat(other, ", which has other mutex ids");
}

class LoopSignals {
 public:
  LoopSignals(Module& module, const std::deque<PlacedGroup>& groups, PlannedLoop& loop)
      : module_(module), groups_(groups), loop_(loop), touches_(find_touches(module, groups, loop)) {}

  void plan() {
    for (const PlacedGroup& group : groups_) {
      if (group.has_event_ids() && !users_of(group).empty()) plan_group(group);
    }
    if (!reuses_.empty()) plan_reuse(module_, touches_, reuses_, handovers_, loop_);
    for (const Handover& each : handovers_) {
      loop_.stages[each.setter].sets.push_back({each.set_pipe, each.ids, each.distance});
      loop_.stages[each.waiter].waits.push_back({each.wait_pipe, each.ids, each.distance});
    }
  }

 private:
  std::set<int> users_of(const PlacedGroup& group) const {
    std::set<int> users;
    for (const Touch& touch : touches_) {
      if (touch.group == &group) users.insert(touch.stage);
    }
    return users;
  }

  void plan_group(const PlacedGroup& group) {
    const std::set<int> users = users_of(group);
    const int producer = *users.begin(), consumer = *users.rbegin();
    if (users.size() != 2 || loop_.stages[producer].core == loop_.stages[consumer].core) {
      std::vector<std::string> names;
      names.reserve(users.size());
      for (const int user : users) names.push_back(name_of_stage(module_, loop_, user));
      refuse(group.op->location, Code::InvalidOperation,
             cat("a tile group with event ids must pass from a stage on one kind of core to a stage on the other, but "
                 "this one is used by ",
                 join(names, " and ")));
    }
    judge(group, producer, consumer);
    std::vector<const PlacedGroup*> views = find_partners(group, users);
    views.push_back(&group);
    auto touches_of = [&](int stage) {
      std::vector<Touch> found;
      std::ranges::copy_if(touches_, std::back_inserter(found), [&](const Touch& touch) {
        return touch.stage == stage && std::ranges::count(views, touch.group) > 0;
      });
      return found;
    };
    connect(group, touches_of(producer), touches_of(consumer));
  }

  void judge(const PlacedGroup& group, int producer, int consumer) {
    if (consumer != producer + 1) {
      report_breach(
          module_, kAdjacentStages,
          cat("the device's compiler refuses a group that passes from ", name_of_stage(module_, loop_, producer),
              " to ", name_of_stage(module_, loop_, consumer), ", which is not the next stage"),
          group.op->location);
    }
    if (const int least = producer % 2 == 0 ? 2 : loop_.preload; loop_.preload > 0 && group.slots() < least) {
      report_breach(module_, kSlotsForPreload,
                    cat("the device's compiler needs ", least, " slots in this group, not ", group.slots()),
                    group.op->location);
    }
  }

  // Returns the groups on the same bytes that only its own two stages use. Those are just other views of its data.
  // Any other is noted as a reuse.
  std::vector<const PlacedGroup*> find_partners(const PlacedGroup& group, const std::set<int>& users) {
    std::vector<const PlacedGroup*> partners;
    bool is_reused = false;
    for (const PlacedGroup& other : groups_) {
      if (&other == &group || !group.overlaps(other) || users_of(other).empty()) continue;
      partners.push_back(&other);
      is_reused = is_reused || !std::ranges::includes(users, users_of(other));
    }
    const std::string problem = partners.empty() ? "" : sharing_problem(group, partners);
    if (!problem.empty() && is_reused) {
      refuse(group.op->location, Code::InvalidArgument,
             cat("this group has event ids, and shares its bytes with ", problem),
             "two groups can take turns on the same bytes if they have the same slots and `mutex_ids`");
    }
    if (!problem.empty())
      report_breach(module_, kReusedAlike,
                    cat("the device's compiler refuses a group that shares its bytes with ", problem),
                    group.op->location);
    if (!is_reused) return partners;
    if (std::ranges::count(reuses_, Reuse{partners[0], &group}) == 0) reuses_.emplace_back(&group, partners[0]);
    return {};
  }

  // Each pipe of the consumer has events of its own. Auto mutex has to order the pipes of the producer.
  void connect(const PlacedGroup& group, std::vector<Touch> produced, const std::vector<Touch>& consumed) {
    if (std::ranges::any_of(produced, &Touch::writes))
      std::erase_if(produced, [](const Touch& touch) { return !touch.writes; });
    const std::vector<int64_t> forward = group.forward_ids(), backward = group.backward_ids();
    const Touch &first = produced.front(), &last = produced.back();
    PipeSet served;
    for (const Touch& touch : consumed) {
      if (served.has(touch.pipe)) continue;
      served = served | touch.pipe;
      if (!forward.empty()) handovers_.push_back({last.stage, touch.stage, last.pipe, touch.pipe, 0, forward});
      if (!backward.empty())
        handovers_.push_back({touch.stage, first.stage, touch.pipe, first.pipe, group.slots(), backward});
    }
  }

  Module& module_;
  const std::deque<PlacedGroup>& groups_;
  PlannedLoop& loop_;
  const std::vector<Touch> touches_;
  std::vector<Reuse> reuses_;
  std::vector<Handover> handovers_;
};

}  // namespace

void plan_signals(Module& module, std::vector<PlannedLoop>& loops) {
  const std::deque<PlacedGroup> groups = find_groups(module);
  for (PlannedLoop& loop : loops) LoopSignals(module, groups, loop).plan();
}

}  // namespace tilepipe
