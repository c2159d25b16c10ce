#pragma once

#include "scalar/product.h"

namespace softtpu::kernels {

// The kernels kMatvecRows and kMatvecColumns, with the bits of a loop that multiplies and folds.
void MultiplyByVector(const MatrixProduct& product, const void* left, const void* right,
                      float* result);

}  // namespace softtpu::kernels
