#include "compiler/compile.h"

#include <algorithm>
#include <map>

#include "base/float_mode.h"
#include "compiler/counts/sites.h"
#include "compiler/counts/trip_counts.h"
#include "compiler/dry/dry_run.h"
#include "compiler/host/expand.h"
#include "compiler/host/fold_transposes.h"
#include "compiler/host/liveness.h"
#include "compiler/host/lower.h"
#include "compiler/host/read_before_updating.h"
#include "compiler/host/share_replicated.h"
#include "compiler/host/sparse_updates.h"
#include "compiler/host/strips.h"
#include "compiler/host/tight_loops.h"
#include "compiler/mosaic/passes.h"
#include "compiler/passes/dead_code.h"
#include "compiler/passes/dynamic_dims.h"
#include "compiler/passes/excess_precision.h"
#include "compiler/passes/functions.h"
#include "compiler/passes/inline.h"
#include "compiler/passes/legality.h"
#include "compiler/passes/precision.h"
#include "compiler/passes/simplify.h"
#include "compiler/spmd/annotations.h"
#include "compiler/spmd/batched_indexing.h"
#include "compiler/spmd/constraints.h"
#include "compiler/spmd/partition.h"
#include "compiler/spmd/propagate.h"
#include "compiler/spmd/single_device.h"
#include "compiler/spmd/static_scatters.h"
#include "compiler/target/allocations.h"
#include "compiler/target/memory_doubts.h"
#include "compiler/target/memory_report.h"
#include "compiler/target/passes.h"
#include "compiler/target/ports.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "plan/verify_plan.h"

namespace softtpu {
namespace {

// Shows the program after each pass, under a name that sorts in their order.
class Stages {
 public:
  Stages(std::string_view side, const Inspection& inspection)
      : side_(side), inspection_(inspection) {}

  void After(std::string_view pass, const Module& module) {
    Inspect(pass, [&] { return PrintStableHlo(module); }, [&] { Verify(module); });
  }
  void After(std::string_view pass, const plan::TargetProgram& program) {
    Inspect(pass, [&] { return ToString(program); }, [&] { target::Verify(program); });
  }
  void After(std::string_view pass, const mosaic::Source& source) {
    Inspect(pass, [&] { return ToString(source); }, [] {});
  }
  void After(std::string_view pass, const mosaic::Account& account) {
    Inspect(pass, [&] { return ToString(account); }, [] {});
  }
  void After(std::string_view pass, const plan::Plan& plan,
             plan::Releases releases = plan::Releases::kPlaced) {
    Inspect(pass, [&] { return ToString(plan); }, [&] { plan::Verify(plan, releases); });
  }

 private:
  void Inspect(std::string_view pass, FunctionRef<std::string()> print,
               FunctionRef<void()> verify) {
    if (inspection_.observe)
      inspection_.observe(Format("{}{:02}.{}", side_, count_++, pass), print);
    try {
      if (inspection_.verifies) verify();
    } catch (const Error& error) {
      throw InternalError(
          Format("the {} pass '{}' broke the program: {}", side_, pass, error.message()));
    }
  }

  std::string_view side_;
  const Inspection& inspection_;
  int count_ = 0;
};

KernelRef CompileKernel(mosaic::Source source, const Target& target, Stages& stages) {
  stages.After("parse", source);
  mosaic::CheckVocabulary(source);
  mosaic::Upgrade(source);
  stages.After("upgrade", source);
  mosaic::InferTiles(source, target);
  stages.After("infer_tiles", source);
  const mosaic::SourceValues values(source);
  mosaic::Judge(values, *target.generation);
  const mosaic::Account account = mosaic::MakeAccount(values, *target.generation);
  stages.After("account", account);
  const auto kernel = std::make_shared<mosaic::Kernel>(mosaic::Lower(source, account, target));
  stages.After("lower", kernel->body);
  mosaic::CheckAlignment(*kernel, target);
  mosaic::CheckMemory(*kernel, target);
  return kernel;
}

Module PartitionForDevices(Module module, Stages& stages) {
  // The sizes of dynamic results have ports only while the partitioner needs them.
  const size_t result_count = module.signature.results.size();
  module.signature.results.resize(module.main.results.size());
  spmd::NormaliseAnnotations(module);
  stages.After("annotations", module);
  spmd::FindBatchedIndexing(module);
  stages.After("batched_indexing", module);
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

// `share` is of the HBM that is left for temporaries.
plan::TargetProgram CompileWithin(const Module& program, const Machine& machine, double share,
                                  Stages& stages) {
  Module module = target::NarrowTypes(program, *machine.target.generation);
  stages.After("narrow_types", module);
  if (machine.target.shards_random_bits) {
    target::ShardRandomBits(module);
    stages.After("shard_random_bits", module);
  }
  target::UnrollSingleRounds(module);
  stages.After("unroll_single_rounds", module);
  target::HoistInvariants(module);
  stages.After("hoist_invariants", module);
  AnnotateTripCounts(module);
  if (machine.target.pipelines_all_gather || machine.target.pipelines_network_all_gather) {
    target::PipelineGathers(module, machine);
    stages.After("pipeline_gathers", module);
  }
  target::SeparateFills(module);
  stages.After("separate_fills", module);
  target::AddWorkingCopies(module);
  stages.After("add_working_copies", module);
  target::CombineCollectives(module);
  stages.After("combine_collectives", module);
  plan::TargetProgram result = target::AssignLayouts(std::move(module), machine.target.tiling);
  stages.After("assign_layouts", result);
  target::Fuse(result);
  stages.After("fuse", result);
  const auto room = static_cast<int64_t>(
      share * static_cast<double>(target::RoomForTemporaries(result, machine.target)));
  target::Schedule(result);
  stages.After("schedule", result);
  target::Rematerialise(result, room);
  stages.After("rematerialise", result);
  target::FuseCollectiveMatmuls(result, machine);
  stages.After("fuse_collective_matmuls", result);
  result.certain_bytes = target::CertainBytes(result, machine.target.generation->vmem_bytes);
  target::OverlapTransfers(result, machine, room);
  stages.After("overlap_transfers", result);
  target::InsertCopies(result);
  stages.After("insert_copies", result);
  target::PlaceInVmem(result, machine.target);
  stages.After("place_in_vmem", result);
  target::Prefetch(result, machine);
  stages.After("prefetch", result);
  target::AssignBuffers(result);
  stages.After("assign_buffers", result);
  return result;
}

}  // namespace

Module CompileForDevice(const Module& imported, Form form, const Inspection& inspection) {
  Stages stages("device", inspection);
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
  SimplifyBeforeRounding(module);
  stages.After("simplify", module);
  CheckLegality(module);
  return module;
}

Module CompileKernels(Module program, const Target& target, const Inspection& inspection) {
  const Inspection of_kernels = {.observe = inspection.observe_kernels};
  Stages stages("kernel", of_kernels);
  std::map<KernelRef, KernelRef> compiled;
  Walk(program.main, [&](Op& op) {
    if (op.kind != OpKind::kKernelCall) return;
    const auto [entry, is_new] = compiled.try_emplace(op.attrs[Attr::kKernel].AsKernel());
    if (is_new) entry->second = CompileKernel(*entry->first->source, target, stages);
    op.attrs.Set(Attr::kKernel, entry->second);
  });
  return program;
}

// As XLA's scheduler does, this tries again with less room if the gaps between buffers take too
// much.
plan::TargetProgram CompileForTarget(const Module& program, const Machine& machine,
                                     const Inspection& inspection) {
  Stages stages("target", inspection);
  plan::TargetProgram result;
  for (const double share : {0.98, 0.94, 0.86}) {
    result = CompileWithin(program, machine, share, stages);
    if (!target::IsOverOnlyByGaps(result, machine.target)) break;
  }
  return result;
}

Module WithChipNumerics(const Module& program, const Target& target, const Inspection& inspection) {
  Stages stages("numerics", inspection);
  const Generation& generation = *target.generation;
  Module module = Clone(program);
  ChooseFunctions(module, generation);
  mosaic::EditKernels(module,
                      [&](mosaic::Kernel& kernel) { ChooseFunctions(kernel.body, generation); });
  stages.After("functions", module);
  if (target.allows_excess_precision) KeepExcessPrecision(module, generation);
  stages.After("excess_precision", module);
  return module;
}

plan::Plan CompileForHost(Module module, Data data, const Inspection& inspection) {
  Stages stages("host", inspection);
  const bool skips = data == Data::kOnlySmall && SkipLargeArrays(module);
  if (skips) stages.After("dry_run", module);
  FoldTransposesIntoDots(module);
  stages.After("fold_transposes", module);
  KeepUpdatesSparse(module);
  stages.After("sparse_updates", module);
  ExpandForHost(module);
  stages.After("expand", module);
  Simplify(module);
  stages.After("simplify", module);
  ReadBeforeUpdating(module.main);
  stages.After("read_before_updating", module);
  auto replicas = ShareReplicatedWork(module);
  stages.After("share_replicated", module);
  plan::Plan plan = LowerToSteps(std::move(module));
  plan.replicas = std::move(replicas);
  plan.skips_arrays = skips;
  stages.After("lower", plan, plan::Releases::kNotYet);
  ReleaseAtLastUse(plan);
  stages.After("liveness", plan);
  CutIntoStrips(plan);
  stages.After("strips", plan);
  if (data == Data::kAll) TightenLoops(plan);
  stages.After("tight_loops", plan);
  return plan;
}

Compiled::Compiled(const Module& imported, Form form, Machine machine, Inspection inspection)
    : program_(
          CompileKernels(CompileForDevice(imported, form, inspection), machine.target, inspection)),
      machine_(std::move(machine)),
      inspection_(std::move(inspection)) {
  NumberSites(program_);
  machine_.mesh = spmd::MeshOf(imported);
  if (!inspection_.observe && target::NeedsNoTemporaries(program_, machine_.target)) {
    plan::Ports ports = target::RequestedPorts(program_, machine_.target.tiling);
    if (std::ranges::count(ports.parameters, nullptr) +
            std::ranges::count(ports.results, nullptr) ==
        0) {
      target::MatchDonations(program_.signature, ports);
      outline_ = target::ReportPorts(program_, ports, machine_);
    }
  }
  if (!outline_ || inspection_.verifies) target();
}

const plan::TargetProgram& Compiled::target() const {
  if (has_target_) return target_;
  const std::lock_guard lock(mutex_);
  if (!has_target_) {
    const TpuFloatMode mode;
    target_ = CompileForTarget(program_, machine_, inspection_);
    report_ = target::ReportMemory(target_, machine_);
    has_target_ = true;
  }
  return target_;
}

const plan::Report& Compiled::report() const {
  target();
  return report_;
}

}  // namespace softtpu
