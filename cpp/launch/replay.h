// Runs a launch again from kept arguments, to answer questions about it. The machine is deterministic, so nothing has
// to be recorded while the launch itself runs.
#pragma once

#include "inspect/account.h"
#include "inspect/watch.h"
#include "inspect/writes.h"
#include "launch/copies.h"
#include "launch/launch.h"

namespace tilepipe {

// The arguments of a launch as they were before it, and its options.
class KeptLaunch {
 public:
  // `arrays` has an entry for each argument.
  KeptLaunch(std::shared_ptr<const Program> program, std::vector<Argument> arguments, LaunchOptions options,
             std::vector<inspect::HostArray> arrays);
  // Takes the options under which the launch has given its values.
  void note_result(const LaunchResult& result);

  const std::shared_ptr<const Program> program;
  const ArgumentCopies before;
  const std::vector<inspect::HostArray> arrays;
  LaunchOptions options;
};

// Called some twenty times a second on the asking thread. It may throw, to give the question up.
using Poll = std::function<void()>;

// One more run of a kept launch, with who wrote what. It and its methods throw inspect::TooLarge.
class Replay {
 public:
  Replay(const KeptLaunch& kept, Poll poll);

  // `index` must lie within the argument's array.
  inspect::Explanation explain(int argument, const std::vector<int64_t>& index) const;
  // Whether data decides anywhere what runs or where it writes. Other inputs than those of an explanation may then
  // change its element too, and these are among the ones that find_sources() gives.
  bool has_decisions() const { return structure_.has_decisions(); }
  std::vector<inspect::Explanation::Input> find_sources(int argument, const std::vector<int64_t>& index) const;

  const KeptLaunch& kept;
  // As the launch has left them.
  const ArgumentCopies after;
  inspect::WriteLog log;

 private:
  std::optional<int64_t> find_neighbour(int argument, const std::vector<int64_t>& index) const;
  std::vector<const Site*> find_idle_stores(int argument) const;
  std::vector<inspect::Explanation::Remark> explain_absence(const inspect::Question& question) const;

  Poll poll_;
  inspect::Structure structure_;
};

// The warnings for the option `nan`.
std::vector<Finding> find_non_finite(const KeptLaunch& kept, const Poll& poll);

// Runs a variant of a kernel that has probes, on copies and on the calling thread.
void run_watched(const Program& program, const ArgumentCopies& copies, LaunchOptions options,
                 std::function<void(const inspect::Sight&)> callback);

}  // namespace tilepipe
