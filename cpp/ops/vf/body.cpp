#include "ops/vf/body.h"

#include <algorithm>
#include <span>

#include "check/checker.h"
#include "machine/block.h"
#include "machine/exec.h"
#include "machine/handlers.h"
#include "ops/vf/access.h"

namespace tilepipe::vf {
namespace {

// Bounds the memory of a run. Accesses further apart than this many footprints are not compared with each other.
constexpr size_t kMaxFootprints = 8192;

// `count` runs of `length` bytes, `step` apart.
Span strided(int64_t first, int64_t length, int64_t step, int64_t count) {
  if (step < 0) return strided(first + (count - 1) * step, length, -step, count);
  if (count == 1 || step <= length) return Span::range(first, (count - 1) * step + length);
  return {first, length, step, count};
}

// Widens `span` to the bytes of `next` too, if the two make one span.
bool absorb(Span& span, const Span& next) {
  const int64_t gap = next.offset - span.offset;
  if (span.count == next.count && (span.count == 1 || span.stride == next.stride) && gap >= 0 && gap <= span.length) {
    span = strided(span.offset, std::max(span.length, gap + next.length), span.stride, span.count);
    return true;
  }
  const int64_t stride = span.count > 1 ? span.stride : gap;
  if (next.length != span.length || stride <= span.length || gap != span.count * stride ||
      (next.count > 1 && next.stride != stride))
    return false;
  span = {span.offset, span.length, stride, span.count + next.count};
  return true;
}

// Calls visit(byte, bits) for each byte of a bitmap that has bits of the range.
template <class Visit>
void for_each_mark(uint8_t* bitmap, int64_t address, int64_t bytes, Visit visit) {
  const int64_t end = address + bytes;
  for (int64_t first = address & ~int64_t{7}; first < end; first += 8) {
    const unsigned low = 0xFFU << std::max<int64_t>(address - first, 0);
    visit(bitmap[first / 8], low & 0xFFU >> std::max<int64_t>(first + 8 - end, 0));
  }
}

Order order_of(const Event& access, size_t other) {
  return static_cast<Order>(access.site->op->args[kOrder].string()[other]);
}

const TilePointer& pointer_of(Frame& frame, Touch touch) {
  return operand<TilePointer>(frame, touch.instruction, touch.first);
}

Matrix matrix_of(const Span& span, const Core& core, int declaration) {
  const DType dtype = (span.offset | span.length | span.stride) % 4 == 0 ? DType::UInt32 : DType::UInt8;
  Matrix matrix = Matrix::dense(nullptr, dtype, span.count, span.length / width_of(dtype));
  matrix.address = span.offset;
  matrix.row.stride = span.stride / width_of(dtype);
  matrix.memory = on_chip_memory(Space::Vec, core.subblock());
  matrix.declaration = declaration;
  return matrix;
}

std::string tile_name(const Frame& frame, int64_t declaration) {
  return name_text(frame.owner->module().declarations[declaration]);
}

// A load that starts in its tile may run past the end, as the last one of a row often does.
void judge_leaving(Frame& frame, Touch touch, int64_t address, int64_t bytes) {
  const TilePointer& pointer = pointer_of(frame, touch);
  if (!touch.writes && address >= pointer.begin && address < pointer.end) return;
  const Event event = event_at(frame, *touch.instruction->site);
  frame.core->block->findings.report(Code::OutOfBounds, Severity::Warning, event, event, [&] {
    return Finding{
        .message = cat(touch.writes ? "this store writes" : "this load reads", " bytes ", address - pointer.begin, "..",
                       address - pointer.begin + bytes, " of ", tile_name(frame, pointer.declaration), ", which has ",
                       pointer.end - pointer.begin),
        .help = "the device reaches whatever lies beside the tile; correct the offset or the mask, or enlarge the tile",
        .places = {event.place()}};
  });
}

}  // namespace

void Body::run(Exec& exec, int accesses) {
  exec.start_body(*this);
  saturates_floats = !exec.control.has(Control::kFloatsPass) || !exec.control.has(Control::kGlobalSaturation);
  saturates_integers = exec.control.has(Control::kIntegersSaturate);
  streams.clear();
  trails = nullptr;
  if (exec.block().checks() && accesses > 0) {
    if (is_dirty_ || stored_storage_.empty()) stored_storage_.assign(info_of(Space::Vec).size / 8, 0);
    is_dirty_ = true;
    stored = stored_storage_.data();
    trail_storage_.assign(accesses, {});
    trails = trail_storage_.data();
    histories_.resize(std::max(histories_.size(), trail_storage_.size()));
    for (int number = 0; number < accesses; ++number) {
      histories_[number].closed.clear();
      histories_[number].reported.clear();
      histories_[number].first_marked = 0;
      histories_[number].met_stores = false;
    }
    epoch_ = {};
    footprints_ = 0;
  }
  for (interpret(); resume != nullptr; interpret()) {
    exec.check_cancelled();
    if (trails != nullptr && footprints_ > kMaxFootprints) settle();
  }
  if (trails == nullptr) return;
  for (Stream& stream : streams) {
    if (stream.held > 0) report_unflushed(stream, "the function ends first");
  }
  settle();
  is_dirty_ = false;
}

void Body::restart_trail(Touch touch, int64_t address, int64_t shape) {
  const Slot number = operand<Slot>(*this, touch.instruction, touch.first + kNumber);
  Trail& trail = trails[number];
  History& history = histories_[number];
  const auto declaration = static_cast<int32_t>(pointer_of(*this, touch).declaration);
  if (trail.shape == shape && trail.count == 1 && declaration == history.open.declaration) {
    const int64_t step = address - history.first_address;
    trail = {address + step, step, 2, shape, trail.has_changed};
    return;
  }
  close_trail(number);
  history.open = {{}, event_at(*this, *touch.instruction->site), declaration, epoch_};
  history.first_address = address;
  history.writes = touch.writes;
  // The step of the last trail is the best guess.
  trail = {address + trail.step, trail.step, 1, shape, trail.has_changed};
}

void Body::close_trail(size_t number) {
  Trail& trail = trails[number];
  if (trail.shape == 0) return;
  History& history = histories_[number];
  const int64_t pitch = trail.shape >> 32;
  const Span run = strided(history.first_address, trail.shape & 0xFFFFFFFF, trail.step, trail.count);
  trail.shape = 0;
  if (pitch == 0 || run.count == 1) {
    add_footprint(history, pitch == 0 ? run : strided(run.offset, run.length, pitch, kBlocks));
    return;
  }
  for (int block = 0; block < kBlocks; ++block)
    add_footprint(history, {run.offset + block * pitch, run.length, run.stride, run.count});
}

void Body::add_footprint(History& history, const Span& span) {
  std::vector<Footprint>& closed = history.closed;
  history.begin = closed.empty() ? span.offset : std::min(history.begin, span.offset);
  history.end = closed.empty() ? span.end() : std::max(history.end, span.end());
  if (!closed.empty() && closed.back().epoch.any == history.open.epoch.any &&
      closed.back().declaration == history.open.declaration && absorb(closed.back().span, span)) {
    return;
  }
  closed.push_back(history.open);
  closed.back().span = span;
  ++footprints_;
}

void Body::close_trails() {
  for (size_t number = 0; number < trail_storage_.size(); ++number) close_trail(number);
}

void Body::unmark_stores() {
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    History& history = histories_[number];
    for (; history.writes && history.first_marked < history.closed.size(); ++history.first_marked) {
      const Span& span = history.closed[history.first_marked].span;
      std::fill(stored + span.offset / 8, stored + (span.end() + 7) / 8, 0);
    }
  }
}

void Body::pass_barrier(int orders) {
  close_trails();
  ++epoch_.any;
  if ((orders & kLoadThenStore) != 0) ++epoch_.load_store;
  if ((orders & kStoreThenStore) != 0) ++epoch_.store_store;
  if ((orders & kStoreThenLoad) != 0) unmark_stores();
}

void Body::judge_load(Touch touch, int64_t address, int64_t bytes) {
  const Footprint load{Span::range(address, bytes), event_at(*this, *touch.instruction->site),
                       static_cast<int32_t>(pointer_of(*this, touch).declaration)};
  History& own = histories_[operand<Slot>(*this, touch.instruction, touch.first + kNumber)];
  own.met_stores = true;
  std::vector<size_t>& reported = own.reported;
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    const History& history = histories_[number];
    if (!history.writes || order_of(load.event, number) == Order::SameRegister) continue;
    if (std::ranges::find(reported, number) != reported.end()) continue;
    close_trail(number);
    for (size_t i = history.closed.size(); i > history.first_marked; --i) {
      const auto common = first_overlap(history.closed[i - 1].span, load.span);
      if (!common) continue;
      report_hazard(Severity::Error, history.closed[i - 1], load, *common);
      reported.push_back(number);
      break;
    }
  }
}

void Body::judge_stores() {
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    const History& store = histories_[number];
    if (store.closed.empty() || !store.writes) continue;
    for (size_t other = 0; other < trail_storage_.size(); ++other) {
      const History& earlier = histories_[other];
      if (!earlier.overlaps(store)) continue;
      if (order_of(store.closed[0].event, other) == Order::None) judge_pair(other, number);
    }
  }
}

void Body::judge_pair(size_t earlier, size_t store) {
  const History& first = histories_[earlier];
  // Between the same two barriers, footprints do not tell which came first. A load did, unless it was judged to
  // come second. Two stores are taken in the order of their lines.
  const bool may_come_first =
      order_of(first.closed[0].event, store) == Order::None &&
      (first.writes ? earlier < store : std::ranges::find(first.reported, store) == first.reported.end());
  Severity severity = first.writes ? Severity::Error : Severity::Warning;
  // In a loop either store may be the one that comes second, and changes what the other wrote.
  const bool repeats = !first.closed[0].event.site->loops.empty();
  if (!trails[store].has_changed && !(first.writes && repeats && trails[earlier].has_changed))
    severity = Severity::Note;
  const auto barriers = first.writes ? &Epoch::store_store : &Epoch::load_store;
  for (const Footprint& later : histories_[store].closed) {
    for (const Footprint& footprint : first.closed) {
      if (footprint.epoch.any > later.epoch.any || (footprint.epoch.any == later.epoch.any && !may_come_first)) break;
      if (footprint.epoch.*barriers != later.epoch.*barriers) continue;
      if (footprint.span.end() <= later.span.offset || later.span.end() <= footprint.span.offset) continue;
      if (const auto common = first_overlap(footprint.span, later.span)) {
        report_hazard(severity, footprint, later, *common);
        return;
      }
    }
  }
}

void Body::report_hazard(Severity severity, const Footprint& earlier, const Footprint& later, const Span& bytes) const {
  const bool earlier_writes = is_store(*earlier.event.site->op);
  const bool later_writes = is_store(*later.event.site->op);
  core->block->findings.report(Code::Race, severity, earlier.event, later.event, [&] {
    const int64_t first = bytes.offset - owner->module().declarations[later.declaration].address;
    return Finding{
        .message = cat(tile_name(*this, later.declaration), " bytes ", first, "..", first + bytes.length, " are ",
                       later_writes ? "written" : "read", " with no ordering after a ",
                       earlier_writes ? "write" : "read", " in the same vector function"),
        .help = "{}",
        .places = {later.event.place(later_writes ? "write" : "read"),
                   earlier.event.place(earlier_writes ? "write" : "read")},
        .notes =
            {severity == Severity::Note
                 ? "the store changes no byte in this run, so the order does not matter"
                 : "the loads and stores of a vector function keep their order only if they use the same register, or "
                   "if one needs the other's data"},
        .edits = {{earlier.event.location(),
                   later.event.location(),
                   {cat("vf.mem_bar(mode=pl.MemBarMode.", earlier_writes ? "VST" : "VLD",
                        later_writes ? "_VST)" : "_VLD)")}}}};
  });
}

Mark Body::undefined_in(size_t load) const {
  const History& history = histories_[load];
  if (history.closed.empty() || history.met_stores) return 0;
  for (size_t number = 0; number < trail_storage_.size(); ++number) {
    const History& store = histories_[number];
    if (store.writes && store.overlaps(history) && store.closed[0].epoch.any < history.closed.back().epoch.any)
      return 0;
  }
  Mark mark = 0;
  for (const Footprint& footprint : history.closed) {
    mark = core->block->checker->undefined.mark_of_all(matrix_of(footprint.span, *core, footprint.declaration),
                                                       footprint.event);
    if (mark == 0) break;
  }
  return mark;
}

void Body::find_undefined_results() {
  const size_t count = trail_storage_.size();
  const std::span<const History> all(histories_.data(), count);
  undefined_results_.clear();
  for (const History& store : all) {
    if (!store.writes || store.closed.empty()) continue;
    const std::string& order = store.closed[0].event.site->op->args[kOrder].string();
    Mark mark = 0;
    for (size_t load = 0; load < count && mark == 0; ++load)
      mark = order[count + load] == kComputedFrom ? undefined_in(load) : 0;
    auto may_overwrite = [&](const History& other) {
      return &other != &store && other.writes && other.overlaps(store);
    };
    if (mark == 0 || std::ranges::any_of(all, may_overwrite)) continue;
    for (const Footprint& footprint : store.closed) undefined_results_.emplace_back(footprint.span, mark | kComputed);
  }
}

void Body::tell_checker(size_t number) {
  History& history = histories_[number];
  std::vector<Footprint>& closed = history.closed;
  for (size_t i = 0; i < closed.size();) {
    Footprint whole = closed[i];
    for (++i; i < closed.size() && closed[i].declaration == whole.declaration && absorb(whole.span, closed[i].span);)
      ++i;
    owner->note_access(whole.event, whole.span, history.writes ? Mode::Write : Mode::Read, whole.declaration);
  }
  if (!closed.empty() && trails[number].has_changed) core->block->checker->races.note_changed(closed[0].event.site);
  closed.clear();
  history.first_marked = 0;
}

void Body::settle() {
  close_trails();
  unmark_stores();
  judge_stores();
  find_undefined_results();
  for (size_t number = 0; number < trail_storage_.size(); ++number) tell_checker(number);
  for (const auto& [span, mark] : undefined_results_)
    core->block->checker->undefined.mark(matrix_of(span, *core, -1), mark, owner->event);
  footprints_ = 0;
}

void Body::report_unflushed(Stream& stream, std::string_view why) {
  core->block->report(
      Code::InvalidOperation, Severity::Error, stream.writer,
      cat("the last ", std::exchange(stream.held, 0), " bytes of this unaligned store never reach UB: ", why),
      "call vf.store_unalign_post after the last store of the stream; on the device the bytes stay in "
      "the register and spoil its next store");
}

void check_alignment(Frame& frame, Touch touch, int64_t address, int alignment) {
  if ((address & (alignment - 1)) == 0 || body_of(frame).trails == nullptr) return;
  const TilePointer& pointer = pointer_of(frame, touch);
  if (pointer.end == 0) return;
  report_at(frame, touch.instruction, Severity::Error, Code::Misaligned,
            cat("this ", touch.writes ? "store" : "load", " needs an address that is a multiple of ", alignment,
                ", but starts at byte ", static_cast<int64_t>(static_cast<uint64_t>(address) - pointer.begin), " of ",
                tile_name(frame, pointer.declaration)),
            touch.writes ? "vf.store and vf.store_unalign start at any element"
                         : "vf.load and vf.load_unalign start at any element");
}

bool admit(Frame& frame, Touch touch, int64_t address, int64_t bytes, int alignment) {
  if (bytes == 0) return false;
  BodyFrame& body = body_of(frame);
  const TilePointer& pointer = pointer_of(frame, touch);
  if (address < pointer.begin || address > pointer.end - bytes) {
    if (pointer.end == 0)
      halt_at(frame, touch.instruction, Code::UndefinedName,
              "this tile has not been assigned on the path that led here");
    const int64_t size = info_of(Space::Vec).size;
    if (address < 0 || address > size - bytes) {
      const std::string what = address == kOverflowed
                                   ? " has an offset that leaves all memory"
                                   : cat(" touches ", bytes, " bytes at address ", address, " of UB, which has ", size);
      report_at(
          frame, touch.instruction, Severity::Error, Code::OutOfBounds,
          cat("this ", touch.writes ? "store" : "load", " through ", tile_name(frame, pointer.declaration), what));
      return false;
    }
    frame.core->block->memories[on_chip_memory(Space::Vec, frame.core->subblock())].prepare(Space::Vec,
                                                                                            address + bytes);
    if (body.trails == nullptr) return true;
    judge_leaving(frame, touch, address, bytes);
    // The lanes beyond the tile are padding, so what happens to the next tile does not concern them.
    if (!touch.writes && address >= pointer.begin && address < pointer.end) bytes = pointer.end - address;
  }
  if (body.trails == nullptr) return true;
  check_alignment(frame, touch, address, alignment);
  unsigned found = 0;
  for_each_mark(body.stored, address, bytes, [&](uint8_t& marks, unsigned bits) {
    found |= marks & bits;
    if (touch.writes) marks |= bits;
  });
  if (found != 0 && !touch.writes) judge_load(frame, touch, address, bytes);
  extend_trail(frame, touch, address, shape_of(bytes));
  return true;
}

void restart_trail(Frame& frame, Touch touch, int64_t address, int64_t shape) {
  static_cast<Body&>(frame).restart_trail(touch, address, shape);
}

void judge_load(Frame& frame, Touch touch, int64_t address, int64_t bytes) {
  static_cast<Body&>(frame).judge_load(touch, address, bytes);
}

}  // namespace tilepipe::vf
