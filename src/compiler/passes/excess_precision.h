#pragma once

#include "hardware/generation.h"
#include "ir/module.h"

namespace softtpu {

// A bfloat16 or float16 that an elementwise op, a matmul or a convolution makes, and that only
// elementwise ops of the same region use, directly or through broadcasts, stays a float32. All its
// users see the same number, as they do when a TPU's compiler fuses them. Runs on a simplified
// module.
//
//   (a * b) + c, in bfloat16   =>   the product is not rounded, and only the sum is
void KeepExcessPrecision(Module& module, const Generation& generation);

bool Is16BitFloat(ElementType element);

}  // namespace softtpu
