// One run of a vector function, with what the checker needs to know of its accesses to UB.
//
// The handlers extend each instruction's trail. A trail that ends becomes a few spans here. A load is judged as it
// happens, by a bitmap of stored bytes; stores are judged, and the block's checker told, when the function ends.
#pragma once

#include <array>
#include <vector>

#include "check/event.h"
#include "check/shadow.h"
#include "layout/span.h"
#include "simd/registers.h"

namespace tilepipe::vf {

// An unalign register.
struct Stream {
  Slot id = 0;
  // For loads.
  bool is_primed = false;
  // For stores: the bytes that are held back, where they belong, and the store that gave the last of them.
  int64_t address = 0;
  int64_t held = 0;
  Event writer;
  std::array<uint8_t, kRegisterBytes + kBlockBytes> bytes{};
};

class Body : public BodyFrame {
 public:
  void run(Exec& exec, int accesses);

  void restart_trail(Touch touch, int64_t address, int64_t shape);
  void judge_load(Touch touch, int64_t address, int64_t bytes);
  // `orders` has the bits of ordering.h.
  void pass_barrier(int orders);
  // Forgets the bytes too.
  void report_unflushed(Stream& stream, std::string_view why);

  std::vector<Stream> streams;

 private:
  // How many barriers have been passed: of any kind, and of each kind that orders a later store.
  struct Epoch {
    int32_t any = 0, load_store = 0, store_store = 0;
  };
  struct Footprint {
    Span span;
    // Of the first access in it.
    Event event;
    int32_t declaration = -1;
    Epoch epoch;
  };
  // Of one instruction.
  struct History {
    // All but the span of its open trail.
    Footprint open;
    int64_t first_address = 0;
    std::vector<Footprint> closed;
    // The hull of `closed`.
    int64_t begin = 0, end = 0;
    // The footprints before it are no longer in `stored`.
    size_t first_marked = 0;
    bool writes = false;
    // For a load: the stores that it has been reported with.
    std::vector<size_t> reported;
    // For a load: whether it has met the bitmap of stored bytes.
    bool met_stores = false;

    bool overlaps(const History& other) const {
      return !closed.empty() && !other.closed.empty() && begin < other.end && other.begin < end;
    }
  };

  void close_trail(size_t number);
  void add_footprint(History& history, const Span& span);
  void close_trails();
  void unmark_stores();
  void judge_stores();
  void judge_pair(size_t earlier, size_t store);
  void report_hazard(Severity severity, const Footprint& earlier, const Footprint& later, const Span& bytes) const;
  // The mark of a load that has read only undefined bytes, or 0.
  Mark undefined_in(size_t load) const;
  void find_undefined_results();
  void tell_checker(size_t number);
  void settle();

  std::vector<Trail> trail_storage_;
  std::vector<uint8_t> stored_storage_;
  // It only grows, so that its vectors keep their memory. The first trail_storage_.size() are in use.
  std::vector<History> histories_;
  // Stored bytes that were computed from undefined data.
  std::vector<std::pair<Span, Mark>> undefined_results_;
  Epoch epoch_;
  size_t footprints_ = 0;
  // Whether a run was abandoned with bits set in `stored`.
  bool is_dirty_ = false;
};

}  // namespace tilepipe::vf
