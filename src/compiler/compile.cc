#include "compiler/compile.h"

#include "compiler/host/dry_run.h"
#include "compiler/host/expand.h"
#include "compiler/host/fold_transposes.h"
#include "compiler/host/liveness.h"
#include "compiler/host/lower.h"
#include "compiler/host/share_replicated.h"
#include "compiler/host/side_by_side.h"
#include "compiler/host/strips.h"
#include "compiler/passes/dead_code.h"
#include "compiler/passes/dynamic_dims.h"
#include "compiler/passes/inline.h"
#include "compiler/passes/legality.h"
#include "compiler/passes/precision.h"
#include "compiler/passes/simplify.h"
#include "compiler/spmd/annotations.h"
#include "compiler/spmd/constraints.h"
#include "compiler/spmd/partition.h"
#include "compiler/spmd/propagate.h"
#include "compiler/spmd/single_device.h"
#include "compiler/spmd/static_scatters.h"
#include "ir/printer.h"

namespace softtpu {
namespace {

// Shows the program after each pass, under a name that sorts in their order.
class Stages {
 public:
  Stages(std::string_view side, const StageObserver& observe) : side_(side), observe_(observe) {}

  void After(std::string_view pass, const Module& module) {
    Show(pass, [&] { return PrintStableHlo(module); });
  }
  void After(std::string_view pass, const plan::Plan& plan) {
    Show(pass, [&] { return ToString(plan); });
  }

 private:
  void Show(std::string_view pass, FunctionRef<std::string()> print) {
    if (observe_) observe_(Format("{}{:02}.{}", side_, count_++, pass), print);
  }

  std::string_view side_;
  const StageObserver& observe_;
  int count_ = 0;
};

Module PartitionForDevices(Module module, Stages& stages) {
  // The sizes of dynamic results have ports only while the partitioner needs them.
  const size_t result_count = module.signature.results.size();
  module.signature.results.resize(module.main.results.size());
  spmd::NormaliseAnnotations(module);
  stages.After("annotations", module);
  spmd::RewriteStaticScatters(module);
  RemoveDeadCode(module);
  stages.After("static_scatters", module);
  spmd::ApplyConstraints(module);
  stages.After("constraints", module);
  const std::vector<bool> is_free = spmd::FindFreeValues(module);
  const std::vector<Placement> placements = spmd::PropagateShardings(module, is_free);
  Module partitioned = spmd::Partition(module, placements, is_free);
  partitioned.signature.results.resize(result_count);
  return partitioned;
}

}  // namespace

Module CompileForTarget(const Module& imported, Form form, const StageObserver& observe) {
  Stages stages("device", observe);
  stages.After("import", imported);
  Module module = InlineCalls(imported);
  stages.After("inline", module);
  PadDynamicDimensions(module);
  stages.After("dynamic_dims", module);
  if (module.signature.device_count() == 1)
    PartitionForOneDevice(module);
  else if (form == Form::kWhole)
    module = PartitionForDevices(std::move(module), stages);
  stages.After("partition", module);
  FixPrecision(module);
  stages.After("precision", module);
  Simplify(module);
  stages.After("simplify", module);
  CheckLegality(module);
  return module;
}

plan::Plan CompileForHost(const Module& program, Data data, const StageObserver& observe) {
  Stages stages("host", observe);
  Module module = Clone(program);
  const bool skips = data == Data::kOnlySmall && SkipLargeArrays(module);
  if (skips) stages.After("dry_run", module);
  FoldTransposesIntoDots(module);
  stages.After("fold_transposes", module);
  ExpandForHost(module);
  stages.After("expand", module);
  Simplify(module);
  stages.After("simplify", module);
  auto replicas = ShareReplicatedWork(module);
  stages.After("share_replicated", module);
  plan::Plan plan = LowerToSteps(std::move(module));
  plan.replicas = std::move(replicas);
  plan.skips_arrays = skips;
  stages.After("lower", plan);
  ReleaseAtLastUse(plan);
  stages.After("liveness", plan);
  CutIntoStrips(plan);
  stages.After("strips", plan);
  RunSideBySide(plan);
  stages.After("side_by_side", plan);
  return plan;
}

}  // namespace softtpu
