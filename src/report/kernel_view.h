#pragma once

// The inside of a Pallas kernel, for whoever tunes it.

#include "report/run_report.h"

namespace softtpu::report {

// "matmul (blocks 512x128, 128x256)"
std::string VariantOf(const std::string& name, const std::string& blocks);
// The blocks of a program's costliest kernel; empty if it has none.
std::string BlocksOf(const plan::Timing& timing);

// The costliest call of each variant, the costliest first.
std::vector<const plan::OpTime*> KernelCalls(const plan::Timing& timing);

// "A call of the kernel ... takes ..."
std::string InsideOf(const plan::OpTime& op, const plan::KernelTime& kernel);

// Those that take at least that share of a call, the costliest first.
std::vector<std::pair<Location, double>> CostliestLines(const plan::OpTime& op,
                                                        const plan::KernelTime& kernel,
                                                        double least_share);

// "input 0, 4.0 times its size"
std::string Describe(const std::string& name, const plan::KernelTime::Operand& operand);

}  // namespace softtpu::report
