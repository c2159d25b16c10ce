#pragma once

#include "report/findings.h"

namespace softtpu::report {

// What to change in a program's Pallas kernels, the largest saving first. One change mends every
// call of a kernel that has the same blocks, so their savings are added up.
std::vector<Finding> FindingsAboutKernels(const plan::Timing& timing);

}  // namespace softtpu::report
