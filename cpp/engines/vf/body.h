// Runs a vector function, and logs its accesses to UB for the observers.
//
// Each load or store has a trail: its latest evenly spaced accesses. A trail that ends becomes a few runs of the log. A
// bitmap of the pending stores shows when a load meets one. All else is told when the function ends.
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

class Body : public BodyFrame {
 public:
  void run(Exec& exec, int accesses);
  // Runs a function that has ended once more, with no effect and without the observers. Calls `visit` after each
  // instruction, with what it has touched.
  void replay(Exec& exec, int accesses, const std::function<void(const Site&, std::span<const RegisterRun>)>& visit);

  void restart_trail(Touch touch, int64_t address, int64_t shape);
  void meet_stores(Touch touch, int64_t address, int64_t bytes);
  void meet_flagged(const Instruction& instruction, const Span& bytes);
  // `orders` has the bits of accesses.h.
  void pass_barrier(int orders);
  // Reports the bytes that a stream still holds, and drops them.
  void report_unflushed(Stream& stream, std::string_view why);

  std::vector<Stream> streams;

 private:
  void start_run(Exec& exec, int accesses);
  void close_trail(size_t number);
  void add_run(size_t number, const Span& span);
  void close_trails();
  // No store so far is pending any more.
  void complete_stores();
  void tell_observers(bool is_last);
  RegisterLog log() const { return {log_.data(), trail_storage_.size()}; }

  // These three are by instruction. `open_` has where each trail starts. `log_` only grows, so that its vectors keep
  // their memory.
  std::vector<Trail> trail_storage_;
  std::vector<RegisterRun> open_;
  std::vector<RegisterAccesses> log_;
  std::vector<uint8_t> stored_storage_;
  RegisterRun::Barriers barriers_;
  size_t runs_ = 0;
  // Whether a run was abandoned with bits set in `stored`.
  bool is_dirty_ = false;
  bool is_replay_ = false;
};

}  // namespace tilepipe::vf
