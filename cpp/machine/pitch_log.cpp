#include "machine/pitch_log.h"

#include <algorithm>
#include <optional>

namespace tilepipe {
namespace {

using Use = PitchLog::Use;

bool is_same_tile(const Use& a, const Use& b) {
  return a.part.memory == b.part.memory && a.part.address == b.part.address && a.shape == b.shape &&
         bits_of(a.part.dtype) == bits_of(b.part.dtype);
}

// The last element of the tile that both cover. Two pitches are furthest apart there.
std::optional<Shape2> last_in_common(const Use& a, const Use& b) {
  const Shape2 last{std::min(a.corner.rows + a.part.rows, b.corner.rows + b.part.rows) - 1,
                    std::min(a.corner.cols + a.part.cols, b.corner.cols + b.part.cols) - 1};
  if (last.rows < std::max(a.corner.rows, b.corner.rows) || last.cols < std::max(a.corner.cols, b.corner.cols))
    return std::nullopt;
  return last;
}

int64_t index_of(const Use& use, Shape2 element) {
  return use.part.index(element.rows - use.corner.rows, element.cols - use.corner.cols);
}

bool starts_after(const Matrix& a, const Matrix& b) {
  return a.address + bytes_of(a.dtype, a.index(0, 0)) >=
         b.address + bytes_of(b.dtype, b.index(b.rows - 1, b.cols - 1) + 1);
}

}  // namespace

void PitchLog::record(const Use& write) {
  std::erase_if(writes_, [&](const Use& old) {
    if (old.part.memory != write.part.memory) return false;
    if (is_same_tile(old, write) && last_in_common(old, write)) return true;
    return !starts_after(old.part, write.part) && !starts_after(write.part, old.part);
  });
  writes_.push_back(write);
}

const Use* PitchLog::find_mismatch(const Use& read) const {
  for (const Use& write : writes_) {
    if (!is_same_tile(write, read)) continue;
    if (const auto last = last_in_common(write, read); last && index_of(write, *last) != index_of(read, *last))
      return &write;
  }
  return nullptr;
}

}  // namespace tilepipe
