#include "compiler/host/batch_layout.h"

#include <algorithm>

#include "compiler/host/view.h"
#include "compiler/passes/elementwise.h"

namespace softtpu {
namespace {

using enum OpKind;

// In elements that would be moved one at a time.
int64_t GainOfTurning(const Op& op, int64_t batch) {
  constexpr int64_t kTransposeCost = 3;
  const auto turned = [&](const Values& values) {
    int64_t count = 0;
    for (const Value* value : values)
      count += HasShortRows(value->type, batch) ? value->type.count() : 0;
    return count;
  };
  const int64_t given = turned(op.operands);
  const int64_t made = turned(op.results);
  if (op.Is(OpInfo::kControlFlow) || op.kind == kReshape || RunsInLanes(op)) return 0;
  if (op.kind == kFold && FoldsWhenTurned(op, batch)) return given;
  if (op.kind == kConcatenate || op.kind == kPad || op.kind == kIota) return made;
  if (op.kind == kDynamicUpdateSlice) return made > 0 ? op.operands[1]->type.count() : 0;
  if (!MakesView(op) || op.kind == kView) return -kTransposeCost * (given + made);
  const int64_t count = op.result()->type.count();
  if (op.operands[0]->rank() == 0 || given + made == 0) return 0;
  // A broadcast beyond the batch would be read across its rows.
  return made > 0 || count == batch ? count : -count;
}

}  // namespace

int64_t ChooseBatch(const Op& loop) {
  constexpr int64_t kLongestShortDimension = 12;
  constexpr int64_t kLeastBatch = 32;
  for (const Value* carried : loop.results) {
    Dims leading = carried->dims();
    while (!leading.empty() && leading.back() <= kLongestShortDimension) leading.pop_back();
    const int64_t batch = Product(leading);
    if (batch < kLeastBatch || !HasShortRows(carried->type, batch)) continue;
    int64_t gain = 0;
    Walk(loop.regions[1], [&](const Op& op) { gain += GainOfTurning(op, batch); });
    return gain > 0 ? batch : 0;
  }
  return 0;
}

bool HasShortRows(const Type& type, int64_t batch) {
  constexpr int64_t kLongestRow = 160;
  int64_t leading = 1;
  for (size_t i = 0; i < type.dims.size() && leading < batch; ++i) leading *= type.dims[i];
  return leading == batch && type.count() > batch && type.count() <= kLongestRow * batch;
}

bool FoldsWhenTurned(const Op& fold, int64_t batch) {
  const Dims& sizes = fold.Ints(Attr::kDimensions);
  return sizes[0] % batch == 0 && sizes[1] <= (FoldsInHalves(fold) ? 16 : 128);
}

bool FoldsInHalves(const Op& fold) {
  const auto op = static_cast<ScalarOp>(fold.Int(Attr::kScalarOp));
  return fold.Ints(Attr::kDimensions)[2] == 1 && IsFloat(fold.result()->element()) &&
         (op == ScalarOp::kAdd || op == ScalarOp::kMultiply);
}

}  // namespace softtpu
