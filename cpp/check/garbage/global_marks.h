// The marks of global memory, and the findings about garbage that a launch leaves there.
//
// A store of garbage is judged only when the launch has ended. By then it may have been overwritten, or part of
// that store may have been loaded again, which shows that it was only parked in a workspace.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "check/garbage/marks.h"
#include "machine/launch_state.h"

namespace tilepipe {

// The marks of one allocation. The emulated device keeps one with each storage, from one launch to the next.
class StorageMarks {
 public:
  // A fresh allocation holds `filling` in every byte. Without one, it is sound.
  explicit StorageMarks(int64_t bytes, std::optional<uint8_t> filling = {})
      : bytes_(bytes), filling_(std::byte{filling.value_or(0)}), is_sound_(!filling) {
    shadow_.reset(bytes, filling.has_value());
  }

  int64_t bytes() const { return bytes_; }
  // True only if no byte has a mark. It takes no lock.
  bool is_sound() const { return is_sound_; }
  bool is_defined(const Span& span);
  void define(const Span& span);
  // After a launch that broke off: all bytes count as sound.
  void forget();
  std::unique_ptr<StorageMarks> clone();

 private:
  friend class GlobalMarks;
  // Garbage of one origin that one line has stored. Its marks are 4 * (its index + 1), plus kComputed and kLoaded.
  struct Deposit {
    Origin origin;
    LocationRef location;
    // The first store of the current launch, and how many it has made.
    Event store;
    int declaration = -1;
    int64_t count = 0;
    // Those of its stores of which nothing has been loaded since.
    std::vector<Span> unread;
    // The number of that launch. Python's threads may run several on one storage at once.
    int64_t launch = 0;
  };

  const int64_t bytes_;
  const std::byte filling_;
  std::atomic<bool> is_sound_;
  std::mutex mutex_;
  Shadow shadow_;
  std::vector<Deposit> deposits_;
};

// Where an argument lies in an allocation that has marks. Without any, its bytes start sound.
struct ArgumentMarks {
  StorageMarks* storage = nullptr;
  int64_t offset = 0;
};

// The blocks of a launch share this. Matrices and spans are those of Exec, and marks are numbered by `origins`.
class GlobalMarks {
 public:
  GlobalMarks(const LaunchState& launch, std::vector<ArgumentMarks> arguments);

  bool is_sound(int memory) const { return of(memory).storage->is_sound(); }
  bool is_defined(int memory, std::span<const Span> spans);
  bool has_deposits(int memory) const;
  void define(int memory, std::span<const Span> spans);
  // Nothing if all of the matrix is sound.
  std::optional<Marks> load(const Matrix& matrix, std::span<const Span> spans, Origins& origins);
  void store(const Matrix& matrix, std::span<const Span> spans, Marks marks, const Origins& origins,
             const Event& event);

  bool has_stored_garbage() const { return has_stored_garbage_; }
  // When all blocks have ended: one of these. After undo(), the launch runs again.
  void finish(FindingLog& findings);
  void undo();

 private:
  const ArgumentMarks& of(int memory) const { return arguments_[memory - kOnChipMemories]; }
  // The same matrix in the shadow. Needs the lock.
  Matrix open(Matrix matrix, std::span<const Span> spans) const;
  // Defines the fresh bytes of `span` that no longer hold their filling, as after a write through the raw storage.
  // Needs the lock.
  void notice_unseen_writes(int argument, const Span& span) const;
  void judge_deposits(StorageMarks& storage, FindingLog& findings) const;
  void note_unwritten(int argument, FindingLog& findings) const;

  const LaunchState& launch_;
  const int64_t number_;
  std::atomic<bool> has_stored_garbage_ = false;
  std::vector<ArgumentMarks> arguments_;
  // For the buffers that came without marks.
  std::vector<std::unique_ptr<StorageMarks>> own_;
  // By argument, for undo(): the state of each unit before the launch. Nothing if all were sound.
  std::vector<std::optional<std::vector<uint8_t>>> units_before_;
};

}  // namespace tilepipe
