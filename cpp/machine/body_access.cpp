#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {

Matrix Exec::access_for(Event by, const Matrix& matrix, Mode mode) {
  if (accessed_ && block().checks()) block().races.finish_operation();
  release_holds();
  by.tick = event.tick;
  by.pipe = event.pipe;
  Exec part(core, by, values, slots_);
  const Matrix touched = part.touch(matrix, mode);
  holds_ = part.holds_;
  accessed_ = true;
  return touched;
}

}  // namespace tilepipe
