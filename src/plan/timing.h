#pragma once

// How long a TPU would take over one run of a program, on one of its devices. All are estimates.

#include <array>
#include <string>
#include <vector>

#include "hardware/rates.h"
#include "ir/module.h"

namespace softtpu::plan {

// What limits an op.
enum class Bound : uint8_t { kCompute, kMemory, kCommunication, kOverhead };
constexpr int kBoundCount = 4;

// An op with all that is fused into it.
struct OpTime {
  std::string name;  // "dot_general.12", unique in its program
  std::string category;
  std::string shape;
  Location source;
  std::vector<LocationRef> part_sources;  // of each op in it
  Bound bound = Bound::kCompute;
  bool is_transfer = false;  // which goes on beside the core's work
  // Of one run of the op.
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  // In one run of the program.
  double runs = 0;
  double core_seconds = 0;  // for a transfer, those that the core waits for it
};

// A stretch of the timeline. In a long loop one stands for several rounds.
struct Span {
  int32_t op;
  bool is_on_core;  // else on the links
  double start;
  double seconds;
};

struct Timing {
  Rates rates;
  double seconds = 0;
  std::array<double, kBoundCount> seconds_by_bound{};
  double matrix_flops = 0;
  double hbm_bytes = 0;
  std::vector<OpTime> ops;
  std::vector<Span> spans;
  // Loops whose rounds depend on data. Each is counted as one round.
  std::vector<std::string> uncounted_loops;

  double MatrixUtilisation() const {
    return seconds > 0 ? matrix_flops / rates.matrix_flops / seconds : 0;
  }
  double HbmUtilisation() const { return seconds > 0 ? hbm_bytes / rates.hbm_bytes / seconds : 0; }
};

}  // namespace softtpu::plan
