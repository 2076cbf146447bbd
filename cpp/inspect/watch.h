// Shows the values at a program's probes, just before the operation of the statement that follows each runs.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <variant>

#include "events/observer.h"
#include "machine/frame.h"

namespace tilepipe::inspect {

// The values of one probe. It lasts only while the callback runs.
class Sight {
 public:
  // Elements of one of the dtypes that a scalar can have, row by row. A scalar has no shape.
  struct Array {
    DType dtype = DType::UInt8;
    std::vector<int64_t> shape;
    std::vector<std::byte> bytes;
  };
  // A tensor in an argument. Its strides count elements.
  struct View {
    DType dtype;
    Pointer start;
    std::vector<int64_t> shape, strides;
  };
  // Nothing for a value that has not been assigned or cannot be shown. A group has an array for each tile.
  using Seen = std::variant<std::monostate, Array, View, std::vector<Array>>;

  Sight(const Site& probe, CoreState& core, const Values& values, const int32_t* slots, const Exec* call, int thread)
      : probe(probe), core(core), thread(thread), values_(values), slots_(slots), call_(call) {}

  int number() const;
  int count() const { return probe.first_leaf[1]; }
  Seen look_at(int value) const;

  const Site& probe;
  CoreState& core;
  // -1 outside a SIMT function.
  const int thread;

 private:
  Array tile(const TileType& type, const TileValue& value) const;
  Seen tile_at(const TileType& type, const Slot* pointer) const;

  Values values_;
  const int32_t* slots_;
  const Exec* call_;
};

// What the blocks of a launch share. They must run on one thread.
struct Watch {
  Watch(const Program& program, std::function<void(const Sight&)> callback);

  std::function<void(const Sight&)> callback;
  // The first instructions of the routines that have probes.
  std::set<const Instruction*> routines;
  // By probe, the operation on a pipe that it waits for, if its statement has one.
  std::map<const Site*, const Site*> awaited;
};

class WatchObserver : public Observer {
 public:
  WatchObserver(Block& block, const Watch& watch)
      : Observer({Topic::Instructions, Topic::Issue}), block_(block), watch_(watch) {}

  void frame_started(Frame& frame) override;
  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void issued(const Step& step, bool is_queued) override;
  void resumed(const Step& step) override;

 private:
  // The scalars and the descriptors are those of the moment of issue, as the operation's own are.
  struct Waiting {
    const Site* probe;
    CapturedValues values;
  };
  void show(std::vector<Waiting> all, int core) const;

  Block& block_;
  const Watch& watch_;
  // By core, and then by the operation that is not yet issued, or by the place in program order of one that is queued.
  std::map<std::pair<int, const Site*>, std::vector<Waiting>> unissued_;
  std::map<std::pair<int, uint32_t>, std::vector<Waiting>> queued_;
};

}  // namespace tilepipe::inspect
