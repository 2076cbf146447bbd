// The `phase` argument of matmuls and of reads from L0C, which makes them wait for each other by unit flags.
#pragma once

#include <string>

#include "ir/builder.h"
#include "layout/matrix.h"
#include "machine/exec.h"

namespace tilepipe {

// Both AccPhase and STPhase.
enum class Phase : uint8_t { Unspecified, Partial, Final };

Param matmul_phase_param();
Param read_phase_param();

// For `verify`: auto mutex leaves a phased accumulator alone. Returns whether the operation has a phase.
bool verify_phase(Call& call, int phase, int accumulator);
bool is_phased(const Exec& exec, int phase);

// For `gate`: a matmul waits for clear flags, and a read for set ones.
bool phase_allows(Exec& exec, const Matrix& accumulator, std::string* why_not);
// For `run`, before the operation's accesses.
void take_phase(Exec& exec, int phase, const Matrix& accumulator);

}  // namespace tilepipe
