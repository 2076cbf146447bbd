// Runs a vector function, and logs its accesses to UB for the observers.
//
// Each load or store has a trail: its latest evenly spaced accesses. A trail that ends becomes a few runs of the log.
// That of a gather or a scatter is a set of elements instead. A bitmap of the pending stores shows when a load meets
// one. All else is told when the function ends.
#pragma once

#include <functional>

#include "engines/port.h"
#include "engines/vf/registers.h"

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

inline const TilePointer& pointer_of(Frame& frame, Touch touch) {
  return *reinterpret_cast<const TilePointer*>(frame.slots + touch.instruction->slot[touch.first]);
}

class Body : public BodyFrame {
 public:
  void run(Exec& exec);
  // Runs a function that has ended once more, with no effect and without the observers. Calls `visit` after each
  // instruction, with what it has touched.
  void replay(Exec& exec, const std::function<void(const Site&, std::span<const RegisterRun>)>& visit);

  void restart_trail(Touch touch, int64_t address, int64_t shape);
  // For short paths, which observers cannot follow instruction by instruction.
  bool may_take_shortcuts() const { return watchers == 0 && !is_replay_; }
  // Whether a load of these bytes would meet no flagged unit and no pending store.
  bool is_settled(const Span& bytes) const;
  // Logs `count` evenly spaced accesses.
  Trail& extend_trail(Touch touch, int32_t declaration, int64_t first, int64_t step, int64_t count, int64_t bytes);
  // Logs single elements of `width` bytes, whose addresses have no pattern. Returns whether any has come before.
  bool scatter_trail(Touch touch, std::span<const int32_t> addresses, int width);
  void meet_stores(Touch touch, int64_t address, int64_t bytes);
  void meet_flagged(const Instruction& instruction, const Span& bytes);
  // `orders` has the bits of accesses.h.
  void pass_barrier(int orders);
  // Reports the bytes that a stream still holds, and drops them.
  void report_unflushed(Stream& stream, std::string_view why);

  std::vector<Stream> streams;

 private:
  void start_run(Exec& exec);
  // Ends the trail of an access, and begins one at `address`.
  void open_trail(Touch touch, size_t number, int64_t address, int32_t declaration);
  void close_trail(size_t number);
  // Takes the bytes out of a scattered trail.
  Scatter take_scatter(size_t number);
  // Whether the observers must compare that access with another.
  bool may_race(size_t number) const;
  void add_run(size_t number, const Span& span);
  void close_trails();
  // No store so far is pending any more.
  void complete_stores();
  void tell_observers(bool is_last);
  RegisterLog log() const { return {log_.data(), trail_storage_.size()}; }

  // These four are by instruction. `open_` has where each trail starts. `log_` only grows, so that its vectors keep
  // their memory.
  std::vector<Trail> trail_storage_;
  std::vector<RegisterRun> open_;
  std::vector<RegisterAccesses> log_;
  struct Scattered {
    GranuleSet granules;
    int shift = 0;
    int64_t begin = 0, end = 0;
  };
  std::vector<Scattered> scattered_;
  // The accesses whose trails may be open, and the stores with pending runs, so that a barrier need not visit all.
  std::vector<size_t> opened_, pending_stores_;
  std::vector<bool> is_opened_;
  std::vector<uint8_t> stored_storage_;
  RegisterRun::Barriers barriers_;
  RegisterWork work_;
  size_t runs_ = 0;
  // Whether a run was abandoned with bits set in `stored`.
  bool is_dirty_ = false;
  bool is_replay_ = false;
  bool is_long_ = false;
};

}  // namespace tilepipe::vf
