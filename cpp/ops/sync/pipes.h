// What the synchronisation operations share.
#pragma once

#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {

inline Param pipe_param(std::string_view name) { return param::choice(name, pipe_enum()).keyword(); }

// The argument must be one pipe of the core that runs the operation.
inline void require_own_pipe(const Call& call, int index) {
  const PipeSet pipes = pipes_of(call.builder.core());
  const auto pipe = call[index].as<Pipe>();
  if (pipes.has(pipe)) return;
  call.fail(Code::SyncProtocol, cat("needs ", call.name(index), " to be one pipe of the ", call.builder.core(),
                                    " core (", pipes.text(), "), not ", pipe));
}

// The operation's event, on the pipe that it acts on.
inline Event event_on(const Exec& exec, Pipe pipe) {
  Event event = exec.event;
  event.pipe = pipe;
  return event;
}

}  // namespace tilepipe
