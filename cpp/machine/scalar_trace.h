// Follows undefined data through a core's scalars. A core runs this slower interpreter only while it holds any.
#pragma once

#include "check/shadow.h"

namespace tilepipe {

class Core;
class Exec;

// The operation's results are undefined.
void mark_results(Exec& exec, Mark mark);
// As Frame::interpret(), for the core's own frame.
void interpret_traced(Core& core);

}  // namespace tilepipe
