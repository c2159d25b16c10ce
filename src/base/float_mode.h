#pragma once

#include "base/processor.h"

namespace softtpu {

// While it lives, this thread computes as a TPU does: round to nearest even, subnormals read and
// written as zero, no traps. The client's own mode comes back afterwards.
class TpuFloatMode {
 public:
  TpuFloatMode() : saved_(FloatControl()) { SetFloatControl(kTpuFloatControl); }
  ~TpuFloatMode() { SetFloatControl(saved_); }
  TpuFloatMode(const TpuFloatMode&) = delete;
  TpuFloatMode& operator=(const TpuFloatMode&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace softtpu
