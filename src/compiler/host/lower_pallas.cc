// The call of a Pallas kernel, and the ops within one that its core carries out.

#include <limits>

#include "compiler/compile.h"
#include "compiler/host/grid_shares.h"
#include "compiler/host/lowering.h"
#include "compiler/passes/simplify.h"
#include "ir/builder.h"
#include "ir/kernel.h"

namespace softtpu {

bool Lowering::LowerPallas(const Op& op) {
  const mosaic::Kernel* kernel = mosaic::KernelOf(op);
  if (kernel == nullptr && !op.info().name.starts_with("mosaic.")) return false;
  plan::Action action = plan::KernelOp{};
  const std::vector<plan::Slot> reads = fuser_.SlotsOf(op.operands);
  if (kernel != nullptr) {
    if (!kernels_.contains(kernel)) {
      Module body = Clone(kernel->body, [](Builder& /*builder*/, const Op& each) {
        return each.kind == OpKind::kWork ? std::optional(Values()) : std::nullopt;
      });
      const int64_t open_rounds = OpenGridForShares(*kernel, body);
      Simplify(body);
      kernels_[kernel] = {writer_.AddKernel(CompileForHost(std::move(body), Data::kAll)),
                          open_rounds};
    }
    action = kernels_[kernel];
    fuser_.CloseHoardingGroups();
  }
  const std::vector<plan::Slot> slots = NewSlots(op.results);
  writer_.Append({std::move(action), reads, Unallocated(slots), &op},
                 std::numeric_limits<double>::infinity());
  DefineAll(op.results, slots);
  return true;
}

}  // namespace softtpu
