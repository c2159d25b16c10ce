#include "plan/verify_plan.h"

#include <algorithm>
#include <map>
#include <set>

namespace softtpu::plan {
namespace {

// An array that a step walks.
struct Walked {
  const Address* address;
  std::vector<const Axes*> axes;
  bool is_written = false;
};

// A loop's inputs and outputs, or a product's operands: the order of a strip's ports.
std::vector<Walked> ArraysOf(const Step& step) {
  std::vector<Walked> arrays;
  const auto add_operand = [&](const Address& address, const MatrixProduct::Side& side) {
    arrays.push_back({&address, {&side.batch, &side.free, &side.contracted}});
  };
  if (const auto* loop = std::get_if<Loop>(&step.action)) {
    for (size_t i = 0; i < loop->inputs.size(); ++i)
      arrays.push_back({&loop->inputs[i], {&loop->loop.inputs.at(i).axes}});
    for (size_t i = 0; i < loop->outputs.size(); ++i)
      arrays.push_back({&loop->outputs[i], {&loop->loop.outputs.at(i).axes}, true});
  } else if (const auto* matmul = std::get_if<Matmul>(&step.action)) {
    add_operand(matmul->left, matmul->product.left);
    add_operand(matmul->right, matmul->product.right);
  } else if (const auto* transpose = std::get_if<Transpose>(&step.action)) {
    arrays.push_back({&transpose->from, {&transpose->axes}});
  }
  return arrays;
}

// Whether a walk from the address stays within so many bytes.
bool StaysWithin(const Address& address, const std::vector<const Axes*>& walks, int64_t bytes) {
  int64_t lowest = address.offset;
  int64_t highest = address.offset;
  const auto extend = [&](int64_t reach) { (reach < 0 ? lowest : highest) += reach; };
  for (const Axes* axes : walks) {
    if (PositionCount(*axes) == 0) return true;
    for (const Axis& axis : *axes) extend((axis.size - 1) * axis.stride);
  }
  for (const DynamicOffset& part : address.dynamic) extend(part.limit * part.stride);
  return lowest >= 0 && (highest + 1) * address.element_bytes <= bytes;
}

bool Writes(const Step& step, Slot slot) {
  return std::ranges::count(step.results, slot, &Result::slot) > 0;
}

class PlanVerifier {
 public:
  PlanVerifier(const Plan& plan, Releases releases)
      : plan_(plan),
        releases_(releases),
        states_(plan.slot_count, State::kAbsent),
        bytes_(plan.slot_count, -1) {}

  void Run() && {
    FindWritten(plan_.main);
    const Values& parameters = plan_.source.main.arguments;
    for (Slot i = 0; i < std::ssize(parameters); ++i) Write(i, parameters[i]->type.bytes());
    for (const auto& [slot, literal] : plan_.constants) Write(slot, std::ssize(literal.bytes()));
    Visit(plan_.main);
    step_ = nullptr;
    for (const Slot slot : plan_.results) Read(slot);
    Release(plan_.results);
    for (const auto& [slot, literal] : plan_.constants) Release({slot});
    for (Slot slot = 0; releases_ == Releases::kPlaced && slot < plan_.slot_count; ++slot)
      Require(states_[slot] != State::kAlive, "nothing releases", slot);
  }

 private:
  // No step ever writes an absent slot. It stands for an array that the run does without.
  enum class State : uint8_t { kAbsent, kEmpty, kAlive };

  void Require(bool holds, std::string_view fault, Slot slot) const {
    if (holds) return;
    const bool has_op = step_ != nullptr && step_->op != nullptr;
    throw InvalidArgument("{} slot {}{}", fault, slot,
                          has_op ? ", at " + Describe(*step_->op) : "");
  }

  State& StateOf(Slot slot) {
    Require(slot >= 0 && slot < plan_.slot_count, "the frame has no", slot);
    return states_[slot];
  }
  void Read(Slot slot) { Require(StateOf(slot) != State::kEmpty, "a step reads the empty", slot); }
  void Write(Slot slot, int64_t bytes) {
    StateOf(slot) = State::kAlive;
    bytes_[slot] = bytes;
  }
  void Release(const std::vector<Slot>& slots) {
    for (const Slot slot : slots) {
      if (StateOf(slot) == State::kAlive) states_[slot] = State::kEmpty;
    }
  }

  void FindWritten(const Block& block) {
    for (const Step& step : block.steps) {
      for (const Result& result : step.results) StateOf(result.slot) = State::kEmpty;
      if (const auto* loop = std::get_if<While>(&step.action)) {
        FindWritten(loop->condition);
        FindWritten(loop->body);
      } else if (const auto* choice = std::get_if<Case>(&step.action)) {
        for (const Block& branch : choice->branches) FindWritten(branch);
      }
    }
  }

  // Later passes see only `reads`, so they would free or move anything else too early.
  void RequireDeclared(const Step& step, const Address& address) const {
    const auto is_read = [&](Slot slot) { return std::ranges::count(step.reads, slot) > 0; };
    for (const DynamicOffset& part : address.dynamic)
      Require(is_read(part.index), "a step does not declare its index in", part.index);
    Require(address.slot == kNoSlot || is_read(address.slot) || Writes(step, address.slot),
            "a step does not declare its use of", address.slot);
  }

  // A step that fills its last vector may write to the end of a cache line, and read a line more.
  void CheckArrays(const Step& step, bool fills_vectors = false) {
    constexpr int64_t kCacheLine = 64;
    if (std::holds_alternative<Loop>(step.action) ||
        std::holds_alternative<ScalarLoop>(step.action)) {
      const bool is_own = step.loop_number >= 0 && step.loop_number < plan_.loop_count &&
                          loop_numbers_.insert(step.loop_number).second;
      if (!is_own)
        throw InvalidArgument("a loop has no number of its own, under which to keep its code");
    }
    for (const auto& [address, axes, is_written] : ArraysOf(step)) {
      RequireDeclared(step, *address);
      if (address->slot == kNoSlot || bytes_[address->slot] < 0) continue;
      int64_t bytes = bytes_[address->slot];
      if (fills_vectors) bytes = is_written ? RoundUp(bytes, kCacheLine) : bytes + kCacheLine;
      Require(StaysWithin(*address, axes, bytes), "a step reaches outside", address->slot);
    }
  }

  void CheckStrips(const Step& step, const Strips& strips) {
    for (size_t i = 0; i < strips.steps.size(); ++i) {
      const std::vector<Walked> arrays = ArraysOf(strips.steps[i]);
      for (size_t j = 0; j < arrays.size(); ++j) {
        const Strips::Port& port = strips.ports.at(i).at(j);
        const Slot slot = port.address.slot;
        std::vector<const Axes*> axes = arrays[j].axes;
        if (port.scratch >= 0) {
          Require(StaysWithin(port.address, axes, strips.scratch_bytes - port.scratch),
                  "a strip reaches outside its scratch for", slot);
          continue;
        }
        RequireDeclared(step, port.address);
        if (slot == kNoSlot || bytes_[slot] < 0) continue;
        axes.push_back(&port.across);
        Require(StaysWithin(port.address, axes, bytes_[slot]), "a strip reaches outside", slot);
      }
    }
  }

  void CheckTightLoop(const TightLoop& loop) {
    std::map<Slot, int64_t> cell_bytes;
    for (const TightLoop::Cell& cell : loop.cells) {
      if (cell.is_carried) Read(cell.slots.at(0));
      for (const Slot slot : cell.slots) {
        StateOf(slot);
        Require(cell_bytes.try_emplace(slot, cell.bytes).second, "two cells hold", slot);
        bytes_[slot] = cell.bytes;
      }
    }
    const auto read = [&](Slot slot) {
      if (!cell_bytes.contains(slot)) Read(slot);
    };
    for (const Step& step : loop.steps) {
      for (const Slot slot : step.reads) read(slot);
      for (const Result& result : step.results) {
        Require(cell_bytes.contains(result.slot) && cell_bytes[result.slot] >= result.bytes,
                "no cell has room for", result.slot);
      }
      if (const auto* copy = std::get_if<Copy>(&step.action)) {
        read(copy->from);
        Require(cell_bytes.contains(copy->to) &&
                    (bytes_[copy->from] < 0 || bytes_[copy->from] >= bytes_[copy->to]),
                "a copy does not fit", copy->to);
      } else if (const auto* jump = std::get_if<Jump>(&step.action)) {
        if (jump->selector != kNoSlot) read(jump->selector);
        Require(!jump->targets.empty() && std::ranges::max(jump->targets) <= loop.steps.size(),
                "a jump leaves its loop, by", jump->selector);
      } else {
        CheckArrays(step, true);
      }
    }
  }

  void VisitMove(const Move& move) {
    Dims sizes;
    for (const Move::Pair& pair : move.pairs) {
      Read(pair.from);
      sizes.push_back(bytes_[pair.from]);
      if (pair.is_last_use) Release({pair.from});
    }
    for (size_t i = 0; i < sizes.size(); ++i) Write(move.pairs[i].to, sizes[i]);
  }

  void RequireSameSlots(const std::vector<State>& expected, std::string_view fault) const {
    const auto [own, other] = std::ranges::mismatch(states_, expected);
    Require(releases_ == Releases::kNotYet || own == states_.end(), fault,
            static_cast<Slot>(own - states_.begin()));
  }

  void VisitWhile(const Step& step, const While& loop) {
    const std::vector<State> before = states_;
    Visit(loop.condition);
    Read(loop.predicate);
    Visit(loop.body);
    // The predicate stays until the next iteration overwrites it.
    if (before[loop.predicate] == State::kEmpty) Release({loop.predicate});
    step_ = &step;
    RequireSameSlots(before, "an iteration of a loop frees or leaks");
    states_ = before;
  }

  void VisitCase(const Step& step, const Case& choice) {
    const std::vector<State> before = states_;
    std::vector<State> after;
    for (const Block& branch : choice.branches) {
      states_ = before;
      Visit(branch);
      step_ = &step;
      for (const Result& result : step.results) Read(result.slot);
      if (!after.empty()) RequireSameSlots(after, "only some branches release");
      after = states_;
    }
  }

  void VisitWork(const Step& step) {
    for (const Result& result : step.results) {
      Write(result.slot, result.bytes);
      for (const Slot slot : result.reusable) {
        Require(releases_ == Releases::kNotYet || std::ranges::count(step.released, slot) > 0,
                "a result may overwrite the live", slot);
      }
    }
    if (const auto* claim = std::get_if<Claim>(&step.action)) {
      Write(claim->to, bytes_[claim->from]);
      Require(!claim->is_last_use || std::ranges::count(step.released, claim->from) > 0,
              "an update in place takes the live", claim->from);
    } else if (const auto* strips = std::get_if<Strips>(&step.action)) {
      CheckStrips(step, *strips);
    } else if (const auto* tight = std::get_if<TightLoop>(&step.action)) {
      CheckTightLoop(*tight);
    } else {
      CheckArrays(step);
    }
  }

  void Visit(const Block& block) {
    Release(block.released_on_entry);
    for (const Step& step : block.steps) {
      step_ = &step;
      for (const Slot slot : step.reads) Read(slot);
      if (const auto* move = std::get_if<Move>(&step.action))
        VisitMove(*move);
      else if (const auto* loop = std::get_if<While>(&step.action))
        VisitWhile(step, *loop);
      else if (const auto* choice = std::get_if<Case>(&step.action))
        VisitCase(step, *choice);
      else
        VisitWork(step);
      Release(step.released);
    }
  }

  const Plan& plan_;
  const Releases releases_;
  std::vector<State> states_;
  Dims bytes_;  // by slot; -1 where a step brings its own memory
  std::set<int32_t> loop_numbers_;
  const Step* step_ = nullptr;
};

}  // namespace

void Verify(const Plan& plan, Releases releases) {
  PlanVerifier(plan, releases).Run();
  // A kernel's plan has been through all the passes.
  for (const Plan& kernel : plan.kernels) Verify(kernel, Releases::kPlaced);
}

}  // namespace softtpu::plan
