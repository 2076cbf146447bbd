#include "machine/unit_flags.h"

#include <algorithm>

#include "layout/span.h"
#include "support/integers.h"

namespace tilepipe {

template <class Visit>
void UnitFlags::for_each(const Matrix& accumulator, Visit visit) {
  const int64_t count = info_of(Space::Acc).size / kUnitFlagBytes;
  flags_.resize(count);
  thread_local std::vector<Span> spans;
  spans.clear();
  // The hardware computes and reads whole fractals.
  append_spans(accumulator.resized(round_up(accumulator.rows, kFractalRows), round_up(accumulator.cols, kFractalRows)),
               spans);
  for (const Span& span : spans) {
    for (int64_t run = 0, begin = span.offset; run < span.count; ++run, begin += span.stride) {
      const int64_t end = std::min(count, ceil_div(begin + span.length, kUnitFlagBytes));
      for (int64_t i = begin / kUnitFlagBytes; i < end; ++i) visit(flags_[i]);
    }
  }
}

bool UnitFlags::are_all(const Matrix& accumulator, bool wanted) {
  const Flag* other = nullptr;
  for_each(accumulator, [&](const Flag& flag) {
    if (other == nullptr && flag.is_set != wanted) other = &flag;
  });
  if (other != nullptr) blocker_ = other->last;
  return other == nullptr;
}

void UnitFlags::pass(const Matrix& accumulator, const Event& event, Clock& known) {
  const Clock* joined = nullptr;
  for_each(accumulator, [&](Flag& flag) {
    flag.last = event;
    if (!flag.clock || flag.clock.get() == joined) return;
    joined = flag.clock.get();
    known.join(*joined);
  });
}

void UnitFlags::change(const Matrix& accumulator, bool is_set, const Clock& finished) {
  const auto clock = std::make_shared<const Clock>(finished);
  for_each(accumulator, [&](Flag& flag) {
    flag.is_set = is_set;
    flag.clock = clock;
  });
}

const UnitFlags::Flag* UnitFlags::find_set() const {
  const auto found = std::ranges::find(flags_, true, &Flag::is_set);
  return found == flags_.end() ? nullptr : &*found;
}

}  // namespace tilepipe
