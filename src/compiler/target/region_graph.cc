#include "compiler/target/region_graph.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/target/aliasing.h"
#include "compiler/target/live_bytes.h"

namespace softtpu::target {
namespace {

void AddOnce(std::vector<int>& list, int item) {
  if (list.empty() || list.back() != item) list.push_back(item);
}

void SortAndDeduplicate(std::vector<int>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

}  // namespace

Values DestinationsOfMain(const plan::TargetProgram& program) {
  const Region& main = program.module.main;
  Values destinations(main.results.size());
  for (size_t i = 0; i < program.ports.donations.size(); ++i) {
    if (program.ports.donations[i] >= 0)
      destinations[program.ports.donations[i]] = main.arguments[i];
  }
  return destinations;
}

Values DestinationsOf(const Op& control_flow, size_t region) {
  const Region& inner = control_flow.regions[region];
  return control_flow.kind == OpKind::kWhile && region == 1 ? inner.arguments
                                                            : Values(inner.results.size());
}

RegionGraph::RegionGraph(const plan::TargetProgram& program, const Region& region,
                         const Values& destinations) {
  struct Facts {
    int maker = -1;
    int buffer = -1;
    bool is_returned = false;
    std::vector<int> readers;
  };
  std::unordered_map<const Value*, Facts> facts;
  facts.reserve(2 * region.ops.size());
  const auto origin_of = [](Value* value) {
    return OriginOf(value, [](const Value*) { return false; });
  };
  for (Value* result : region.results) facts[origin_of(result)].is_returned = true;
  std::vector<std::pair<int, const Value*>> overwrites;
  int last_effect = -1;
  nodes.reserve(region.ops.size());
  for (Op* op : region.ops) {
    const auto index = static_cast<int>(nodes.size());
    Node& node = nodes.emplace_back(Node{op});
    for (Value* input : InputsOf(*op)) {
      if (const int maker = facts[input].maker; maker >= 0) node.before.push_back(maker);
      if (!plan::IsInMemory(input)) continue;
      Facts& base = facts[BaseOf(input)];
      AddOnce(base.readers, index);
      if (base.buffer >= 0) node.reads.push_back(base.buffer);
    }
    if (HasEffects(*op)) {
      if (last_effect >= 0) node.before.push_back(last_effect);
      last_effect = index;
    }
    SortAndDeduplicate(node.before);
    SortAndDeduplicate(node.reads);
    std::ranges::stable_sort(node.before, std::greater(),
                             [&](int earlier) { return nodes[earlier].depth; });
    if (!node.before.empty()) node.depth = nodes[node.before[0]].depth + 1;
    for (const int earlier : node.before) nodes[earlier].after.push_back(index);
    for (const int buffer : node.reads) buffers[buffer].readers.push_back(index);
    for (size_t i = 0; i < op->results.size(); ++i) {
      const Value* result = op->results[i];
      Facts& own = facts[result];
      own.maker = index;
      if (!plan::IsInMemory(result) || ViewedOperand(*op, i) != nullptr) continue;
      if (const std::optional<size_t> operand = OverwrittenOperand(*op, i)) {
        overwrites.emplace_back(index, BaseOf(op->operands[*operand]));
        own.buffer = facts[overwrites.back().second].buffer;
      } else if (!own.is_returned && !program.IsOnHost(result) && op->kind != OpKind::kConstant) {
        own.buffer = static_cast<int>(buffers.size());
        buffers.push_back({index, program.BytesOf(result)});
        node.made = CheckedAdd(node.made, program.BytesOf(result));
      }
    }
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (const int maker =
            destinations[i] != nullptr ? facts[origin_of(region.results[i])].maker : -1;
        maker >= 0)
      overwrites.emplace_back(maker, destinations[i]);
  }
  for (const auto& [writer, value] : overwrites) {
    std::ranges::copy_if(facts[value].readers, std::back_inserter(nodes[writer].old_value_readers),
                         [&, own = writer](int reader) { return reader != own; });
  }
}

std::vector<int64_t> RegionGraph::LiveBytes(const std::vector<int>& order) const {
  std::vector<int64_t> places(order.size());
  std::vector<Lifetime> lifetimes;
  for (int64_t place = 0; place < std::ssize(order); ++place) {
    places[order[place]] = place;
    lifetimes.push_back({place, place, nodes[order[place]].within});
  }
  for (const Buffer& buffer : buffers) {
    int64_t last = places[buffer.maker];
    for (const int reader : buffer.readers) last = std::max(last, places[reader]);
    lifetimes.push_back({places[buffer.maker], last, buffer.bytes});
  }
  return target::LiveBytes(lifetimes, std::ssize(order));
}

std::vector<int64_t> RegionGraph::LiveBytes() const {
  std::vector<int> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  return LiveBytes(order);
}

std::vector<bool> FindPreparations(const RegionGraph& graph) {
  std::vector<bool> prepares;
  for (const RegionGraph::Node& node : graph.nodes) {
    const Op& hero = plan::HeroOf(*node.op);
    const bool is_light = !plan::IsMatmul(hero) && hero.kind != OpKind::kKernelCall &&
                          !hero.Is(OpInfo::kControlFlow) && !HasEffects(hero);
    const bool only_moves = hero.kind == OpKind::kCopy || hero.kind == OpKind::kGather ||
                            hero.kind == OpKind::kAllGather;
    prepares.push_back(only_moves ||
                       (is_light && std::ranges::all_of(node.before, [&](int earlier) {
                          return prepares[earlier];
                        })));
  }
  return prepares;
}

}  // namespace softtpu::target
