#pragma once

#include "ir/module.h"
#include "plan/data_flow.h"

namespace softtpu {

// Of a partitioned module. A client may cut an array into shares for all the slice's devices.
plan::DataFlow TraceDataFlow(const Module& module, int64_t slice_device_count);

// Loops, branches and barriers hand on each value apart from the others.
bool IsPairwise(const Op& op);

bool TalksToClient(const Op& op);

// The value that decides a loop's rounds or a branch's side; null for other ops.
const Value* ConditionOf(const Op& op);

}  // namespace softtpu
