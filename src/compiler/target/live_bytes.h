#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace softtpu::target {

// Memory that is taken from one step to another, both included.
struct Lifetime {
  int64_t first;
  int64_t last;
  int64_t bytes;
};

// The bytes in use at each of so many steps.
std::vector<int64_t> LiveBytes(const std::vector<Lifetime>& lifetimes, int64_t step_count);

// The same, for a pass that adds lifetimes as it goes. Both calls take logarithmic time, and
// include both ends.
class LiveBytesTree {
 public:
  explicit LiveBytesTree(int64_t step_count);

  void Add(int64_t first, int64_t last, int64_t bytes);
  int64_t Peak(int64_t first, int64_t last) const;

 private:
  // A node of a binary tree over the steps.
  struct Node {
    int64_t added = 0;  // to all of its steps
    int64_t peak = 0;   // with that
  };
  struct Range {
    size_t node;
    int64_t first;
    int64_t last;

    Range Half(bool upper) const;
  };

  void Add(Range range, int64_t first, int64_t last, int64_t bytes);
  int64_t Peak(Range range, int64_t first, int64_t last) const;

  Range all_;
  std::vector<Node> nodes_;
};

}  // namespace softtpu::target
