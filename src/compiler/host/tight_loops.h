#pragma once

#include "plan/plan.h"

namespace softtpu {

// Replaces each While that makes only small arrays, and waits for nothing, with a TightLoop: a
// flat list of steps and jumps, in which each array has a fixed place. An iteration then allocates
// nothing. The plan's slots must have their releases.
//
//   while i < n:        0: go = i < n     1: jump to 4 unless go
//     x = f(x)     =>   2: x = f(x)       3: jump to 0
void TightenLoops(plan::Plan& plan);

}  // namespace softtpu
