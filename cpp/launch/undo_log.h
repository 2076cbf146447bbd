// Saves what a launch overwrites of the memory that it also reads, so that the launch can be run again.
#pragma once

#include <atomic>
#include <mutex>

#include "machine/launch_state.h"

namespace tilepipe {

// All blocks of a launch share this observer.
class UndoLog : public Observer {
 public:
  explicit UndoLog(const LaunchState& launch);
  ~UndoLog() override;

  // Whether the kernel both reads and writes any buffer.
  bool is_needed() const { return is_needed_; }
  // Puts the saved bytes back. Does nothing and returns false if there were too many to save.
  bool undo();

  void accessed(Exec& exec, const MemoryAccess& access) override;
  void plain_begins(const PlainOperation& operation) override;
  bool grants(const Lease& lease) override;
  // Only a SIMT launch scatters to global memory, and its bytes have been saved by then.
  void scattered(Exec& /*exec*/, const MemoryAccess& /*access*/) override {}
  void threads_accessed(Exec& launch, const ThreadAccesses& accesses) override;

 private:
  struct Page {
    std::byte* place;
    int64_t size;
  };
  struct Buffer {
    int64_t size = 0;
    // By page. Empty for a buffer that is not both read and written.
    std::vector<std::atomic<bool>> is_saved;
  };

  void save(int argument, const Span& span);
  std::byte* copy_of(size_t page);

  const LaunchState& launch_;
  std::vector<Buffer> buffers_;
  bool is_needed_ = false;
  std::atomic<bool> is_full_ = false;
  std::mutex mutex_;
  std::vector<Page> pages_;
  // Their bytes, in the same order.
  std::vector<AlignedBuffer> chunks_;
};

}  // namespace tilepipe
