#pragma once

// What the two passes that fill VMEM share.

#include "compiler/target/allocations.h"
#include "compiler/target/live_bytes.h"

namespace softtpu::target {

// To fetch less saves less time than the copy's own start.
constexpr int64_t kLeastFetchedBytes = 1 << 20;

// The VMEM that instructions leave for arrays.
inline int64_t VmemForArrays(const Target& target) {
  return target.generation->vmem_bytes - target.scoped_vmem_bytes;
}

// How much of that is taken at each step, by arrays and by kernels that ask for more.
LiveBytesTree VmemInUse(const Allocations& found, const Target& target);

// Whether the instruction computes with all of that operand.
bool ReadsWhole(const Op& op, const Value* operand);

// Makes each fusion's own values show where its operands and results are.
void ShowSpacesInFusions(plan::TargetProgram& program);

}  // namespace softtpu::target
