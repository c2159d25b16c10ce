#pragma once

#include "ir/module.h"

namespace softtpu {

// Whether a dry run keeps no data for such an array, on each of so many devices.
bool IsTooLargeForDryRun(const Type& shard, int64_t device_count);

// Leaves only what can be computed without large arrays. Results and callbacks' operands that
// cannot are absent, and large parameters become empty ones. Returns whether anything went.
bool SkipLargeArrays(Module& module);

}  // namespace softtpu
