// Follows the values of one frame, or of one thread, from instruction to instruction, and enters them in the journal.
#pragma once

#include "inspect/history/journal.h"
#include "inspect/history/structure.h"

namespace tilepipe::inspect {

class ValueTracker {
 public:
  ValueTracker(Journal& journal, const Structure& structure) : journal_(&journal), structure_(&structure) {}

  void start(const Routine& routine);
  // For the body of a call with those uses, which lies in that guard.
  void start_body(const Site& call, std::span<const Use> uses, NodeId guard);

  // Notes the operands, before the instruction may overwrite them.
  void begin(const Frame& frame, const Site& site);
  // Of the instruction that has begun. The first are those of its leaves, in order.
  const std::vector<Use>& uses() const { return uses_; }
  NodeId guard_of(const Site& site) const;
  // The instruction has made these accesses. It is not an instruction that computes registers.
  void end(const Frame& frame, const Instruction& instruction, const Instruction* next,
           std::span<const ElementAccess> accesses = {});

  // A node for the instruction that has begun, without a value.
  Node node_for(const Frame& frame, const Site& site) const;
  NodeId& node_of(int32_t slot) { return nodes_[slot]; }

  int16_t thread = -1;

 private:
  void assign(int32_t slot, const Site& site, std::initializer_list<Use> sources);
  void pass_control(const Frame& frame, const Instruction& instruction, const Instruction* next);
  void pass_descriptors(const Frame& frame, const Site& site, NodeId node);
  void make_results(const Frame& frame, const Site& site, std::span<const ElementAccess> accesses);

  Journal* journal_;
  const Structure* structure_;
  // By slot, and by the number of a branch.
  std::vector<NodeId> nodes_, branches_;
  // What has set the valid shape of a tile or the strides of a tensor, by kind and descriptor.
  std::map<std::pair<Kind, int32_t>, NodeId> shapes_;
  NodeId outer_guard_ = kNoNode;
  std::vector<Use> uses_;
  // For an access to a cell: the slot of that cell.
  int32_t cell_ = 0;
};

}  // namespace tilepipe::inspect
