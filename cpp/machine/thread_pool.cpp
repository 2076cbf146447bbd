#include "machine/thread_pool.h"

#include <pthread.h>

#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace tilepipe {
namespace {

// A thread gets its thread-local storage when it first uses any, and the process aborts if memory has run out by then.
// Throwing std::bad_alloc is such a use.
void claim_thread_storage() {
  [[maybe_unused]] thread_local volatile int own = 0;
  own = std::uncaught_exceptions();
}

class Pool {
 public:
  void run(int helpers, const std::function<void()>& job) {
    Batch batch{&job};
    std::unique_lock lock(mutex_);
    try {
      for (; idle_ < static_cast<int>(offers_.size()) + helpers; ++idle_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result
    }
    offers_.insert(offers_.end(), helpers, &batch);
    lock.unlock();
    offered_.notify_all();
    job();
    lock.lock();
    // A short job need not wait for workers that have yet to wake.
    std::erase(offers_, &batch);
    finished_.wait(lock, [&] { return batch.active == 0; });
  }

 private:
  struct Batch {
    const std::function<void()>* job;
    int active = 0;
  };

  [[noreturn]] void serve() {
    claim_thread_storage();
    std::unique_lock lock(mutex_);
    while (true) {
      offered_.wait(lock, [&] { return !offers_.empty(); });
      Batch& batch = *offers_.back();
      offers_.pop_back();
      --idle_;
      ++batch.active;
      lock.unlock();
      (*batch.job)();
      lock.lock();
      --batch.active;
      ++idle_;
      finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_, finished_;
  std::vector<Batch*> offers_;
  int idle_ = 0;
};

// Never freed, as its threads run until the process ends. A forked child has none of them and starts anew.
Pool& pool() {
  static Pool* current = nullptr;
  static std::once_flag once;
  std::call_once(once, [] {
    current = new Pool;
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
  });
  return *current;
}

}  // namespace

void run_on_threads(int count, const std::function<void()>& job) {
  claim_thread_storage();
  if (count > 1) {
    pool().run(count - 1, job);
  } else {
    job();
  }
}

}  // namespace tilepipe
