#include "compiler/dry/dry_run.h"

#include <algorithm>

#include "compiler/dry/trace_data_flow.h"
#include "compiler/passes/dead_code.h"
#include "ir/builder.h"

namespace softtpu {
namespace {

using enum OpKind;

class Skipper {
 public:
  explicit Skipper(Module& module) : module_(module) {
    const plan::DataFlow flow = TraceDataFlow(module, module.signature.device_count());
    skipped_ = flow.Dependents(flow.large, plan::DataFlow::Tokens::kStop);
  }

  bool Run() {
    Region& main = module_.main;
    if (std::ranges::count(skipped_, true) == 0) return false;
    Prune(main);
    Builder builder(module_, main);
    for (size_t i = 0; i < main.results.size(); ++i) {
      Value*& result = main.results[i];
      if (!IsSkipped(result)) continue;
      const bool is_dynamic_size = i >= module_.signature.results.size();
      result = is_dynamic_size ? builder.Full(result->type, 0)
                               : builder.CreateOne(kAbsent, {}, {}, {{ElementType::kPred, {}}});
    }
    for (Value* argument : main.arguments) {
      if (IsSkipped(argument)) argument->type = {ElementType::kPred, {0}};
    }
    RemoveDeadCode(module_);
    return true;
  }

 private:
  bool IsSkipped(const Value* value) const { return skipped_[value->id]; }
  bool AnySkipped(const Values& values) const {
    return std::ranges::any_of(values, [&](const Value* value) { return IsSkipped(value); });
  }

  bool CannotRun(const Op& op) const {
    if (const Value* condition = ConditionOf(op)) return IsSkipped(condition);
    if (op.kind == kBarrier || TalksToClient(op)) return false;
    return AnySkipped(op.operands) || AnySkipped(op.results) || AnySkipped(CapturedValues(op));
  }

  void DropSkippedPositions(Op& op) {
    const Values results = op.results;
    const auto filter = [&](Values& values) {
      Values kept;
      for (size_t i = 0; i < results.size(); ++i) {
        if (!IsSkipped(results[i])) kept.push_back(values[i]);
      }
      values = std::move(kept);
    };
    filter(op.results);
    if (op.kind != kCase) filter(op.operands);
    for (Region& region : op.regions) {
      if (op.kind == kWhile) filter(region.arguments);
      if (op.kind == kCase || &region == &op.regions.back()) filter(region.results);
      Prune(region);
    }
  }

  // Returns whether there are any.
  bool KeepKnownOperands(Op& note) const {
    Values operands;
    Dims positions;
    for (size_t i = 0; i < note.operands.size(); ++i) {
      if (IsSkipped(note.operands[i])) continue;
      operands.push_back(note.operands[i]);
      positions.push_back(note.Ints(Attr::kDimensions)[i]);
    }
    note.attrs.Set(Attr::kDimensions, std::move(positions));
    note.operands = std::move(operands);
    return !note.operands.empty();
  }

  void Prune(Region& region) {
    Builder builder(module_, region);
    for (Op* op : std::exchange(region.ops, {})) {
      if (op->kind == kNote && !KeepKnownOperands(*op)) continue;
      if (CannotRun(*op)) {
        for (Value* result : op->results) {
          if (result->element() != ElementType::kToken) continue;
          result->op = builder.CreateOne(kAfterAll, {})->op;
          result->op->results = {result};
        }
        continue;
      }
      if (IsPairwise(*op)) DropSkippedPositions(*op);
      for (Value*& operand : op->operands) {
        if ((op->kind == kSend || op->kind == kOutfeed) && IsSkipped(operand))
          operand = builder.CreateOne(kAbsent, {}, {}, {operand->type});
      }
      region.ops.push_back(op);
    }
  }

  Module& module_;
  std::vector<bool> skipped_;
};

}  // namespace

bool IsTooLargeForDryRun(const Type& shard, int64_t device_count) {
  constexpr int64_t kMostOnOneDevice = 1 << 20;
  constexpr int64_t kMostInAll = 4 << 20;
  constexpr int64_t kAlwaysKept = 1024;
  return shard.bytes() > std::clamp(kMostInAll / device_count, kAlwaysKept, kMostOnOneDevice);
}

bool SkipLargeArrays(Module& module) { return Skipper(module).Run(); }

}  // namespace softtpu
