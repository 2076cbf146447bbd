// The values of all threads of a SIMT launch, slot by slot.
//
// Most scalars are the same in all threads, or grow evenly with the thread's number, as indices do. Such a column is a
// line. It takes no storage, and arithmetic on it costs the same for any number of threads.
#pragma once

#include <span>
#include <vector>

#include "ir/program.h"
#include "support/aligned_buffer.h"

namespace tilepipe::simt {

struct Column {
  // By thread. Null for a line.
  Slot* lanes = nullptr;
  // Unless the step is 0, the values of a line are integers that have wrapped in no thread, read as INT64.
  Slot first = 0, step = 0;

  bool is_line() const { return lanes == nullptr; }
  bool is_uniform() const { return is_line() && step == 0; }
  Slot operator[](int thread) const { return is_line() ? first + step * thread : lanes[thread]; }
};

class Columns {
 public:
  void start(std::span<const Slot> values, int threads);

  const Column& operator[](int32_t slot) const { return columns_[slot]; }
  void set_line(int32_t slot, Slot first, Slot step = 0) {
    if (Slot* lanes = columns_[slot].lanes) free_.push_back(lanes);
    columns_[slot] = {nullptr, first, step};
  }
  // Gives the column storage, if it is a line. Its values are lost unless they are to be kept.
  Slot* lanes(int32_t slot, bool keeps_values = true) {
    return columns_[slot].is_line() ? spread(columns_[slot], keeps_values) : columns_[slot].lanes;
  }

 private:
  Slot* spread(Column& column, bool keeps_values);

  std::vector<Column> columns_;
  int threads_ = 0;
  std::vector<AlignedBuffer> storage_;
  // The latest is last, and still in the CPU's cache.
  std::vector<Slot*> free_;
};

}  // namespace tilepipe::simt
