#pragma once

#include "compiler/host/fuser.h"

namespace softtpu {

// For a step that brings its own memory.
std::vector<plan::Result> Unallocated(const std::vector<plan::Slot>& slots);

// Lowers ops in order. Each family has its own file.
class Lowering {
 public:
  Lowering(plan::Plan& plan, const Module& module) : writer_(plan), fuser_(writer_, module) {}

  // Returns the slots of the region's results.
  std::vector<plan::Slot> LowerRegion(const Region& region,
                                      const std::vector<plan::Slot>& arguments);
  std::vector<plan::Slot> NewSlots(const Values& values);

 private:
  // lower.cc
  void LowerOp(const Op& op);
  void DefineAll(const Values& values, const std::vector<plan::Slot>& slots,
                 Fuser::Order order = Fuser::Order::kDense);
  std::vector<plan::Slot> PrepareCaptures(const Op& op);
  std::vector<plan::Slot> LowerNested(const Region& region,
                                      const std::vector<plan::Slot>& arguments, plan::Block& block);
  bool LowerScalarLoop(const Op& op);
  void LowerWhile(const Op& op);
  void LowerCase(const Op& op);

  // lower_movement.cc
  void LowerSource(const Op& op);
  void LowerView(const Op& op);
  void LowerUpdate(const Op& op);
  std::vector<plan::DynamicOffset> StartsOf(const Op& op, const Dims& sizes);
  // A slot with the value's elements that later steps may change.
  plan::Slot Claim(const Value* value, const Op& op, Fuser::Order order = Fuser::Order::kDense);

  // lower_collectives.cc
  void LowerCollective(const Op& op);

  // lower_pallas.cc. Returns false for an op that is neither a kernel's call nor one of Mosaic's.
  bool LowerPallas(const Op& op);

  // lower_kernels.cc
  void LowerDot(const Op& op);
  void LowerKernel(const Op& op);
  void LowerPut(const Op& op);
  void LowerFactorisation(const Op& op);
  // A step that reads whole operands. The first `claimed` results are those operands, changed.
  void AppendKernel(const Op& op, plan::Action action, const Values& operands, size_t claimed,
                    double work);

  PlanWriter writer_;
  Fuser fuser_;
  std::map<const mosaic::Kernel*, plan::CallKernel> kernels_;
  plan::Slot first_slot_of_loop_ = 0;  // the earlier ones stay the same while it runs
};

}  // namespace softtpu
