// Finds buffers with too few slots for an automatic pipeline.
//
// In the loop as it was written, no task can see what a later task writes. Once stages are delayed it can, even with
// every access in order, so the race checker alone would miss it.
#pragma once

#include <vector>

#include "events/observer.h"

namespace tilepipe {

class Block;

class TaskOrder : public Observer {
 public:
  TaskOrder() : Observer({Topic::Accesses, Topic::Shortcuts, Topic::PlainChecks, Topic::Leases}) {}
  void start() { writes_.clear(); }
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override {
    if (access.event.stage >= 0) Observer::scattered(exec, access);
  }
  bool is_plain(const PlainOperation& operation) override { return operation.event.stage < 0; }
  bool grants(const Lease& lease) override { return lease.event.stage < 0; }

 private:
  void check(Block& block, const MemoryAccess& access, const Span& span);

  struct Write {
    Event event;
    Span span;
    int declaration;
  };
  // By memory, the latest writes of stages.
  std::vector<std::vector<Write>> writes_;
};

// Adds to the race between two accesses what stages and `fwd_ids` have to do with it.
void explain_stages(const Module& module, const Event& first, const Event& second, int declaration, Finding& finding);
// For a race between two tiles in a pipeline: replaces the help if their groups share bytes, but not slot by slot.
void explain_shifted_slots(const Declaration& a, const Declaration& b, Finding& finding);

}  // namespace tilepipe
