// Accesses to tiles that also check that writer and reader agree on the pitch, if the tile is in L0A, L0B or L0C.
#pragma once

#include "machine/exec.h"

namespace tilepipe {

// `part` lies at `offset` in the tile that is argument `param`.
Matrix read_with_pitch(Exec& exec, int param, const Matrix& part, Shape2 offset = {});
Matrix write_with_pitch(Exec& exec, int param, const Matrix& part);

}  // namespace tilepipe
