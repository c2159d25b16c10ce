#pragma once

#include <cstdint>

#include "base/options.h"

namespace softtpu {

// The cores that this process may use: its affinity mask, within its container's quota.
int HostCoreCount();

// The widest instruction set that the processor has. Throws if an x86 lacks AVX2 or FMA.
InstructionSet HostInstructionSet();

// Throws in a child of fork(), which has none of its parent's threads. Forks count from the first
// call on.
void RefuseIfForked();

}  // namespace softtpu
