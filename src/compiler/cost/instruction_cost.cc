#include "compiler/cost/instruction_cost.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "compiler/cost/collective_time.h"
#include "compiler/cost/kernel/play_kernel.h"
#include "compiler/cost/op_cycles.h"
#include "compiler/cost/prices.h"
#include "compiler/cost/traffic.h"
#include "compiler/counts/sites.h"
#include "ir/kernel.h"

namespace softtpu {
namespace {

using enum OpKind;
using plan::Assumption;
using plan::Bound;

// Calls with new inputs would otherwise fill the cache without end.
constexpr size_t kMostKernelsKept = 4096;

// Scalars are the scalar unit's, which runs ahead of the rest.
bool IsFree(const plan::TargetProgram& program, const Op& op) {
  const auto is_on_chip = [&](const Value* value) {
    return plan::IsInMemory(value) && !program.IsOnHost(value);
  };
  constexpr std::array kKinds = {kConstant, kAllocate, kBarrier, kDone, kSink};
  return op.Is(OpInfo::kControlFlow) || plan::IsView(op) || &op == program.cross_program_prefetch ||
         std::ranges::count(kKinds, op.kind) > 0 ||
         (std::ranges::none_of(op.results, is_on_chip) &&
          std::ranges::none_of(op.operands, is_on_chip));
}

// Then the matrix units' peak bounds its error, whatever else it does.
bool IsMostlyMatmul(const Cost& cost, double hertz) {
  constexpr double kLeastShare = 0.6;
  return cost.cycles[Unit::kMatrix] / hertz >= kLeastShare * (cost.seconds - cost.overhead_seconds);
}

// Of an op of XLA's, once it is timed.
WorkKind KindOf(const Op& instruction, const Cost& cost, double hertz) {
  const Op& hero = plan::HeroOf(instruction);
  switch (hero.kind) {
    case kConvolution:
      // A TPU's own compiler writes every matmul as one, with no window.
      if (hero.result()->rank() > 2) return WorkKind::kConvolution;
      break;
    case kReduceWindow:
    case kSelectAndScatter: return WorkKind::kWindow;
    case kRaggedDot: return WorkKind::kKernel;
    case kGather:
    case kScatter: return WorkKind::kGather;
    default: break;
  }
  if (IsSelection(hero)) return WorkKind::kSort;
  if (IsTransform(hero)) return WorkKind::kTransform;
  if (IsMostlyMatmul(cost, hertz)) return WorkKind::kMatmul;
  if (cost.cycles[Unit::kScalar] > 0) return WorkKind::kGather;
  // How fast shifts are is so uncertain that they may be the limit wherever they take much time.
  if (2 * cost.cycles[Unit::kTranspose] / hertz > cost.seconds) return WorkKind::kRelayout;
  return cost.arithmetic_seconds > cost.bus_seconds[kHbmBus] ? WorkKind::kVector
                                                             : WorkKind::kMemory;
}

}  // namespace

double OverlappedSeconds(double arithmetic, double memory, const MachineModel& model) {
  const double unhidden = memory > model.unhidden_seconds ? model.unhidden_seconds / memory : 1;
  return std::max(arithmetic, memory) + unhidden * std::min(arithmetic, memory);
}

CostModel::CostModel(const plan::TargetProgram& program, const Machine& machine,
                     PredictedInputs predictions)
    : program_(program),
      machine_(machine),
      model_(*machine.model),
      predictions_(std::move(predictions)),
      torus_(machine.slice, model_) {}

double CostModel::HbmBytes(const Value* value) const {
  return plan::IsInMemory(value) && program_.Of(value)->space() == plan::Space::kHbm
             ? static_cast<double>(program_.BytesOf(value))
             : 0;
}

Cost CostModel::OfFusion(const Op& instruction) const {
  const Registers registers(program_, model_);
  const Traffic traffic(instruction, registers);
  Cost cost;
  for (const Op* op : traffic.ops())
    cost.cycles.Add(CyclesOf(*op, registers), traffic.ShareDone(*op));
  // Returns the bytes in HBM.
  const auto access = [&](const Value* array, double share) {
    if (plan::IsInMemory(array))
      cost.cycles[Unit::kLoadStore] +=
          share * registers.PackedOf(array) * model_.vmem_access_cycles;
    cost.hbm_bytes += share * HbmBytes(array);
    return share * HbmBytes(array);
  };
  for (size_t i = 0; i < instruction.results.size(); ++i)
    access(instruction.results[i], traffic.written[i]);
  std::unordered_map<const Value*, double> behind;  // the bytes that each value is made from
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const double bytes = access(instruction.operands[i], traffic.read[i]);
    if (instruction.kind == kFusion) behind[instruction.regions[0].arguments[i]] = bytes;
  }
  if (instruction.kind != kFusion) return cost;
  for (const Op* op : traffic.ops()) {
    if (plan::IsMatmul(*op)) {
      const std::array bytes = {behind[op->operands[0]], behind[op->operands[1]]};
      const std::array reads = ReadsOfOperands(*op, bytes, model_);
      // An operand that the fusion narrows may instead be stored narrow, and read again from there.
      for (size_t i = 0; i < 2; ++i) {
        const auto narrow = static_cast<double>(op->operands[i]->type.bytes());
        cost.hbm_bytes += std::min((reads[i] - 1) * bytes[i], (reads[i] + 1) * narrow);
      }
    }
    double bytes = 0;
    for (const Value* operand : op->operands) bytes = std::max(bytes, behind[operand]);
    // The parts that pass round the ring are written and read.
    if (op->Is(OpInfo::kCollective)) cost.hbm_bytes += 2 * (bytes = CollectiveBytes(*op));
    behind[op->result()] = bytes;
  }
  return cost;
}

std::vector<plan::Inputs> CostModel::CallsOf(const Op& op, const Dims& deciding,
                                             const plan::Counts& counts, Cost& cost) const {
  const plan::Counts::Site* site = counts.Find(op.Int(Attr::kSite));
  std::vector<plan::Inputs> calls = site != nullptr ? site->calls : std::vector<plan::Inputs>(1);
  const auto predicted = predictions_.find(op.Int(Attr::kSite));
  for (const int64_t operand : deciding) {
    if (calls[0].contains(operand)) continue;
    const Literal* value = ConstantBehind(op.operands[operand]);
    if (predicted != predictions_.end() && predicted->second.contains(operand)) {
      const PredictedInput& own = predicted->second.at(operand);
      value = &own.value;
      if (own.rests_on) cost.assumptions = {*own.rests_on};
    }
    for (size_t i = 0; value != nullptr && i < calls.size(); ++i) calls[i].emplace(operand, *value);
  }
  return calls;
}

Cost CostModel::OfKernel(const Op& call, const plan::Counts& counts, Detail detail) {
  const mosaic::Kernel& kernel = *mosaic::KernelOf(call);
  Cost cost;
  plan::KernelTime& view = cost.kernel.emplace(plan::KernelTime{kernel.name});
  if (detail == Detail::kTimeline) view.blocks = BlocksOf(kernel);
  const Assumption rounds = Assume(Assumption::Kind::kKernelRounds, call.location, 1);
  const KernelPlayer& player = players_.try_emplace(&kernel, kernel, model_).first->second;
  const std::vector<plan::Inputs> calls = CallsOf(call, player.deciding_operands(), counts, cost);
  const double share = 1 / static_cast<double>(calls.size());
  bool has_uncounted_loop = false;
  bool has_guesses = false;
  if (kernels_.size() > kMostKernelsKept) kernels_.clear();
  for (const plan::Inputs& inputs : calls) {
    const auto [entry, is_new] = kernels_.try_emplace({&kernel, plan::HashOf(inputs), detail});
    if (is_new) entry->second = player.Play(inputs, std::llround(rounds.number), detail);
    const KernelCost& one = entry->second;
    cost.seconds += share * one.seconds;
    cost.cycles.Add(one.cycles, share);
    view.Add(one.view, share);
    cost.hbm_bytes += share * one.hbm_bytes * view.cores;
    has_uncounted_loop |= one.has_uncounted_loop;
    has_guesses |= one.has_guesses;
  }
  if (has_uncounted_loop)
    cost.assumptions.push_back(rounds);
  else if (has_guesses)
    cost.assumptions.push_back({Assumption::Kind::kKernelWorst, rounds.source});
  cost.cycles.matrix_flops *= view.cores;
  cost.cycles.vector_flops *= view.cores;
  // By Bound.
  const double busiest = std::ranges::max(cost.cycles.amounts) / model_.hertz;
  const double sending = std::max(view.link_seconds, view.host_seconds);
  const std::array parts = {busiest, view.hbm_seconds, sending,
                            cost.seconds - std::max({busiest, view.hbm_seconds, sending})};
  cost.bound = static_cast<Bound>(std::ranges::max_element(parts) - parts.begin());
  cost.overhead_seconds =
      kernel.cores.sparse > 0 ? model_.sparse_launch_seconds : model_.op_seconds;
  cost.seconds += cost.overhead_seconds;
  cost.work = IsMostlyMatmul(cost, model_.hertz) ? WorkKind::kMatmul : WorkKind::kKernel;
  cost.bus_seconds[kHbmBus] = view.hbm_seconds;
  return cost;
}

// The subcores share the elements, and each streams its own in and out.
Cost CostModel::OfOffloaded(const Op& instruction, const plan::Counts& counts) {
  Cost cost = instruction.kind == kKernelCall ? OfKernel(instruction, counts, Detail::kTimeline)
                                              : OfFusion(instruction);
  cost.resource = Resource::kSparseCores;
  cost.is_on_sparse_cores = true;
  cost.holds_core = instruction.results.empty();
  cost.work = WorkKind::kSparseCore;
  if (instruction.kind != kKernelCall) {
    const double streaming =
        model_.StreamSeconds(cost.hbm_bytes / model_.generation->sparse.all_subcores());
    cost.cycles = {};
    cost.bound = Bound::kMemory;
    cost.overhead_seconds = model_.sparse_launch_seconds;
    cost.seconds = cost.overhead_seconds + std::max(model_.HbmSeconds(cost.hbm_bytes), streaming);
  }
  cost.bus_seconds = {};
  cost.bus_seconds[kSparseCoresBus] = cost.seconds;
  return cost;
}

Cost CostModel::OfRaggedDot(const Op& op, const plan::Counts& counts) const {
  Cost cost;
  std::vector<plan::Inputs> calls = CallsOf(op, DecidingOperands(op), counts, cost);
  if (calls[0].empty()) {
    const Assumption& rows = cost.assumptions.emplace_back(
        Assume(Assumption::Kind::kRows, op.location, static_cast<double>(RowsOfRaggedDot(op))));
    calls[0].emplace(2, EvenGroups(op.operands[2]->type, std::llround(rows.number)));
  }
  const double share = 1 / static_cast<double>(calls.size());
  for (const plan::Inputs& inputs : calls) {
    const GroupedWork one = WorkOfRaggedDot(op, inputs.begin()->second, model_);
    cost.cycles.Add(one.cycles, share);
    cost.hbm_bytes += share * one.hbm_bytes;
  }
  return cost;
}

// The cores of a device share an op's work.
void CostModel::Time(const Op& instruction, Cost& cost) const {
  for (double& cycles : cost.cycles.amounts) cycles /= model_.generation->cores_per_device();
  const double arithmetic = cost.arithmetic_seconds =
      OverlappedCycles(cost.cycles, model_.fusion_exposed_share) / model_.hertz;
  const double memory = cost.bus_seconds[kHbmBus] = model_.HbmSeconds(cost.hbm_bytes);
  cost.seconds = OverlappedSeconds(arithmetic, memory, model_);
  cost.overhead_seconds =
      model_.op_seconds + (cost.cycles.matrix_flops > 0 ? model_.matmul_seconds : 0);
  for (const Values* side : {&instruction.operands, &instruction.results}) {
    if (std::ranges::any_of(*side, [&](const Value* value) { return HbmBytes(value) > 0; }))
      cost.overhead_seconds += model_.dma_seconds;
  }
  cost.bound = arithmetic > memory ? Bound::kCompute : Bound::kMemory;
  if (cost.seconds < cost.overhead_seconds) cost.bound = Bound::kOverhead;
  cost.seconds += cost.overhead_seconds;
  cost.work = KindOf(instruction, cost, model_.hertz);
}

// The matmul works on one member's part while the next is under way, so only one part of the
// shorter of the two is exposed.
void CostModel::AddFusedCollective(const Op& collective, Cost& cost) const {
  const Cost transfer = OfTransfer(collective);
  const double parts = std::max(static_cast<double>(transfer.route.group_size), 1.0);
  const double together = std::max(cost.seconds, transfer.seconds) +
                          std::min(cost.seconds, transfer.seconds) / parts +
                          (parts - 1) * cost.overhead_seconds;
  cost.link_wait_seconds = together - cost.seconds;
  cost.seconds = together;
  for (int way = 0; way <= Torus::kNetwork; ++way)
    cost.bus_seconds[way] = transfer.bus_seconds[way];
}

Cost CostModel::OfTransfer(const Op& transfer) const {
  Cost cost = {.bound = Bound::kCommunication, .moved_bytes = CollectiveBytes(transfer)};
  if (!transfer.Is(OpInfo::kCollective)) {
    cost.resource = Resource::kHostBus;
    cost.work = WorkKind::kHostTransfer;
    cost.seconds = cost.bus_seconds[kHostBus] = model_.HostSeconds(cost.moved_bytes);
    return cost;
  }
  cost.resource = Resource::kLinks;
  cost.route = RouteOf(transfer, program_.module.signature, machine_, torus_);
  const bool is_near = !cost.route.ways[Torus::kNetwork];
  cost.work = is_near ? WorkKind::kCollective : WorkKind::kNetwork;
  cost.is_on_sparse_cores = is_near && IsOffloaded(transfer.kind, machine_.target);
  cost.seconds = cost.route.seconds;
  if (cost.is_on_sparse_cores && cost.seconds > 0) cost.seconds += model_.sparse_launch_seconds;
  // The two devices of a chip talk over no axis, and are taken to use the first.
  for (int way = 0; way <= Torus::kNetwork; ++way) {
    if (cost.route.ways[way] || (way == 0 && cost.route.ways.none()))
      cost.bus_seconds[way] = cost.seconds;
  }
  cost.holds_core =
      is_near && !cost.is_on_sparse_cores && !MayOverlap(transfer.kind, machine_.target);
  return cost;
}

Cost CostModel::Of(const Op& instruction, const plan::Counts& counts, Detail detail) {
  if (plan::IsTransfer(program_, instruction)) return OfTransfer(instruction);
  Cost cost;
  if (plan::IsPrefetch(program_, instruction)) {
    cost = {.resource = Resource::kPrefetcher,
            .bound = Bound::kMemory,
            .work = WorkKind::kMemory,
            .hbm_bytes = HbmBytes(instruction.operands[0])};
    cost.seconds = cost.bus_seconds[kHbmBus] = model_.HbmSeconds(cost.hbm_bytes);
    return cost;
  }
  if (IsFree(program_, instruction)) return cost;
  if (model_.generation->sparse.count > 0 && plan::IsForSparseCores(instruction))
    return OfOffloaded(instruction, counts);
  if (instruction.kind == kKernelCall) return OfKernel(instruction, counts, detail);
  cost = instruction.kind == kRaggedDot ? OfRaggedDot(instruction, counts) : OfFusion(instruction);
  Time(instruction, cost);
  if (const Op* collective = plan::FusedCollectiveOf(instruction))
    AddFusedCollective(*collective, cost);
  return cost;
}

}  // namespace softtpu
