#pragma once

#include <map>

#include "compiler/cost/buses.h"
#include "compiler/cost/collective_time.h"
#include "compiler/cost/kernel/play_kernel.h"
#include "compiler/cost/machine.h"
#include "compiler/counts/predict_inputs.h"
#include "hardware/torus.h"
#include "plan/target_program.h"
#include "plan/timing.h"

namespace softtpu {

// Where an instruction runs.
enum class Resource : uint8_t { kCore, kLinks, kHostBus, kSparseCores, kPrefetcher };
constexpr int kResourceCount = 5;

// Of one run of an instruction.
struct Cost {
  double seconds = 0;
  double overhead_seconds = 0;   // of those
  double link_wait_seconds = 0;  // of those, in a collective matmul
  double arithmetic_seconds = 0;
  BusSeconds bus_seconds{};
  Resource resource = Resource::kCore;
  plan::Bound bound = plan::Bound::kOverhead;
  WorkKind work = WorkKind::kOverhead;
  Cycles cycles;  // of the busiest core, with the flops of all
  double hbm_bytes = 0;
  double moved_bytes = 0;  // by a transfer
  Route route;
  bool holds_core = false;  // a transfer beside which the core can do nothing else
  bool is_on_sparse_cores = false;
  std::optional<plan::KernelTime> kernel;
  std::vector<plan::Assumption> assumptions;
};

// An op of XLA's overlaps its HBM transfers with its arithmetic, but for its first and last blocks.
double OverlappedSeconds(double arithmetic, double memory, const MachineModel& model);

// Prices a target program's instructions.
class CostModel {
 public:
  CostModel(const plan::TargetProgram& program, const Machine& machine,
            PredictedInputs predictions = {});

  // Loops and branches cost nothing themselves. What `counts` says of a site comes before what is
  // predicted.
  Cost Of(const Op& instruction, const plan::Counts& counts = {},
          Detail detail = Detail::kTimeline);

  const MachineModel& model() const { return model_; }

 private:
  // The deciding operands of each sampled call. Adds what they rest on to the cost.
  std::vector<plan::Inputs> CallsOf(const Op& op, const Dims& deciding, const plan::Counts& counts,
                                    Cost& cost) const;
  Cost OfTransfer(const Op& transfer) const;
  Cost OfKernel(const Op& call, const plan::Counts& counts, Detail detail);
  Cost OfOffloaded(const Op& instruction, const plan::Counts& counts);
  Cost OfRaggedDot(const Op& op, const plan::Counts& counts) const;
  Cost OfFusion(const Op& instruction) const;
  // Gives the cost its time, from its cycles and its bytes.
  void Time(const Op& instruction, Cost& cost) const;
  void AddFusedCollective(const Op& collective, Cost& cost) const;
  double HbmBytes(const Value* value) const;

  const plan::TargetProgram& program_;
  const Machine& machine_;
  const MachineModel& model_;
  PredictedInputs predictions_;
  Torus torus_;
  std::map<const mosaic::Kernel*, KernelPlayer> players_;
  // By the hash of their inputs too.
  std::map<std::tuple<const mosaic::Kernel*, uint64_t, Detail>, KernelCost> kernels_;
};

}  // namespace softtpu
