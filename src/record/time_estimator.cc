#include "record/time_estimator.h"

#include <ranges>

#include "base/float_mode.h"
#include "ir/builder.h"
#include "runtime/exec/core.h"

namespace softtpu {
namespace {

constexpr int64_t kDevicesCounted = 8;

std::vector<Literal> RunModule(const Module& module) {
  const Program program(CompileForHost(Clone(module)), Tiering::kNever);
  Core core(program, 0);
  const std::atomic<bool> cancelled = false;
  Core::Stop stop = Core::Stop::kYielded;
  while (stop == Core::Stop::kYielded) stop = core.Resume(cancelled);
  std::vector<Literal> results;
  for (size_t i = 0; stop == Core::Stop::kFinished && i < module.main.results.size(); ++i) {
    const Type& type = module.main.results[i]->type;
    results.emplace_back(type,
                         std::string(core.frame()[program.plan.results[i]].data(), type.bytes()));
  }
  return results;
}

}  // namespace

TimeEstimator::TimeEstimator(std::shared_ptr<const Compiled> compiled)
    : compiled_(std::move(compiled)) {
  const TpuFloatMode mode;
  const PredictedInputs predictions = PredictedInputsOf(compiled_->program());
  simulator_.emplace(compiled_->target(), compiled_->machine(), predictions);
  before_runs_ = std::make_shared<const plan::Timing>(simulator_->Run({}, Detail::kTimeline));
  if (!before_runs_->assumptions.empty() || !predictions.empty()) return;
  simulator_.reset();
  compiled_ = nullptr;
}

std::shared_ptr<plan::Tally> TimeEstimator::TallyOf(int64_t place) {
  if (!is_open()) return nullptr;
  const int64_t count = compiled_->program().signature.device_count();
  if (place % CeilDivide(count, kDevicesCounted) != 0 && place + 1 != count) return nullptr;
  const std::lock_guard lock(tallies_mutex_);
  std::shared_ptr<plan::Tally>& tally = tallies_[place];
  if (tally == nullptr) tally = std::make_shared<plan::Tally>();
  return tally;
}

TimingRef TimeEstimator::OfRuns() {
  std::vector<plan::Counts> all;
  {
    const std::lock_guard lock(tallies_mutex_);
    for (const auto& tally : tallies_ | std::views::values) all.push_back(tally->Read());
  }
  const std::lock_guard lock(means_mutex_);
  const std::map<uint64_t, TimingRef> earlier = std::exchange(means_, {});
  TimingRef slowest;
  for (const plan::Counts& counts : all) {
    if (counts.sites.empty()) continue;
    const uint64_t hash = counts.Hash();
    TimingRef& timing = means_[hash];
    if (timing == nullptr)
      timing = earlier.contains(hash) ? earlier.at(hash) : OfOneRun(counts, Detail::kTimeline);
    if (slowest == nullptr || timing->seconds > slowest->seconds) slowest = timing;
  }
  return slowest != nullptr ? slowest : before_runs_;
}

TimingRef TimeEstimator::OfOneRun(const plan::Counts& counts, Detail detail) {
  if (!simulator_ || counts.sites.empty()) return before_runs_;
  const std::lock_guard lock(simulator_mutex_);
  return std::make_shared<const plan::Timing>(simulator_->Run(counts, detail));
}

double TimeEstimator::SecondsOfSlowest(
    std::span<const std::shared_ptr<const plan::Tally>> tallies) {
  constexpr size_t kMostRemembered = 1024;
  std::optional<double> slowest;
  for (const auto& tally : tallies) {
    const plan::Counts counts = tally->Read();
    if (counts.sites.empty()) continue;
    const uint64_t hash = counts.Hash();
    const std::lock_guard lock(simulator_mutex_);
    if (recent_seconds_.size() == kMostRemembered) recent_seconds_.clear();
    if (!recent_seconds_.contains(hash))
      recent_seconds_.emplace(hash, simulator_->Run(counts, Detail::kTotals).seconds);
    slowest = std::max(slowest.value_or(0), recent_seconds_[hash]);
  }
  return slowest.value_or(before_runs_->seconds);
}

PredictedInputs PredictedInputsOf(const Module& program) {
  return PredictInputs(program, RunModule);
}

}  // namespace softtpu
