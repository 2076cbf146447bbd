#include "check/access.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "simd/dispatch.h"
#include "simd/transfer.h"

namespace tilepipe {
namespace {

// A span that holds `count` copies of `span`, `step` bytes apart. Clears `is_exact` if it holds other bytes too.
Span repeated(Span span, int64_t step, int64_t count, bool& is_exact) {
  const int64_t distance = std::abs(step);
  const int64_t reach = distance * (count - 1);
  if (reach == 0) return span;
  if (step < 0) span.offset -= reach;
  if (span.count == 1) {
    return distance > span.length ? Span{span.offset, span.length, distance, count}
                                  : Span::range(span.offset, span.length + reach);
  }
  if (distance % span.stride == 0) {
    is_exact = is_exact && distance <= span.stride * span.count;
    return {span.offset, span.length, span.stride, span.count + reach / span.stride};
  }
  is_exact = is_exact && distance <= span.length && span.length + reach <= span.stride;
  return span.length + reach < span.stride ? Span{span.offset, span.length + reach, span.stride, span.count}
                                           : Span::range(span.offset, span.end() - span.offset + reach);
}

}  // namespace

uint64_t fingerprint(const std::byte* data, const Span& span) {
  return fingerprint_of_copy(data + span.offset, span.stride, span);
}

uint64_t fingerprint_of_copy(const std::byte* first_run, int64_t step, const Span& span) {
  uint64_t hash = 0;
  if (span.count == 1 && span.length <= static_cast<int64_t>(sizeof hash)) {
    std::memcpy(&hash, first_run, span.length);
  } else {
    hash = simd::kernels<simd::TransferKernels>().fingerprint(first_run, span.length, span.count, step);
  }
  return fingerprint_of_hash(hash, span.offset);
}

Series::Step Series::Step::times(int64_t count) const {
  const auto factor = static_cast<uint32_t>(count);
  Step total{bytes * count,
             static_cast<Tick>(ticks * count),
             orders * factor,
             tasks * factor,
             static_cast<int32_t>(threads * count),
             static_cast<Tick>(thread_times * count),
             static_cast<int32_t>(atomics * count)};
  for (int i = 0; i < kShownLoops; ++i) total.loops[i] = loops[i] * factor;
  return total;
}

Series::Step Series::step_to(const Access& next) const {
  const TickedEvent& from = first_.event;
  const TickedEvent& to = next.event;
  Step step{next.span.offset - first_.span.offset,
            to.tick - from.tick,
            to.order - from.order,
            static_cast<uint32_t>(to.task) - static_cast<uint32_t>(from.task),
            next.thread - first_.thread,
            next.thread_time - first_.thread_time,
            next.atomics_seen - first_.atomics_seen};
  for (int i = 0; i < kShownLoops; ++i)
    step.loops[i] = static_cast<uint32_t>(to.loops[i]) - static_cast<uint32_t>(from.loops[i]);
  return step;
}

bool Series::has_same_places(const Series& other) const {
  auto same = [](const Repeat& a, const Repeat& b) { return a.count == b.count && a.step.bytes == b.step.bytes; };
  return !irregular_ && !other.irregular_ && first_.span == other.first_.span && depth_ == other.depth_ &&
         std::equal(repeats_.begin(), repeats_.begin() + depth_, other.repeats_.begin(), same);
}

bool Series::is_like(const Access& other) const {
  return first_.event.site == other.event.site && first_.event.stage == other.event.stage &&
         first_.declaration == other.declaration && first_.span.length == other.span.length &&
         first_.span.count == other.span.count && first_.span.stride == other.span.stride &&
         first_.in_order == other.in_order && first_.overruns == other.overruns && first_.others == other.others;
}

bool Series::is_round_like(const Series& next) const {
  return is_like(next.first_) && !irregular_ && !next.irregular_ && next.depth_ < kMaxDepth &&
         (depth_ == next.depth_ || depth_ == next.depth_ + 1) &&
         std::equal(repeats_.begin(), repeats_.begin() + next.depth_, next.repeats_.begin());
}

bool Series::absorb(const Series& next, const Series* third) {
  if (!is_round_like(next)) return false;
  const Step step = step_to(next.first_);
  // A sum of fingerprints tells the values only if no write covers another.
  if (step.bytes == 0 ||
      (first_.mode == Mode::Write && is_exact_ && next.is_exact_ && first_overlap(cover_, next.cover_)))
    return false;
  Repeat& outer = repeats_[next.depth_];
  if (depth_ > next.depth_) {
    if (step != outer.step.times(outer.count)) return false;
    ++outer.count;
  } else {
    const Span& span = first_.span;
    const bool adjoins = step.bytes == span.length || step.bytes == span.stride * span.count;
    const bool is_confirmed = third != nullptr && is_round_like(*third) && next.step_to(third->first_) == step;
    if (depth_ == 0 && !adjoins && !is_confirmed) return false;
    outer = {2, step};
    ++depth_;
  }
  first_.fingerprint += next.first_.fingerprint;
  measure();
  return true;
}

bool Series::extend(const Access& first, int64_t count, int64_t bytes, std::array<uint32_t, kShownLoops> loops) {
  Repeat& only = repeats_[0];
  if (depth_ != 1 || first.span.offset != first_.span.offset + only.step.bytes * only.count || !is_like(first) ||
      step_to(first) != only.step.times(only.count) ||
      (count > 1 && only.step != Step{.bytes = bytes, .loops = loops}) ||
      (first_.mode == Mode::Write && is_exact_ && overlap(cover_, first.span)))
    return false;
  only.count += count;
  first_.fingerprint += first.fingerprint;
  measure();
  return true;
}

void Series::measure() {
  cover_ = first_.span;
  last_tick_ = first_.event.tick;
  is_exact_ = true;
  for (int level = 0; level < depth_; ++level) {
    const auto& [count, step] = repeats_[level];
    cover_ = repeated(cover_, step.bytes, count, is_exact_);
    last_tick_ += static_cast<Tick>(step.ticks * (count - 1));
  }
}

Series Series::round(int64_t number) const {
  Series part = *this;
  if (depth_ == 0) return part;
  const Step step = repeats_[--part.depth_].step.times(number);
  TickedEvent& event = part.first_.event;
  part.first_.span.offset += step.bytes;
  part.first_.fingerprint = 0;
  part.first_.thread += step.threads;
  part.first_.thread_time += step.thread_times;
  part.first_.atomics_seen += step.atomics;
  event.tick += step.ticks;
  event.order += step.orders;
  event.task = static_cast<int32_t>(event.task + step.tasks);
  for (int i = 0; i < kShownLoops; ++i) event.loops[i] = static_cast<int32_t>(event.loops[i] + step.loops[i]);
  part.measure();
  return part;
}

bool Series::is_packed_like(const Series& other) const {
  return depth_ <= 1 && other.depth_ <= 1 && !irregular_ && !other.irregular_ && is_like(other.first_);
}

// First those of the first access, then the count, and then those of the step.
void Series::give_numbers(Numbers& numbers) const {
  auto give = [next = numbers.data()](auto... each) mutable { ((*next++ = each), ...); };
  const TickedEvent& event = first_.event;
  give(first_.span.offset, event.tick, event.order, event.task, first_.thread, first_.thread_time, first_.atomics_seen);
  for (const int32_t loop : event.loops) give(loop);
  give(rounds());
  if (depth_ == 0) return;
  const Step& step = repeats_[0].step;
  give(step.bytes, step.ticks, step.orders, step.tasks, step.threads, step.thread_times, step.atomics);
  for (const uint32_t loop : step.loops) give(loop);
}

Series::Series(Access like, const Numbers& numbers) : first_(std::move(like)) {
  auto take = [next = numbers.data()]<class... Each>(Each&... each) mutable {
    ((each = static_cast<Each>(*next++)), ...);
  };
  TickedEvent& event = first_.event;
  take(first_.span.offset, event.tick, event.order, event.task, first_.thread, first_.thread_time, first_.atomics_seen);
  for (int32_t& loop : event.loops) take(loop);
  if (numbers[kStepNumbers] > 1) {
    depth_ = 1;
    auto& [count, step] = repeats_[0];
    take(count, step.bytes, step.ticks, step.orders, step.tasks, step.threads, step.thread_times, step.atomics);
    for (uint32_t& loop : step.loops) take(loop);
  }
  measure();
}

uint64_t Series::fingerprint_of(const std::byte* data) const {
  if (depth_ == 0) return fingerprint(data, first_.span);
  uint64_t sum = 0;
  for (int64_t number = 0; number < rounds(); ++number) sum += round(number).fingerprint_of(data);
  return sum;
}

bool Series::visit_after(Tick known, const Span& span, AccessVisitor visit) const {
  if (last_tick_ <= known) return true;
  const std::optional<Span> bytes = first_overlap(cover_, span);
  if (!bytes) return true;
  return depth_ == 0 ? visit(first_, *bytes) : visit_rounds(round(0), 0, rounds(), known, span, visit);
}

// Halves the rounds, so that finding one access among n takes log n steps.
bool Series::visit_rounds(const Series& inner, int64_t begin, int64_t end, Tick known, const Span& span,
                          AccessVisitor visit) const {
  const Step& step = repeats_[depth_ - 1].step;
  if (inner.last_tick_ + step.ticks * (end - 1) <= known) return true;
  Span start = inner.cover_;
  start.offset += step.bytes * begin;
  if (bool is_exact = true; !first_overlap(repeated(start, step.bytes, end - begin, is_exact), span)) return true;
  if (end - begin == 1) return round(begin).visit_after(known, span, visit);
  const int64_t middle = begin + (end - begin) / 2;
  return visit_rounds(inner, middle, end, known, span, visit) && visit_rounds(inner, begin, middle, known, span, visit);
}

}  // namespace tilepipe
