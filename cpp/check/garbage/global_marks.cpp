#include "check/garbage/global_marks.h"

#include <algorithm>
#include <set>
#include <utility>

namespace tilepipe {
namespace {

// Something has loaded the byte since it was stored.
constexpr Mark kLoaded = 2;
// Further deposits count as the last.
constexpr size_t kMaxDeposits = kFresh / 4 - 1;

// Bounds the work for each load. A workspace has fewer stores in flight.
constexpr size_t kMaxUnread = 1024;

std::atomic<int64_t> launches = 0;

// Replaces each mark other than 0 by `translate(mark)`, which is called once for each.
template <class Translate>
void renumber(Marks& marks, Translate translate) {
  std::array<Mark, 256> known{};
  for (Mark& mark : marks.bytes()) {
    if (mark != 0) mark = known[mark] != 0 ? known[mark] : known[mark] = translate(mark);
  }
}

std::vector<int64_t> index_of(int64_t element, const std::vector<int64_t>& shape) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) index[axis] = element % shape[axis];
  return index;
}

}  // namespace

bool StorageMarks::is_defined(const Span& span) {
  const std::scoped_lock lock(mutex_);
  return is_sound_ || shadow_.is_defined(span);
}

void StorageMarks::define(const Span& span) {
  if (is_sound_ || span.bytes() == 0) return;
  const std::scoped_lock lock(mutex_);
  shadow_.define(span);
  if (span.bytes() == bytes_) is_sound_ = true;
}

void StorageMarks::forget() {
  const std::scoped_lock lock(mutex_);
  shadow_.reset(bytes_, false);
  deposits_.clear();
  is_sound_ = true;
}

std::unique_ptr<StorageMarks> StorageMarks::clone() {
  const std::scoped_lock lock(mutex_);
  auto copy = std::make_unique<StorageMarks>(bytes_, static_cast<uint8_t>(filling_));
  copy->is_sound_ = is_sound_.load();
  copy->shadow_ = shadow_.clone();
  copy->deposits_ = deposits_;
  return copy;
}

GlobalMarks::GlobalMarks(const LaunchState& launch, std::vector<ArgumentMarks> arguments)
    : launch_(launch),
      number_(++launches),
      arguments_(std::move(arguments)),
      own_(launch.arguments.size()),
      units_before_(own_.size()) {
  arguments_.resize(own_.size());
  std::vector<int64_t> sizes(own_.size());
  for (int i = 0; i < std::ssize(own_); ++i) {
    const auto [buffer, span] = launch.memory.range_of(i, Span::range(0, launch.arguments[i].bytes));
    sizes[buffer] = std::max(sizes[buffer], span.end());
  }
  static StorageMarks unchanging(0);
  for (int i = 0; i < std::ssize(own_); ++i) {
    if (StorageMarks* storage = arguments_[i].storage) {
      const std::scoped_lock lock(storage->mutex_);
      if (!storage->is_sound_) units_before_[i] = storage->shadow_.snapshot();
      continue;
    }
    const auto [buffer, span] = launch.memory.range_of(i, {});
    if (launch.memory.may_change(i) && !own_[buffer]) own_[buffer] = std::make_unique<StorageMarks>(sizes[buffer]);
    arguments_[i] = {own_[buffer] ? own_[buffer].get() : &unchanging, span.offset};
  }
}

void GlobalMarks::define(int memory, std::span<const Span> spans) {
  StorageMarks& storage = *of(memory).storage;
  if (storage.is_sound()) return;
  if (spans.size() == 1) return storage.define(spans[0].shifted(of(memory).offset));
  const std::scoped_lock lock(storage.mutex_);
  for (const Span& span : spans) storage.shadow_.define(span.shifted(of(memory).offset));
}

bool GlobalMarks::is_defined(int memory, std::span<const Span> spans) {
  return std::ranges::all_of(
      spans, [&](const Span& span) { return of(memory).storage->is_defined(span.shifted(of(memory).offset)); });
}

bool GlobalMarks::has_deposits(int memory) const {
  const std::scoped_lock lock(of(memory).storage->mutex_);
  return !of(memory).storage->deposits_.empty();
}

Matrix GlobalMarks::open(Matrix matrix, std::span<const Span> spans) const {
  const auto& [storage, offset] = of(matrix.memory);
  for (const Span& span : spans) matrix.data = storage->shadow_.open(span.shifted(offset)) + offset;
  return matrix;
}

void GlobalMarks::notice_unseen_writes(int argument, const Span& span) const {
  StorageMarks& storage = *arguments_[argument].storage;
  const int64_t offset = arguments_[argument].offset;
  std::vector<Span> written;
  for (int64_t run = 0, first = offset + span.offset; run < span.count; ++run, first += span.stride) {
    storage.shadow_.for_each_fresh(Span::range(first, span.length), [&](const Span& fresh) {
      const std::span bytes(launch_.arguments[argument].data + (fresh.offset - offset), fresh.length);
      if (std::ranges::count(bytes, storage.filling_) != fresh.length) written.push_back(fresh);
    });
  }
  for (const Span& each : written) storage.shadow_.define(each);
}

std::optional<Marks> GlobalMarks::load(const Matrix& matrix, std::span<const Span> spans, Origins& origins) {
  StorageMarks& storage = *of(matrix.memory).storage;
  const std::scoped_lock lock(storage.mutex_);
  for (StorageMarks::Deposit& deposit : storage.deposits_) {
    if (deposit.unread.size() == kMaxUnread) continue;
    std::erase_if(deposit.unread, [&](const Span& stored) {
      return std::ranges::any_of(spans, [&](const Span& span) {
        return first_overlap(stored, span.shifted(of(matrix.memory).offset)).has_value();
      });
    });
  }
  auto is_defined = [&](const Span& span) {
    return storage.shadow_.is_defined(span.shifted(of(matrix.memory).offset));
  };
  if (std::ranges::all_of(spans, is_defined)) return std::nullopt;
  for (const Span& span : spans) notice_unseen_writes(matrix.memory - kOnChipMemories, span);
  if (std::ranges::all_of(spans, is_defined)) return std::nullopt;
  const Matrix shadow = open(matrix, spans);
  Marks marks = Marks::load(shadow);
  renumber(marks, [](Mark mark) { return mark | kLoaded; });
  marks.store(shadow);
  renumber(marks, [&](Mark mark) -> Mark {
    return mark == kFresh ? kFresh : origins.add(storage.deposits_[mark / 4 - 1].origin) | (mark & kComputed);
  });
  return marks;
}

void GlobalMarks::store(const Matrix& matrix, std::span<const Span> spans, Marks marks, const Origins& origins,
                        const Event& event) {
  StorageMarks& storage = *of(matrix.memory).storage;
  const std::scoped_lock lock(storage.mutex_);
  std::vector<StorageMarks::Deposit>& deposits = storage.deposits_;
  std::array<bool, kMaxDeposits> is_counted{};
  renumber(marks, [&](Mark mark) -> Mark {
    const Origin& origin = origins[mark];
    auto deposit = std::ranges::find_if(deposits, [&](const StorageMarks::Deposit& each) {
      return each.location == event.location() && each.origin.is_like(origin);
    });
    const size_t index = std::min<size_t>(deposit - deposits.begin(), kMaxDeposits - 1);
    if (index == deposits.size()) deposits.emplace_back();
    StorageMarks::Deposit& kept = deposits[index];
    if (kept.launch != number_) kept = {};
    // The lowest block describes it, so that the finding does not depend on the host's threads.
    if (kept.count == 0 || event.block < kept.store.block)
      kept = {origin, event.location(), event, matrix.declaration, kept.count, std::move(kept.unread), number_};
    if (!std::exchange(is_counted[index], true)) {
      ++kept.count;
      if (kept.unread.size() < kMaxUnread) kept.unread.push_back(spans.front().shifted(of(matrix.memory).offset));
    }
    return 4 * (index + 1) | (mark & kComputed);
  });
  has_stored_garbage_ = true;
  storage.is_sound_ = false;
  marks.store(open(matrix, spans));
}

void GlobalMarks::finish(FindingLog& findings) {
  for (int argument = 0; argument < std::ssize(arguments_); ++argument) {
    StorageMarks& storage = *arguments_[argument].storage;
    if (storage.is_sound_ || !launch_.program.may_write[argument]) continue;
    const std::scoped_lock lock(storage.mutex_);
    judge_deposits(storage, findings);
    if (!launch_.program.may_read[argument] && !launch_.halted && !launch_.cancelled)
      note_unwritten(argument, findings);
    if (!storage.shadow_.is_defined(Span::range(0, storage.bytes_))) continue;
    storage.is_sound_ = true;
    storage.deposits_.clear();
  }
}

void GlobalMarks::undo() {
  for (size_t argument = 0; argument < arguments_.size(); ++argument) {
    StorageMarks& storage = *arguments_[argument].storage;
    if (!launch_.program.may_write[argument]) continue;
    if (!units_before_[argument]) {
      storage.forget();
      continue;
    }
    const std::scoped_lock lock(storage.mutex_);
    storage.shadow_.restore(*units_before_[argument]);
    storage.is_sound_ = false;
    for (StorageMarks::Deposit& deposit : storage.deposits_) {
      deposit.origin.site = nullptr;
      deposit.count = 0;
      deposit.unread.clear();
    }
  }
}

void GlobalMarks::judge_deposits(StorageMarks& storage, FindingLog& findings) const {
  std::vector<size_t> made;
  for (size_t index = 0; index < storage.deposits_.size(); ++index) {
    if (storage.deposits_[index].launch == number_ && storage.deposits_[index].count > 0) made.push_back(index);
  }
  if (made.empty()) return;
  std::ranges::sort(made, {}, [&](size_t index) {
    const Event& store = storage.deposits_[index].store;
    return std::tuple(store.block, store.core, store.order);
  });
  const std::array<bool, 256> in_use = storage.shadow_.marks_in_use();
  std::set<std::tuple<const Site*, int, Code, Severity>> reported;
  for (const size_t index : made) {
    auto& [origin, location, store, declaration, count, unread, launch] = storage.deposits_[index];
    const bool* left = &in_use[4 * (index + 1)];
    // Padding that was never written is often stored along, and shows as NaN. Other garbage looks like data.
    const bool looks_like_data = origin.kind > Origin::Kind::Padding;
    // What was loaded from another tensor is no padding.
    const bool is_from_another_tensor = origin.site != nullptr && origin.kind == Origin::Kind::Unwritten &&
                                        origin.declaration < std::ssize(arguments_) &&
                                        origin.declaration != declaration;
    const bool matters = left[kComputed] || (left[0] && (looks_like_data || is_from_another_tensor));
    const Severity severity = matters && !unread.empty() ? Severity::Warning : Severity::Note;
    // All uses of one origin are one mistake.
    const Site* site = origin.site != nullptr ? origin.site : store.site;
    // So are the origins in one tile that reach one store.
    if (std::ranges::count(std::span(left, 4), true) > 0 &&
        reported.emplace(store.site, origin.declaration, origin.code(), severity).second) {
      Finding& finding = findings.find({origin.code(), severity, site, site}, store.block);
      const bool is_computed = left[kComputed] || (!left[0] && left[kComputed | kLoaded]);
      const std::string message =
          cat(name_text(launch_.program.module->declarations[declaration]),
              is_computed ? " gets values that were computed from " : " gets bytes that hold ", origin.noun());
      if (finding.count == 0) FindingLog::adopt(finding, origin.finding(message, store.place("used")));
      finding.count += count;
    }
    origin.site = nullptr;
    count = 0;
    unread.clear();
  }
}

void GlobalMarks::note_unwritten(int argument, FindingLog& findings) const {
  const auto& [storage, offset] = arguments_[argument];
  const Argument& array = launch_.arguments[argument];
  const Span whole = Span::range(offset, array.bytes);
  if (array.bytes == 0 || storage->shadow_.is_defined(whole)) return;
  notice_unseen_writes(argument, Span::range(0, array.bytes));
  int64_t first = -1, last = -1, bytes = 0;
  storage->shadow_.for_each_fresh(whole, [&, offset = offset](const Span& run) {
    if (first < 0) first = run.offset - offset;
    last = run.end() - 1 - offset;
    bytes += run.length;
  });
  if (bytes == 0) return;
  const Declaration& tensor = launch_.program.module->declarations[argument];
  std::string part = cat(bytes, " of its ", array.bytes, " bytes, from byte ", first, " to byte ", last);
  if (tensor.type.kind == Kind::Tensor && tensor.type.layout == Layout::ND && bits_of(tensor.type.dtype) >= 8) {
    const int64_t width = bytes_of(tensor.type.dtype);
    part = cat(bytes / width, " of its ", array.bytes / width, " elements, from ",
               list_text(index_of(first / width, array.shape)), " to ", list_text(index_of(last / width, array.shape)));
  }
  Finding& finding = findings.find({Code::UndefinedData, Severity::Note, nullptr, nullptr, argument + 1}, 0);
  finding.count = 1;
  FindingLog::adopt(
      finding,
      {.message = cat("the launch leaves part of ", name_text(tensor), " undefined: nothing has written ", part),
       .help = "if that part is used, write it in the kernel, or allocate the tensor with torch.zeros",
       .places = {{tensor.location, "declared"}}});
}

}  // namespace tilepipe
