#include "compiler/target/live_bytes.h"

#include <algorithm>
#include <numeric>

#include "base/dims.h"

namespace softtpu::target {

std::vector<int64_t> LiveBytes(const std::vector<Lifetime>& lifetimes, int64_t step_count) {
  std::vector<int64_t> live(step_count + 1);
  for (const auto& [first, last, bytes] : lifetimes) {
    live[first] = CheckedAdd(live[first], bytes);
    live[last + 1] = CheckedAdd(live[last + 1], -bytes);
  }
  std::partial_sum(live.begin(), live.end(), live.begin(), CheckedAdd);
  live.pop_back();
  return live;
}

LiveBytesTree::Range LiveBytesTree::Range::Half(bool upper) const {
  const int64_t middle = (first + last) / 2;
  return upper ? Range{2 * node + 1, middle + 1, last} : Range{2 * node, first, middle};
}

LiveBytesTree::LiveBytesTree(int64_t step_count)
    : all_{1, 0, step_count}, nodes_(4 * (step_count + 1)) {}

void LiveBytesTree::Add(int64_t first, int64_t last, int64_t bytes) {
  if (bytes != 0 && first <= last) Add(all_, first, last, bytes);
}

int64_t LiveBytesTree::Peak(int64_t first, int64_t last) const {
  return first <= last ? Peak(all_, first, last) : 0;
}

void LiveBytesTree::Add(Range range, int64_t first, int64_t last, int64_t bytes) {
  if (last < range.first || range.last < first) return;
  Node& node = nodes_[range.node];
  if (first <= range.first && range.last <= last) {
    node = {CheckedAdd(node.added, bytes), CheckedAdd(node.peak, bytes)};
    return;
  }
  for (const bool upper : {false, true}) Add(range.Half(upper), first, last, bytes);
  node.peak = CheckedAdd(node.added,
                         std::max(nodes_[2 * range.node].peak, nodes_[2 * range.node + 1].peak));
}

int64_t LiveBytesTree::Peak(Range range, int64_t first, int64_t last) const {
  if (last < range.first || range.last < first) return 0;
  const Node& node = nodes_[range.node];
  if (first <= range.first && range.last <= last) return node.peak;
  return node.added +
         std::max(Peak(range.Half(false), first, last), Peak(range.Half(true), first, last));
}

}  // namespace softtpu::target
