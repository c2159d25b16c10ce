// With the aims of XLA's latency_hiding_scheduler.cc: a transfer starts just early enough, and work
// that does not need it fills the wait.

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <set>

#include "compiler/cost/instruction_cost.h"
#include "compiler/counts/trip_counts.h"
#include "compiler/target/allocations.h"
#include "compiler/target/live_bytes.h"
#include "compiler/target/passes.h"
#include "compiler/target/region_graph.h"

namespace softtpu::target {
namespace {

// Of the instructions that are ready, so many are considered at each step.
constexpr int kMostConsidered = 32;
// And so many transfers are under way on one link.
constexpr size_t kMostInFlight = 32;

// Departs from a region's order as far as `most_bytes` of HBM allow. A node's index is its place
// there.
class Overlapper {
 public:
  Overlapper(TargetProgram& program, const RegionGraph& graph, const std::vector<Cost>& costs,
             int64_t most_bytes)
      : program_(program),
        graph_(graph),
        costs_(costs),
        most_bytes_(most_bytes),
        count_(static_cast<int>(costs.size())),
        profile_(count_) {
    const std::vector<int64_t> live = graph.LiveBytes();
    double clock = 0;
    for (int node = 0; node < count_; ++node) {
      if (!IsTransfer(node)) clock += costs[node].seconds;
      ends_.push_back(clock);
      states_.push_back({clock, graph.nodes[node].after, graph.nodes[node].before.size()});
      profile_.Add(node, node, live[node]);
      for (const int reader : graph.nodes[node].old_value_readers) {
        if (reader > node) continue;
        states_[reader].after.push_back(node);
        ++states_[node].awaited;
      }
    }
    AdvanceTransfers();
  }

  // With the end of each transfer that has become asynchronous.
  std::vector<Op*> Run() {
    for (int node = 0; node < count_; ++node) {
      if (states_[node].awaited == 0) ready_.emplace(states_[node].due, node);
    }
    while (next_ < count_) {
      const std::optional<int> node = Choose();
      if (node) Issue(*node);
      while (next_ < count_ && states_[next_].is_issued) ++next_;
      double earliest = kNever;
      for (const Flight& flight : flights_) {
        earliest = std::min(earliest, EndOf(flight));
        if (flight.last_place < next_) clock_ = std::max(clock_, EndOf(flight));
      }
      if (!node) clock_ = earliest;
      EndTransfers();
    }
    clock_ = kNever;
    EndTransfers();
    return std::move(ops_);
  }

  int64_t Peak() const { return profile_.Peak(0, count_); }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  struct State {
    double due;  // by the core's clock, were it never to wait
    std::vector<int> after;
    size_t awaited;
    bool is_issued = false;
  };
  struct Flight {
    int node;
    Buses::Ticket ticket;
    std::array<int, kResourceCount> issued;  // on each, when it started
    int last_place;                          // for which its operands are counted
  };

  bool IsTransfer(int node) const {
    return costs_[node].resource != Resource::kCore && !costs_[node].holds_core;
  }

  // Each is due when it must start to end before its first user, and before the next on its link.
  void AdvanceTransfers() {
    const std::vector<bool> prepares = FindPreparations(graph_);
    std::array<double, kResourceCount> next_start{};
    next_start.fill(ends_.back());
    for (int node = count_; node-- > 0;) {
      State& state = states_[node];
      if (IsTransfer(node)) {
        double& start = next_start[static_cast<int>(costs_[node].resource)];
        for (const int user : graph_.nodes[node].after)
          start =
              std::min(start, states_[user].due - (IsTransfer(user) ? 0 : costs_[user].seconds));
        state.due = start = std::min(state.due, start - costs_[node].seconds);
      }
      if (state.due == ends_[node]) continue;
      for (const int earlier : graph_.nodes[node].before) {
        if (prepares[earlier]) states_[earlier].due = std::min(states_[earlier].due, state.due);
      }
    }
  }

  bool Fits(int first, int last, int64_t bytes) const {
    return bytes == 0 || first > last || profile_.Peak(first, last) <= most_bytes_ - bytes;
  }

  // None if all must wait for a transfer.
  std::optional<int> Choose() const {
    const State& next = states_[next_];
    for (const auto& [due, index] : ready_ | std::views::take(kMostConsidered)) {
      const RegionGraph::Node& node = graph_.nodes[index];
      const bool is_early = IsTransfer(index) &&
                            (due > std::max(next.due, furthest_) ||
                             in_flight_[static_cast<int>(costs_[index].resource)] >= kMostInFlight);
      if (index == next_ ||
          (!is_early && !node.op->Is(OpInfo::kControlFlow) && Fits(next_, index - 1, node.made)))
        return index;
    }
    return next.awaited == 0 ? std::optional(next_) : std::nullopt;
  }

  void Release(int node) {
    for (const int user : states_[node].after) {
      if (--states_[user].awaited == 0) ready_.emplace(states_[user].due, user);
    }
  }

  void Issue(int index) {
    const RegionGraph::Node& node = graph_.nodes[index];
    const Cost& cost = costs_[index];
    State& state = states_[index];
    ready_.erase({state.due, index});
    state.is_issued = true;
    profile_.Add(next_, index - 1, node.made);
    ops_.push_back(node.op);
    const auto resource = static_cast<int>(cost.resource);
    if (cost.seconds > 0) ++issued_[resource];
    if (!IsTransfer(index)) {
      buses_.GiveWay(cost.bus_seconds, clock_);
      clock_ += cost.seconds;
      furthest_ = std::max(furthest_, state.due);
      return Release(index);
    }
    if (in_flight_[resource]++ >= kMostInFlight) {
      const auto resource_of = [&](const Flight& flight) { return costs_[flight.node].resource; };
      clock_ = std::max(clock_, EndOf(*std::ranges::find(flights_, cost.resource, resource_of)));
    }
    const Buses::Ticket ticket = buses_.Queue(cost.bus_seconds, clock_);
    const double end = buses_.EndOf(ticket);
    // Its operands are held until it ends.
    int64_t held = 0;
    for (const int buffer : node.reads) held += graph_.buffers[buffer].bytes;
    auto last = static_cast<int>(std::ranges::lower_bound(ends_, ends_[next_] + end - clock_) -
                                 ends_.begin());
    for (const int user : state.after) last = std::min(last, user);
    flights_.push_back({index, ticket, issued_, held > 0 ? last : count_});
    if (Fits(index + 1, last, held))
      profile_.Add(index + 1, last, held);
    else
      clock_ = end;
  }

  double EndOf(const Flight& flight) const { return buses_.EndOf(flight.ticket); }

  void EndTransfers() {
    std::erase_if(flights_, [&](Flight flight) {
      if (EndOf(flight) > clock_) return false;
      const auto resource = static_cast<int>(costs_[flight.node].resource);
      --in_flight_[resource];
      flight.issued[resource] = issued_[resource];
      // A copy to or from the host always has a start and a done (JAX's memories_test.py).
      Op& op = *graph_.nodes[flight.node].op;
      if (flight.issued != issued_ || op.kind == OpKind::kCopy)
        ops_.push_back(program_.MakeAsynchronous(op));
      Release(flight.node);
      return true;
    });
  }

  TargetProgram& program_;
  const RegionGraph& graph_;
  const std::vector<Cost>& costs_;
  const int64_t most_bytes_;
  const int count_;
  std::vector<State> states_;
  std::vector<double> ends_;  // by the core's clock
  LiveBytesTree profile_;
  std::set<std::pair<double, int>> ready_;
  Buses buses_;
  std::vector<Flight> flights_;
  std::array<size_t, kResourceCount> in_flight_{};
  std::array<int, kResourceCount> issued_{};
  std::vector<Op*> ops_;
  int next_ = 0;  // the first that is not issued
  double clock_ = 0;
  double furthest_ = 0;  // that the core's work has been due
};

// A region, with those within it.
struct Nest {
  Nest(const TargetProgram& program, Region& own, const Values& destinations)
      : region(&own), graph(program, own, destinations) {
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      RegionGraph::Node& node = graph.nodes[i];
      for (size_t j = 0; node.op->Is(OpInfo::kControlFlow) && j < node.op->regions.size(); ++j)
        node.within = std::max(
            node.within,
            inner[i].emplace_back(program, node.op->regions[j], DestinationsOf(*node.op, j)).peak);
    }
    if (!own.ops.empty()) peak = std::ranges::max(graph.LiveBytes());
  }

  Region* region;
  RegionGraph graph;
  std::map<int, std::vector<Nest>> inner;  // by node
  int64_t peak = 0;
  double seconds = 0;
};

void OverlapAll(TargetProgram& program, CostModel& model, Nest& nest, int64_t most_bytes) {
  const std::vector<int64_t> live = nest.graph.LiveBytes();
  if (live.empty()) return;
  std::vector<Cost> costs;
  for (int i = 0; i < std::ssize(live); ++i) {
    RegionGraph::Node& node = nest.graph.nodes[i];
    Cost& cost = costs.emplace_back(model.Of(*node.op));
    if (cost.resource != Resource::kCore && !cost.holds_core) {
      cost.seconds *= model.model().overlap_margin;
      for (double& seconds : cost.bus_seconds) seconds *= model.model().overlap_margin;
    }
    const int64_t outside = live[i] - node.within;
    for (size_t j = 0; node.op->Is(OpInfo::kControlFlow) && j < node.op->regions.size(); ++j) {
      Nest& inner = nest.inner[i][j];
      OverlapAll(program, model, inner, most_bytes - outside);
      node.within = std::max(node.within, inner.peak);
      cost.seconds += inner.seconds * ExpectedRuns(*node.op);
    }
    nest.seconds += cost.seconds;
  }
  Overlapper overlapper(program, nest.graph, costs, most_bytes);
  nest.region->ops = overlapper.Run();
  nest.peak = overlapper.Peak();
}

}  // namespace

void OverlapTransfers(TargetProgram& program, const Machine& machine, int64_t room) {
  bool has_transfers = false;
  plan::WalkInstructions(program.module.main, [&](const Op& op) {
    has_transfers |= plan::IsTransfer(program, op) || plan::IsForSparseCores(op);
  });
  if (!has_transfers || !machine.target.overlaps_transfers) return;
  const int64_t lean = Allocations(program).Peak(plan::Space::kHbm);
  CostModel model(program, machine);
  Nest main(program, program.module.main, DestinationsOfMain(program));
  OverlapAll(program, model, main, room);
  program.overlap_bytes = std::max<int64_t>(Allocations(program).Peak(plan::Space::kHbm) - lean, 0);
}

}  // namespace softtpu::target
