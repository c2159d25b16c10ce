#pragma once

#include <string>
#include <string_view>

#include "plan/report.h"
#include "plan/timing.h"
#include "report/run_report.h"

// The phrases that every form of a report shares.

namespace softtpu::report {

std::string Bytes(int64_t bytes);
std::string Bytes(plan::Range range);
std::string Percent(int64_t part, int64_t whole);
std::string_view NameOf(plan::ListedArray::Kind kind);
std::string Percent(double share);
std::string Duration(double seconds);
std::string_view NameOf(plan::Bound bound);
// "about 3.44 s ...": the time and the utilisation, as the end of a sentence.
std::string Estimate(const plan::Timing& timing);
// "jit_train", or "the loop (5 iterations, each of 812 launches)"
std::string StepName(const RunReport& report);
// "the loop at decode.py:40 takes 64 iterations, which is its bound"
std::string Describe(const plan::Assumption& assumption);
std::string_view NameOf(Unit unit);
// The busiest unit, or "hbm", "links" or "latency".
std::string_view LimitOf(const plan::OpTime& op);
// "an all-gather over data", or "a copy to or from the host"
std::string KindOf(const plan::OpTime& transfer);
// "The most doubtful part is sorts and top-k, with 62% of the time." Empty for a narrow range.
std::string DoubtOf(const plan::Timing& timing);
// Of the transfers, or of the other ops.
std::vector<const plan::OpTime*> Costliest(const plan::Timing& timing, bool transfers,
                                           size_t count);
std::string VerdictOf(const plan::Report& program);
std::string VmemOf(const plan::KernelReport& kernel);
std::string UnmodelledFlags(const plan::Report& program);
// "train.py:12": the user's own line, if one is known.
std::string LineOf(const Location& source);
// The same, without the folders down to an installed package or to the working directory,
// and with a library's line after the user's: "train.py:12 (in tunix/llama.py:80)".
std::string ShortLineOf(const Location& source);
// "train.py:12, mlp/dot_general"
std::string Where(const Location& source);

// The error of a TPU's compiler for a program that does not fit, and whether that is certain.
std::string OutOfMemoryMessage(const plan::Report& program);
// The same facts in short, for a program that is compiled all the same.
std::string OutOfMemoryWarning(const plan::Report& program);

}  // namespace softtpu::report
