// Runs a TightLoop, whose memory stays where it is.

#include <cstring>

#include "kernels/lane_loop.h"
#include "kernels/scratch.h"
#include "runtime/exec/frame.h"

namespace softtpu {

class TightRun {
 public:
  TightRun(Frame& frame, const plan::TightLoop& loop) : frame_(frame) {
    size_t ports = 0;
    size_t most_outputs = 0;
    for (const plan::Step& step : loop.steps) {
      const auto* lanes = std::get_if<plan::Loop>(&step.action);
      if (lanes == nullptr) continue;
      ports += lanes->inputs.size() + 2 * lanes->outputs.size();
      if (lanes->loop.folded > 0) most_outputs = std::max(most_outputs, lanes->outputs.size());
    }
    ports_.reserve(ports);
    if (most_outputs > 0) lanes_.Reserve(most_outputs * kLaneBytes);
    instructions_.reserve(loop.steps.size());
    for (const plan::Step& step : loop.steps) Add(step);
  }

  // Returns where to go on, or nothing if the loop has ended.
  std::optional<size_t> From(size_t position) {
    for (int64_t spent = 0; position < instructions_.size();) {
      Instruction& next = instructions_[position++];
      spent += next.cost;
      if (next.kind == Kind::kLoop) {
        RunLoop(next);
      } else if (next.kind == Kind::kCopy) {
        std::memcpy(next.to, next.from, next.count);
      } else if (next.kind == Kind::kJump) {
        position = TargetOf(next);
        if (spent > kBudget) return position;
      } else if (!RunOther(*next.step)) {
        return position - 1;
      }
    }
    return std::nullopt;
  }

 private:
  // Costs are in about 10 ns.
  static constexpr int64_t kBudget = 50'000;
  static constexpr int64_t kMostInOneCall = 512;
  static constexpr int64_t kLaneBytes = kMostInOneCall * 8 + kernels::kReadSlack;

  enum class Kind : uint8_t { kLoop, kCopy, kJump, kOther };

  // A port whose address moves with an index.
  struct Moving {
    char** port;
    char* base;
    const char* index;
    int64_t limit;
    int64_t stride;
    bool is_wide;
    bool adds;  // to what an earlier index has made of it
  };

  struct Instruction {
    const plan::Step* step;
    Kind kind = Kind::kOther;
    bool folds = false;
    int64_t cost = 1;
    int64_t count = 0;
    LaneLoop::Code code = nullptr;  // once it can be called as it is
    char** inputs = nullptr;        // followed by the outputs
    char** written = nullptr;       // the outputs, with lanes in place of those that are folded
    size_t first_moving = 0;
    size_t end_moving = 0;
    char* to = nullptr;
    const char* from = nullptr;
  };

  char* Data(plan::Slot slot) const { return frame_.slots_[slot].data(); }

  void AddPort(const plan::Address& address) {
    char* base = frame_.Resolve({address.slot, address.element_bytes, address.offset});
    ports_.push_back(base);
    const int64_t bytes = address.slot == plan::kNoSlot ? 1 : address.element_bytes;
    for (const plan::DynamicOffset& part : address.dynamic) {
      moving_.push_back({&ports_.back(), base, Data(part.index), part.limit, part.stride * bytes,
                         part.wide, &part != address.dynamic.data()});
    }
  }

  void AddLoop(const plan::Loop& loop, Instruction& added) {
    added.kind = Kind::kLoop;
    added.count = loop.loop.count;
    added.folds = loop.loop.folded > 0;
    added.cost += added.count * std::ssize(loop.loop.program.instructions) / 512;
    added.first_moving = moving_.size();
    added.inputs = ports_.data() + ports_.size();
    for (const plan::Address& address : loop.inputs) AddPort(address);
    added.written = ports_.data() + ports_.size();
    for (const plan::Address& address : loop.outputs) AddPort(address);
    if (added.folds) {
      added.written += loop.outputs.size();
      for (size_t i = 0; i < loop.outputs.size(); ++i) {
        loop.loop.outputs[i].is_folded ? ports_.push_back(lanes_.As<char>() + i * kLaneBytes)
                                       : AddPort(loop.outputs[i]);
      }
    }
    added.end_moving = moving_.size();
  }

  void Add(const plan::Step& step) {
    Instruction& added = instructions_.emplace_back(Instruction{&step});
    if (const auto* loop = std::get_if<plan::Loop>(&step.action)) {
      AddLoop(*loop, added);
    } else if (const auto* copy = std::get_if<plan::Copy>(&step.action)) {
      added.kind = Kind::kCopy;
      added.count = frame_.slots_[copy->to].bytes();
      added.to = Data(copy->to);
      added.from = Data(copy->from);
    } else if (const auto* jump = std::get_if<plan::Jump>(&step.action)) {
      added.kind = Kind::kJump;
      if (jump->selector != plan::kNoSlot) added.from = Data(jump->selector);
    } else {
      const auto* matmul = std::get_if<plan::Matmul>(&step.action);
      added.cost =
          64 + (matmul == nullptr ? 0 : step.results[0].bytes * matmul->product.depth() / 2048);
    }
  }

  static size_t TargetOf(const Instruction& instruction) {
    const auto& jump = *std::get_if<plan::Jump>(&instruction.step->action);
    // Branches, so that the next steps need not wait for the selector.
    if (instruction.from == nullptr) return jump.targets[0];
    if (!jump.is_predicate) {
      const uint32_t index = *reinterpret_cast<const uint32_t*>(instruction.from);
      return jump.targets[std::min<size_t>(index, jump.targets.size() - 1)];
    }
    if (*instruction.from != 0) [[likely]]
      return jump.targets[1];
    return jump.targets[0];
  }

  void RunLoop(Instruction& instruction) {
    for (size_t i = instruction.first_moving; i < instruction.end_moving; ++i) {
      const Moving& moving = moving_[i];
      const int64_t index = moving.is_wide ? *reinterpret_cast<const int64_t*>(moving.index)
                                           : *reinterpret_cast<const int32_t*>(moving.index);
      *moving.port = (moving.adds ? *moving.port : moving.base) +
                     std::clamp<int64_t>(index, 0, moving.limit) * moving.stride;
    }
    if (instruction.code != nullptr) {
      instruction.code(instruction.inputs, instruction.written, 0, instruction.count);
      if (instruction.folds) Fold(instruction);
      return;
    }
    const LaneLoop& loop = std::get<plan::Loop>(instruction.step->action).loop;
    const Program& program = *frame_.program_;
    const LaneLoop::Code code =
        program.loops[instruction.step->loop_number].CodeFor(loop, program.tiering);
    kernels::RunLoop(loop, instruction.inputs, instruction.inputs + loop.inputs.size(), code);
    if (loop.count <= kMostInOneCall) instruction.code = code;
  }

  static void Fold(const Instruction& instruction) {
    const LaneLoop& loop = std::get_if<plan::Loop>(&instruction.step->action)->loop;
    const int64_t groups =
        static_cast<uint32_t>(loop.count) / static_cast<uint32_t>(loop.folded * loop.inner);
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      if (!loop.outputs[i].is_folded) continue;
      kernels::FoldLanes(loop.outputs[i], instruction.inputs[loop.inputs.size() + i],
                         instruction.written[i], groups, loop.folded, loop.inner);
    }
  }

  // Returns false if the step has more to do.
  bool RunOther(const plan::Step& step) {
    return std::visit(
        [&]<class Action>(const Action& action) {
          if constexpr (std::is_same_v<Action, ScalarLoop>) return frame_.Advance(step, action);
          if constexpr (requires { frame_.Run(step, action); }) frame_.Run(step, action);
          return true;
        },
        step.action);
  }

  Frame& frame_;
  std::vector<Instruction> instructions_;
  std::vector<char*> ports_;  // never grows past what was reserved
  std::vector<Moving> moving_;
  kernels::Scratch lanes_;
};

bool Frame::Advance(const plan::Step& step, const plan::TightLoop& loop) {
  for (size_t i = 0; !tight_position_ && i < loop.cells.size(); ++i) {
    const plan::TightLoop::Cell& cell = loop.cells[i];
    const plan::Slot first = cell.slots[0];
    cell.is_carried ? Run(step, plan::Claim{first, first, true})
                    : void(slots_[first] = NewStorage(cell.bytes));
    for (const plan::Slot slot : std::span(cell.slots).subspan(1)) slots_[slot] = slots_[first];
  }
  tight_position_ = TightRun(*this, loop).From(tight_position_.value_or(0));
  if (tight_position_) return false;
  for (const plan::TightLoop::Cell& cell : loop.cells) {
    for (const plan::Slot slot : std::span(cell.slots).subspan(cell.is_carried ? 1 : 0))
      Recycle(std::move(slots_[slot]));
  }
  return true;
}

}  // namespace softtpu
