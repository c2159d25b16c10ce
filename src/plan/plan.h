#pragma once

// How the host computes a program: steps over a frame of slots, each of which holds a counted
// reference to dense memory. Memory goes back to the pool at its last use, and is updated in place
// whenever a step holds its only reference.

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "ir/module.h"
#include "scalar/lane_program.h"
#include "scalar/product.h"
#include "scalar/scalar_loop.h"

namespace softtpu::plan {

using Slot = int32_t;
constexpr Slot kNoSlot = -1;

// A part of an offset that is known only at run time: stride times an index, clamped to [0, limit].
struct DynamicOffset {
  Slot index;
  bool wide;  // s64, else s32
  int64_t limit;
  int64_t stride;

  bool operator==(const DynamicOffset&) const = default;
};

// An element within a slot's memory. With no slot, just the offset.
struct Address {
  Slot slot = kNoSlot;
  int64_t element_bytes = 1;
  int64_t offset = 0;
  std::vector<DynamicOffset> dynamic{};

  bool operator==(const Address&) const = default;
};

struct Step;

struct Block {
  std::vector<Slot> released_on_entry;
  std::vector<Step> steps;
};

// The step only allocates its results, which later steps fill.
struct Allocate {};

// Gives `to` the contents of `from`, in memory that nothing else refers to.
struct Claim {
  Slot from;
  Slot to;
  bool is_last_use = false;
};

// Assigns all at once.
struct Move {
  struct Pair {
    Slot from;
    Slot to;
    bool is_last_use = false;
  };
  std::vector<Pair> pairs;
};

struct Loop {
  LaneLoop loop;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
};

// Into the step's result.
struct Transpose {
  Address from;
  Axes axes;
};

struct Matmul {
  MatrixProduct product;
  Address left;
  Address right;
};

// The steps below take whole slots: the step's `reads`, in the order of the op's operands. One
// that works in place does so on the first of them, which a Claim has made its own.

struct Take {
  Axes planes;  // in each of which all the windows are taken
  Axes window;
  int64_t count;
  bool wide_offsets;
  int64_t element_bytes;
};

struct Put {
  Take windows;
  // Add, multiply, maximum or minimum; or select, which assigns. Else the loop says what.
  std::optional<ScalarOp> plain;
  ElementType element;
  LaneLoop combine;
};

struct ArgSort {
  int64_t rows;
  int64_t length;
  int64_t kept;
  std::optional<LaneLoop> less;
};

// Along the middle of [outer, length, inner].
struct Lines {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

struct Scan {
  Lines lines;
  ScalarOp op;
  Lane lane;
};

struct Fft {
  Lines lines;
  bool inverse;
  // Rows of `lines.length` real numbers, an even count, to or from the first half of their spectra.
  bool is_real = false;
};

struct Factor {
  enum class Kind : uint8_t { kCholesky, kSolve, kLu, kQr, kHouseholderProduct, kEigh } kind;
  ElementType element;
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t reflectors = 0;
  bool lower = false;
  bool unit_diagonal = false;
  bool sorted = true;
};

// A u64 that differs each time that the device is asked.
struct NextSeed {};

// Tells the launch what the step's op says of a site.
struct Note {};

// Asks the program's instruments about the step's op.
struct Probe {};

// Infeed and outfeed are transfers on this channel.
constexpr int64_t kFeedChannel = -1;

// To or from the client's callback for a channel.
struct Send {
  int64_t channel;
};
struct Recv {
  int64_t channel;
};

// The device's own entry. Devices are numbered by their place in the launch.
struct PerDevice {
  Literal table;
};

struct Groups {
  std::vector<Dims> members;  // of each group, by rank
  Dims group_of;              // by device
  Dims rank_of;
};

// An s32 that is 1 on the last device of each group to ask. It waits for nobody.
struct Elect {
  Groups groups;
};

// Waits for the device's group. Results bring their own memory, which members share.
struct Collective {
  // Pairwise, by rank: ((0, 1), (2, 3)) ...
  struct Reduce {
    LaneLoop combine;
  };
  // Each operand is `rows` rows, and the result has the members' rows side by side.
  struct Gather {
    int64_t rows;
  };
  // The operand of another device, or zeros for -1.
  struct Route {
    Dims sources;
  };
  // The operands of the device that was elected.
  struct Share {};

  Groups groups;
  std::variant<Reduce, Gather, Route, Share> kind;
  // Differs within a plan. Equal in another if its place among the collectives and its meaning are.
  uint64_t id = 0;
};

// Runs one of the plan's kernels on the step's reads. Results bring their own memory.
struct CallKernel {
  size_t index;
  // If not 0, the body also takes a range of so many rounds of its outermost loop.
  int64_t open_rounds = 0;
};

// Within a kernel: the step's op is one of Mosaic's, which the kernel's core carries out.
struct KernelOp {};

// Runs loops and products on one strip of their rows after another.
struct Strips {
  struct Port {
    Address address;  // in the first strip
    Axes across;      // from strip to strip
    // If no later step needs the array, where a strip of it lies in the thread's scratch. Else -1.
    int64_t scratch;
  };

  int64_t count;
  int64_t scratch_bytes = 0;
  std::vector<Step> steps;  // with the sizes of one strip
  // By step: a loop's inputs and outputs, or a product's operands and result.
  std::vector<std::vector<Port>> ports{};
};

struct While {
  std::vector<Slot> carried;
  Block condition;
  Slot predicate;
  Block body;
};

// An index out of range takes the last branch.
struct Case {
  Slot index;
  std::vector<Block> branches;
};

// Within a TightLoop: copies one slot's bytes to another's.
struct Copy {
  Slot from;
  Slot to;
};

// Within a TightLoop: goes on at the step that the selector picks, or at the last if it picks none.
struct Jump {
  std::vector<size_t> targets;
  Slot selector = kNoSlot;
  bool is_predicate = false;  // else an s32
};

// A While of small steps, as one list of them. Each slot keeps its memory from round to round, so
// that nothing is allocated and most addresses are worked out once. Its steps release nothing.
struct TightLoop {
  struct Cell {
    int64_t bytes;
    std::vector<Slot> slots;  // that take turns in it
    bool is_carried = false;  // if so, the first of them holds it before and after the loop
  };

  std::vector<Cell> cells;
  std::vector<Step> steps;
};

using Action =
    std::variant<Allocate, Claim, Move, Loop, Transpose, Matmul, Take, Put, ArgSort, Scan, Fft,
                 Factor, NextSeed, Note, Probe, Send, Recv, PerDevice, Elect, Collective,
                 CallKernel, KernelOp, ScalarLoop, Strips, While, Case, Copy, Jump, TightLoop>;

struct Result {
  Slot slot;
  // What is allocated before the step runs; -1 if the action brings the memory itself.
  int64_t bytes = -1;
  // Operands that die here, and that the result may overwrite if nothing else refers to them.
  std::vector<Slot> reusable{};
};

struct Step {
  Action action;
  std::vector<Slot> reads{};
  std::vector<Result> results{};
  std::vector<Slot> released{};  // after the step
  const Op* op = nullptr;        // for messages
  int32_t loop_number = -1;      // of a Loop or a ScalarLoop, among those of the plan

  Step(Action what, std::vector<Slot> slots_read, std::vector<Result> made, const Op* source);
  Step(Step&& other) noexcept;
  Step& operator=(Step&& other) noexcept;
  ~Step();
};

// The step's loop, if it is one that writes nothing but the step's own results; else null.
const Loop* SelfContainedLoop(const Step& step);

struct Plan {
  // The first slots hold the parameters.
  int slot_count = 0;
  int loop_count = 0;
  std::vector<std::pair<Slot, Literal>> constants;
  Block main;
  std::vector<Slot> results;
  std::vector<Plan> kernels;  // their bodies
  // Roughly the elements that a run touches, with one round of each loop; infinite if it may wait.
  double work = 0;
  // What elections take for granted: for each parameter, the first device that has the same bytes
  // as each device. Null if nothing depends on it.
  std::vector<std::shared_ptr<const Dims>> replicas;
  // Plans with the same one can run side by side in a launch.
  uint64_t last_collective_id = 0;
  bool skips_arrays = false;  // in a dry run, whose results may then have no storage
  // Owns the ops that steps point to.
  Module source;
};

// In this block and those within it, `rewrite` is given the steps that are left. It returns one
// step, and how many of the first it stands for.
void RewriteBlocks(Block& block, FunctionRef<std::pair<Step, size_t>(std::span<Step>)> rewrite);

// A line for each step.
std::string ToString(const Plan& plan);

}  // namespace softtpu::plan
