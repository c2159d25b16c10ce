// After GetInPlaceInputOutputPairs and CanShareOperandBufferWithUser in XLA's
// hlo_dataflow_analysis.cc.

#include "compiler/target/aliasing.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/passes/elementwise.h"
#include "compiler/target/layout_rules.h"
#include "ir/kernel.h"

namespace softtpu::target {

using enum OpKind;

Value* ViewedOperand(const Op& op, size_t index) {
  return op.kind == kBarrier || op.kind == kDone || plan::IsView(op) ? op.operands[index] : nullptr;
}

// An op's results are numbered in turn, but for those that a pass has gathered from several.
size_t IndexOfResult(const Value* value) {
  const Values& results = value->op->results;
  const auto guess = static_cast<size_t>(value->id - results[0]->id);
  return guess < results.size() && results[guess] == value
             ? guess
             : std::ranges::find(results, value) - results.begin();
}

Value* BaseOf(Value* value) {
  while (value->op != nullptr && ViewedOperand(*value->op, 0) != nullptr)
    value = ViewedOperand(*value->op, IndexOfResult(value));
  return value;
}

std::optional<size_t> OverwrittenOperand(const Op& op, size_t index) {
  switch (op.kind) {
    case kWhile:
    case kScatter:
    case kDynamicUpdateSlice: return index;
    case kRaggedAllToAll: return 1;
    case kKernelCall: {
      const std::vector<mosaic::Buffer>& buffers = mosaic::KernelOf(op)->buffers;
      const auto output =
          std::ranges::find(buffers, static_cast<int>(index), &mosaic::Buffer::result);
      if (output == buffers.end() || output->operand < 0) return std::nullopt;
      return output->operand;
    }
    case kFusion: {
      const Region& region = op.regions[0];
      const Op* update = DefinedBy(region.results[index], kDynamicUpdateSlice);
      if (update == nullptr) return std::nullopt;
      return std::ranges::find(region.arguments, update->operands[0]) - region.arguments.begin();
    }
    default: return std::nullopt;
  }
}

Value* OriginOf(Value* value, FunctionRef<bool(const Value*)> stops) {
  for (value = BaseOf(value); value->op != nullptr && !stops(value);) {
    const std::optional<size_t> operand = OverwrittenOperand(*value->op, IndexOfResult(value));
    if (!operand) break;
    value = BaseOf(value->op->operands[*operand]);
  }
  return value;
}

bool KeepsStep(const plan::TargetProgram& program, const Op& op) {
  if (op.kind != kConvert) return IsElementwise(op) || plan::IsView(op);
  const Value* x = op.operands[0];
  return DefinedBy(x, kConstant) != nullptr ||
         AgreeInOrder(x, program.Of(x)->layout.minor_to_major, op.result(),
                      program.Of(op.result())->layout.minor_to_major);
}

std::vector<bool> ReadsInStep(const plan::TargetProgram& program, const Op& instruction) {
  if (instruction.kind != kFusion) {
    return std::vector<bool>(instruction.operands.size(), KeepsStep(program, instruction) ||
                                                              instruction.kind == kAllReduce ||
                                                              instruction.kind == kSort);
  }
  const Region& region = instruction.regions[0];
  std::unordered_set<const Value*> rearranged;
  for (const Op* op : region.ops | std::views::reverse) {
    if ((!KeepsStep(program, *op) && op->kind != kReduce) || rearranged.contains(op->result()))
      rearranged.insert(op->operands.begin(), op->operands.end());
  }
  std::vector<bool> in_step;
  for (const Value* argument : region.arguments) in_step.push_back(!rearranged.contains(argument));
  return in_step;
}

}  // namespace softtpu::target
