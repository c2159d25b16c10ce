// After "Overlap Communication with Dependent Computation via Decomposition" (Wang et al., ASPLOS
// 2023), and the windowed einsums of XLA's spmd_partitioner.
// The matmul works on each device's part while the next one arrives.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/cost/instruction_cost.h"
#include "compiler/passes/dead_code.h"
#include "compiler/target/aliasing.h"
#include "compiler/target/passes.h"
#include "compiler/target/region_graph.h"

namespace softtpu::target {
namespace {

using enum OpKind;

constexpr int64_t kLargestRing = 16;
// The default of XLA's spmd_partitioner.h.
constexpr int64_t kUsualThreshold = 256 << 20;

class CollectiveFuser {
 public:
  CollectiveFuser(TargetProgram& program, const Machine& machine)
      : program_(program),
        target_(machine.target),
        costs_(program, machine),
        uses_(CountUses(program.module)) {}

  void Visit(Region& region) {
    const RegionGraph graph(program_, region, Values(region.results.size()));
    const std::vector<bool> prepares = FindPreparations(graph);
    // By the core's clock: when each instruction could have begun, had it gone first.
    std::unordered_map<const Op*, double> earliest;
    std::vector<double> ready;
    std::unordered_set<const Op*> fused;
    double clock = 0;
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      Op& op = *graph.nodes[node].op;
      for (size_t i = 0; op.Is(OpInfo::kControlFlow) && i < op.regions.size(); ++i)
        Visit(op.regions[i]);
      double& own = earliest[&op];
      for (const int before : graph.nodes[node].before) own = std::max(own, ready[before]);
      for (size_t i = 0; i < op.operands.size() && MayTakeCollective(op); ++i) {
        const Op* gather = DefinedBy(op.operands[i], kAllGather);
        if (!earliest.contains(gather) ||
            !ShouldFuse(*gather, op, op.operands[i], clock - earliest[gather]))
          continue;
        FuseGather(*gather, op, i);
        fused.insert(gather);
      }
      Op* product = op.kind == kReduceScatter ? op.operands[0]->op : nullptr;
      if (earliest.contains(product) && MayTakeCollective(*product) &&
          product->results.size() == 1 && !OverwrittenOperand(*product, 0) &&
          ShouldFuse(op, *product, op.operands[0], 0)) {
        FuseScatter(*product, op);
        fused.insert(&op);
      }
      // Nothing starts before a loop, and a kernel is taken to be long.
      if (op.Is(OpInfo::kControlFlow) || op.kind == kKernelCall)
        clock += 1;
      else if (!prepares[node] && !op.Is(OpInfo::kCollective))
        clock += costs_.Of(op).seconds;
      ready.push_back(prepares[node] ? own : clock);
    }
    std::erase_if(region.ops, [&](const Op* op) { return fused.contains(op); });
  }

 private:
  static bool MayTakeCollective(const Op& op) {
    return op.kind == kFusion && plan::IsMatmul(plan::HeroOf(op)) &&
           plan::FusedCollectiveOf(op) == nullptr;
  }

  // `cover` is the other work that could run beside the collective. With no threshold from the
  // user, the compiler takes what is very large, and a gather that nothing else would hide.
  bool ShouldFuse(const Op& collective, const Op& product, const Value* between, double cover) {
    if (collective.results.size() != 1 || uses_[between->id] != 1) return false;
    const Cost transfer = costs_.Of(collective);
    const auto parts = static_cast<double>(transfer.route.group_size);
    if (parts < 2 || parts > kLargestRing || transfer.route.ways[Torus::kNetwork]) return false;
    if (const std::optional<int64_t> least = target_.collective_matmul_bytes)
      return transfer.moved_bytes >= static_cast<double>(*least);
    if (collective.kind == kReduceScatter) return transfer.moved_bytes >= kUsualThreshold;
    const Cost matmul = costs_.Of(product);
    const double hidden = std::min(matmul.seconds, transfer.seconds) * (1 - 1 / parts);
    return hidden > 2 * (cover + parts * matmul.overhead_seconds);
  }

  void FuseGather(const Op& gather, Op& product, size_t operand) {
    Region& body = product.regions[0];
    Value* whole = std::exchange(body.arguments[operand], program_.NewValue(gather.operands[0]));
    whole->op = program_.Duplicate(gather, {body.arguments[operand]});
    whole->op->results = {whole};
    body.ops.insert(body.ops.begin(), whole->op);
    product.operands[operand] = gather.operands[0];
  }

  void FuseScatter(Op& product, const Op& scatter) {
    Region& body = product.regions[0];
    body.results = body.ops.emplace_back(program_.Duplicate(scatter, body.results))->results;
    product.results = scatter.results;
    product.result()->op = &product;
  }

  TargetProgram& program_;
  const Target& target_;
  CostModel costs_;
  const std::vector<int> uses_;
};

}  // namespace

void FuseCollectiveMatmuls(TargetProgram& program, const Machine& machine) {
  if (program.module.signature.device_count() > 1)
    CollectiveFuser(program, machine).Visit(program.module.main);
}

}  // namespace softtpu::target
