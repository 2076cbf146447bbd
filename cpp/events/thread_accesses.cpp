#include "events/thread_accesses.h"

namespace tilepipe {

const TouchedGranules& ThreadAccesses::granules() const {
  if (!touched.words.empty()) return touched;
  const int parts = width >> region.shift;
  thread_local std::vector<GranuleWord> storage;
  storage.resize(std::max<size_t>(storage.size(), static_cast<size_t>(threads.count) * parts + 2));
  GranuleWord* const words = storage.data() + 1;
  GranuleWord* last = words - 1;
  const int64_t start = origin >> region.shift;
  uint64_t repeats = 0;
  if (elements.list == nullptr && std::abs(elements.step) <= 1) {
    for_each_word(start + elements.lowest * parts, start + (elements.highest + 1) * parts,
                  [&](GranuleWord word) { *++last = word; });
    repeats = elements.step == 0 && threads.count > 1 ? 1 : 0;
  } else {
    // Without a branch, as data decides where a word ends.
    GranuleWord open{-1, 0};
    auto add = [&](int64_t granule) {
      const bool is_new = granule >> 6 != open.index;
      const uint64_t bit = uint64_t{1} << (granule & 63);
      const uint64_t kept = open.bits & (static_cast<uint64_t>(is_new) - 1);
      repeats |= kept & bit;
      open = {granule >> 6, kept | bit};
      last += static_cast<int>(is_new);
      *last = open;
    };
    if (const int64_t* list = elements.list; list != nullptr && parts == 1) {
      for (const int64_t element : std::span(list, threads.count)) add(start + element);
    } else {
      for (int position = 0; position < threads.count; ++position) {
        for (int part = 0; part < parts; ++part) add(start + elements[position] * parts + part);
      }
    }
  }
  return touched = {{words, last + 1}, repeats != 0};
}

}  // namespace tilepipe
