#pragma once

#include "scalar/product.h"

namespace softtpu::kernels {

// Runs the product's kernel. With kKeptWeights, `packed` is what PackRight made of the right
// operand, or null if that is not packed yet.
void Multiply(const MatrixProduct& product, const void* left, const void* right, void* result,
              const void* packed = nullptr);

// From a result whose rows are `result_stride` apart. Only for Arithmetic::kF32.
void SubtractMatrixProduct(const MatrixProduct& product, const void* left, const void* right,
                           void* result, int64_t result_stride);

// For a product with no batch.
int64_t PackedRightBytes(const MatrixProduct& product);
void PackRight(const MatrixProduct& product, const void* right, void* packed);

}  // namespace softtpu::kernels
