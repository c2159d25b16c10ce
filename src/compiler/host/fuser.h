#pragma once

#include <deque>
#include <map>

#include "compiler/host/masks.h"
#include "compiler/host/plan_writer.h"

namespace softtpu {

// Knows where each value is while a module is lowered in order, and fuses as it goes.
//
// An elementwise op or a fold is not computed when it is met. It joins the open group of its
// operands, and the group becomes one loop only when something needs one of its values in memory.
// A group reads nothing but memory, so groups cannot form a cycle. The loop also stores what later
// ops will need, except what they can recompute more cheaply than they can load it.
class Fuser {
 public:
  Fuser(PlanWriter& writer, const Module& module);

  void Define(const Value* value, View view);
  // Takes an op that runs in lanes, a fold, or the reshape of a value that is not in memory yet.
  void Add(const Op& op);
  // Takes a pad or a concatenation.
  void AddPieces(const Op& op);
  void DefinePieces(const Value* value, Pieces pieces);
  bool HasView(const Value* value) const { return states_[value->id].view.has_value(); }
  // Null unless the value is a masked view.
  const Pieces* PiecesOf(const Value* value) const { return states_[value->id].pieces.get(); }

  // Each of the next three computes what it has to.
  View ViewOf(const Value* value);
  // A slot that holds exactly the value, densely, or as PlanWriter::KeptIn has it.
  enum class Order : uint8_t { kDense, kAsKept };
  plan::Slot SlotOf(const Value* value, Order order = Order::kDense);
  std::vector<plan::Slot> SlotsOf(std::span<Value* const> values, Order order = Order::kDense);

  // Writes values into views of `result`, straight from their loops. This counts as their use. The
  // last loop stays open until the result is read, so that it can take further stores.
  void StoreInto(const Value* result, const std::vector<std::pair<const Value*, View>>& stores);
  // Call once for each use of a value, after the use is lowered, unless it was added or stored.
  void Used(const Value* value);

  // Does now whatever has yet to read a part of the slot, so that it can be updated in place.
  void FinishReading(plan::Slot slot);
  // Before an op that takes long: closes the groups that keep more memory alive than they will
  // fill.
  void CloseHoardingGroups();

  // Around the lowering of a nested region, whose captured values must have views.
  void EnterRegion() { scopes_.emplace_back(); }
  void LeaveRegion() { scopes_.pop_back(); }

 private:
  struct Group {
    const Type* shape = nullptr;  // of one of its arrays
    int64_t count = shape->count();
    size_t depth = 0;
    const Op* fold = nullptr;  // any one: all have the same sizes
    std::vector<const Op*> ops;
    std::vector<std::pair<const Value*, View>> stores;
    Group* merged_into = nullptr;
    bool open = true;
    bool touched = false;
  };

  struct State {
    std::optional<View> view;
    std::shared_ptr<const Pieces> pieces;  // in place of a view
    bool needs_memory = false;             // for an op that cannot read masked views
    Group* group = nullptr;   // that will compute it; with no view either, it is to be recomputed
    Group* writer = nullptr;  // that has yet to store a part of it
    Group* reader = nullptr;  // the last one that loaded it
    int uses = 0;             // that are still to come
    int uses_in_memory = 0;   // those of them by ops that cannot join a group
    int pins = 0;             // while positive, closing its group stores it
    size_t depth = 0;
  };

  struct Scope {
    std::map<int64_t, Group*> small_groups;
    std::vector<Group*> touched;
  };

  struct SlotUsers {
    std::vector<const Value*> views;
    std::vector<Group*> groups;
  };

  State& StateOf(const Value* value) { return states_[value->id]; }
  static Group* OpenGroup(Group* group);
  SlotUsers& UsersOf(plan::Slot slot);

  // fuser_masks.cc
  void Assemble(const Op& op);
  void Unmask(const Value* value);
  std::vector<Mask> CellsOf(const Group& group, Dims& sizes);

  std::vector<plan::Slot> SlotsUnder(const Value* value) const;
  static std::vector<const Value*> ValuesReadBy(const Group& group);
  // The views that the group's loop reads or stores into.
  std::vector<View> PortsOf(const Group& group) const;
  // The view as a loop over the value walks it.
  View AsWalked(const Value* value, const View& view) const;
  void FoldTurnedRows(const Op& fold);
  void Join(const Op& op);
  void MakeLoadable(const Value* value);
  Group* Merge(Group* into, Group* other, const Op* fold);
  void Close(Group& group);
  bool IsCheapToRecompute(const Op& op, const Group& group,
                          const std::vector<const Value*>& stored);
  bool IsLarge(const View& view, const Group& group) const;
  View Copy(const Value* value, const View& view, Order order = Order::kAsKept);

  PlanWriter& writer_;
  std::vector<State> states_;
  std::deque<Group> groups_;
  std::vector<Scope> scopes_;
  std::vector<SlotUsers> slot_users_;
};

}  // namespace softtpu
