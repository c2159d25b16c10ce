#pragma once

#include <unordered_map>

#include "compiler/host/masks.h"
#include "compiler/host/plan_writer.h"
#include "scalar/element_ops.h"

namespace softtpu {

// One row of a fold, in the order of the kernels: in 16 lanes, which are then halved.
LaneBuilder::Node FoldRow(LaneBuilder& lanes, const Op& fold,
                          std::span<const LaneBuilder::Node> terms);

// Writes one fused loop: loads of views, elementwise ops on them, and stores.
class LoopWriter {
 public:
  LoopWriter(PlanWriter& writer, int64_t count) : writer_(writer) { loop_.count = count; }

  bool Has(const Value* value) const { return nodes_.contains(value); }
  // With pieces, the view is unused.
  void Load(const Value* value, const View& view, std::shared_ptr<const Pieces> pieces = nullptr);
  // An elementwise op or a reshape, whose operands the loop has.
  void Compute(const Op& op);
  // A fold, from a view of each term of its rows.
  void ComputeFromTerms(const Op& fold, const std::vector<View>& terms);

  // Each of the next two stores into a new slot, and returns where. A turned loop has a `batch`
  // within the fold's own dimensions.
  View Fold(const Op& op, int64_t batch);
  View Store(const Value* value);
  void StoreInto(const Value* value, const View& destination);

  // Appends the step, unless it stores nothing. With cells, of arrays of these sizes, it appends a
  // step for each.
  void Finish(const Op* op, const std::vector<Mask>& cells = {}, const Dims& sizes = {});

 private:
  struct Port {
    View view;
    ElementType element;
    LaneBuilder::Node node;
    std::shared_ptr<const Pieces> pieces{};
  };

  void AddOutput(const Value* value, const View& destination, LaneLoop::Output output);
  void FindReusableSlots();
  // `place` gives a port's view.
  void Append(const Op* op, std::vector<plan::Result> results,
              FunctionRef<View(const Port&)> place);

  PlanWriter& writer_;
  LaneBuilder lanes_;
  LaneLoop loop_;
  std::unordered_map<const Value*, LaneBuilder::Node> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<plan::Result> results_;
};

}  // namespace softtpu
