#include "kernels/matmul.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/thread_pool.h"
#include "kernels/direct_product.h"
#include "kernels/matvec.h"
#include "kernels/scratch.h"

namespace softtpu::kernels {
namespace {

// A packed block of the right operand fills half of a 1 MiB cache.
constexpr int64_t kBlockColumns = 528;
constexpr int64_t kBlockRows = 96;
// Multiply-adds that are worth a task.
constexpr double kMatmulGrain = 1 << 19;

struct Workspace {
  std::array<uint32_t, kBlockColumns * kBlockWords> right;
  std::array<uint32_t, (kBlockRows + kPanel) * kRowWords> left;
  std::array<int64_t, kBlockColumns> columns;
  std::array<int64_t, kBlockRows> rows;
  std::array<int64_t, 2 * kBlockWords> left_depths;
  std::array<int64_t, 2 * kBlockWords> right_depths;
};

Workspace& OwnWorkspace() {
  thread_local Scratch scratch(sizeof(Workspace));
  return *scratch.As<Workspace>();
}

const MatmulLoops& LoopsOf(const MatrixProduct& product) {
  return Simd().matmul[static_cast<int>(product.arithmetic)];
}

// The loops for a right operand that stays packed. Pairs of bfloat16s take half the room, but are
// slower to multiply than floats that are in the first caches anyway.
const MatmulLoops& KeptLoopsOf(const MatrixProduct& product) {
  constexpr int64_t kMostNearElements = 32 << 10;
  return product.arithmetic == Arithmetic::kBf16 &&
                 product.columns() * product.depth() > kMostNearElements
             ? Simd().matmul_by_pairs
             : LoopsOf(product);
}

int64_t WordsOf(const MatrixProduct& product, const MatmulLoops& loops, int64_t depth) {
  if (loops.elements_per_word == 2) return CeilDivide(depth, 2);
  return product.arithmetic == Arithmetic::kBf16 ? RoundUp(depth, 2) : depth;
}

int64_t BlockDepth(const MatrixProduct& product) {
  return kBlockWords * LoopsOf(product).elements_per_word;
}

struct TiledProduct {
  const MatrixProduct& product;
  const void* left;
  const void* right;
  void* result;
  const void* packed = nullptr;
  int64_t rows = product.rows();
  int64_t columns = product.columns();
  int64_t depth = product.depth();
  int64_t result_stride = columns;
  bool subtract = false;

  // Each task packs for itself, so tasks never wait for each other.
  void ComputeTile(int64_t batch, int64_t first_row, int64_t end_row, int64_t first_column,
                   int64_t width) const {
    Workspace& work = OwnWorkspace();
    const MatmulLoops& left_loops = LoopsOf(product);
    const MatmulLoops& loops = packed != nullptr ? KeptLoopsOf(product) : left_loops;
    const auto matrix = [&](const void* data, const MatrixProduct::Side& side) {
      return static_cast<const char*>(data) + OffsetOf(side.batch, batch) * side.element_bytes;
    };
    if (packed == nullptr)
      ListOffsets(product.right.free, first_column, width, work.columns.data());
    const int64_t block_depth = BlockDepth(product);
    for (int64_t done = 0; done < depth; done += block_depth) {
      const int64_t count = std::min(block_depth, depth - done);
      const int64_t words = WordsOf(product, loops, count);
      ListOffsets(product.left.contracted, done, count, work.left_depths.data());
      const uint32_t* panels = work.right.data();
      if (packed != nullptr) {
        panels = static_cast<const uint32_t*>(packed) +
                 WordsOf(product, loops, done) * RoundUp(columns, kPanel) + first_column * words;
      } else {
        ListOffsets(product.right.contracted, done, count, work.right_depths.data());
        loops.pack[product.right.element_bytes / 2](
            {work.right.data(), matrix(right, product.right), work.columns.data(), width,
             work.right_depths.data(), count});
      }
      for (int64_t row = first_row; row < end_row; row += kBlockRows) {
        const int64_t height = std::min(kBlockRows, end_row - row);
        ListOffsets(product.left.free, row, height, work.rows.data());
        const bool is_by_rows = left_loops.pack[product.left.element_bytes / 2](
            {work.left.data(), matrix(left, product.left), work.rows.data(), height,
             work.left_depths.data(), count, true});
        uint32_t* corner =
            static_cast<uint32_t*>(result) + (batch * rows + row) * result_stride + first_column;
        loops.multiply[is_by_rows]({work.left.data(), panels, height, width, words, corner,
                                    result_stride, done > 0 || subtract, subtract});
      }
    }
  }

  void Run() const {
    const int64_t batches = product.batches();
    if (batches == 1 && columns <= kBlockColumns && rows * columns <= kMatmulGrain / depth / 2)
      return ComputeTile(0, 0, rows, 0, columns);
    ThreadPool& pool = ThreadPool::Shared();
    // Cutting one side packs the other again, so cut the longer until the tiles share out evenly.
    int64_t down = 1;
    int64_t across = CeilDivide(columns, kBlockColumns);
    const auto cost = [&] {
      return static_cast<double>(depth) *
             static_cast<double>(RoundUp(rows / down, kPanel) + kPanel) *
             static_cast<double>(RoundUp(columns / across, kPanel) + kPanel);
    };
    // The loops around a product give each thread a range of rows. To fetch those from another
    // core's cache costs more than to pack the right operand again, unless that is far deeper.
    const int64_t own_rows = rows / pool.width();
    if (batches == 1 && own_rows >= kPanel && 8 * own_rows >= depth && cost() > 2 * kMatmulGrain)
      down = pool.width();
    while (cost() > 2 * kMatmulGrain) {
      const int64_t tiles = batches * down * across;
      const int64_t height = rows / down;
      const int64_t width = columns / across;
      const bool even =
          tiles >= int64_t{8} * pool.width() || (tiles % pool.width() == 0 && height <= 1024);
      if (even || std::max(height, width) < 2 * kPanel) break;
      height < width ? ++across : down += down % pool.width() == 0 ? pool.width() : 1;
    }
    const int64_t height = RoundUp(CeilDivide(rows, down), kPanel);
    const int64_t width = RoundUp(CeilDivide(columns, across), kPanel);
    down = CeilDivide(rows, height);
    across = CeilDivide(columns, width);
    pool.ParallelRanges(batches * down * across, static_cast<int64_t>(kMatmulGrain / cost()),
                        [&](int64_t first, int64_t end) {
                          for (int64_t tile = first; tile < end; ++tile) {
                            const int64_t row = tile / across % down * height;
                            const int64_t column = tile % across * width;
                            ComputeTile(tile / across / down, row, std::min(row + height, rows),
                                        column, std::min(width, columns - column));
                          }
                        });
  }
};

// The pieces of the depth that are summed alone are a batch of products, which are then added in
// order.
void MultiplyInPieces(const MatrixProduct& product, const void* left, const void* right,
                      void* result) {
  constexpr int64_t kMostSums = 1 << 16;  // at a time
  const int64_t size = product.rows() * product.columns();
  const int64_t depth = product.depth();
  const bool is_float =
      product.arithmetic == Arithmetic::kF32 || product.arithmetic == Arithmetic::kBf16;
  const auto add = Simd().fold_columns[static_cast<int>(ScalarOp::kAdd)]
                                      [static_cast<int>(is_float ? Lane::kF32 : Lane::kS32)];
  const int64_t most = std::min(kMostSums / size, depth / kDepthSummedAlone);
  const Scratch sums(most * size * sizeof(uint32_t));
  MatrixProduct pieces = product;
  for (int64_t done = 0; done < depth;) {
    const int64_t length = std::min(kDepthSummedAlone, depth - done);
    const int64_t count = std::min(most, (depth - done) / length);
    const auto cut = [&](MatrixProduct::Side& side, const void* data) {
      const int64_t stride = side.contracted[0].stride;
      side.batch[0] = {count, length * stride};
      side.contracted[0].size = length;
      return static_cast<const char*>(data) + done * stride * side.element_bytes;
    };
    const char* own_left = cut(pieces.left, left);
    const char* own_right = cut(pieces.right, right);
    // A thin batch would be summed in another order.
    const bool is_direct =
        ChooseProductKernel(pieces, ProductContext::kPlain) == ProductKernel::kDirect;
    pieces.kernel = is_direct ? ProductKernel::kDirect : ProductKernel::kTiled;
    Multiply(pieces, own_left, own_right, sums.As<char>());
    add(static_cast<char*>(result), sums.As<char>(), 1, count, size, done == 0);
    done += count * length;
  }
}

}  // namespace

int64_t PackedRightBytes(const MatrixProduct& product) {
  return RoundUp(product.columns(), kPanel) *
         WordsOf(product, KeptLoopsOf(product), product.depth()) * int64_t{sizeof(uint32_t)};
}

void PackRight(const MatrixProduct& product, const void* right, void* packed) {
  const MatmulLoops& loops = KeptLoopsOf(product);
  const int64_t columns = product.columns();
  const int64_t depth = product.depth();
  const int64_t block_depth = BlockDepth(product);
  const int64_t across = CeilDivide(columns, kBlockColumns);
  ThreadPool::Shared().ParallelFor(CeilDivide(depth, block_depth) * across, [&](int64_t block) {
    Workspace& work = OwnWorkspace();
    const int64_t done = block / across * block_depth;
    const int64_t count = std::min(block_depth, depth - done);
    const int64_t column = block % across * kBlockColumns;
    const int64_t width = std::min(kBlockColumns, columns - column);
    ListOffsets(product.right.contracted, done, count, work.right_depths.data());
    ListOffsets(product.right.free, column, width, work.columns.data());
    uint32_t* to = static_cast<uint32_t*>(packed) +
                   WordsOf(product, loops, done) * RoundUp(columns, kPanel) +
                   column * WordsOf(product, loops, count);
    loops.pack[product.right.element_bytes / 2](
        {to, right, work.columns.data(), width, work.right_depths.data(), count});
  });
}

void Multiply(const MatrixProduct& product, const void* left, const void* right, void* result,
              const void* packed) {
  switch (product.kernel) {
    case ProductKernel::kMatvecRows:
    case ProductKernel::kMatvecColumns:
      return MultiplyByVector(product, left, right, static_cast<float*>(result));
    case ProductKernel::kDirect:
    case ProductKernel::kDirectWide:
      return MultiplyDirectly(product, left, right, static_cast<float*>(result));
    case ProductKernel::kPieces: return MultiplyInPieces(product, left, right, result);
    case ProductKernel::kTiled:
    case ProductKernel::kKeptWeights:
      return TiledProduct{product, left, right, result, packed}.Run();
    case ProductKernel::kLanes: throw InternalError("a product was not expanded into lanes");
  }
}

void SubtractMatrixProduct(const MatrixProduct& product, const void* left, const void* right,
                           void* result, int64_t result_stride) {
  TiledProduct tiled = {product, left, right, result};
  tiled.result_stride = result_stride;
  tiled.subtract = true;
  tiled.Run();
}

}  // namespace softtpu::kernels
