#pragma once

// What the expansions of dots and convolutions share.

#include "ir/builder.h"
#include "ir/contraction.h"
#include "scalar/product.h"

namespace softtpu::expand {

// The type in which the host sums the products: f32, f64, s32 or s64.
ElementType SumType(const Op& op);

// Null if the op already has its sum type as its result, operands of that type (or bf16 for f32),
// and default or highest precision. Otherwise its result, from ops of its kind that are nearer
// that.
Value* SimplifyProduct(Builder& builder, const Op& op);

// One operand of a dot, given how each of its dimensions is walked.
MatrixProduct::Side SideOf(const DotSide& roles, const std::vector<Axes>& by_dimension);

// A dot that SimplifyProduct leaves alone, as it would be with dense operands.
MatrixProduct DenseProduct(const Op& dot);

// A dot as a broadcast product and a sum, in the order of the larger operand's dimensions. For
// shapes that would leave the matmul kernel's tiles nearly empty. The op need not be in a region.
Value* MultiplyAndSum(Builder& builder, const Op& dot);

}  // namespace softtpu::expand
