#include "compiler/host/scalar_loop_writer.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <unordered_map>

#include "base/function_ref.h"
#include "compiler/host/loop_writer.h"
#include "compiler/passes/elementwise.h"

namespace softtpu {
namespace {

using enum OpKind;
using Node = LaneBuilder::Node;
using Nodes = std::vector<Node>;

constexpr int64_t kMostPorts = 2000;
constexpr int64_t kMostElements = 64;
constexpr int64_t kMostWork = 8000;
constexpr int64_t kMostChoices = 256;
constexpr int64_t kMostUnrolledWork = 600;
// With more work than this for each op, vector instructions make up for the cost of steps.
constexpr int64_t kMostWorkForAnOp = 5;
constexpr int64_t kAlwaysWorthIt = 100;

bool IsSmall(const Value* value) {
  return value->type.count() <= kMostElements && value->type.bytes() > 0;
}

// Roughly the instructions that an op takes; nothing if it cannot be taken apart.
std::optional<int64_t> WorkOf(const Op& op) {
  if (op.kind == kDynamicUpdateSlice || op.kind == kPut) {
    const Value* update = op.operands[op.kind == kPut ? 2 : 1];
    if (op.results.size() != 1 || !IsSmall(update)) return std::nullopt;
    return update->type.count();
  }
  if (op.results.empty() || !std::ranges::all_of(op.results, IsSmall)) return std::nullopt;
  const int64_t count = op.result()->type.count();
  if (op.kind == kDynamicSlice || op.kind == kTake) return count;
  if (op.kind == kFold) return op.operands[0]->type.count();
  constexpr std::array kFree = {kConstant, kIota, kConcatenate, kPad, kBarrier, kCase, kWhile};
  if (MakesView(op) || std::ranges::count(kFree, op.kind) > 0) return 0;
  if (!RunsInLanes(op)) return std::nullopt;
  constexpr std::array kLong = {kExp,  kExpm1, kLog,    kLog1p, kTanh,  kLogistic,
                                kSine, kTan,   kCosine, kPower, kAtan2, kCbrt};
  return count * (count > 1 && std::ranges::count(kLong, op.kind) > 0 ? 16 : 1);
}

bool IsWorthTakingApart(const Op& loop) {
  int64_t work = 0;
  int64_t ops = 0;
  const std::function<bool(const Region&)> add = [&](const Region& region) {
    return std::ranges::all_of(region.ops, [&](const Op* op) {
      const std::optional<int64_t> own = WorkOf(*op);
      work += own.value_or(0);
      return own && work + ++ops <= kMostWork && std::ranges::all_of(op->regions, add);
    });
  };
  return std::ranges::all_of(loop.regions, add) &&
         work <= std::max(kMostWorkForAnOp * ops, kAlwaysWorthIt);
}

// Gives each element of a small array a node of its own. Larger arrays stay in their ports.
class RegionWriter {
 public:
  struct Unsuited : std::exception {};

  RegionWriter(const Region& region, const Values& captured, bool is_condition)
      : region_(region),
        ports_(region.arguments),
        writable_(is_condition ? 0 : std::ssize(region.arguments)) {
    ports_.insert(ports_.end(), captured.begin(), captured.end());
  }

  // Throws if a large array is read after it has been updated, or is not handed on in its own
  // place.
  LaneProgram Write() {
    for (const Op* op : region_.ops) Add(*op);
    std::vector<Nodes> results;
    for (size_t i = 0; i < region_.results.size(); ++i) {
      const bool is_there = writable_ > 0 && ports_[i] == region_.results[i];
      results.push_back(is_there ? Nodes() : All(region_.results[i]));
    }
    for (int port = 0; port < std::ssize(results); ++port) {
      for (int i = 0; i < std::ssize(results[port]); ++i) {
        lanes_.StoreAt(port, Integer(i), {},
                       ops_.Pack(results[port][i], region_.results[port]->element()));
      }
    }
    return lanes_.Finish();
  }

 private:
  struct Element {
    Node start;  // of its window
    LaneProgram::Within within{};
  };

  static Element InWindow(Node start, const Axes& axes, int64_t position) {
    return {start,
            {static_cast<int32_t>(OffsetOf(axes, position)),
             static_cast<int32_t>(OffsetOf(axes, PositionCount(axes) - 1) + 1)}};
  }
  Node IndexOf(Element at) { return Plus(at.start, at.within.offset); }

  Node Integer(int64_t value) { return lanes_.Constant(value, Lane::kS32); }
  Node Apply(ScalarOp op, Node a, int64_t b) {
    return lanes_.Compute(op, Lane::kS32, a, Integer(b));
  }
  Node Plus(Node a, int64_t b) { return b == 0 ? a : Apply(ScalarOp::kAdd, a, b); }
  int PortOf(const Value* value) const {
    const auto found = std::ranges::find(ports_, value);
    return found == ports_.end() ? -1 : static_cast<int>(found - ports_.begin());
  }
  Node Load(int port, ElementType element, Element at) {
    return ops_.Unpack(lanes_.LoadAt(port, LaneOf(element), at.start, at.within), element);
  }

  const Nodes& All(const Value* value) {
    if (const auto found = nodes_.find(value); found != nodes_.end()) return found->second;
    const Literal* splat = SplatOf(value);
    const int port = PortOf(value);
    if (!IsSmall(value) || (splat == nullptr && port < 0)) throw Unsuited();
    return Define(value, [&](int64_t i) {
      return splat != nullptr ? ops_.Constant(splat->Bits(), value->element())
                              : Load(port, value->element(), {Integer(i)});
    });
  }

  const Nodes& Define(const Value* value, FunctionRef<Node(int64_t)> element) {
    Nodes nodes(value->type.count());
    for (int64_t i = 0; i < std::ssize(nodes); ++i) nodes[i] = element(i);
    return nodes_[value] = std::move(nodes);
  }

  // Choosing among nodes takes an instruction for each.
  Node Choose(Node index, int64_t wanted, ElementType element, Node then, Node otherwise) {
    const Node is_wanted = Apply(ScalarOp::kEqual, index, wanted);
    if (const auto known = lanes_.ConstantBits(is_wanted)) return *known != 0 ? then : otherwise;
    if (++choices_ > kMostChoices) throw Unsuited();
    return ops_.Select(is_wanted, element, then, otherwise);
  }

  Node Read(const Value* array, Element at) {
    const Node index = IndexOf(at);
    const std::optional<uint64_t> known = lanes_.ConstantBits(index);
    const int port = PortOf(array);
    if (port >= 0 && !(known && IsSmall(array))) return Load(port, array->element(), at);
    const Nodes& nodes = All(array);
    // Clamped as an access to a port is.
    if (known)
      return nodes[std::clamp<int64_t>(static_cast<int32_t>(*known), 0, std::ssize(nodes) - 1)];
    Node chosen = nodes[0];
    for (int64_t i = 1; i < std::ssize(nodes); ++i)
      chosen = Choose(index, i, array->element(), nodes[i], chosen);
    return chosen;
  }

  // The op's result starts as its first operand: in the same port, if it can.
  void StartUpdate(const Op& op) {
    const Value* array = op.operands[0];
    const int port = PortOf(array);
    const Nodes old = IsSmall(array) ? All(array) : Nodes();
    if (port >= 0 && port < writable_ && depth_ == 0)
      ports_[port] = op.result();
    else
      nodes_[op.result()] = IsSmall(array) ? old : throw Unsuited();
  }

  void Update(const Value* array, Element at, Node value) {
    if (const int port = PortOf(array); port >= 0) {
      nodes_.erase(array);
      return lanes_.StoreAt(port, at.start, at.within, ops_.Pack(value, array->element()));
    }
    Nodes& nodes = nodes_.at(array);
    const Node index = IndexOf(at);
    for (int64_t i = 0; i < std::ssize(nodes); ++i)
      nodes[i] = Choose(index, i, array->element(), value, nodes[i]);
  }

  Node WindowStart(const Op& op, const Value* window) {
    const Dims& dims = op.operands[0]->dims();
    const auto starts = std::span(op.operands).last(dims.size());
    // An access to a port clamps by itself.
    if (dims.size() == 1 && starts[0]->element() == ElementType::kS32 && !IsSmall(op.operands[0])) {
      return All(starts[0])[0];
    }
    const Dims strides = RowMajorStrides(dims);
    std::optional<Node> offset;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] == window->dims()[i]) continue;
      const ElementType type = starts[i]->element();
      Node start = ops_.Apply(ScalarOp::kMaximum, type, All(starts[i])[0], ops_.Constant(0, type));
      start = ops_.Apply(ScalarOp::kMinimum, type, start,
                         ops_.Constant(dims[i] - window->dims()[i], type));
      start = Apply(ScalarOp::kMultiply, ops_.Convert(start, type, ElementType::kS32), strides[i]);
      offset = offset ? lanes_.Compute(ScalarOp::kAdd, Lane::kS32, *offset, start) : start;
    }
    return offset.value_or(Integer(0));
  }

  void AddDynamicWindow(const Op& op) {
    const Value* array = op.operands[0];
    const Value* window = op.kind == kDynamicSlice ? op.result() : op.operands[1];
    const Axes axes = MakeAxes(window->dims(), RowMajorStrides(array->dims()));
    const Node start = WindowStart(op, window);
    if (op.kind == kDynamicSlice) {
      Define(window, [&](int64_t i) { return Read(array, InWindow(start, axes, i)); });
      return;
    }
    const Nodes update = All(window);
    StartUpdate(op);
    for (int64_t i = 0; i < std::ssize(update); ++i)
      Update(op.result(), InWindow(start, axes, i), update[i]);
  }

  void AddTakeOrPut(const Op& op) {
    if (op.operands[1]->element() != ElementType::kS32 || op.Int(Attr::kDimension) > 0)
      throw Unsuited();
    const Axes axes = MakeAxes(op.Ints(Attr::kSliceSizes), op.Ints(Attr::kStrides));
    const int64_t size = PositionCount(axes);
    const Nodes starts = All(op.operands[1]);
    const auto place = [&](int64_t i) {
      const Node start = starts[i / size];
      return InWindow(op.kind == kPut ? Apply(ScalarOp::kMaximum, start, 0) : start, axes,
                      i % size);
    };
    if (op.kind == kTake) {
      Define(op.result(), [&](int64_t i) { return Read(op.operands[0], place(i)); });
      return;
    }
    const Nodes updates = All(op.operands[2]);
    const Region& combiner = op.regions[0];
    StartUpdate(op);
    for (int64_t i = 0; i < std::ssize(updates); ++i) {
      const Element index = place(i);
      const Node old = Read(op.result(), index);
      nodes_[combiner.arguments[0]] = {old};
      nodes_[combiner.arguments[1]] = {updates[i]};
      AddNested(combiner);
      const Node is_skipped = Apply(ScalarOp::kLess, starts[i / size], 0);
      Update(op.result(), index,
             ops_.Select(is_skipped, op.result()->element(), old, All(combiner.results[0])[0]));
    }
  }

  void AddNested(const Region& region) {
    ++depth_;
    for (const Op* op : region.ops) Add(*op);
    --depth_;
  }

  // No op here has an effect or can fail, so every branch is computed.
  void AddCase(const Op& op) {
    const Node index = All(op.operands[0])[0];
    for (const Region& branch : op.regions) AddNested(branch);
    for (size_t r = 0; r < op.results.size(); ++r) {
      Define(op.results[r], [&](int64_t i) {
        Node chosen = All(op.regions.back().results[r])[i];
        for (int64_t b = 0; b + 1 < std::ssize(op.regions); ++b) {
          chosen =
              Choose(index, b, op.results[r]->element(), All(op.regions[b].results[r])[i], chosen);
        }
        return chosen;
      });
    }
  }

  // Only a loop whose rounds follow from constants, and are few.
  void AddUnrolled(const Op& loop) {
    for (Values carried = loop.operands;; carried = loop.regions[1].results) {
      std::vector<Nodes> state;
      for (const Value* value : carried) state.push_back(All(value));
      for (const Values* values :
           {&loop.regions[0].arguments, &loop.regions[1].arguments, &loop.results}) {
        for (size_t i = 0; i < state.size(); ++i) nodes_[(*values)[i]] = state[i];
      }
      AddNested(loop.regions[0]);
      const std::optional<uint64_t> goes_on =
          lanes_.ConstantBits(All(loop.regions[0].results[0])[0]);
      if (goes_on == 0) return;
      for (const Op* op : loop.regions[1].ops) unrolled_work_ += WorkOf(*op).value_or(0);
      if (!goes_on || ++unrolled_work_ > kMostUnrolledWork) throw Unsuited();
      AddNested(loop.regions[1]);
    }
  }

  // As in the kernels, a column is folded downwards.
  void AddFold(const Op& op) {
    const auto fold = static_cast<ScalarOp>(op.Int(Attr::kScalarOp));
    const int64_t length = op.Ints(Attr::kDimensions)[1];
    const int64_t inner = op.Ints(Attr::kDimensions)[2];
    const Nodes& terms = All(op.operands[0]);
    Define(op.result(), [&](int64_t at) {
      const auto first = std::span(terms).subspan(at / inner * length * inner + at % inner);
      if (inner == 1) return FoldRow(lanes_, op, first.first(length));
      Node sum = first[0];
      for (int64_t i = 1; i < length; ++i)
        sum = lanes_.Compute(fold, LaneOf(op.result()->element()), sum, first[i * inner]);
      return sum;
    });
  }

  void AddPieces(const Op& op) {
    const Type& type = op.result()->type;
    const std::vector<Mask> masks = MasksOfOperands(op);
    Nodes nodes(type.count());
    for (size_t piece = masks.size(); piece-- > 0;) {
      const View place = Restrict(View::Dense(0, type), type.dims, masks[piece]).value();
      const Nodes& own = All(op.operands[piece]);
      for (int64_t i = 0; i < PositionCount(place.axes); ++i)
        nodes.at(place.address.offset + OffsetOf(place.axes, i)) = own[i % own.size()];
    }
    nodes_[op.result()] = std::move(nodes);
  }

  Node ElementOfResult(const Op& op, int64_t i) {
    const Type& type = op.result()->type;
    if (op.kind == kConstant)
      return ops_.Constant(op.attrs[Attr::kValue].AsLiteral().Bits(i), type.element);
    if (op.kind == kIota) {
      const int64_t along = op.Int(Attr::kIotaDimension);
      const int64_t index = i / RowMajorStrides(type.dims)[along] % type.dims[along];
      return ops_.Constant(BitsOfInteger(index, type.element), type.element);
    }
    Nodes operands;
    for (const Value* operand : op.operands)
      operands.push_back(All(operand)[operand->type.count() == 1 ? 0 : i]);
    return EmitElementwise(lanes_, op, operands);
  }

  void Add(const Op& op) {
    switch (op.kind) {
      case kDynamicSlice:
      case kDynamicUpdateSlice: return AddDynamicWindow(op);
      case kTake:
      case kPut: return AddTakeOrPut(op);
      case kCase: return AddCase(op);
      case kWhile: return AddUnrolled(op);
      case kFold: return AddFold(op);
      case kPad:
      case kConcatenate: return AddPieces(op);
      case kBarrier:
        for (size_t i = 0; i < op.results.size(); ++i) nodes_[op.results[i]] = All(op.operands[i]);
        return;
      default: break;
    }
    if (!MakesView(op)) {
      Define(op.result(), [&](int64_t i) { return ElementOfResult(op, i); });
      return;
    }
    const View view = ApplyToView(op, View::Dense(0, op.operands[0]->type)).value();
    Define(op.result(), [&](int64_t i) {
      return Read(op.operands[0], {Integer(view.address.offset + OffsetOf(view.axes, i))});
    });
  }

  const Region& region_;
  Values ports_;  // the value that each array holds by now
  int64_t writable_;
  LaneBuilder lanes_;
  ElementOps ops_{lanes_};
  std::unordered_map<const Value*, Nodes> nodes_;
  int depth_ = 0;
  int64_t choices_ = 0;
  int64_t unrolled_work_ = 0;
};

}  // namespace

std::optional<ScalarLoop> AsScalarLoop(const Op& loop, Values& captured) {
  if (!IsWorthTakingApart(loop)) return std::nullopt;
  captured = CapturedValues(loop);
  std::erase_if(captured,
                [](const Value* value) { return IsSmall(value) && SplatOf(value) != nullptr; });
  ScalarLoop scalar;
  for (const Values& values : {loop.operands, captured}) {
    for (const Value* value : values) {
      if (value->type.bytes() == 0 || value->type.count() > std::numeric_limits<int32_t>::max() ||
          std::ssize(values) > kMostPorts)
        return std::nullopt;
      scalar.arrays.push_back({PackingOf(value->element()), value->type.count()});
    }
  }
  try {
    scalar.condition = RegionWriter(loop.regions[0], captured, true).Write();
    scalar.body = RegionWriter(loop.regions[1], captured, false).Write();
  } catch (const RegionWriter::Unsuited&) {
    return std::nullopt;
  }
  return scalar;
}

}  // namespace softtpu
