// As XLA's hlo_memory_scheduler.cc does, this tries more than one order and keeps the best.

#include <algorithm>

#include "compiler/target/passes.h"
#include "compiler/target/region_graph.h"

namespace softtpu::target {
namespace {

// How far to look for a reader's dependence on the instruction that overwrites what it reads.
constexpr size_t kMostSearched = 256;
// Below this, no order matters.
constexpr int64_t kLeastPeak = 1 << 20;

// Places a node after all that it needs. Whatever then frees as much as it takes runs at once.
class Placer {
 public:
  explicit Placer(const RegionGraph& graph) : graph_(graph), states_(graph.nodes.size()) {
    for (size_t i = 0; i < states_.size(); ++i) states_[i].awaited = graph.nodes[i].before.size();
    for (const RegionGraph::Buffer& buffer : graph.buffers)
      unread_.push_back(buffer.readers.size());
  }

  void Demand(int first) {
    std::vector<std::pair<int, size_t>> path;
    const auto enter = [&](int node) {
      states_[node].is_on_path = true;
      path.emplace_back(node, 0);
    };
    for (enter(first); !path.empty();) {
      const int index = path.back().first;
      const RegionGraph::Node& node = graph_.nodes[index];
      const size_t next = path.back().second++;
      if (states_[index].is_placed || next == node.before.size() + node.old_value_readers.size()) {
        states_[index].is_on_path = false;
        path.pop_back();
        PlaceWithFollowers(index);
      } else if (next < node.before.size()) {
        if (!states_[node.before[next]].is_placed) enter(node.before[next]);
      } else if (const int reader = node.old_value_readers[next - node.before.size()];
                 !states_[reader].is_placed && IsFreeOfPath(reader)) {
        enter(reader);
      }
    }
  }

  std::vector<int> Finish() && {
    for (int i = 0; i < std::ssize(states_); ++i) Demand(i);
    return std::move(order_);
  }

 private:
  struct State {
    size_t awaited = 0;
    bool is_placed = false;
    bool is_on_path = false;
    int visit = 0;
  };

  bool IsFreeOfPath(int node) {
    std::vector<int> found = {node};
    ++visit_;
    for (size_t i = 0; i < found.size(); ++i) {
      if (states_[found[i]].is_on_path || i == kMostSearched) return false;
      for (const int earlier : graph_.nodes[found[i]].before) {
        if (!states_[earlier].is_placed && std::exchange(states_[earlier].visit, visit_) != visit_)
          found.push_back(earlier);
      }
    }
    return true;
  }

  bool IsWorthRunning(int index) const {
    const RegionGraph::Node& node = graph_.nodes[index];
    if (states_[index].is_placed || states_[index].awaited > 0 || node.op->Is(OpInfo::kControlFlow))
      return false;
    int64_t freed = 0;
    for (const int buffer : node.reads)
      freed += unread_[buffer] == 1 ? graph_.buffers[buffer].bytes : 0;
    // What it makes is soon freed in turn if it is tiny beside what it reads.
    int64_t read = 0;
    for (const int buffer : node.reads) read = std::max(read, graph_.buffers[buffer].bytes);
    return (freed >= node.made || node.made <= read / 64) &&
           std::ranges::all_of(node.old_value_readers,
                               [&](int reader) { return states_[reader].is_placed; });
  }

  void PlaceWithFollowers(int first) {
    if (states_[first].is_placed) return;
    std::vector<int> candidates;
    const auto place = [&](int index) {
      states_[index].is_placed = true;
      order_.push_back(index);
      const RegionGraph::Node& node = graph_.nodes[index];
      for (const int buffer : node.reads) {
        if (--unread_[buffer] == 1)
          std::ranges::copy(graph_.buffers[buffer].readers, std::back_inserter(candidates));
      }
      for (auto user = node.after.rbegin(); user != node.after.rend(); ++user) {
        if (--states_[*user].awaited == 0) candidates.push_back(*user);
      }
    };
    for (place(first); !candidates.empty();) {
      const int candidate = candidates.back();
      candidates.pop_back();
      if (IsWorthRunning(candidate)) place(candidate);
    }
  }

  const RegionGraph& graph_;
  std::vector<State> states_;
  std::vector<size_t> unread_;
  std::vector<int> order_;
  int visit_ = 0;
};

std::vector<int> OrderForMemory(const RegionGraph& graph) {
  const auto peak = [&](const std::vector<int>& order) {
    return order.empty() ? 0 : std::ranges::max(graph.LiveBytes(order));
  };
  const std::vector<bool> prepares = FindPreparations(graph);
  Placer as_written(graph);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    if (!prepares[i]) as_written.Demand(i);
  }
  std::vector<int> order = std::move(as_written).Finish();
  const int64_t written_peak = peak(order);
  if (written_peak < kLeastPeak) return order;
  Placer on_demand(graph);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    if (graph.nodes[i].after.empty()) on_demand.Demand(i);
  }
  std::vector<int> other = std::move(on_demand).Finish();
  return peak(other) < written_peak ? other : order;
}

// Returns the region's peak.
int64_t Order(const TargetProgram& program, Region& region, const Values& destinations) {
  RegionGraph graph(program, region, destinations);
  for (RegionGraph::Node& node : graph.nodes) {
    for (size_t i = 0; node.op->Is(OpInfo::kControlFlow) && i < node.op->regions.size(); ++i)
      node.within =
          std::max(node.within, Order(program, node.op->regions[i], DestinationsOf(*node.op, i)));
  }
  const std::vector<int> order = OrderForMemory(graph);
  for (size_t place = 0; place < order.size(); ++place)
    region.ops[place] = graph.nodes[order[place]].op;
  return order.empty() ? 0 : std::ranges::max(graph.LiveBytes(order));
}

}  // namespace

void Schedule(TargetProgram& program) {
  Order(program, program.module.main, DestinationsOfMain(program));
}

}  // namespace softtpu::target
