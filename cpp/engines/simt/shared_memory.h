// UB and global memory as the threads of one launch see them.
//
// If observers want accesses, this tells them of each crowd's. It also gathers all that each instruction touches, and
// tells that through the port when the launch ends, as the accesses of one operation.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "engines/port.h"
#include "engines/simt/plan.h"
#include "engines/simt/thread_set.h"

namespace tilepipe::simt {

// Elements of one tile or tensor, for each thread of a crowd. They lie within their memory.
struct Elements {
  Crowd threads;
  Indices indices;
  int32_t memory = 0;
  int32_t declaration = 0;
  // The byte of the memory at which element 0 lies.
  int64_t origin = 0;
  int32_t width = 0;
};

class SharedMemory {
 public:
  void start(ThreadBlock& team);

  // Whether the observers must hear of each thread's access to that memory by itself.
  bool needs_single_accesses(int memory, Mode mode) const;

  // Tells the observers of accesses that are about to be made, and gives the place of element 0. `values` are those of
  // a write. Gives null if an observer has begun to watch the threads, which must then come one by one.
  std::byte* admit(const Instruction& instruction, Mode mode, const Elements& elements, const Slot* values = nullptr);
  // The same for the thread in the frame. `replaces` is as in MemoryAccess.
  std::byte* admit_one(const Instruction& instruction, Mode mode, const Elements& element, Slot value = 0,
                       bool replaces = false);
  // Calls `update` while no other thread of the host can touch the elements atomically.
  void exclusively(const Elements& elements, const std::function<void()>& update) const;
  // After the atomic of the thread in the frame.
  void tell_of_atomic(const Instruction& instruction, const Elements& element, bool has_changed) const;

  // Calls `visit(memory, bytes)` with what each instruction has written so far.
  void for_each_write(const std::function<void(int, const Scatter&)>& visit) const;
  // Tells the observers of all that each instruction has touched.
  void finish();

  // It grows when a value in memory changes. It may also grow without that, unless the function has a `while`.
  uint64_t changes() const { return changes_; }
  void count_change() { ++changes_; }

 private:
  // What one instruction touches through one declaration.
  struct Footprint {
    Event event;
    Mode mode = Mode::Read;
    int32_t memory = 0, declaration = 0;
    // Either the granules, or if nobody wants those the hull of their bytes.
    GranuleSet granules;
    int64_t begin = 0, end = 0;
    // The instruction's next footprint.
    Footprint* sibling = nullptr;
  };
  // The bytes of a tile or a tensor that the function was given.
  struct Given {
    int32_t region = -1;
    int64_t begin = 0, end = 0;
    bool may_conflict = false;
  };

  void survey();
  // The number of the region that holds a memory, and the byte there at which the memory starts.
  std::pair<int32_t, int64_t> place_of(int memory) const;
  ThreadAccesses describe(const Instruction& instruction, Mode mode, const Elements& elements, const Slot* values);
  void record(const ThreadAccesses& accesses);
  Footprint& footprint_of(const ThreadAccesses& accesses);
  Scatter bytes_of(const Footprint& footprint) const;

  ThreadBlock* team_ = nullptr;
  bool follows_ = false;
  uint64_t changes_ = 0;
  // UB, and then one for each argument. Only the first argument of a buffer uses its own.
  std::vector<ThreadRegion> regions_;
  // By parameter.
  std::vector<Given> given_;
  // The first `used_` are this launch's. The others only keep their storage.
  std::deque<Footprint> footprints_;
  size_t used_ = 0;
  // By access, its first footprint.
  std::vector<Footprint*> by_access_;
};

}  // namespace tilepipe::simt
