#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/axes.h"
#include "scalar/scalar_op.h"

namespace softtpu {

// How elements lie in memory, as far as moving them to and from lanes cares.
enum class Packing : uint8_t { kU8, kS8, kU16, kS16, kHigh16, kWord32, kWord64 };
constexpr int kPackingCount = 7;

constexpr int BytesOf(Packing packing) {
  return std::array{1, 1, 2, 2, 2, 4, 8}[static_cast<int>(packing)];
}

// A straight-line scalar program. Running it on a block of elements at a time, with each register
// an array, pays for an instruction's dispatch once a block.
struct LaneProgram {
  // An op reads up to 16 lanes of a register at a time, so a constant is held 16 times over.
  static constexpr int kGroup = 16;
  struct alignas(64) Constant {
    std::array<uint64_t, kGroup> words;
  };

  enum class Kind : uint8_t { kLoad, kCompute, kStore };

  // An element of a window of `extent` elements.
  struct Within {
    int32_t offset = 0;
    int32_t extent = 1;
  };

  struct Instruction {
    Kind kind = Kind::kCompute;
    ScalarOp op{};
    Lane lane{};
    uint16_t result = 0;
    std::array<uint16_t, 3> operands{};
    // The input that is loaded or the output that is stored. On a computation: an output to which
    // the result may be written directly, or -1.
    int16_t port = -1;
    FloatFormat format{};
    Within within{};  // of a ScalarLoop's load or store
  };

  // The first registers hold the constants.
  std::vector<Constant> constants;
  int register_count = 0;
  bool has_wide_lanes = false;
  std::vector<Instruction> instructions;
};

// A scalar program applied at the positions 0 ... count - 1, with where each finds its operands and
// puts its results.
struct LaneLoop {
  // Computes some positions. A folded output receives their lanes, for the caller to fold.
  using Code = void (*)(const char* const* inputs, char* const* outputs, int64_t first,
                        int64_t count);
  struct Input {
    Axes axes;
    Packing packing{};
    // Reads no memory: the value is the offset itself.
    bool is_index = false;
  };

  struct Output {
    Axes axes;
    Packing packing{};
    // Combined by `fold` over the middle of the positions seen as [outer, folded, inner], and then
    // stored densely.
    bool is_folded = false;
    ScalarOp fold{};
    Lane lane{};
    uint64_t identity = 0;
    // Each of its elements lies right after the one of the output before, as in a stack.
    bool follows_previous = false;
  };

  LaneProgram program;
  int64_t count = 0;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  int64_t folded = 0;  // 0 if no output is folded
  int64_t inner = 1;
};

}  // namespace softtpu
