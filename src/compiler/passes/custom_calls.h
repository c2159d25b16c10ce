#pragma once

#include "ir/module.h"

namespace softtpu {

// The custom calls that softtpu knows. JAX emits them for TPUs, or inlining does for composites.
enum class CustomCall : uint8_t {
  kAnnotation,  // returns its operands
  kSink,        // only keeps its operands from being dropped
  kAllocate,
  kQr,
  kHouseholderProduct,
  kEigh,
  kLu,
  kTopK,
  kApproxTopK,
  kRaggedDot,
  kKernel,
};

// Throws, naming the target, if it is unknown.
CustomCall IdentifyCustomCall(const Op& op);

// Likewise, and if its operands or results have the wrong types.
void CheckCustomCall(const Op& op);

struct EighOptions {
  bool lower;
  bool sorted;
};
EighOptions ReadEighOptions(const Op& op);

}  // namespace softtpu
