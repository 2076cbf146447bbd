// Why one element of an argument is what it is, as plain data. The Python side lays it out.
#pragma once

#include "events/event.h"
#include "inspect/history/places.h"

namespace tilepipe::inspect {

struct Explanation {
  // All executions of one operation of the source that have a part in the element. One stands for them all: that on
  // the element's own way, or else the last.
  struct Step {
    std::string operation;
    Event event;
    // -1 outside a SIMT function.
    int thread = -1;
    // Outermost first, with those around a vector or SIMT function.
    std::vector<std::pair<std::string, int64_t>> loops;
    // What it has written, which is empty for a value without a name, and where in that.
    std::string target;
    std::vector<int64_t> position;
    Number value;
    // "[1, 0:1000]", if more elements of the target have a part.
    std::string extent;
    int64_t repeats = 0;
    // "wide[1, 0:1000]", "cols = 1000"
    std::vector<std::string> operands;
    std::vector<std::string> notes;
    // Whether it only moves data on the chip, or fills in a constant.
    bool only_moves = true;
  };

  struct Remark {
    // Null for one about no line.
    LocationRef location;
    std::string text;
  };

  // The elements of one argument that the launch has found there.
  struct Input {
    int argument;
    // Counted row by row.
    std::vector<int64_t> elements;
    // "x[17, 0:1000]"
    std::string text;
  };

  // Last first.
  std::vector<Step> steps;
  // Why nothing wrote it, which write has won, and what has left a part of it out.
  std::vector<Remark> remarks;
  // The lines that have chosen places, extents, masks and branches. The text may be empty.
  std::vector<Remark> steering;
  // Operations that have run in the same iterations as the steps, and have no part in the element.
  std::vector<LocationRef> bystanders;
  std::vector<Input> inputs;
};

}  // namespace tilepipe::inspect
