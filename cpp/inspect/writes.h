// Who has written which bytes of global memory.
#pragma once

#include <mutex>

#include "events/observer.h"
#include "inspect/history/places.h"
#include "machine/grid.h"

namespace tilepipe::inspect {

// All blocks of a launch write here, in an order that agrees with their synchronisation.
class WriteLog {
 public:
  struct Write {
    // Into `writers`.
    int32_t writer, argument;
    Span bytes;
  };

  // For each element of an argument's bytes, the last writer of any of its bytes, or -1.
  std::vector<int32_t> last_writers(const std::vector<Argument>& arguments, int argument, int64_t element_bytes) const;

  // One for each execution of an operation. In a SIMT function, one for each instruction of a launch.
  std::vector<Event> writers;
  std::vector<Write> writes;
  // If this is set, only the blocks that have written a NaN or an infinity are kept.
  bool looks_for_non_finite = false;
  std::vector<int> non_finite_blocks;

 private:
  friend class WriteObserver;
  std::mutex mutex_;
};

class WriteObserver : public Observer {
 public:
  explicit WriteObserver(WriteLog& log) : Observer(Topic::Accesses), log_(log) {}

  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override;
  void accesses_ended(Exec& exec, bool completed) override;

 private:
  struct Pending {
    Event event;
    int32_t argument;
    DType dtype;
    Span bytes;
  };

  WriteLog& log_;
  std::vector<Pending> pending_;
  bool has_non_finite_ = false;
};

}  // namespace tilepipe::inspect
