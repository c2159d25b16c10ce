// After XLA's collective_pipeliner.cc, in its backward direction.
// A slice is clamped, so the last iteration gathers once too often where XLA would peel it.

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "compiler/cost/collective_time.h"
#include "compiler/counts/integers.h"
#include "compiler/passes/dead_code.h"
#include "compiler/target/passes.h"

namespace softtpu::target {
namespace {

using enum OpKind;

class Pipeliner {
 public:
  Pipeliner(Module& module, const Machine& machine)
      : module_(module), machine_(machine), torus_(machine.slice, *machine.model) {}

  void Visit(Region& region) {
    std::vector<Op*> ops;
    for (Op* op : region.ops) {
      for (size_t i = 0; op->Is(OpInfo::kControlFlow) && i < op->regions.size(); ++i)
        Visit(op->regions[i]);
      if (op->kind == kWhile && op->Int(Attr::kTripCount) > 1) Pipeline(*op, ops);
      ops.push_back(op);
    }
    region.ops = std::move(ops);
  }

 private:
  using ValueMap = std::unordered_map<const Value*, Value*>;

  bool IsWanted(const Op& op) const {
    if (op.kind != kAllGather || op.results.size() != 1) return false;
    return RouteOf(op, module_.signature, machine_, torus_).ways[Torus::kNetwork]
               ? machine_.target.pipelines_network_all_gather
               : machine_.target.pipelines_all_gather;
  }

  // The body's values that cannot be had an iteration early.
  static std::unordered_set<const Value*> FindLate(const Op& loop) {
    const Region& body = loop.regions[1];
    std::unordered_set<const Value*> late;
    for (size_t i = 0; i < body.arguments.size(); ++i) {
      if (body.results[i] != body.arguments[i] && !StepOf(loop, i)) late.insert(body.arguments[i]);
    }
    for (const Op* op : body.ops) {
      if (!op->regions.empty() || HasEffects(*op) ||
          op->Is(OpInfo::kCollective | OpInfo::kCustom) || plan::IsMatmul(*op) ||
          op->kind == kKernelCall ||
          std::ranges::any_of(op->operands, [&](const Value* x) { return late.contains(x); })) {
        late.insert(op->results.begin(), op->results.end());
      }
    }
    return late;
  }

  // Appends copies of the ops, in which the body's arguments have these values.
  ValueMap Repeat(const std::vector<Op*>& ops, const Values& arguments, const Values& values,
                  std::vector<Op*>& to) {
    ValueMap copies;
    for (size_t i = 0; i < arguments.size(); ++i) copies[arguments[i]] = values[i];
    for (const Op* op : ops) {
      Op& copy = *to.emplace_back(module_.NewOp(op->kind)) = *op;
      for (Value*& operand : copy.operands)
        operand = copies.contains(operand) ? copies[operand] : operand;
      for (Value*& result : copy.results) {
        Value*& made = copies[result];
        result = made = module_.NewValue(result->type, &copy);
      }
    }
    return copies;
  }

  void Pipeline(Op& loop, std::vector<Op*>& before) {
    Region& body = loop.regions[1];
    const std::unordered_set<const Value*> late = FindLate(loop);
    const auto moves = [&](const Op* op) {
      return IsWanted(*op) && !late.contains(op->operands[0]);
    };
    std::vector<Op*> gathers;
    std::vector<Op*> early;
    for (Op* op : body.ops) {
      if (moves(op)) gathers.push_back(op);
      if (moves(op) || (!op->results.empty() && !late.contains(op->result()))) early.push_back(op);
    }
    if (gathers.empty()) return;
    std::erase_if(body.ops, moves);
    const ValueMap first = Repeat(early, body.arguments, loop.operands, before);
    const ValueMap next = Repeat(early, body.arguments, body.results, body.ops);
    for (const Op* gather : gathers) {
      Value* gathered = gather->result();
      // The next one needs a buffer of its own, while this one is being read.
      Op* copy = body.ops.emplace_back(module_.NewOp(kCopy));
      copy->operands = {next.at(gathered)};
      copy->results = {module_.NewValue(gathered->type, copy)};
      copy->location = gather->location;
      gathered->op = nullptr;
      body.arguments.push_back(gathered);
      body.results.push_back(copy->result());
      loop.operands.push_back(first.at(gathered));
      loop.results.push_back(module_.NewValue(gathered->type, &loop));
      loop.regions[0].arguments.push_back(module_.NewValue(gathered->type));
    }
  }

  Module& module_;
  const Machine& machine_;
  Torus torus_;
};

}  // namespace

void PipelineGathers(Module& module, const Machine& machine) {
  Pipeliner(module, machine).Visit(module.main);
  RemoveDeadCode(module);
}

}  // namespace softtpu::target
