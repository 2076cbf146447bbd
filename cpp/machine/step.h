// What the scalar unit issues to a pipe, and the objects that synchronisation steps act on.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "check/event.h"
#include "machine/control.h"
#include "machine/frame.h"
#include "machine/ring.h"

namespace tilepipe {

class Rendezvous;

// A flag, or a counter from one core to another. The k-th wait takes the k-th set.
struct Channel {
  struct Signal {
    Event event;
    // What had finished when it fired.
    Clock finished;
    // Its number in the block's trace.
    int32_t traced = -1;
  };

  // Sets that have fired and are not yet taken.
  Ring<Signal> signals;
  // In program order, so those still in a queue count too.
  int64_t issued_sets = 0, issued_waits = 0;
  Event last_set, last_wait;
  int64_t taken = 0;

  // For a counter: whether more than one pipe raises it, and the latest waits by their number.
  bool has_rival_pipes = false;
  std::vector<Event> recent_waits;

  // For messages.
  enum class Use : uint8_t { Flag, CrossCore } use = Use::Flag;
  int id = 0;
  int source_core = 0, target_core = 0;
  bool is_inter_subblock = false;
  Pipe source_pipe = Pipe::S, target_pipe = Pipe::S;

  // "flag 0 from MTE2 to V"
  std::string text() const;
};

// Locks get the mutex in program order, each by its ticket.
struct Mutex {
  struct Hold {
    Event lock;
    int64_t ticket;
    bool waits;
  };

  int id = 0;
  int64_t tickets = 0, released = 0;
  // In program order: the locks whose unlock has not been issued.
  std::vector<Hold> holds;
  // Of the latest unlock.
  Pipe last_pipe = Pipe::ALL;
  Clock last_clock;
  int32_t last_traced = -1;
};

// One core's part in a rendezvous.
struct Membership {
  Rendezvous* rendezvous = nullptr;
  int key = 0;
  int64_t arrivals = 0, departures = 0;
  // Whether it is a barrier for every pipe of the launch.
  bool stops_launch = false;
};

struct Step {
  enum class Action : uint8_t {
    // Runs the operation's meaning.
    Work,
    Set,
    Wait,
    Lock,
    Unlock,
    // Waits for the earlier work of its own pipe, or on S for that of all pipes.
    Barrier,
    Drain,
    Arrive,
    Depart,
  };

  Action action = Action::Work;
  Event event;
  // Set and Wait act on each that is not null.
  std::array<Channel*, 2> channels{};
  Mutex* mutex = nullptr;
  int64_t ticket = 0;
  bool is_late_lock = false;
  Membership* membership = nullptr;
  Control control;
};

// A step that waits in a queue.
struct Task : Step {
  // Its place in the core's program order.
  int64_t order = 0;
  // Its number in the block's trace, or -1.
  int32_t traced = -1;
  // What the scalar unit knew at issue, if the pipe had yet to learn it.
  bool has_issue_clock = false;
  Clock issue_clock;
  // The operands of Work as they were at issue, one slot for each leaf.
  std::vector<Slot> slots;
  std::vector<TileValue> tiles;
  std::vector<TensorValue> tensors;
};

}  // namespace tilepipe
