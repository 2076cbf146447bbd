// Stage s runs task t in round t + delay[s], on slot t % slots. A write through one group must wait for those that read
// the latest earlier write through the other.
#include "passes/pipeline_reuse.h"

#include <algorithm>
#include <tuple>

namespace tilepipe {
namespace {

class ReusePlanner {
 public:
  ReusePlanner(const Module& module, const std::vector<Touch>& touches, const PlannedLoop& loop)
      : module_(module), touches_(touches), loop_(loop) {}

  void add_edges(const PlacedGroup& written, const PlacedGroup& other) {
    int served_stage = -1;
    for (const Touch& write : touches_) {
      // Auto mutex orders the later writes of a stage after its first.
      if (write.group != &written || !write.writes || std::exchange(served_stage, write.stage) == write.stage) continue;
      const std::optional<int> distance = distance_to_latest_write(write, other);
      for (const Touch& read : touches_) {
        if (distance && read.group == &other && read.reads) add_edge(read, write, *distance);
      }
    }
  }

  // Each edge takes an id for each slot while there are enough, and else those with the fewest slots take one.
  void assign_ids() {
    std::vector<int64_t> free = free_ids();
    std::vector<Edge*> open;
    int64_t wanted = 0;
    for (Edge& edge : edges_) {
      if (!edge.handover.ids.empty()) continue;
      open.push_back(&edge);
      wanted += edge.id_count;
    }
    std::vector<Edge*> by_slots = open;
    std::ranges::stable_sort(by_slots, {}, &Edge::id_count);
    for (Edge* edge : by_slots) {
      if (wanted > std::ssize(free)) wanted -= std::exchange(edge->id_count, 1) - 1;
    }
    if (wanted > std::ssize(free)) {
      refuse(open[0]->location, Code::Limit,
             cat("the reuse of bytes in this pipeline needs ", wanted, " more event ids, but its groups leave ",
                 free.size(), " free"),
             "give the groups one id for all slots in `fwd_ids` and `bwd_ids`");
    }
    for (auto next = free.begin(); Edge* edge : open) {
      edge->handover.ids.assign(next, next + edge->id_count);
      next += edge->id_count;
    }
  }

  void add_to(std::vector<Handover>& handovers) const {
    for (const Edge& edge : edges_) handovers.push_back(edge.handover);
    if (!edges_.empty()) refuse_cycles(handovers);
  }

 private:
  struct Edge {
    Handover handover;
    int id_count;
    LocationRef location;
  };

  int delay(int stage) const { return module_.stages[loop_.stages[stage].index].delay; }
  std::string name(int stage) const { return name_of_stage(module_, loop_, stage); }

  // The writer's task minus that of the latest write through `other` to the same slot. Nothing if there is none.
  std::optional<int> distance_to_latest_write(const Touch& write, const PlacedGroup& other) const {
    // The rounds from that write to this one, then its place in the source with the latest first, then the distance.
    std::optional<std::tuple<int, ptrdiff_t, int>> latest;
    for (const Touch& earlier : touches_) {
      if (earlier.group != &other || !earlier.writes) continue;
      const int lag = delay(earlier.stage) - delay(write.stage);
      const int least = lag + (&earlier < &write ? 0 : 1);
      const int distance = least + (other.slots() - least % other.slots()) % other.slots();
      const std::tuple candidate{distance - lag, touches_.data() - &earlier, distance};
      if (!latest || candidate < *latest) latest = candidate;
    }
    return latest ? std::optional(std::get<2>(*latest)) : std::nullopt;
  }

  void add_edge(const Touch& read, const Touch& write, int distance) {
    // Auto mutex orders one kind of core, and the forward events order the stages of one task.
    if (loop_.stages[read.stage].core == loop_.stages[write.stage].core || (distance == 0 && read.stage < write.stage))
      return;
    const LocationRef& location = write.group->op->location;
    if (distance <= 0) {
      refuse(
          location, Code::InvalidOperation,
          cat("the stage ", name(write.stage), " writes this group before ", name(read.stage), " of ",
              distance == 0 ? "the same" : "a later", " task has read the group at ",
              line_text(read.group->op->location), ", which lies on the same bytes"),
          distance == 0 ? "give the two groups bytes of their own" : "lower `preload`, or give both groups more slots");
    }
    Handover handover{read.stage, write.stage, read.pipe, write.pipe, distance};
    if (!read.group->has_event_ids() && distance == write.group->slots()) handover.ids = write.group->backward_ids();
    auto key = [](const Handover& each) {
      return std::tie(each.setter, each.waiter, each.set_pipe, each.wait_pipe, each.distance);
    };
    if (std::ranges::none_of(edges_, [&](const Edge& known) { return key(known.handover) == key(handover); }))
      edges_.push_back({std::move(handover), write.group->slots(), location});
  }

  std::vector<int64_t> free_ids() const {
    std::array<bool, kCrossCoreIds> is_taken{};
    for (const Touch& touch : touches_) {
      for (const std::vector<int64_t>& ids : {touch.group->forward_ids(), touch.group->backward_ids()}) {
        for (const int64_t id : ids) is_taken.at(id) = true;
      }
    }
    std::vector<int64_t> free;
    for (int id = 0; id < kCrossCoreIds; ++id) {
      if (!is_taken.at(id)) free.push_back(id);
    }
    return free;
  }

  // A stage waits for another of some rounds before. If those add up to 0 or less around a cycle, it waits for itself.
  void refuse_cycles(const std::vector<Handover>& handovers) const {
    constexpr int64_t kNever = INT32_MAX;
    const int count = static_cast<int>(loop_.stages.size());
    std::vector rounds(count, std::vector(count, kNever));
    auto link = [&](int from, int to, int64_t lag) { rounds[from][to] = std::min(rounds[from][to], lag); };
    // The kinds of core alternate, so a core's next stage is two further on, or its first of the next round.
    for (int stage = 0; stage < count; ++stage)
      stage + 2 < count ? link(stage, stage + 2, 0) : link(stage, stage % 2, 1);
    for (const Handover& each : handovers)
      link(each.setter, each.waiter, each.distance + delay(each.waiter) - delay(each.setter));
    for (int through = 0; through < count; ++through) {
      for (int from = 0; from < count; ++from) {
        for (int to = 0; to < count && rounds[from][through] != kNever; ++to) {
          if (rounds[through][to] != kNever) link(from, to, rounds[from][through] + rounds[through][to]);
        }
        if (rounds[from][from] > 0) continue;
        refuse(edges_[0].location, Code::Deadlock,
               cat("with the events that the reuse of this group's bytes needs, the stage ", name(from),
                   " would wait for itself"),
               "lower `preload`, give both groups more slots, or give them bytes of their own");
      }
    }
  }

  const Module& module_;
  const std::vector<Touch>& touches_;
  const PlannedLoop& loop_;
  std::vector<Edge> edges_;
};

}  // namespace

void plan_reuse(const Module& module, const std::vector<Touch>& touches, const std::vector<Reuse>& reuses,
                std::vector<Handover>& handovers, const PlannedLoop& loop) {
  ReusePlanner planner(module, touches, loop);
  for (const auto& [one, other] : reuses) {
    planner.add_edges(*one, *other);
    planner.add_edges(*other, *one);
  }
  planner.assign_ids();
  planner.add_to(handovers);
}

}  // namespace tilepipe
