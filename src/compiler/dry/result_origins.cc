#include "compiler/dry/result_origins.h"

#include <algorithm>
#include <set>

#include "compiler/passes/dead_code.h"
#include "ir/builder.h"

namespace softtpu {
namespace {

using enum OpKind;

// Below this, filling an array costs less than the faults of its fresh pages would.
constexpr int64_t kLeastUnwrittenBytes = 16 << 20;

// Those of which the op's result takes its elements, perhaps with an offset.
Values SourcesOfElements(const Op& op, size_t result) {
  switch (op.kind) {
    case kReshape:
    case kConvert:
    case kBroadcast:
    case kTranspose:
    case kSlice:
    case kDynamicSlice:
    case kPad:
    case kGather: return {op.operands[0]};
    case kDynamicUpdateSlice: return {op.operands[0], op.operands[1]};
    case kSelect: return {op.operands[1], op.operands[2]};
    case kAdd:
    case kConcatenate: return op.operands;
    case kReduce:
    case kSort:
    case kApproxTopK:
    case kAllReduce:
    case kAllGather:
    case kBarrier: return {op.operands[result]};
    case kWhile: return {op.regions[1].results[result]};
    case kCase: {
      Values sources;
      for (const Region& branch : op.regions) sources.push_back(branch.results[result]);
      return sources;
    }
    default: return {};
  }
}

bool IsAllZeros(const Value* value) {
  const Literal* splat = SplatOf(value);
  return splat != nullptr &&
         std::ranges::all_of(splat->bytes(), [](char byte) { return byte == 0; });
}

}  // namespace

int64_t LengthPickedFrom(const Value* value) {
  int64_t longest = 0;
  // Each with whether an op after it picks by other values.
  std::vector<std::pair<const Value*, bool>> open = {{value, false}};
  std::set<std::pair<const Value*, bool>> seen;
  while (!open.empty()) {
    const auto [next, is_picked] = open.back();
    open.pop_back();
    const Op* op = next->op;
    if (op == nullptr || !IsInteger(next->element()) || !seen.emplace(next, is_picked).second)
      continue;
    const size_t result = std::ranges::find(op->results, next) - op->results.begin();
    if (op->kind == kIota && is_picked)
      longest = std::max(longest, next->dims()[op->Int(Attr::kIotaDimension)]);
    if (op->kind == kTopK && result == 1)
      longest = std::max(longest, op->operands[0]->dims().back());
    const bool picks = op->results.size() > 1 &&
                       (op->kind == kReduce || op->kind == kSort || op->kind == kApproxTopK);
    for (const Value* source : SourcesOfElements(*op, result))
      open.emplace_back(source, is_picked || picks);
  }
  return longest;
}

std::vector<std::pair<size_t, int64_t>> DropZeroResults(Module& module) {
  std::vector<std::pair<size_t, int64_t>> dropped;
  Builder builder(module, module.main);
  for (size_t i = 0; i < module.signature.results.size(); ++i) {
    Value*& result = module.main.results[i];
    if (result->type.bytes() < kLeastUnwrittenBytes || !IsAllZeros(result)) continue;
    dropped.emplace_back(i, result->type.bytes());
    result = builder.CreateOne(kAbsent, {}, {}, {{ElementType::kPred, {}}});
  }
  if (!dropped.empty()) RemoveDeadCode(module);
  return dropped;
}

}  // namespace softtpu
