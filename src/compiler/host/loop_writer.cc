#include "compiler/host/loop_writer.h"

#include <algorithm>

#include "compiler/passes/elementwise.h"

namespace softtpu {

LaneBuilder::Node FoldRow(LaneBuilder& lanes, const Op& fold,
                          std::span<const LaneBuilder::Node> terms) {
  const auto op = static_cast<ScalarOp>(fold.Int(Attr::kScalarOp));
  const Lane lane = LaneOf(fold.result()->element());
  std::vector sums(std::min<size_t>(terms.size(), 16), lanes.Constant(IdentityOf(op, lane), lane));
  for (size_t i = 0; i < terms.size(); ++i)
    sums[i % 16] = lanes.Compute(op, lane, sums[i % 16], terms[i]);
  for (size_t half = 8; half > 0; half /= 2) {
    for (size_t i = 0; i < half && i + half < sums.size(); ++i)
      sums[i] = lanes.Compute(op, lane, sums[i], sums[i + half]);
  }
  return sums[0];
}

void LoopWriter::Load(const Value* value, const View& view, std::shared_ptr<const Pieces> pieces) {
  const ElementType element = value->element();
  ElementOps ops(lanes_);
  if (view.source == View::Source::kConstant)
    return void(nodes_[value] = ops.Constant(view.bits, element));
  auto same = std::ranges::find_if(inputs_, [&](const Port& input) {
    return input.element == element && input.view == view && input.pieces == pieces;
  });
  if (same == inputs_.end()) {
    const LaneBuilder::Node loaded = lanes_.Load(static_cast<int>(inputs_.size()), LaneOf(element));
    same = inputs_.insert(same, {view, element, ops.Unpack(loaded, element), std::move(pieces)});
  }
  nodes_[value] = same->node;
}

void LoopWriter::Compute(const Op& op) {
  std::array<LaneBuilder::Node, 3> operands{};
  for (size_t i = 0; i < op.operands.size(); ++i) operands.at(i) = nodes_.at(op.operands[i]);
  nodes_[op.result()] =
      op.kind == OpKind::kReshape
          ? operands[0]
          : EmitElementwise(lanes_, op, std::span(operands).first(op.operands.size()));
}

void LoopWriter::ComputeFromTerms(const Op& fold, const std::vector<View>& terms) {
  std::vector<LaneBuilder::Node> nodes;
  for (const View& term : terms) {
    Load(fold.operands[0], term);
    nodes.push_back(nodes_.at(fold.operands[0]));
  }
  nodes_[fold.result()] = FoldRow(lanes_, fold, nodes);
}

void LoopWriter::AddOutput(const Value* value, const View& destination, LaneLoop::Output output) {
  const LaneBuilder::Node node = nodes_.at(value);
  output.packing = PackingOf(value->element());
  const bool direct =
      !output.is_folded && IsDense(destination.axes) && BytesOf(output.packing) >= 4;
  lanes_.Store(static_cast<int>(outputs_.size()),
               output.is_folded ? node : ElementOps(lanes_).Pack(node, value->element()), direct);
  outputs_.push_back({destination, value->element(), output.is_folded ? -1 : node});
  loop_.outputs.push_back(std::move(output));
}

View LoopWriter::Fold(const Op& op, int64_t batch) {
  const Type& type = op.result()->type;
  const auto fold = static_cast<ScalarOp>(op.Int(Attr::kScalarOp));
  const Lane lane = LaneOf(type.element);
  loop_.folded = op.Ints(Attr::kDimensions)[1];
  loop_.inner = op.Ints(Attr::kDimensions)[2] * batch;
  View view = View::Dense(results_.emplace_back(writer_.NewResult(type)).slot, type);
  AddOutput(op.operands[0], view, {{}, {}, true, fold, lane, IdentityOf(fold, lane)});
  return view;
}

View LoopWriter::Store(const Value* value) {
  for (const Port& output : outputs_) {
    if (output.node == nodes_.at(value) && output.element == value->element()) return output.view;
  }
  View view = View::Dense(results_.emplace_back(writer_.NewResult(value->type)).slot, value->type);
  AddOutput(value, view, {});
  return view;
}

void LoopWriter::StoreInto(const Value* value, const View& destination) {
  AddOutput(value, destination, {});
}

// A result may take the memory of an input that nothing reads after the result is written.
void LoopWriter::FindReusableSlots() {
  std::vector<plan::Slot> reads;
  for (const Port& input : inputs_) AddReads(input.view.address, reads);
  for (const Port& output : outputs_) AddReads(output.view.address, reads);
  std::vector<bool> is_free;
  for (const Port& input : inputs_)
    is_free.push_back(writer_.IsWhole(input.view) &&
                      std::ranges::count(reads, input.view.address.slot) == 1);
  const auto overwritable = lanes_.Overwritable(is_free, outputs_.size());
  // The results are the first outputs.
  for (size_t i = 0; i < results_.size(); ++i) {
    for (const int input : overwritable[i]) {
      const plan::Slot slot = inputs_[input].view.address.slot;
      if (!loop_.outputs[i].is_folded && writer_.BytesIn(slot) == results_[i].bytes)
        results_[i].reusable.push_back(slot);
    }
  }
}

void LoopWriter::Append(const Op* op, std::vector<plan::Result> results,
                        FunctionRef<View(const Port&)> place) {
  plan::Loop step = {loop_, {}, {}};
  std::vector<plan::Slot> reads;
  for (const Port& input : inputs_) {
    const View view = place(input);
    step.loop.inputs.push_back(
        {view.axes, PackingOf(input.element), view.source == View::Source::kIndex});
    AddReads(step.inputs.emplace_back(view.address), reads);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const View view = place(outputs_[i]);
    step.loop.outputs[i].axes = view.axes;
    plan::Address neighbour = view.address;
    --neighbour.offset;
    step.loop.outputs[i].follows_previous =
        i > 0 && neighbour == step.outputs.back() && view.axes == step.loop.outputs[i - 1].axes;
    step.outputs.push_back(view.address);
    if (i >= results.size()) AddReads(view.address, reads);
  }
  for (LaneProgram::Instruction& own : step.loop.program.instructions) {
    if (own.kind == LaneProgram::Kind::kCompute && own.port >= 0 &&
        !IsDense(step.loop.outputs[own.port].axes))
      own.port = -1;
  }
  const auto work = static_cast<double>(loop_.count * std::ssize(loop_.program.instructions));
  writer_.Append({std::move(step), std::move(reads), std::move(results), op}, work);
}

void LoopWriter::Finish(const Op* op, const std::vector<Mask>& cells, const Dims& sizes) {
  if (outputs_.empty()) return;
  loop_.program = lanes_.Finish();
  if (cells.empty()) {
    FindReusableSlots();
    return Append(op, std::move(results_), [](const Port& port) { return port.view; });
  }
  if (!results_.empty()) writer_.Append({plan::Allocate{}, {}, std::move(results_), op});
  for (const Mask& cell : cells) {
    loop_.count = Product(SizesOf(cell));
    Append(op, {}, [&](const Port& port) {
      return port.pieces ? Crop(*port.pieces, cell)[0].view
                         : Restrict(port.view, sizes, cell).value();
    });
  }
}

}  // namespace softtpu
