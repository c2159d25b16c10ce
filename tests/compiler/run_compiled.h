#pragma once

#include <vector>

#include "base/options.h"
#include "ir/builder.h"
#include "plan/plan.h"

namespace softtpu::testing {

// A module whose main function is what `body` builds.
Module BuildModule(const std::vector<Type>& parameters,
                   FunctionRef<Values(Builder&, const Values&)> body);

plan::Plan CompileToPlan(const Module& module);

// With `donate`, the launch holds the only references to its arguments. Without, it must leave them
// as they were, or this throws. With `merges_small_steps`, strips are made
// however small the arrays.
std::vector<Literal> RunCompiled(const Module& module, const std::vector<Literal>& arguments,
                                 bool donate, Tiering tiering = Tiering::kNever,
                                 bool merges_small_steps = false);

}  // namespace softtpu::testing
