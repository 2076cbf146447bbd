// What the scalar unit issues to a pipe, and the objects that synchronisation steps act on.
#pragma once

#include <array>
#include <vector>

#include "events/event.h"

namespace tilepipe {

// A flag between two pipes of a core, or a counter from one core to another. The k-th wait takes the k-th set.
struct Channel {
  bool is_flag = true;
  int id = 0;
  int source_core = 0, target_core = 0;
  // For a flag.
  Pipe source_pipe = Pipe::S, target_pipe = Pipe::S;
  // For a counter: whether it is in the vector cores' own bank, and whether more than one pipe raises it.
  bool is_inter_subblock = false, has_rival_pipes = false;
  // Numbers the block's channels from 0, so that an observer can keep its own data for each.
  size_t index = 0;

  // The steps that have been issued, whether or not they are still in a queue.
  int64_t issued_sets = 0, issued_waits = 0;
  Event last_set, last_wait;
  // The sets and the waits that have run.
  int64_t fired = 0, taken = 0;

  // "flag 0 from MTE2 to V"
  std::string text() const {
    if (is_flag) return cat("flag ", id, " from ", source_pipe, " to ", target_pipe);
    return cat("cross-core event ", id, " from ",
               source_core == kCubeCore ? "the cube core" : cat("vector core ", source_core - vector_core(0)));
  }
};

// Locks get the mutex in program order: each draws a ticket when it is issued.
struct Mutex {
  struct Hold {
    Event lock;
    int64_t ticket;
    // A lock that does not wait leaves the waiting to its unlock.
    bool waits;
  };

  int id = 0;
  int64_t tickets = 0, released = 0;
  // The locks whose unlock has not been issued, in program order.
  std::vector<Hold> holds;
};

// One round of a rendezvous, where cores of different blocks meet. `key` tells apart those with the same members.
struct Meeting {
  int key = 0, members = 0;
  int64_t round = 0;
  auto operator<=>(const Meeting&) const = default;
};

// One core's part in a rendezvous.
struct Membership {
  // The rounds of its next Arrive and of its next Depart.
  Meeting arrival, departure;
  // The id of an INTER_BLOCK event, or -1 for a sync_all.
  int event_id = -1;
  // For a sync_all: the kinds of core that take part if it is the hard one, and whether every core of the launch does.
  CoreSet hard_kinds;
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
    // Waits for the earlier work of its own pipe.
    Barrier,
    // On S: waits for the earlier work of all pipes.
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
  // For an Unlock: whether its lock left the waiting to it.
  bool is_late_lock = false;
  Membership* membership = nullptr;
};

}  // namespace tilepipe
