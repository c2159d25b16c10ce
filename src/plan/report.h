#pragma once

// What a TPU would do with a program: arithmetic on shapes, for one of its devices.

#include <string>
#include <vector>

#include "base/layout.h"
#include "ir/module.h"

namespace softtpu::plan {

struct PortReport {
  Layout layout;
  int64_t bytes = 0;  // with padding
  bool on_host = false;
  int64_t aliased_result = -1;  // to which a parameter is donated
  std::string shape{};          // of a parameter, on one device: "s32[256]"
};

// Only the temporaries are an estimate.
struct MemoryUse {
  int64_t arguments = 0;
  int64_t outputs = 0;
  int64_t aliased = 0;  // counted in both of those
  int64_t constants = 0;
  int64_t temporaries = 0;

  int64_t exact() const { return CheckedAdd(CheckedAdd(arguments, outputs - aliased), constants); }
  int64_t total() const { return CheckedAdd(exact(), temporaries); }
};

struct ListedArray {
  enum class Kind : uint8_t { kArgument, kOutput, kTemporary };

  Kind kind;
  std::string shape;  // "f32[8,4]{0,1:T(4,128)}"
  int64_t bytes;
  int64_t unpadded_bytes;
  Location source;       // an argument's name is its scope
  bool is_copy = false;  // of another array, in another layout
};

// The temporaries that are alive while an op runs.
struct MemorySample {
  int64_t bytes;
  LocationRef source;
};

enum class Verdict : uint8_t {
  kFits,          // at the high end of the estimate
  kDoubtful,      // at its low end only
  kEstimateOver,  // at neither
  kExactBytesOver,
};

// Between which a real compiler's figure is likely to lie.
struct Range {
  int64_t low;
  int64_t high;
};

inline Verdict Judge(int64_t exact, Range estimated, int64_t limit) {
  if (exact > limit) return Verdict::kExactBytesOver;
  if (estimated.high <= limit - exact) return Verdict::kFits;
  return estimated.low <= limit - exact ? Verdict::kDoubtful : Verdict::kEstimateOver;
}

struct KernelReport {
  struct Buffer {
    std::string name;
    std::string shape;
    int64_t bytes;  // with padding, and with all its buffering levels
  };

  struct Spill {
    Location source;
    std::string shape;
    int64_t bytes;
  };

  std::string name;
  Location source;
  std::string blocks;  // "512x128, 128x256"
  int64_t vmem_limit;
  int64_t vmem;
  Range likely_vmem;
  int64_t held_bytes;           // of values that may be spilled
  std::vector<Buffer> buffers;  // the largest first
  std::vector<Spill> spills;    // likewise
};

struct Report {
  std::string name;
  std::string slice;
  int64_t device_count = 1;
  int64_t hbm_limit = 0;
  int64_t hbm_size = 0;  // with what the runtime keeps
  std::vector<PortReport> parameters;
  std::vector<PortReport> results;
  MemoryUse hbm;
  MemoryUse host;
  // As a TPU gives it: the ports and constants, and the most that is alive in HBM or in VMEM.
  int64_t live_peak = 0;
  int64_t recomputed_bytes = 0;  // as in TargetProgram
  int64_t overlap_bytes = 0;
  // Of the temporaries: what any compiler must hold at once. docs/memory.md says which those are.
  int64_t certain_bytes = 0;
  // What one other choice of a compiler's would add to them.
  int64_t avoided_bytes = 0;
  // How much larger they would be if none could use the memory of a result that is not yet written.
  int64_t borrowed_bytes = 0;
  int64_t code_bytes = 0;                // an estimate
  std::vector<ListedArray> largest;      // at the peak
  std::vector<ListedArray> most_padded;  // at any time
  std::vector<MemorySample> timeline;    // each the highest of equally many ops
  std::vector<MemorySample> at_peak;     // each temporary
  // The largest first, and an argument at the line that first uses it: the arguments and results of
  // which there are several copies, and the arguments that are not donated though a result is like
  // them.
  std::vector<std::pair<ListedArray, int64_t>> replicated;
  std::vector<ListedArray> undonated;
  std::vector<KernelReport> kernels;
  std::vector<std::string> gathered_ops;
  std::vector<std::string> unmodelled_flags;

  // With the code. docs/memory.md gives the errors that this rests on.
  Range LikelyTemporaries() const;
  Range LikelyTotal() const;
  Verdict verdict() const { return Judge(hbm.exact(), LikelyTemporaries(), hbm_limit); }
};

}  // namespace softtpu::plan
