// Worker threads that outlive launches. Safe to use from several threads, and in a forked child.
#pragma once

#include <functional>

namespace tilepipe {

// Calls `job`, which must not throw, on this thread and on up to count - 1 others, and waits for all.
void run_on_threads(int count, const std::function<void()>& job);

}  // namespace tilepipe
