#include "machine/block.h"
#include "machine/exec.h"

namespace tilepipe {

void Exec::finish_accesses() {
  if (accessed_ && block().checks()) finish_checks(true);
  release_holds();
}

Matrix Exec::access_for(Event by, const Matrix& matrix, Mode mode) {
  finish_accesses();
  by.tick = event.tick;
  by.order = event.order;
  by.pipe = event.pipe;
  Exec part(core, by, values, slots_);
  const Matrix touched = part.touch(matrix, mode);
  holds_ = part.holds_;
  accessed_ = true;
  return touched;
}

}  // namespace tilepipe
