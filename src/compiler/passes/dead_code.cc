#include "compiler/passes/dead_code.h"

#include <algorithm>

namespace softtpu {
namespace {

void Sweep(Region& region, std::vector<bool>& live) {
  for (const Value* result : region.results) live[result->id] = true;
  std::vector<Op*> kept;
  for (size_t i = region.ops.size(); i-- > 0;) {
    Op* op = region.ops[i];
    if (std::ranges::none_of(op->results, [&](const Value* result) { return live[result->id]; }) &&
        !HasEffects(*op))
      continue;
    for (const Value* operand : op->operands) live[operand->id] = true;
    for (Region& inner : op->regions) Sweep(inner, live);
    kept.push_back(op);
  }
  region.ops.assign(kept.rbegin(), kept.rend());
}

}  // namespace

void RemoveDeadCode(Module& module) {
  std::vector<bool> live(module.value_count());
  Sweep(module.main, live);
}

Values InputsOf(const Op& op) {
  Values inputs = op.operands;
  if (!op.regions.empty()) std::ranges::copy(CapturedValues(op), std::back_inserter(inputs));
  return inputs;
}

std::vector<int> CountUses(const Module& module) {
  std::vector<int> uses(module.value_count());
  const auto count = [&](const Values& values) {
    for (const Value* value : values) ++uses[value->id];
  };
  count(module.main.results);
  Walk(module.main, [&](const Op& op) {
    count(op.operands);
    for (const Region& region : op.regions) count(region.results);
  });
  return uses;
}

}  // namespace softtpu
