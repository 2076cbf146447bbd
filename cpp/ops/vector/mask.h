// The vector mask, as tile operations affect it.
#pragma once

namespace tilepipe {

class Exec;

// Tile operations on V set the mask as they need it, whatever the kernel had set. Each must call this.
void overwrite_mask(Exec& exec);

}  // namespace tilepipe
