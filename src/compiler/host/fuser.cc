#include "compiler/host/fuser.h"

#include <algorithm>
#include <ranges>

#include "compiler/host/loop_writer.h"
#include "compiler/passes/dead_code.h"
#include "compiler/passes/elementwise.h"

namespace softtpu {
namespace {

// Keeps compile time linear, and a loop's registers in cache.
constexpr size_t kLargestGroup = 400;
// A step's overhead dwarfs the work on arrays this small, so unrelated ones share a loop.
constexpr int64_t kSmallCount = 64;
constexpr int64_t kLeastWorthRecomputing = 4096;
constexpr size_t kMostOpsRecomputed = 6;

bool JoinsGroups(const Op& op) { return op.kind == OpKind::kFold || RunsInLanes(op); }

bool IsCheap(const Op& op) {
  using enum OpKind;
  constexpr std::array kCheap = {kAdd,    kSubtract, kMultiply, kMaximum, kMinimum,
                                 kNegate, kAbs,      kCompare,  kSelect,  kConvert,
                                 kAnd,    kOr,       kNot,      kReshape};
  return std::ranges::count(kCheap, op.kind) > 0 ||
         (op.kind == kDivide && IsFloat(op.result()->element()));
}

bool SameFold(const Op* a, const Op* b) {
  return a == nullptr || b == nullptr || a->Ints(Attr::kDimensions) == b->Ints(Attr::kDimensions);
}

// Whether reading in order would touch a new cache line for each element.
bool IsTransposed(const View& view) {
  const Axes& axes = view.axes;
  return view.source == View::Source::kMemory && std::abs(axes.back().stride) >= 8 &&
         axes.back().size >= 8 &&
         std::ranges::any_of(axes,
                             [](const Axis& axis) { return axis.stride == 1 && axis.size >= 8; }) &&
         std::ranges::count(axes, 0, &Axis::stride) == 0;
}

}  // namespace

Fuser::Fuser(PlanWriter& writer, const Module& module)
    : writer_(writer), states_(module.value_count()), scopes_(1) {
  const std::vector<int> uses = CountUses(module);
  for (size_t id = 0; id < uses.size(); ++id)
    states_[id].uses = states_[id].uses_in_memory = uses[id];
  std::vector<const Op*> ops;
  Walk(module.main, [&](const Op& op) { ops.push_back(&op); });
  std::vector<int> other_uses = uses;
  for (const Op* op : ops | std::views::reverse) {
    using enum OpKind;
    for (const Value* result : op->results)
      StateOf(result).needs_memory = other_uses[result->id] > 0;
    const bool takes_masks =
        op->kind == kSlice || op->kind == kPad || op->kind == kConcatenate ||
        (op->kind == kReshape ? !StateOf(op->result()).needs_memory : RunsInLanes(*op));
    for (const Value* operand : op->operands) {
      StateOf(operand).uses_in_memory -= JoinsGroups(*op) ? 1 : 0;
      other_uses[operand->id] -= takes_masks ? 1 : 0;
    }
  }
}

Fuser::Group* Fuser::OpenGroup(Group* group) {
  while (group != nullptr && group->merged_into != nullptr) group = group->merged_into;
  return group != nullptr && group->open ? group : nullptr;
}

Fuser::SlotUsers& Fuser::UsersOf(plan::Slot slot) {
  if (slot >= std::ssize(slot_users_)) slot_users_.resize(slot + 1);
  return slot_users_[slot];
}

void Fuser::Define(const Value* value, View view) {
  if (view.source == View::Source::kMemory && !writer_.IsWhole(view))
    UsersOf(view.address.slot).views.push_back(value);
  State& state = StateOf(value);
  state.view = std::move(view);
  state.pieces = nullptr;
  state.depth = scopes_.size();
}

void Fuser::Used(const Value* value) {
  --StateOf(value).uses;
  --StateOf(value).uses_in_memory;
}

std::vector<plan::Slot> Fuser::SlotsUnder(const Value* value) const {
  const State& state = states_[value->id];
  std::vector<plan::Slot> slots;
  if (state.view) slots.push_back(state.view->address.slot);
  for (size_t i = 0; state.pieces && i < state.pieces->size(); ++i)
    slots.push_back((*state.pieces)[i].view.address.slot);
  std::erase(slots, plan::kNoSlot);
  return slots;
}

std::vector<const Value*> Fuser::ValuesReadBy(const Group& group) {
  std::vector<const Value*> inputs;
  for (const Op* op : group.ops)
    inputs.insert(inputs.end(), op->operands.begin(), op->operands.end());
  for (const auto& [value, destination] : group.stores) inputs.push_back(value);
  return inputs;
}

std::vector<View> Fuser::PortsOf(const Group& group) const {
  std::vector<View> views;
  for (const Value* input : ValuesReadBy(group)) {
    if (const auto& view = states_[input->id].view) views.push_back(*view);
  }
  for (const auto& [value, destination] : group.stores) views.push_back(destination);
  return views;
}

View Fuser::AsWalked(const Value* value, const View& view) const {
  return writer_.Turns(value->type) ? ByColumns(view, writer_.batch).value_or(view) : view;
}

// Each term of the rows is a dense array of its own.
void Fuser::FoldTurnedRows(const Op& fold) {
  const Dims sizes = {fold.result()->type.count() / writer_.batch, fold.Ints(Attr::kDimensions)[1],
                      writer_.batch};
  const View all = View::Dense(SlotOf(fold.operands[0], Order::kAsKept), fold.operands[0]->type);
  std::vector<View> terms;
  for (int64_t i = 0; i < sizes[1]; ++i)
    terms.push_back(Restrict(all, sizes, {{0, sizes[0]}, {i, 1}, {0, sizes[2]}}).value());
  LoopWriter loop(writer_, sizes[0] * sizes[2]);
  loop.ComputeFromTerms(fold, terms);
  Define(fold.result(), ByColumns(loop.Store(fold.result()), sizes[0]).value());
  loop.Finish(&fold);
}

void Fuser::Add(const Op& op) {
  const bool folds_turned_rows = op.kind == OpKind::kFold && writer_.Turns(op.operands[0]->type) &&
                                 FoldsInHalves(op) && FoldsWhenTurned(op, writer_.batch);
  folds_turned_rows ? FoldTurnedRows(op) : Join(op);
  for (const Value* operand : op.operands)
    JoinsGroups(op) ? void(--StateOf(operand).uses) : Used(operand);
}

// Afterwards the value is in an open group's lanes, or has a view that a loop reads well.
void Fuser::MakeLoadable(const Value* value) {
  State& state = StateOf(value);
  if (Group* writer = OpenGroup(state.writer)) Close(*writer);
  if (state.pieces) return;
  if (state.view) {
    if (IsTransposed(AsWalked(value, *state.view)) && state.depth == scopes_.size())
      Define(value, Copy(value, *state.view));
  } else if (state.group == nullptr) {
    Join(*value->op);
  } else if (value->op->kind == OpKind::kFold) {
    ViewOf(value);
  }
}

// Null if the two cannot be one loop.
Fuser::Group* Fuser::Merge(Group* into, Group* other, const Op* fold) {
  if (!SameFold(other->fold, fold) || other->ops.size() >= kLargestGroup) return nullptr;
  if (into == nullptr || into == other) return other;
  if (!SameFold(into->fold, other->fold) || into->ops.size() + other->ops.size() >= kLargestGroup)
    return nullptr;
  if (into->ops.size() < other->ops.size()) std::swap(into, other);
  into->ops.insert(into->ops.end(), other->ops.begin(), other->ops.end());
  into->stores.insert(into->stores.end(), other->stores.begin(), other->stores.end());
  if (into->fold == nullptr) into->fold = other->fold;
  other->merged_into = into;
  return into;
}

void Fuser::Join(const Op& op) {
  const Op* fold = op.kind == OpKind::kFold ? &op : nullptr;
  const int64_t count = op.operands[0]->type.count();
  for (const Value* operand : op.operands) ++StateOf(operand).pins;
  for (const Value* operand : op.operands) MakeLoadable(operand);

  Group* group = nullptr;
  for (const Value* operand : op.operands) {
    Group* source = OpenGroup(StateOf(operand).group);
    if (source == nullptr) continue;
    Group* merged = Merge(group, source, fold);
    merged != nullptr ? void(group = merged) : Close(*source);
  }
  // Groups that load the same array may as well load it once.
  const auto try_sharing = [&](Group* candidate) {
    candidate = OpenGroup(candidate);
    Group* merged = candidate != nullptr ? Merge(group, candidate, fold) : nullptr;
    if (merged != nullptr) group = merged;
  };
  for (const Value* operand : op.operands) {
    const State& state = StateOf(operand);
    if (state.view && writer_.IsWhole(AsWalked(operand, *state.view)) &&
        state.depth == scopes_.size())
      try_sharing(state.reader);
  }
  if (count <= kSmallCount) try_sharing(scopes_.back().small_groups[count]);
  if (group == nullptr)
    group = &groups_.emplace_back(Group{.shape = &op.operands[0]->type, .depth = scopes_.size()});
  if (count <= kSmallCount) scopes_.back().small_groups[count] = group;

  group->ops.push_back(&op);
  if (fold != nullptr) group->fold = fold;
  if (!std::exchange(group->touched, true)) scopes_.back().touched.push_back(group);
  StateOf(op.result()).group = group;
  for (const Value* operand : op.operands) {
    State& state = StateOf(operand);
    --state.pins;
    for (const plan::Slot slot : SlotsUnder(operand)) {
      if (state.depth == scopes_.size()) state.reader = group;
      UsersOf(slot).groups.push_back(group);
    }
  }
}

bool Fuser::IsLarge(const View& view, const Group& group) const {
  return view.source == View::Source::kMemory &&
         writer_.BytesIn(view.address.slot) * 2 > group.count * view.address.element_bytes;
}

// True if a few cheap ops give the value from two arrays that stay alive anyway, or from any one.
bool Fuser::IsCheapToRecompute(const Op& op, const Group& group,
                               const std::vector<const Value*>& stored) {
  std::vector<const Value*> recipe = {op.result()};
  size_t ops = 0;
  int arrays = 0;
  int revived = 0;
  for (size_t i = 0; i < recipe.size(); ++i) {
    const State& state = StateOf(recipe[i]);
    if (state.view) {
      if (!IsLarge(*state.view, group)) continue;
      if (!writer_.IsWhole(*state.view)) return false;
      ++arrays;
      revived += state.uses <= 0 && std::ranges::count(stored, recipe[i]) == 0 ? 1 : 0;
      continue;
    }
    if (!IsCheap(*recipe[i]->op) || ++ops > kMostOpsRecomputed) return false;
    for (const Value* operand : recipe[i]->op->operands) {
      if (std::ranges::count(recipe, operand) == 0) recipe.push_back(operand);
    }
  }
  return arrays <= 1 || (arrays == 2 && revived == 0 && StateOf(op.result()).uses <= 2);
}

void Fuser::Close(Group& group) {
  group.open = false;
  Dims sizes;
  const std::vector<Mask> cells = CellsOf(group, sizes);
  const auto can_turn = [&](const View& view) {
    return ByColumns(view, writer_.batch).has_value();
  };
  const bool turns = cells.empty() && writer_.Turns(*group.shape) &&
                     (group.fold == nullptr || (FoldsWhenTurned(*group.fold, writer_.batch) &&
                                                !FoldsInHalves(*group.fold))) &&
                     std::ranges::all_of(PortsOf(group), can_turn);
  const int64_t batch = turns ? writer_.batch : 1;
  const auto walked = [&](const View& view) {
    return turns ? ByColumns(view, batch).value() : view;
  };
  const auto define = [&](const Value* value, const View& view) {
    Define(value, turns ? ByColumns(view, value->type.count() / batch).value() : view);
  };
  LoopWriter loop(writer_, group.count);
  const auto load = [&](const Value* value) {
    const State& state = StateOf(value);
    if (!loop.Has(value))
      loop.Load(value, state.pieces ? View() : walked(state.view.value()), state.pieces);
  };
  std::vector<const Value*> stored;
  for (const Op* op : group.ops) {
    std::ranges::for_each(op->operands, load);
    const Value* result = op->result();
    State& state = StateOf(result);
    state.group = nullptr;
    if (op->kind == OpKind::kFold) {
      define(result, loop.Fold(*op, batch));
      continue;
    }
    loop.Compute(*op);
    const bool may_wait =
        state.pins == 0 && state.uses_in_memory <= 0 && group.count >= kLeastWorthRecomputing;
    if ((state.uses > 0 || state.pins > 0) &&
        !(may_wait && IsCheapToRecompute(*op, group, stored))) {
      define(result, loop.Store(result));
      stored.push_back(result);
    }
  }
  for (const auto& [value, destination] : group.stores) {
    load(value);
    loop.StoreInto(value, walked(destination));
  }
  loop.Finish(group.ops.empty() ? nullptr : group.ops.back(), cells, sizes);
}

View Fuser::ViewOf(const Value* value) {
  State& state = StateOf(value);
  if (state.pieces) Unmask(value);
  if (Group* writer = OpenGroup(state.writer)) Close(*writer);
  if (!state.view) {
    ++state.pins;
    if (state.group == nullptr) Join(*value->op);
    Close(*OpenGroup(state.group));
    --state.pins;
  }
  return state.view.value();
}

View Fuser::Copy(const Value* value, const View& view, Order order) {
  const bool turns = order == Order::kAsKept && writer_.Turns(value->type);
  const std::optional<View> walked = turns ? ByColumns(view, writer_.batch) : view;
  if (!walked) return Copy(value, Copy(value, view, Order::kDense));
  plan::Slot slot = plan::kNoSlot;
  if (value->type.bytes() > 0 && !IsTransposed(*walked)) {
    LoopWriter loop(writer_, value->type.count());
    loop.Load(value, *walked);
    slot = loop.Store(value).address.slot;
    loop.Finish(value->op);
  } else {
    const plan::Result result = writer_.NewResult(value->type);
    std::vector<plan::Slot> reads;
    AddReads(view.address, reads);
    plan::Action action = result.bytes == 0 ? plan::Action(plan::Allocate{})
                                            : plan::Transpose{view.address, walked->axes};
    writer_.Append({std::move(action), reads, {result}, value->op},
                   static_cast<double>(result.bytes));
    slot = result.slot;
  }
  return turns ? writer_.KeptIn(slot, value->type) : View::Dense(slot, value->type);
}

plan::Slot Fuser::SlotOf(const Value* value, Order order) {
  const View view = ViewOf(value);
  const bool turns = order == Order::kAsKept && writer_.Turns(value->type);
  const std::optional<View> walked = turns ? ByColumns(view, writer_.batch) : view;
  if (walked && writer_.IsWhole(*walked)) return view.address.slot;
  if (view.source == View::Source::kConstant && value->type.count() == 1)
    return writer_.NewConstant(Literal::FromBits(value->element(), view.bits));
  const View copy = Copy(value, view, order);
  // A copy made inside a loop or a branch does not exist outside it, and a broadcast is better read
  // from its source.
  const bool repeats =
      view.source != View::Source::kMemory || std::ranges::count(view.axes, 0, &Axis::stride) > 0;
  if (StateOf(value).depth == scopes_.size() && !repeats) Define(value, copy);
  return copy.address.slot;
}

std::vector<plan::Slot> Fuser::SlotsOf(std::span<Value* const> values, Order order) {
  std::vector<plan::Slot> slots;
  for (const Value* value : values) ++StateOf(value).pins;
  for (const Value* value : values) slots.push_back(SlotOf(value, order));
  for (const Value* value : values) --StateOf(value).pins;
  return slots;
}

void Fuser::StoreInto(const Value* result,
                      const std::vector<std::pair<const Value*, View>>& stores) {
  for (const auto& [value, destination] : stores) ++StateOf(value).pins;
  for (const auto& [value, destination] : stores) MakeLoadable(value);
  Group* group = nullptr;
  for (const auto& [value, destination] : stores) {
    Group* own = OpenGroup(StateOf(value).group);
    if (own == nullptr)
      own = &groups_.emplace_back(Group{.shape = &value->type, .depth = scopes_.size()});
    // Stores that fill each other's gaps are quicker together.
    const bool has_gaps = destination.axes.back().stride > 1;
    if (group != nullptr && group != own &&
        (!has_gaps || group->count != own->count || Merge(group, own, nullptr) == nullptr))
      Close(*group);
    group = OpenGroup(own);
    group->stores.emplace_back(value, destination);
    for (const plan::Slot slot : SlotsUnder(value)) UsersOf(slot).groups.push_back(group);
    --StateOf(value).pins;
    Used(value);
  }
  if (!std::exchange(group->touched, true)) scopes_.back().touched.push_back(group);
  StateOf(result).writer = group;
}

void Fuser::FinishReading(plan::Slot slot) {
  const SlotUsers users = std::exchange(UsersOf(slot), {});
  // Groups of enclosing regions have to wait for this one to end.
  for (Group* reader : users.groups) {
    Group* group = OpenGroup(reader);
    if (group != nullptr && group->depth == scopes_.size()) Close(*group);
  }
  for (const Value* value : users.views) {
    const State& state = StateOf(value);
    if (state.uses <= 0 || state.depth != scopes_.size()) continue;
    const View view = ViewOf(value);
    if (view.address.slot == slot && value->type.bytes() < writer_.BytesIn(slot))
      Define(value, Copy(value, view));
  }
}

void Fuser::CloseHoardingGroups() {
  for (Group* touched : std::exchange(scopes_.back().touched, {})) {
    touched->touched = false;
    Group* group = OpenGroup(touched);
    if (group == nullptr || group->count < kLeastWorthRecomputing) continue;
    std::vector<plan::Slot> held;
    size_t filled = 0;
    for (const Op* op : group->ops) {
      filled += op->kind != OpKind::kFold && StateOf(op->result()).uses > 0 ? 1 : 0;
      for (const Value* operand : op->operands) {
        const State& state = StateOf(operand);
        if (state.view && operand->op != nullptr && state.uses <= 0 &&
            IsLarge(*state.view, *group) &&
            std::ranges::count(held, state.view->address.slot) == 0) {
          held.push_back(state.view->address.slot);
        }
      }
    }
    if (group->fold != nullptr || !group->stores.empty() || held.size() > filled) Close(*group);
  }
}

}  // namespace softtpu
