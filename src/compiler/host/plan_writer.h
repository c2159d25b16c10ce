#pragma once

#include "base/hash.h"
#include "compiler/host/batch_layout.h"
#include "compiler/host/view.h"
#include "plan/plan.h"

namespace softtpu {

// Appends steps to a plan, and numbers its slots.
class PlanWriter {
 public:
  explicit PlanWriter(plan::Plan& plan) : plan_(plan), block_(&plan.main) {}

  plan::Slot NewSlot(const Type& type) {
    bytes_.push_back(type.bytes());
    return plan_.slot_count++;
  }
  plan::Result NewResult(const Type& type) { return {NewSlot(type), type.bytes()}; }
  plan::Slot NewConstant(const Literal& literal) {
    return plan_.constants.emplace_back(NewSlot(literal.type()), literal).first;
  }

  size_t AddKernel(plan::Plan body) {
    plan_.kernels.push_back(std::move(body));
    return plan_.kernels.size() - 1;
  }
  uint64_t NewCollectiveId(uint64_t meaning) {
    return plan_.last_collective_id = HashCombine(plan_.last_collective_id + 1, meaning);
  }

  const Signature& signature() const { return plan_.source.signature; }
  plan::Slot slot_count() const { return plan_.slot_count; }
  bool IsParameter(plan::Slot slot) const { return slot < std::ssize(plan_.source.main.arguments); }
  int64_t BytesIn(plan::Slot slot) const { return bytes_[slot]; }

  // Whether the view is all of its slot, in order.
  bool IsWhole(const View& view) const {
    return view.source == View::Source::kMemory && IsDense(view.axes) &&
           view.address.dynamic.empty() &&
           view.axes[0].size * view.address.element_bytes == bytes_[view.address.slot];
  }

  // Whether an array is kept with the batch innermost, and its view in a slot that keeps it.
  bool Turns(const Type& type) const { return batch > 0 && HasShortRows(type, batch); }
  View KeptIn(plan::Slot slot, const Type& type) const {
    const View dense = View::Dense(slot, type);
    return Turns(type) ? ByColumns(dense, type.count() / batch).value() : dense;
  }

  // `work` is roughly the elements that the step touches.
  void Append(plan::Step step, double work = 0) {
    constexpr double kStepOverhead = 1000;
    plan_.work += work + kStepOverhead;
    if (std::holds_alternative<plan::Loop>(step.action) ||
        std::holds_alternative<ScalarLoop>(step.action))
      step.loop_number = plan_.loop_count++;
    block_->steps.push_back(std::move(step));
  }

  // Later steps go to `block`. Returns the block that they went to before.
  plan::Block* Redirect(plan::Block* block) { return std::exchange(block_, block); }

  // Of the loop that is being lowered, or 0. See batch_layout.h.
  int64_t batch = 0;

 private:
  plan::Plan& plan_;
  plan::Block* block_;
  std::vector<int64_t> bytes_;
};

inline void AddReads(const plan::Address& address, std::vector<plan::Slot>& reads) {
  if (address.slot != plan::kNoSlot) reads.push_back(address.slot);
  for (const plan::DynamicOffset& offset : address.dynamic) reads.push_back(offset.index);
}

}  // namespace softtpu
