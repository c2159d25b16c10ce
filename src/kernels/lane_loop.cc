#include "kernels/lane_loop.h"

#include <algorithm>

#include "base/thread_pool.h"
#include "kernels/block_runner.h"
#include "kernels/copy.h"
#include "kernels/scratch.h"

namespace softtpu::kernels {
namespace {

constexpr int64_t kBlock = BlockRunner::kLargestBlock;
constexpr int64_t kSegmentRows = 128;
constexpr int64_t kSegmentWidth = 4 * kBlock;

// The positions that are worth another thread's while.
int64_t Grain(const LaneLoop& loop) {
  return std::max<int64_t>(kBlock, 96 * kBlock / (std::ssize(loop.program.instructions) + 2));
}

// Returns false unless the loop only copies one array, or fills one. Those need no lanes.
bool RunAsCopy(const LaneLoop& loop, const char* const* inputs, char* output) {
  const LaneProgram& program = loop.program;
  if (loop.outputs.size() != 1 || loop.inputs.size() > 1 ||
      program.instructions.size() != loop.inputs.size() + 1)
    return false;
  const LaneLoop::Output& to = loop.outputs[0];
  const int64_t bytes = BytesOf(to.packing);
  if (!loop.inputs.empty()) {
    const LaneLoop::Input& from = loop.inputs[0];
    return !from.is_index && from.packing == to.packing &&
           CopyStrided(output, to.axes, inputs[0], from.axes, bytes);
  }
  const uint64_t bits = program.constants[0].words[0] >> (to.packing == Packing::kHigh16 ? 16 : 0);
  std::array<char, 64> row{};
  for (int64_t at = 0; at < std::ssize(row); at += bytes) std::memcpy(&row[at], &bits, bytes);
  const int64_t length = to.axes.back().size * bytes <= std::ssize(row) ? to.axes.back().size : 1;
  return CopyStrided(output, to.axes, row.data(), {{loop.count / length, 0}, {length, 1}}, bytes);
}

// Stands in for a BlockRunner when a loop with folds has been compiled.
class CodeRunner {
 public:
  CodeRunner(const LaneLoop& loop, const char* const* inputs, char* const* outputs,
             LaneLoop::Code code)
      : loop_(loop), inputs_(inputs), code_(code) {
    constexpr int64_t kLaneBytes = kBlock * 8 + kReadSlack;
    const int64_t count = std::ssize(loop.outputs);
    const int64_t table_bytes = RoundUp(count * 8, 64);
    thread_local Scratch scratch;
    char* lanes = scratch.Reserve(table_bytes + count * kLaneBytes) + table_bytes;
    outputs_ = scratch.As<char*>();
    for (int64_t port = 0; port < count; ++port)
      outputs_[port] = loop.outputs[port].is_folded ? lanes + port * kLaneBytes : outputs[port];
  }

  template <class Fold>
  void Run(int64_t first, int64_t count, const Fold& fold) const {
    code_(inputs_, outputs_, first, count);
    for (int port = 0; port < std::ssize(loop_.outputs); ++port) {
      if (loop_.outputs[port].is_folded) fold(port, outputs_[port]);
    }
  }

 private:
  const LaneLoop& loop_;
  const char* const* inputs_;
  char** outputs_;
  LaneLoop::Code code_;
};

class Folder {
 public:
  Folder(const LaneLoop& loop, const char* const* inputs, char* const* outputs, LaneLoop::Code code)
      : loop_(loop),
        code_(code),
        inputs_(inputs),
        outputs_(outputs),
        outer_(loop.count / loop.folded / loop.inner) {}

  void Run() {
    const int64_t group = loop_.folded * loop_.inner;
    if (group <= kBlock) return FoldWholeGroups(group);
    segments_ = CeilDivide(loop_.folded, FoldSegmentLength(loop_.folded, loop_.inner));
    std::vector<Scratch> partials(loop_.outputs.size());
    partial_.assign(outputs_, outputs_ + loop_.outputs.size());
    for (size_t port = 0; segments_ > 1 && port < partials.size(); ++port) {
      if (loop_.outputs[port].is_folded)
        partial_[port] = partials[port].Reserve(outer_ * segments_ * loop_.inner * Bytes(port));
    }
    loop_.inner == 1 ? FoldRowSegments() : FoldColumnSegments();
    for (size_t port = 0; port < partials.size(); ++port) {
      if (partial_[port] != outputs_[port])
        FoldGroups(port, outputs_[port], partial_[port], outer_, segments_);
    }
  }

 private:
  int64_t Bytes(size_t port) const { return BytesOf(loop_.outputs[port].lane); }

  void FoldColumns(size_t port, char* result, const char* lanes, int64_t rows, int64_t width,
                   bool first) const {
    const LaneLoop::Output& output = loop_.outputs[port];
    simd_.fold_columns[static_cast<int>(output.fold)][static_cast<int>(output.lane)](
        result, lanes, 1, rows, width, first);
  }

  void FoldGroups(size_t port, char* result, const char* lanes, int64_t groups,
                  int64_t folded) const {
    FoldLanes(loop_.outputs[port], result, lanes, groups, folded, loop_.inner);
  }

  template <class RunUnit>
  void InParallel(int64_t units, const RunUnit& run_unit) const {
    ThreadPool::Shared().ParallelRanges(
        units, CeilDivide(Grain(loop_), loop_.count / units), [&](int64_t first, int64_t end) {
          const auto run = [&](auto runner) {
            for (int64_t unit = first; unit < end; ++unit) run_unit(runner, unit);
          };
          code_ != nullptr ? run(CodeRunner(loop_, inputs_, outputs_, code_))
                           : run(BlockRunner(loop_, inputs_, outputs_));
        });
  }

  void FoldWholeGroups(int64_t group) const {
    const int64_t per_block = kBlock / group;
    InParallel(CeilDivide(outer_, per_block), [&](auto& runner, int64_t unit) {
      const int64_t first = unit * per_block;
      const int64_t groups = std::min(per_block, outer_ - first);
      runner.Run(first * group, groups * group, [&](int port, const char* lanes) {
        FoldGroups(port, outputs_[port] + first * loop_.inner * Bytes(port), lanes, groups,
                   loop_.folded);
      });
    });
  }

  void FoldRowSegments() const {
    InParallel(outer_ * segments_, [&](auto& runner, int64_t unit) {
      const int64_t start = unit % segments_ * kBlock;
      const int64_t length = std::min(kBlock, loop_.folded - start);
      runner.Run(unit / segments_ * loop_.folded + start, length, [&](int port, const char* lanes) {
        FoldGroups(port, partial_[port] + unit * Bytes(port), lanes, 1, length);
      });
    });
  }

  void FoldColumnSegments() const {
    const int64_t inner = loop_.inner;
    const int64_t strips = CeilDivide(inner, kSegmentWidth);
    const int64_t rows_per_block = std::max<int64_t>(kBlock / inner, 1);
    InParallel(outer_ * segments_ * strips, [&](auto& runner, int64_t unit) {
      const int64_t segment = unit / strips;
      const int64_t top = segment % segments_ * kSegmentRows;
      const int64_t bottom = std::min(top + kSegmentRows, loop_.folded);
      const int64_t left = unit % strips * kSegmentWidth;
      const int64_t right = std::min(left + kSegmentWidth, inner);
      const int64_t group_start = segment / segments_ * loop_.folded * inner;
      for (int64_t row = top; row < bottom; row += rows_per_block) {
        const int64_t rows = std::min(rows_per_block, bottom - row);
        for (int64_t column = left; column < right; column += kBlock) {
          const int64_t width = std::min(kBlock, right - column);
          runner.Run(group_start + row * inner + column, rows * width,
                     [&](int port, const char* lanes) {
                       FoldColumns(port, partial_[port] + (segment * inner + column) * Bytes(port),
                                   lanes, rows, width, row == top);
                     });
        }
      }
    });
  }

  const LaneLoop& loop_;
  LaneLoop::Code code_;
  const SimdTable& simd_ = Simd();
  const char* const* inputs_;
  char* const* outputs_;
  int64_t outer_;
  int64_t segments_ = 1;
  std::vector<char*> partial_;
};

}  // namespace

int64_t FoldSegmentLength(int64_t folded, int64_t inner) {
  return inner == 1 || folded * inner <= kBlock ? kBlock : kSegmentRows;
}

void FoldLanes(const LaneLoop::Output& output, char* result, const char* lanes, int64_t groups,
               int64_t folded, int64_t inner) {
  const auto [op, lane] = std::pair(static_cast<int>(output.fold), static_cast<int>(output.lane));
  inner == 1 ? Simd().fold_rows[op][lane](result, lanes, groups, folded, output.identity)
             : Simd().fold_columns[op][lane](result, lanes, groups, folded, inner, true);
}

void RunLoop(const LaneLoop& loop, const char* const* inputs, char* const* outputs,
             LaneLoop::Code code) {
  if (loop.folded > 0 && loop.count <= kBlock / 2 && code != nullptr) {
    const int64_t groups =
        static_cast<uint32_t>(loop.count) / static_cast<uint32_t>(loop.folded * loop.inner);
    return CodeRunner(loop, inputs, outputs, code)
        .Run(0, loop.count, [&](int port, const char* lanes) {
          FoldLanes(loop.outputs[port], outputs[port], lanes, groups, loop.folded, loop.inner);
        });
  }
  if (loop.folded > 0) return Folder(loop, inputs, outputs, code).Run();
  const auto run = [&](int64_t first, int64_t count) {
    code != nullptr ? code(inputs, outputs, first, count)
                    : BlockRunner(loop, inputs, outputs).RunAll(first, count);
  };
  if (code == nullptr && loop.count > kBlock / 2 && RunAsCopy(loop, inputs, outputs[0])) return;
  if (loop.count <= kBlock) return run(0, loop.count);
  ThreadPool::Shared().ParallelRanges(
      CeilDivide(loop.count, kBlock), Grain(loop) / kBlock, [&](int64_t first, int64_t end) {
        run(first * kBlock, std::min(end * kBlock, loop.count) - first * kBlock);
      });
}

}  // namespace softtpu::kernels
