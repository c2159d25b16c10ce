#include "compiler/target/vmem_use.h"

#include <algorithm>

#include "compiler/cost/op_cycles.h"
#include "compiler/passes/elementwise.h"
#include "ir/kernel.h"

namespace softtpu::target {

using enum OpKind;

LiveBytesTree VmemInUse(const Allocations& found, const Target& target) {
  LiveBytesTree in_use(std::ssize(found.steps));
  for (int64_t step = 0; step < std::ssize(found.steps); ++step) {
    const Op* op = found.steps[step].op;
    if (const mosaic::Kernel* kernel = op != nullptr ? mosaic::KernelOf(*op) : nullptr)
      in_use.Add(step, step, std::max<int64_t>(kernel->vmem_limit - target.scoped_vmem_bytes, 0));
  }
  for (const plan::Allocation& allocation : found.list) {
    if (allocation.space == plan::Space::kVmem)
      in_use.Add(allocation.first_charged(), allocation.last, allocation.bytes);
  }
  return in_use;
}

bool ReadsWhole(const Op& op, const Value* operand) {
  if (op.kind == kGather) return operand == op.operands[0] && IsWorthWholeTable(op);
  if (op.kind != kFusion)
    return op.kind == kReduce || IsElementwise(op) ||
           (op.kind == kCopy && op.Int(Attr::kIsAsync) == 0);
  const Region& body = op.regions[0];
  const size_t index = std::ranges::find(op.operands, operand) - op.operands.begin();
  return index < op.operands.size() &&
         std::ranges::any_of(
             body.ops,
             [&](const Op* part) {
               const bool takes_part = part->kind == kSlice || part->kind == kDynamicSlice ||
                                       part->kind == kDynamicUpdateSlice;
               return !takes_part && std::ranges::count(part->operands, body.arguments[index]) > 0;
             });
}

void ShowSpacesInFusions(plan::TargetProgram& program) {
  plan::WalkInstructions(program.module.main, [&](const Op& op) {
    if (op.kind != kFusion) return;
    const Region& body = op.regions[0];
    for (size_t i = 0; i < op.operands.size(); ++i)
      program.footprints[body.arguments[i]->id] = program.Of(op.operands[i]);
    for (size_t i = 0; i < op.results.size(); ++i)
      program.footprints[body.results[i]->id] = program.Of(op.results[i]);
  });
}

}  // namespace softtpu::target
