#include "compiler/dry/trace_data_flow.h"

#include <algorithm>

#include "compiler/dry/dry_run.h"
#include "compiler/dry/result_origins.h"
#include "compiler/passes/dead_code.h"
#include "plan/plan.h"

namespace softtpu {
namespace {

using enum OpKind;

class Tracer {
 public:
  Tracer(const Module& module, int64_t slice_device_count)
      : module_(module), slice_device_count_(slice_device_count) {
    flow_.nodes.resize(module.value_count());
  }

  plan::DataFlow Run() {
    const Region& main = module_.main;
    for (const Value* parameter : main.arguments) {
      Define(parameter);
      flow_.parameters.push_back(parameter->id);
    }
    Visit(main);
    for (size_t i = 0; i < module_.signature.results.size(); ++i) {
      const Value* result = main.results[i];
      int64_t bytes = result->type.bytes();
      for (const Splits& dim : module_.signature.results[i].placement.dims)
        bytes = CheckedMultiply(bytes, Count(dim));
      flow_.results.push_back(
          {result->id, bytes, SharedParameter(result), 0, result->type, LengthPickedFrom(result)});
    }
    return std::move(flow_);
  }

 private:
  void Define(const Value* value) {
    flow_.nodes[value->id].is_token = value->element() == ElementType::kToken;
    if (IsTooLargeForDryRun(value->type, module_.signature.device_count()))
      flow_.large.push_back(value->id);
  }

  void Link(const Value* from, const Value* to) { flow_.nodes[from->id].users.push_back(to->id); }

  // Through a node of their own, so that the links are as many as the values.
  void LinkAll(const Values& from, const Values& to) {
    const auto middle = static_cast<int>(flow_.nodes.size());
    flow_.nodes.emplace_back();
    for (const Value* value : from) flow_.nodes[value->id].users.push_back(middle);
    for (const Value* value : to) flow_.nodes[middle].users.push_back(value->id);
  }

  void LinkPairs(const Op& op) {
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Value* result = op.results[i];
      if (const Value* condition = ConditionOf(op)) Link(condition, result);
      if (op.kind != kCase) Link(op.operands[i], result);
      for (const Region& region : op.regions) {
        if (op.kind == kCase || &region == &op.regions.back()) Link(region.results[i], result);
        if (op.kind != kWhile) continue;
        Define(region.arguments[i]);
        Link(result, region.arguments[i]);
      }
    }
  }

  void Visit(const Region& region) {
    for (const Op* op : region.ops) {
      for (const Value* result : op->results) Define(result);
      if (op->attrs.Has(Attr::kMadeUp)) flow_.made_up_constants.push_back(op->result()->id);
      if (op->kind == kNote) {
        AddNote(*op);
      } else if (IsPairwise(*op)) {
        LinkPairs(*op);
        for (const Region& inner : op->regions) Visit(inner);
      } else if (TalksToClient(*op)) {
        LinkAll(op->operands, op->results);
        if (op->kind == kSend || op->kind == kOutfeed) AddSends(*op);
      } else {
        // An op runs for all of its results, or for none.
        Values touched = InputsOf(*op);
        touched.insert(touched.end(), op->results.begin(), op->results.end());
        LinkAll(touched, op->results);
      }
    }
  }

  void AddNote(const Op& note) {
    const auto fact = static_cast<plan::Fact>(note.Int(Attr::kValue));
    for (size_t i = 0; i < note.operands.size(); ++i) {
      flow_.noted.push_back(
          {note.operands[i]->id, {note.Int(Attr::kSite), fact, note.Ints(Attr::kDimensions)[i]}});
    }
  }

  void AddSends(const Op& op) {
    const int64_t channel = op.kind == kSend ? op.Int(Attr::kChannelId) : plan::kFeedChannel;
    for (const Value* operand : op.operands)
      flow_.sends.push_back({operand->id, operand->type.bytes(), -1, channel, operand->type});
  }

  // Resharding, and saving a replicated array, cut it up in this way.
  int64_t SharedParameter(const Value* result) const {
    const Value* whole = result;
    while (whole->op != nullptr && (whole->op->kind == kSlice || whole->op->kind == kDynamicSlice ||
                                    whole->op->kind == kReshape))
      whole = whole->op->operands[0];
    if (whole->op != nullptr || result->rank() == 0 ||
        result->type.count() < whole->type.count() / slice_device_count_)
      return -1;
    return std::ranges::find(module_.main.arguments, whole) - module_.main.arguments.begin();
  }

  const Module& module_;
  int64_t slice_device_count_;
  plan::DataFlow flow_;
};

}  // namespace

plan::DataFlow TraceDataFlow(const Module& module, int64_t slice_device_count) {
  return Tracer(module, slice_device_count).Run();
}

bool IsPairwise(const Op& op) {
  return op.kind == kWhile || op.kind == kCase || op.kind == kBarrier;
}

bool TalksToClient(const Op& op) {
  return op.kind == kSend || op.kind == kRecv || op.kind == kInfeed || op.kind == kOutfeed;
}

const Value* ConditionOf(const Op& op) {
  if (op.kind == kWhile) return op.regions[0].results[0];
  return op.kind == kCase ? op.operands[0] : nullptr;
}

}  // namespace softtpu
