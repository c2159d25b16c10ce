#pragma once

// What can be said of kernels' small inputs without a run.

#include <map>

#include "plan/counts.h"
#include "plan/timing.h"

namespace softtpu {

struct PredictedInput {
  Literal value;
  std::optional<plan::Assumption> rests_on;
};
// By site, and then by operand.
using PredictedInputs = std::map<int64_t, std::map<int64_t, PredictedInput>>;

// Gives the results of a module that has no parameters, or none if it cannot.
using ModuleRunner = std::vector<Literal> (*)(const Module&);

// Computes the deciding operands that follow from constants, on the first device. Where they follow
// from a router's choices, those are drawn at random. Where they follow from the sizes of a grouped
// matmul's groups, and no router is to be seen, those are taken to be about even.
PredictedInputs PredictInputs(const Module& program, ModuleRunner evaluate);

// The sizes are an array of this type.
Literal EvenGroups(const Type& type, int64_t rows);

// With the number that the user gives for its line, or else with this one.
plan::Assumption Assume(plan::Assumption::Kind kind, const LocationRef& location, double number);

}  // namespace softtpu
