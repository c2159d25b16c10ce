#pragma once

#include "scalar/product.h"

namespace softtpu::kernels {

// The kernels kDirect and kDirectWide, for products too small or too thin to repay packing.
void MultiplyDirectly(const MatrixProduct& product, const void* left, const void* right,
                      float* result);

}  // namespace softtpu::kernels
