#include <algorithm>
#include <numeric>

#include "jit/compile.h"
#include "jit/registers.h"
#include "jit/tiles.h"

namespace softtpu::jit {
namespace {

using Kind = LaneProgram::Kind;
using Value = Writer::Value;

// A long chain of ops waits on itself, so AVX2 does better with two vectors side by side.
int LanesFor(const LaneLoop& loop) {
  constexpr int kMostLanes = 16;
  const auto computations = std::ranges::count(loop.program.instructions, Kind::kCompute,
                                               &LaneProgram::Instruction::kind);
  const int64_t row = RowLength(loop);
  if (row <= kMostLanes / 2 && loop.count <= kAlwaysComputedWhole) return kMostLanes / 2;
  const bool has_room = row % kMostLanes == 0 || row >= int64_t{4} * kMostLanes;
  return has_room && computations > 0 && computations <= 200 ? kMostLanes : MachineCode::Width();
}

// An outer loop over rows, and an inner one over their vectors. A row's last vector reads past its
// end, which kernels::kReadSlack allows, and stores under a mask.
class LaneLoopCompiler {
 public:
  explicit LaneLoopCompiler(const LaneLoop& loop) : loop_(loop) {}

  std::unique_ptr<MachineCode> Compile() {
    spill_ = LLVMBuildArrayAlloca(ir_.builder(), ir_.Lanes(ir_.Integer(64)),
                                  ir_.Number(std::ssize(loop_.outputs)), "");
    if (is_whole_ && RowLength(loop_) == loop_.count) {
      StartRow(ir_.Number(0), ir_.Number(0));
      WriteRow(ir_.Number(loop_.count));
      LLVMBuildRet(ir_.builder(), ir_.Number(0));
      return std::make_unique<MachineCode>(ir_);
    }
    Value first = is_whole_ ? ir_.Number(0) : ir_.Parameter(2);
    Value end = ir_.Binary(LLVMAdd, first, ir_.Parameter(3));
    Value whole = ir_.Number(RowLength(loop_));
    Value first_rest = ir_.Binary(LLVMSub, whole, ir_.Binary(LLVMURem, first, whole));
    Writer::Block entry = ir_.block();
    Writer::Block row = ir_.NewBlock();
    ir_.Jump(row);

    ir_.Enter(row);
    Value position = ir_.Phi(first, entry);
    Value rest = ir_.Phi(first_rest, entry);
    Value length = ir_.Binary(LLVMSub, end, position);
    length = ir_.Select(ir_.Compare(LLVMIntSLT, rest, length), rest, length);
    StartRow(position, first);
    WriteRow(is_whole_ ? whole : length);
    Value next = ir_.Binary(LLVMAdd, position, rest);
    Writer::AddIncoming(rest, whole, ir_.block());
    Writer::AddIncoming(position, next, ir_.block());
    Writer::Block done = ir_.NewBlock();
    ir_.Branch(ir_.Compare(LLVMIntSLT, next, end), row, done);
    ir_.Enter(done);
    LLVMBuildRet(ir_.builder(), next);
    return std::make_unique<MachineCode>(ir_);
  }

 private:
  struct Port {
    Value start;  // of the row
    Packing packing;
    int64_t stride;
    bool is_index = false;
    bool has_slack = false;  // so that a store may pass the end of its row
    Value uniform = nullptr;
  };

  void StartRow(Value position, Value first) {
    for (const LaneLoop::Input& input : loop_.inputs) {
      Value base = ir_.PointerAt(ir_.Parameter(0), static_cast<int>(inputs_.size()));
      Port& port =
          inputs_.emplace_back(Port{ir_.Offset(base, input.is_index ? Packing::kU8 : input.packing,
                                               ir_.OffsetAt(input.axes, position)),
                                    input.packing, input.axes.back().stride, input.is_index});
      if (port.stride == 0 && !port.is_index)
        port.uniform = ir_.Widen(ir_.Spread(ir_.Load(Packed(port), port.start)), port.packing);
    }
    for (const LaneLoop::Output& output : loop_.outputs) {
      Value base = ir_.PointerAt(ir_.Parameter(1), static_cast<int>(outputs_.size()));
      Value offset = output.is_folded ? ir_.Binary(LLVMSub, position, first)
                                      : ir_.OffsetAt(output.axes, position);
      outputs_.push_back({ir_.Offset(base, output.packing, offset), output.packing,
                          output.is_folded ? 1 : output.axes.back().stride, false,
                          output.is_folded});
    }
  }

  void WriteRow(Value length) {
    const bool is_one_vector = is_whole_ && RowLength(loop_) <= ir_.width();
    Writer::Block before = ir_.block();
    Writer::Block body = ir_.NewBlock();
    ir_.Jump(body);
    ir_.Enter(body);
    column_ = is_one_vector ? ir_.Number(0) : ir_.Phi(ir_.Number(0), before);
    rest_ = ir_.Binary(LLVMSub, length, column_);
    std::vector<std::pair<const Port*, Value>> stores;
    for (const LaneProgram::Instruction& instruction : loop_.program.instructions) {
      if (instruction.kind == Kind::kCompute) {
        registers_.Compute(instruction);
      } else if (instruction.kind == Kind::kLoad) {
        registers_[instruction.result] = Load(inputs_[instruction.port]);
      } else {
        const Port& port = outputs_[instruction.port];
        Value lanes = registers_.Integer(instruction.operands[0], WordOf(port.packing));
        stores.emplace_back(&port, ir_.Narrow(lanes, port.packing));
      }
    }
    if (!is_one_vector) {
      Writer::Block whole = ir_.NewBlock();
      Writer::Block last = ir_.NewBlock();
      ir_.Branch(ir_.Compare(LLVMIntSGT, rest_, ir_.Number(ir_.width())), whole, last);
      ir_.Enter(whole);
      StoreWhole(stores);
      Writer::AddIncoming(column_, ir_.Binary(LLVMAdd, column_, ir_.Number(ir_.width())), whole);
      ir_.Jump(body);
      ir_.Enter(last);
    }
    const bool has_fast_masks = MachineCode::Width() == 16;
    std::erase_if(stores, [&](const auto& store) {
      const auto& [port, value] = store;
      if (port->has_slack || port->stride != 1 || (has_fast_masks && !is_whole_)) {
        Store(*port, value, port->has_slack ? nullptr : Inside());
      } else if (is_whole_) {
        ir_.Store(ir_.Shuffle(value, Sequence(0, (RowLength(loop_) - 1) % ir_.width() + 1)),
                  Address(*port));
      } else {
        return false;
      }
      return true;
    });
    if (!stores.empty()) StoreInPieces(stores);
  }

  // The stores are in the order of the outputs.
  void StoreWhole(const std::vector<std::pair<const Port*, Value>>& stores) const {
    for (size_t first = 0, count = 0; first < stores.size(); first += count) {
      count = InterleavedCount(loop_, first);
      if (count == 1) {
        Store(*stores[first].first, stores[first].second, nullptr);
        continue;
      }
      const auto total = static_cast<int64_t>(count) * ir_.width();
      Value all = nullptr;
      for (size_t i = 0; i < count; ++i) {
        Dims spread;
        Dims chosen;
        for (int64_t lane = 0; lane < total; ++lane) {
          spread.push_back(lane / static_cast<int64_t>(count));
          chosen.push_back(lane % count == i ? total + lane : lane);
        }
        Value own = ir_.Shuffle(stores[first + i].second, spread);
        all = i == 0 ? own
                     : LLVMBuildShuffleVector(ir_.builder(), all, own, ir_.Numbers(chosen, 32), "");
      }
      ir_.Store(all, Address(*stores[first].first));
    }
  }

  // AVX2's masked stores are slow. Each bit of the count stands for a piece of the vector.
  void StoreInPieces(const std::vector<std::pair<const Port*, Value>>& stores) {
    const auto spill = [&](size_t i) {
      return ir_.Offset(spill_, Packing::kWord64,
                        ir_.Number(static_cast<int64_t>(i) * ir_.width()));
    };
    for (size_t i = 0; i < stores.size(); ++i) ir_.Store(stores[i].second, spill(i));
    for (int64_t piece = ir_.width(); piece > 0; piece /= 2) {
      Writer::Block some = ir_.NewBlock();
      Writer::Block after = ir_.NewBlock();
      ir_.Branch(
          ir_.Compare(LLVMIntNE, ir_.Binary(LLVMAnd, rest_, ir_.Number(piece)), ir_.Number(0)),
          some, after);
      ir_.Enter(some);
      Value done = ir_.Binary(LLVMAnd, rest_, ir_.Number(-2 * piece));
      for (size_t i = 0; i < stores.size(); ++i) {
        const Port& port = *stores[i].first;
        ir_.Store(
            ir_.Load(LLVMVectorType(Packed(port), piece), ir_.Offset(spill(i), port.packing, done)),
            ir_.Offset(Address(port), port.packing, done));
      }
      ir_.Jump(after);
      ir_.Enter(after);
    }
  }

  LLVMTypeRef Packed(const Port& port) const { return ir_.Integer(8 * BytesOf(port.packing)); }

  // The lanes that lie within the row.
  Value Inside() const {
    Value width = ir_.Number(ir_.width());
    Value count = ir_.Select(ir_.Compare(LLVMIntSLT, rest_, width), rest_, width);
    return ir_.Compare(LLVMIntSLT, ir_.Steps(0, 1, 32),
                       ir_.Spread(LLVMBuildTrunc(ir_.builder(), count, ir_.Integer(32), "")));
  }

  Value Address(const Port& port) const {
    return ir_.Offset(port.start, port.is_index ? Packing::kU8 : port.packing,
                      ir_.Binary(LLVMMul, column_, ir_.Number(port.stride)));
  }

  Value Addresses(const Port& port) const {
    return ir_.Offset(Address(port), port.packing, ir_.Steps(0, port.stride, 64));
  }

  Value Load(const Port& port) const {
    if (port.uniform != nullptr) return port.uniform;
    LLVMTypeRef type = ir_.Lanes(Packed(port));
    if (port.is_index) {
      const int bits = 8 * BytesOf(WordOf(port.packing));
      Value first = LLVMBuildPtrToInt(ir_.builder(), Address(port), ir_.Integer(bits), "");
      return ir_.Binary(LLVMAdd, ir_.Spread(first), ir_.Steps(0, port.stride, bits));
    }
    if (port.stride == 1) return ir_.Widen(ir_.Load(type, Address(port)), port.packing);
    if (IsReadWhole(port.stride, port.packing)) {
      Value all = ir_.Load(LLVMVectorType(Packed(port), port.stride * ir_.width()), Address(port));
      return ir_.Widen(
          LLVMBuildShuffleVector(ir_.builder(), all, all, ir_.Steps(0, port.stride, 32), ""),
          port.packing);
    }
    Value addresses = Addresses(port);
    return ir_.Widen(ir_.Intrinsic("llvm.masked.gather", {type, LLVMTypeOf(addresses)},
                                   {addresses, ir_.Number(1, 32), Inside(), LLVMConstNull(type)}),
                     port.packing);
  }

  void Store(const Port& port, Value value, Value mask) const {
    if (port.stride == 1 && mask == nullptr) return ir_.Store(value, Address(port));
    if (mask == nullptr) mask = ir_.Steps(-1, 0, 1);
    Value to = port.stride == 1 ? Address(port) : Addresses(port);
    ir_.Intrinsic(port.stride == 1 ? "llvm.masked.store" : "llvm.masked.scatter",
                  {LLVMTypeOf(value), LLVMTypeOf(to)}, {value, to, ir_.Number(1, 32), mask});
  }

  const LaneLoop& loop_;
  bool is_whole_ = loop_.count <= kAlwaysComputedWhole;
  Writer ir_{LanesFor(loop_), 2, 2};
  Registers registers_{ir_, loop_.program};
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Value spill_ = nullptr;  // a vector for each output
  Value column_ = nullptr;
  Value rest_ = nullptr;
};

}  // namespace

// Sixteen lanes of such a stride lie within kernels::kReadSlack.
bool IsReadWhole(int64_t stride, Packing packing) {
  return stride >= 0 && stride <= 4 && stride * BytesOf(packing) <= 16;
}

size_t InterleavedCount(const LaneLoop& loop, size_t output) {
  constexpr size_t kMostInterleaved = 8;
  size_t count = 1;
  while (output + count < loop.outputs.size() && loop.outputs[output + count].follows_previous)
    ++count;
  return count <= kMostInterleaved && loop.outputs[output].axes.back().stride == count ? count : 1;
}

int64_t RowLength(const LaneLoop& loop) {
  int64_t length = loop.count;
  for (const LaneLoop::Input& input : loop.inputs)
    length = std::gcd(length, input.axes.back().size);
  for (const LaneLoop::Output& output : loop.outputs) {
    if (!output.is_folded) length = std::gcd(length, output.axes.back().size);
  }
  return length;
}

std::unique_ptr<MachineCode> Compile(const LaneLoop& loop) {
  const std::optional<Tiles> tiles = TilesOf(loop);
  return tiles ? Compile(loop, *tiles) : LaneLoopCompiler(loop).Compile();
}

}  // namespace softtpu::jit
