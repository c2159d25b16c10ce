#pragma once

#include "ir/module.h"

namespace softtpu {

// Folds transposes into the dots that they feed or follow, where that only renumbers dimensions or
// swaps the operands. The bits stay the same.
//
//   transpose(dot(a, b))   =>   dot(b, a), with their roles swapped
void FoldTransposesIntoDots(Module& module);

}  // namespace softtpu
