// Finds buffers with too few slots for an automatic pipeline.
//
// In the loop as it was written, no task can see what a later task writes. Once stages are delayed it can, even with
// every access in order, so the race checker alone would miss it.
#pragma once

#include <vector>

#include "check/finding_log.h"
#include "layout/span.h"

namespace tilepipe {

class TaskOrder {
 public:
  void reset() { writes_.clear(); }
  // For an access inside a stage.
  void access(const Module& module, FindingLog& findings, const Event& event, int memory, const Span& span, bool writes,
              int declaration);

 private:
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

}  // namespace tilepipe
