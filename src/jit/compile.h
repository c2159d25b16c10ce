#pragma once

#include <memory>

#include "jit/machine_code.h"
#include "scalar/scalar_loop.h"

namespace softtpu::jit {

// The code of a LaneLoop with no more positions than this computes all of them, whatever it is
// asked.
constexpr int64_t kAlwaysComputedWhole = 512;

// Each gives a function of the loop's type Code, with the bits of the kernels that interpret it.
std::unique_ptr<MachineCode> Compile(const LaneLoop& loop);
std::unique_ptr<MachineCode> Compile(const ScalarLoop& loop);

// The length of the rows within which every input and output has one stride.
int64_t RowLength(const LaneLoop& loop);

// How many outputs from this one on fill each other's gaps, and so are stored as one. At least 1.
size_t InterleavedCount(const LaneLoop& loop, size_t output);

// Whether elements at this stride are loaded as whole vectors and shuffled, rather than gathered.
bool IsReadWhole(int64_t stride, Packing packing);

}  // namespace softtpu::jit
