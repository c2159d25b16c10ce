#pragma once

#include "ir/module.h"

namespace softtpu {

// Removes the ops that neither a result nor an effect depends on.
void RemoveDeadCode(Module& module);

// An op's operands, and then the values that its regions take from outside.
Values InputsOf(const Op& op);

// How often each value is used, by id.
std::vector<int> CountUses(const Module& module);

}  // namespace softtpu
