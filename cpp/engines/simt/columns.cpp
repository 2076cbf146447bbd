#include "engines/simt/columns.h"

#include "simd/columns.h"
#include "simd/dispatch.h"

namespace tilepipe::simt {

void Columns::start(std::span<const Slot> values, int threads) {
  // Storage stays for the next launch, but not that of a function with large arrays.
  constexpr size_t kKeptColumns = 64;
  columns_.clear();
  for (const Slot value : values) columns_.push_back({nullptr, value});
  threads_ = threads;
  if (storage_.size() > kKeptColumns) storage_.resize(kKeptColumns);
  free_.clear();
  for (AlignedBuffer& buffer : storage_) free_.push_back(buffer.reserve<Slot>(threads));
}

Slot* Columns::spread(Column& column, bool keeps_values) {
  if (free_.empty()) free_.push_back(storage_.emplace_back().reserve<Slot>(threads_));
  column.lanes = free_.back();
  free_.pop_back();
  if (keeps_values) simd::kernels<simd::ColumnKernels>().line(column.lanes, column.first, column.step, threads_);
  return column.lanes;
}

}  // namespace tilepipe::simt
