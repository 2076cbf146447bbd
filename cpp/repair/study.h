// The logs and traces of all launches of a script.
#pragma once

#include <memory>

#include "repair/log.h"
#include "timing/l2_cache.h"

namespace tilepipe::repair {

struct StudiedLaunch {
  // By block. Blocks that did the same share one. Null if the study was full.
  std::vector<const BlockLog*> logs;
  // Null if it is incomplete, or too long to be simulated often.
  std::shared_ptr<const timing::Trace> trace;
  std::vector<timing::ArgumentPlace> arguments;
  // How many launches were like it.
  int count = 1;
};

// Some kernels of a study.
struct Part {
  std::span<const Gap> gaps;
  std::vector<const BlockLog*> logs;
  std::vector<const StudiedLaunch*> launches;
};

// The programs must outlive it.
class Study {
 public:
  Study() = default;
  Study(const Study&) = delete;

  // Finds the log's demands, and keeps it unless an equal one is there.
  const BlockLog* add(BlockLog log);
  void add(StudiedLaunch launch);

  Part whole() const;
  // Kernels that share a helper are in one part. So a line that is added for one part reaches no other.
  std::vector<Part> parts() const;

  // By number. The front end adds to them as it meets kernels.
  std::vector<Gap> gaps;
  std::vector<std::unique_ptr<const BlockLog>> logs;
  std::vector<StudiedLaunch> launches;

 private:
  int64_t items_ = 0, steps_ = 0;
};

}  // namespace tilepipe::repair
