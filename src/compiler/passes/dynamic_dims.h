#pragma once

#include "ir/module.h"

namespace softtpu {

// Removes bounded dynamic dimensions from an inlined module. Arrays keep the size of their bounds,
// sizes become ordinary scalars, and ops that would see the padding have it masked. The size of
// each dynamic dimension of a result is appended to the results, and listed in that result's port.
// Those of parameters become further parameters, with ports of their own.
//
//   sum(x: f32[<=8])   =>   sum(where(iota < size, x: f32[8], 0))
void PadDynamicDimensions(Module& module);

}  // namespace softtpu
