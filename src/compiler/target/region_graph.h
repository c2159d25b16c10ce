#pragma once

#include <vector>

#include "plan/target_program.h"

namespace softtpu::target {

// For each of a region's results, the argument whose memory it is to end in, or null if it has its
// own.
Values DestinationsOfMain(const plan::TargetProgram& program);
Values DestinationsOf(const Op& control_flow, size_t region);

// What orders a region's instructions, and the HBM that each takes and frees.
struct RegionGraph {
  struct Node {
    Op* op = nullptr;
    std::vector<int> before;  // those with the longest path to them first
    std::vector<int> after;
    // Those that read what it overwrites. If one comes later, that takes a copy.
    std::vector<int> old_value_readers;
    std::vector<int> reads;  // buffers
    int depth = 0;
    int64_t made = 0;
    int64_t within = 0;  // the peak of its loop or its branches
  };
  // Memory that the region allocates.
  struct Buffer {
    int maker;
    int64_t bytes;
    std::vector<int> readers;
  };

  RegionGraph(const plan::TargetProgram& program, const Region& region, const Values& destinations);

  // The bytes that are alive while each runs, in this order.
  std::vector<int64_t> LiveBytes(const std::vector<int>& order) const;
  // Likewise, in their own.
  std::vector<int64_t> LiveBytes() const;

  std::vector<Node> nodes;  // in the region's order
  std::vector<Buffer> buffers;
};

// By node: whether it only prepares an operand, and so can wait until that is needed.
std::vector<bool> FindPreparations(const RegionGraph& graph);

}  // namespace softtpu::target
