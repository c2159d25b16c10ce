#pragma once

// Which values of a target program share memory.

#include <optional>
#include <vector>

#include "compiler/passes/dead_code.h"
#include "plan/target_program.h"

namespace softtpu::target {

size_t IndexOfResult(const Value* value);

// The operand that result `index` is only another name for, or null.
Value* ViewedOperand(const Op& op, size_t index);

// The value that was written to memory, behind all views.
Value* BaseOf(Value* value);

// The operand that result `index` is made by overwriting.
std::optional<size_t> OverwrittenOperand(const Op& op, size_t index);

// The first of the values that were overwritten in turn to make this one, or the last at which to
// stop.
Value* OriginOf(Value* value, FunctionRef<bool(const Value*)> stops);

// By operand: whether each element is read only where the results' are written, so that a result
// may take its memory.
std::vector<bool> ReadsInStep(const plan::TargetProgram& program, const Op& instruction);

// Whether the op reads its operands' elements in the order that it writes its own.
bool KeepsStep(const plan::TargetProgram& program, const Op& op);

}  // namespace softtpu::target
