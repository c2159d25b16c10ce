#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "compiler/compile.h"
#include "compiler/cost/simulator.h"

namespace softtpu {

using TimingRef = std::shared_ptr<const plan::Timing>;

// Estimates a program's time, with the counts of its runs as they come. Thread-safe.
class TimeEstimator {
 public:
  explicit TimeEstimator(std::shared_ptr<const Compiled> compiled);

  // Whether its time depends on data.
  bool is_open() const { return compiled_ != nullptr; }
  // Whether it has a loop with no bound.
  bool may_never_end() const {
    return std::ranges::any_of(before_runs_->assumptions, &plan::Assumption::is_uncounted);
  }
  const TimingRef& before_runs() const { return before_runs_; }

  // For all runs on that one of the program's devices. Null for most devices of a large program.
  std::shared_ptr<plan::Tally> TallyOf(int64_t place);
  // The mean of those runs, on the slowest device.
  TimingRef OfRuns();
  TimingRef OfOneRun(const plan::Counts& counts, Detail detail);
  // Of one launch, with a tally for some of its devices.
  double SecondsOfSlowest(std::span<const std::shared_ptr<const plan::Tally>> tallies);

 private:
  std::shared_ptr<const Compiled> compiled_;
  std::mutex simulator_mutex_;
  std::optional<Simulator> simulator_;
  std::unordered_map<uint64_t, double> recent_seconds_;  // by the hash of their counts
  TimingRef before_runs_;
  std::mutex tallies_mutex_;
  std::map<int64_t, std::shared_ptr<plan::Tally>> tallies_;
  std::mutex means_mutex_;
  std::map<uint64_t, TimingRef> means_;  // by the hash of their counts
};

// What can be told of a program's counts before any run.
PredictedInputs PredictedInputsOf(const Module& program);

}  // namespace softtpu
