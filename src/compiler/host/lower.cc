#include "compiler/host/lower.h"

#include <algorithm>

#include "compiler/host/lowering.h"
#include "compiler/host/scalar_loop_writer.h"
#include "compiler/passes/elementwise.h"

namespace softtpu {
namespace {

using plan::Slot;

plan::Step MoveStep(const std::vector<Slot>& from, const std::vector<Slot>& to) {
  plan::Move move;
  for (size_t i = 0; i < from.size(); ++i) move.pairs.push_back({from[i], to[i]});
  return {std::move(move), from, {}, nullptr};
}

}  // namespace

std::vector<plan::Result> Unallocated(const std::vector<Slot>& slots) {
  std::vector<plan::Result> results;
  results.reserve(slots.size());
  for (const Slot slot : slots) results.push_back({slot});
  return results;
}

std::vector<Slot> Lowering::NewSlots(const Values& values) {
  std::vector<Slot> slots;
  slots.reserve(values.size());
  for (const Value* value : values) slots.push_back(writer_.NewSlot(value->type));
  return slots;
}

void Lowering::DefineAll(const Values& values, const std::vector<Slot>& slots, Fuser::Order order) {
  for (size_t i = 0; i < values.size(); ++i)
    fuser_.Define(values[i], order == Fuser::Order::kAsKept
                                 ? writer_.KeptIn(slots[i], values[i]->type)
                                 : View::Dense(slots[i], values[i]->type));
}

std::vector<Slot> Lowering::LowerRegion(const Region& region, const std::vector<Slot>& arguments) {
  DefineAll(region.arguments, arguments, Fuser::Order::kAsKept);
  for (const Op* op : region.ops) LowerOp(*op);
  std::vector<Slot> results = fuser_.SlotsOf(region.results, Fuser::Order::kAsKept);
  for (const Value* result : region.results) fuser_.Used(result);
  return results;
}

void Lowering::LowerOp(const Op& op) {
  using enum OpKind;
  const bool reshapes_pending =
      op.kind == kReshape && !fuser_.HasView(op.operands[0]) && op.operands[0]->op->kind != kFold;
  if (op.kind == kFold || reshapes_pending || RunsInLanes(op)) return fuser_.Add(op);
  switch (op.kind) {
    // These three tell the fuser themselves which operands they have used.
    case kPad:
    case kConcatenate: return fuser_.AddPieces(op);
    case kDynamicUpdateSlice: return LowerUpdate(op);
    case kConstant:
    case kIota:
    case kAfterAll:
    case kBarrier:
    case kBitcast: LowerSource(op); break;
    case kWhile: LowerWhile(op); break;
    case kCase: LowerCase(op); break;
    case kDot: LowerDot(op); break;
    case kAbsent: DefineAll(op.results, NewSlots(op.results)); break;
    case kPerDevice:
    case kElect:
    case kShare:
    case kAllReduce:
    case kAllGather:
    case kCollectivePermute:
    case kCollectiveBroadcast: LowerCollective(op); break;
    default:
      if (!LowerPallas(op)) MakesView(op) ? LowerView(op) : LowerKernel(op);
  }
  for (const Value* operand : op.operands) fuser_.Used(operand);
}

// Returns the slots that the op's regions read from outside.
std::vector<Slot> Lowering::PrepareCaptures(const Op& op) {
  const Values captured = CapturedValues(op);
  for (const Value* value : captured) {
    const bool is_dense = writer_.IsWhole(fuser_.ViewOf(value));
    if (is_dense && op.kind == OpKind::kWhile && writer_.Turns(value->type))
      fuser_.SlotOf(value, Fuser::Order::kAsKept);
  }
  fuser_.CloseHoardingGroups();
  std::vector<Slot> reads;
  for (const Value* value : captured) AddReads(fuser_.ViewOf(value).address, reads);
  return reads;
}

std::vector<Slot> Lowering::LowerNested(const Region& region, const std::vector<Slot>& arguments,
                                        plan::Block& block) {
  plan::Block* outer = writer_.Redirect(&block);
  fuser_.EnterRegion();
  std::vector<Slot> results = LowerRegion(region, arguments);
  fuser_.LeaveRegion();
  writer_.Redirect(outer);
  return results;
}

bool Lowering::LowerScalarLoop(const Op& op) {
  Values captured;
  std::optional<ScalarLoop> loop = AsScalarLoop(op, captured);
  if (!loop) return false;
  Values operands = op.operands;
  operands.insert(operands.end(), captured.begin(), captured.end());
  AppendKernel(op, *std::move(loop), operands, op.results.size(), 0);
  for (const Region& region : op.regions) {
    Walk(region, [&](const Op& inner) {
      for (const Value* operand : inner.operands) fuser_.Used(operand);
    });
  }
  return true;
}

void Lowering::LowerWhile(const Op& op) {
  if (LowerScalarLoop(op)) return;
  const int64_t outer_batch = writer_.batch;
  if (outer_batch == 0) writer_.batch = ChooseBatch(op);
  const std::vector<Slot> initial = fuser_.SlotsOf(op.operands, Fuser::Order::kAsKept);
  std::vector<Slot> reads = PrepareCaptures(op);
  const Slot outer_first = std::exchange(first_slot_of_loop_, writer_.slot_count());
  plan::While loop = {.carried = NewSlots(op.results)};
  plan::Step start = MoveStep(initial, loop.carried);
  start.results = Unallocated(loop.carried);
  writer_.Append(std::move(start));

  loop.predicate = LowerNested(op.regions[0], loop.carried, loop.condition)[0];
  const std::vector<Slot> next = LowerNested(op.regions[1], loop.carried, loop.body);
  loop.body.steps.push_back(MoveStep(next, loop.carried));
  first_slot_of_loop_ = outer_first;
  DefineAll(op.results, loop.carried, Fuser::Order::kAsKept);
  writer_.batch = outer_batch;
  reads.insert(reads.end(), loop.carried.begin(), loop.carried.end());
  writer_.Append({std::move(loop), reads, {}, &op});
}

void Lowering::LowerCase(const Op& op) {
  plan::Case choice = {fuser_.SlotOf(op.operands[0]), std::vector<plan::Block>(op.regions.size())};
  std::vector<Slot> reads = PrepareCaptures(op);
  reads.push_back(choice.index);
  const std::vector<Slot> results = NewSlots(op.results);
  for (size_t i = 0; i < op.regions.size(); ++i) {
    const std::vector<Slot> returned = LowerNested(op.regions[i], {}, choice.branches[i]);
    choice.branches[i].steps.push_back(MoveStep(returned, results));
  }
  DefineAll(op.results, results, Fuser::Order::kAsKept);
  writer_.Append({std::move(choice), reads, Unallocated(results), &op});
}

plan::Plan LowerToSteps(Module module) {
  plan::Plan plan;
  plan.source = std::move(module);
  Lowering lowering(plan, plan.source);
  plan.results =
      lowering.LowerRegion(plan.source.main, lowering.NewSlots(plan.source.main.arguments));
  return plan;
}

}  // namespace softtpu
