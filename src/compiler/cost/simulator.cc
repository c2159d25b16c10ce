#include "compiler/cost/simulator.h"

#include <algorithm>
#include <set>

#include "compiler/cost/likely_time.h"
#include "compiler/cost/timeline.h"

namespace softtpu {
namespace {

using plan::Assumption;
using plan::Bound;

template <size_t kSize>
void AddTimes(std::array<double, kSize>& sums, const std::array<double, kSize>& parts,
              double times) {
  for (size_t i = 0; i < kSize; ++i) sums[i] += times * parts[i];
}

bool TakesNoTime(const Cost& cost) { return cost.resource == Resource::kCore && cost.seconds <= 0; }

// The core's time goes on.
void Spend(Block& block, double seconds, Bound bound, WorkKind work) {
  block.seconds += seconds;
  block.seconds_by_bound[static_cast<int>(bound)] += seconds;
  block.seconds_by_work[static_cast<int>(work)] += seconds;
}

}  // namespace

class Simulator::Launch {
 public:
  Launch(Simulator& simulator, const plan::Counts& counts, Detail detail)
      : simulator_(simulator),
        model_(simulator.costs_.model()),
        seen_(counts),
        draws_(detail == Detail::kTimeline) {}

  plan::Timing Run() && {
    const Block main = Play(simulator_.module_.main, nullptr);
    timing_.peaks = model_.peaks();
    timing_.seconds = main.seconds;
    timing_.likely = LikelyTimeOf(main.seconds_by_work, model_);
    timing_.seconds_by_work = main.seconds_by_work;
    timing_.seconds_by_bound = main.seconds_by_bound;
    timing_.matrix_flops = main.matrix_flops;
    timing_.hbm_bytes = main.hbm_bytes;
    DrawTimeline(main, timing_);
    return std::move(timing_);
  }

 private:
  // A transfer that has started, and whose end the core has not yet waited for.
  struct Flight {
    Buses::Ticket ticket;
    int32_t op;
    Bound bound;
    WorkKind work;
  };
  struct Stage {
    Block block;
    Buses buses;
    std::vector<Flight> flights;
  };

  // It is valid until the next call.
  const Cost& CostOf(const Step& step) {
    if (step.site == 0 || seen_.Find(step.site) == nullptr) return *step.cost;
    return own_cost_ =
               simulator_.costs_.Of(*step.op, seen_, draws_ ? Detail::kTimeline : Detail::kTotals);
  }

  // Returns its number in the timing.
  int32_t Begin(const Op& op, const Cost& cost, Block& block) {
    for (const Assumption& assumption : cost.assumptions) Add(assumption);
    block.matrix_flops += cost.cycles.matrix_flops;
    block.hbm_bytes += cost.hbm_bytes;
    if (draws_) timing_.ops.push_back(DescribeOp(op, cost, model_.hertz));
    return static_cast<int32_t>(timing_.ops.size()) - 1;
  }

  void Draw(Block& block, const plan::Span& span) const {
    if (!draws_) return;
    block.spans.push_back(span);
    ++block.span_count;
  }

  // Returns its number. One that is the same as another at its line is listed once.
  double Add(const Assumption& assumption) {
    const Location& at = assumption.source;
    if (assumed_.emplace(assumption.kind, assumption.number, at.file, at.line, at.own_line).second)
      timing_.assumptions.push_back(assumption);
    return assumption.number;
  }

  double RoundsOf(const Op& loop) {
    std::optional<double> bound = simulator_.fixed_counts_.Bound(loop);
    if (bound && !simulator_.fixed_counts_.IsOpen(loop)) return *bound;
    const plan::Counts::Site* site = seen_.Find(loop.Int(Attr::kSite));
    if (site != nullptr && site->reached > 0) return site->runs[0] / site->reached;
    if (site != nullptr) bound = site->most_rounds / site->bounded;
    return Add(Assume(bound ? Assumption::Kind::kBound : Assumption::Kind::kRounds, loop.location,
                      bound.value_or(1)));
  }

  std::vector<double> SharesOf(const Op& conditional, const std::vector<Block>& branches) {
    if (!simulator_.fixed_counts_.IsOpen(conditional))
      return simulator_.fixed_counts_.Shares(conditional, 0);
    if (const plan::Counts::Site* site = seen_.Find(conditional.Int(Attr::kSite))) {
      std::vector<double> shares = site->runs;
      shares.resize(branches.size());
      for (double& share : shares) share /= site->reached;
      return shares;
    }
    const auto costliest = std::ranges::max_element(branches, {}, &Block::seconds);
    const Assumption taken = Assume(Assumption::Kind::kBranch, conditional.location,
                                    static_cast<double>(costliest - branches.begin()));
    if (costliest->seconds > 0) Add(taken);
    return simulator_.fixed_counts_.Shares(
        conditional, std::min(static_cast<size_t>(taken.number), branches.size() - 1));
  }

  void PlayControlFlow(const Op& op, Stage& stage) {
    Block& outer = stage.block;
    const auto append = [&](Block block, double times) {
      if (times <= 0) return;
      BusSeconds busy{};
      AddTimes(busy, block.bus_seconds, times);
      stage.buses.GiveWay(busy, outer.seconds);
      AddTimes(outer.bus_seconds, block.bus_seconds, times);
      AddTimes(outer.seconds_by_work, block.seconds_by_work, times);
      AddTimes(outer.seconds_by_bound, block.seconds_by_bound, times);
      outer.matrix_flops += times * block.matrix_flops;
      outer.hbm_bytes += times * block.hbm_bytes;
      outer.span_count += block.span_count;
      const double start = std::exchange(outer.seconds, outer.seconds + times * block.seconds);
      if (draws_) outer.inner.push_back({std::move(block), times, start});
    };
    if (op.kind == OpKind::kWhile) {
      const double rounds = RoundsOf(op);
      append(Play(op.regions[0], nullptr), rounds + 1);
      append(Play(op.regions[1], &op), rounds);
      return;
    }
    std::vector<Block> branches;
    for (const Region& branch : op.regions) branches.push_back(Play(branch, nullptr));
    const std::vector<double> shares = SharesOf(op, branches);
    for (size_t i = 0; i < branches.size(); ++i) append(std::move(branches[i]), shares[i]);
  }

  void Wait(Block& block, int32_t transfer, double seconds, Bound bound, WorkKind work) const {
    if (seconds <= 0) return;
    Draw(block, {transfer, true, block.seconds, seconds});
    Spend(block, seconds, bound, work);
  }

  void PlayDone(const Step& done, Stage& stage) const {
    const auto [ticket, op, bound, work] = stage.flights.at(done.flight);
    const double start = stage.buses.StartOf(ticket);
    const double end = stage.buses.EndOf(ticket);
    Draw(stage.block, {op, false, start, end - start});
    Wait(stage.block, op, end - stage.block.seconds, bound, work);
  }

  void PlayInstruction(const Step& step, Stage& stage) {
    const Op& op = *step.op;
    const Cost& cost = CostOf(step);
    if (!step.is_async && TakesNoTime(cost)) return;
    Block& block = stage.block;
    const double now = block.seconds;
    const int32_t index = Begin(op, cost, block);
    AddTimes(block.bus_seconds, cost.bus_seconds, 1);
    if (step.is_async) {
      stage.flights.push_back(
          {stage.buses.Queue(cost.bus_seconds, now), index, cost.bound, cost.work});
      return;
    }
    stage.buses.GiveWay(cost.bus_seconds, now);
    if (cost.resource != Resource::kCore) Draw(block, {index, false, now, cost.seconds});
    const double link_wait = cost.link_wait_seconds;
    if (cost.seconds > 0) Draw(block, {index, true, now, cost.seconds - link_wait});
    Spend(block, cost.overhead_seconds, Bound::kOverhead, WorkKind::kOverhead);
    Spend(block, cost.seconds - link_wait - cost.overhead_seconds, cost.bound, cost.work);
    if (const Op* collective = link_wait > 0 ? plan::FusedCollectiveOf(op) : nullptr) {
      const Cost& transfer = simulator_.FixedCostOf(*collective);
      const int32_t own = Begin(*collective, transfer, block);
      Draw(block, {own, false, now, transfer.seconds});
      Wait(block, own, link_wait, transfer.bound, transfer.work);
    }
  }

  Block Play(const Region& region, const Op* loop) {
    Stage stage;
    if (loop != nullptr) {
      const double seconds = model_.iteration_seconds;
      Draw(stage.block, {Begin(*loop, {.seconds = seconds}, stage.block), true, 0, seconds});
      Spend(stage.block, seconds, Bound::kOverhead, WorkKind::kOverhead);
    }
    for (const Step& step : simulator_.StepsOf(region)) {
      if (step.cost != nullptr)
        PlayInstruction(step, stage);
      else if (step.is_async)
        PlayDone(step, stage);
      else
        PlayControlFlow(*step.op, stage);
    }
    return std::move(stage.block);
  }

  Simulator& simulator_;
  const MachineModel& model_;
  const plan::Counts& seen_;
  const bool draws_;
  plan::Timing timing_;
  Cost own_cost_;
  std::set<std::tuple<Assumption::Kind, double, std::string, int64_t, int64_t>> assumed_;
};

Simulator::Simulator(const plan::TargetProgram& program, const Machine& machine,
                     PredictedInputs predictions)
    : module_(program.module),
      costs_(program, machine, std::move(predictions)),
      fixed_counts_(program.module) {}

const Cost& Simulator::FixedCostOf(const Op& op) {
  const auto found = priced_.find(&op);
  return found != priced_.end() ? found->second : priced_[&op] = costs_.Of(op);
}

const std::vector<Simulator::Step>& Simulator::StepsOf(const Region& region) {
  if (const auto found = steps_.find(&region); found != steps_.end()) return found->second;
  std::vector<Step> steps;
  std::unordered_map<const Op*, size_t> flights;
  for (const Op* op : region.ops) {
    if (op->Is(OpInfo::kControlFlow)) {
      steps.push_back({op});
    } else if (op->kind == OpKind::kDone) {
      steps.push_back({.op = op, .is_async = true, .flight = flights.at(op->operands[0]->op)});
    } else {
      const Step step = {op, &FixedCostOf(*op), op->Int(Attr::kSite), op->Int(Attr::kIsAsync) != 0};
      if (step.is_async) flights.emplace(op, flights.size());
      if (step.is_async || step.site != 0 || !TakesNoTime(*step.cost)) steps.push_back(step);
    }
  }
  return steps_[&region] = std::move(steps);
}

plan::Timing Simulator::Run(const plan::Counts& counts, Detail detail) {
  return Launch(*this, counts, detail).Run();
}

}  // namespace softtpu
