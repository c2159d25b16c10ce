#pragma once

#include <unordered_map>

#include "compiler/cost/instruction_cost.h"
#include "compiler/counts/run_counts.h"
#include "plan/target_program.h"
#include "plan/timing.h"

namespace softtpu {

// Plays a target program's instructions in their order. docs/timing.md describes the model. It
// prices an instruction once, unless its work follows from a run's inputs.
class Simulator {
 public:
  Simulator(const plan::TargetProgram& program, const Machine& machine,
            PredictedInputs predictions);

  plan::Timing Run(const plan::Counts& counts, Detail detail);

 private:
  class Launch;

  // An op that takes time, with what every launch would otherwise look up again.
  struct Step {
    const Op* op;
    const Cost* cost = nullptr;  // null for control flow, and for the end of a transfer
    int64_t site = 0;
    bool is_async = false;
    size_t flight = 0;  // the number of the transfer that it ends, in its region
  };

  const Cost& FixedCostOf(const Op& op);
  const std::vector<Step>& StepsOf(const Region& region);

  const Module& module_;
  CostModel costs_;
  const RunCounts fixed_counts_;
  std::unordered_map<const Op*, Cost> priced_;
  std::unordered_map<const Region*, std::vector<Step>> steps_;
};

}  // namespace softtpu
