// Keeps the host's floating-point mode, such as its rounding or its flushing of subnormals, out of every result.
#pragma once

#include <cfenv>

namespace tilepipe {

// The thread has the default mode for as long as this lives.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace tilepipe
