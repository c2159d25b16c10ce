#include "compiler/host/tight_loops.h"

#include <algorithm>
#include <unordered_map>

namespace softtpu {
namespace {

using plan::Slot;
using plan::Step;

constexpr int64_t kMostBytes = 32 << 10;  // of an array that is made or copied
constexpr int64_t kMostBytesInAll = 512 << 10;
// Copying more than this for each step would cost what the steps save.
constexpr int64_t kMostCopiedForAStep = 1024;
constexpr int64_t kLanes = 8;

template <class... Actions>
bool IsOneOf(const Step& step) {
  return (std::holds_alternative<Actions>(step.action) || ...);
}

// A store of a whole vector is quicker to load again than its pieces. Storage comes in whole lines
// of the cache, so it has room.
void FillLastVector(LaneLoop& loop) {
  const auto is_even = [](const auto& port) {
    return port.axes.size() == 1 && (port.axes[0].stride == 0 || IsDense(port.axes));
  };
  if (loop.folded > 0 || loop.count == 0 || !std::ranges::all_of(loop.inputs, is_even)) return;
  const int64_t count = RoundUp(loop.count, kLanes);
  for (LaneLoop::Input& input : loop.inputs)
    input.axes = {{count, loop.count > 1 ? input.axes[0].stride : 0}};
  for (LaneLoop::Output& output : loop.outputs) output.axes = {{count, 1}};
  loop.count = count;
}

// Gives each slot of a loop a cell, and lists its steps. It changes the loop only in Finish.
class Tightener {
 public:
  struct Unsuited : std::exception {};

  Tightener(const Dims& bytes, Slot first_free) : bytes_(bytes), next_slot_(first_free) {}

  void Plan(plan::While& loop) {
    for (const Slot slot : loop.carried) {
      Occupy(cells_.size(), slot);
      cells_.back().is_carried = true;
    }
    AddLoop(loop);
    if (copied_ > kMostCopiedForAStep * std::ssize(entries_)) throw Unsuited();
  }

  plan::TightLoop Finish(int& slot_count) {
    plan::TightLoop tight = {std::move(cells_), {}};
    for (Entry& entry : entries_) {
      Step& step = entry.kept == nullptr
                       ? tight.steps.emplace_back(std::move(entry.made), std::vector<Slot>(),
                                                  std::vector<plan::Result>(), nullptr)
                       : tight.steps.emplace_back(std::move(*entry.kept));
      // A cell is written without being claimed, so a packed copy of it would go stale.
      auto* matmul = std::get_if<plan::Matmul>(&step.action);
      if (matmul != nullptr && cell_of_.contains(matmul->right.slot))
        matmul->product.kernel = ChooseProductKernel(matmul->product, ProductContext::kPlain);
      if (plan::SelfContainedLoop(step) != nullptr)
        FillLastVector(std::get<plan::Loop>(step.action).loop);
    }
    slot_count = next_slot_;
    return tight;
  }

 private:
  struct Entry {
    Step* kept = nullptr;
    plan::Action made{};
  };

  int64_t BytesOf(Slot slot) const { return bytes_[slot] >= 0 ? bytes_[slot] : throw Unsuited(); }
  bool Holds(Slot slot) const {
    const auto found = cell_of_.find(slot);
    return found != cell_of_.end() && holders_[found->second] == slot;
  }

  // The cell may be the next to be made.
  void Occupy(size_t cell, Slot slot, Slot like = plan::kNoSlot) {
    if (cell == cells_.size()) {
      cells_.push_back({BytesOf(like == plan::kNoSlot ? slot : like), {}});
      holders_.emplace_back();
      pins_.emplace_back();
    }
    cells_[cell].slots.push_back(slot);
    holders_[cell] = slot;
    cell_of_[slot] = cell;
  }
  void Place(Slot slot, Slot like) {
    const int64_t bytes = BytesOf(like);
    size_t cell = 0;
    while (cell < cells_.size() &&
           (holders_[cell] != plan::kNoSlot || pins_[cell] > 0 || cells_[cell].bytes != bytes))
      ++cell;
    if (cell == cells_.size() && (bytes > kMostBytes || (made_ += bytes + 64) > kMostBytesInAll))
      throw Unsuited();
    Occupy(cell, slot, like);
  }
  void Release(const std::vector<Slot>& slots) {
    for (const Slot slot : slots) {
      if (Holds(slot)) holders_[cell_of_[slot]] = plan::kNoSlot;
    }
  }

  void AddCopy(Slot from, Slot to, int64_t bytes) {
    if (bytes > kMostBytes) throw Unsuited();
    copied_ += bytes;
    entries_.push_back({.made = plan::Copy{from, to}});
  }
  size_t AddJump(plan::Jump jump) {
    entries_.push_back({.made = std::move(jump)});
    return entries_.size() - 1;
  }
  void LandHere(size_t jump, size_t target) {
    std::get<plan::Jump>(entries_[jump].made).targets[target] = entries_.size();
  }

  void AddClaim(Slot from, Slot to, bool is_last_use) {
    if (is_last_use && Holds(from)) return Occupy(cell_of_[from], to);
    Place(to, from);
    AddCopy(from, to, BytesOf(from));
  }

  // A slot that has no cell yet starts a loop, or is a large result of a first branch.
  void AddMove(const plan::Move& move) {
    std::vector<plan::Move::Pair> copies;
    std::vector<Slot> dying;
    for (const plan::Move::Pair& pair : move.pairs) {
      if (!cell_of_.contains(pair.to)) {
        AddClaim(pair.from, pair.to, pair.is_last_use);
      } else if (!cell_of_.contains(pair.from) || cell_of_[pair.from] != cell_of_[pair.to]) {
        copies.push_back(pair);
      }
      if (pair.is_last_use) dying.push_back(pair.from);
    }
    for (plan::Move::Pair& pair : copies) {
      const auto overwrites = [&](const plan::Move::Pair& other) {
        return cell_of_[other.to] == cell_of_[pair.from];
      };
      if (!cell_of_.contains(pair.from) || std::none_of(copies.data(), &pair, overwrites)) continue;
      Place(dying.emplace_back(next_slot_++), pair.to);
      AddCopy(pair.from, dying.back(), BytesOf(pair.to));
      pair.from = dying.back();
    }
    for (const plan::Move::Pair& pair : copies) AddCopy(pair.from, pair.to, BytesOf(pair.to));
    Release(dying);
    for (const plan::Move::Pair& pair : move.pairs) holders_[cell_of_[pair.to]] = pair.to;
  }

  void AddLoop(plan::While& loop) {
    for (const Slot slot : loop.carried) ++pins_[cell_of_.at(slot)];
    const size_t head = entries_.size();
    AddBlock(loop.condition);
    const size_t test = AddJump({{0, entries_.size() + 1}, loop.predicate, true});
    AddBlock(loop.body);
    AddJump({{head}});
    LandHere(test, 0);
    for (const Slot slot : loop.carried) --pins_[cell_of_.at(slot)];
  }

  void AddCase(const Step& step, plan::Case& choice) {
    for (const plan::Result& result : step.results) {
      if (BytesOf(result.slot) <= kMostBytes) Place(result.slot, result.slot);
    }
    const size_t fork = AddJump({std::vector<size_t>(choice.branches.size()), choice.index});
    std::vector<Slot> before = holders_;
    std::vector<size_t> ends;
    for (size_t i = 0; i < choice.branches.size(); ++i) {
      LandHere(fork, i);
      AddBlock(choice.branches[i]);
      ends.push_back(AddJump({{0}}));
      before.resize(holders_.size(), plan::kNoSlot);
      holders_ = before;
    }
    for (const size_t end : ends) LandHere(end, 0);
    for (const plan::Result& result : step.results)
      holders_[cell_of_.at(result.slot)] = result.slot;
  }

  void AddWork(Step& step) {
    using namespace plan;  // NOLINT(google-build-using-namespace)
    if (!IsOneOf<Allocate, Loop, Transpose, Matmul, Take, Put, ArgSort, Scan, Fft, Factor,
                 ScalarLoop>(step))
      throw Unsuited();
    for (const Result& result : step.results) {
      const auto reused = std::ranges::find_if(
          result.reusable, [&](Slot slot) { return Holds(slot) && bytes_[slot] == result.bytes; });
      reused != result.reusable.end() ? Occupy(cell_of_[*reused], result.slot)
                                      : Place(result.slot, result.slot);
    }
    if (!IsOneOf<Allocate>(step)) entries_.push_back({&step});
  }

  void AddBlock(plan::Block& block) {
    Release(block.released_on_entry);
    for (Step& step : block.steps) {
      if (auto* loop = std::get_if<plan::While>(&step.action)) {
        AddLoop(*loop);
      } else if (auto* choice = std::get_if<plan::Case>(&step.action)) {
        AddCase(step, *choice);
      } else if (const auto* move = std::get_if<plan::Move>(&step.action)) {
        AddMove(*move);
      } else if (const auto* claim = std::get_if<plan::Claim>(&step.action)) {
        AddClaim(claim->from, claim->to, claim->is_last_use);
        if (claim->is_last_use) Release({claim->from});
      } else {
        AddWork(step);
      }
      Release(step.released);
    }
  }

  const Dims& bytes_;
  Slot next_slot_;
  std::vector<plan::TightLoop::Cell> cells_;
  std::vector<Slot> holders_;  // by cell: the slot that is alive in it, if any
  std::vector<int> pins_;      // by cell: the loops around that carry it
  std::unordered_map<Slot, size_t> cell_of_;
  std::vector<Entry> entries_;
  int64_t made_ = 0;
  int64_t copied_ = 0;
};

// Leaves -1 where a step brings its own memory.
void FindBytes(const plan::Block& block, Dims& bytes) {
  for (const Step& step : block.steps) {
    for (const plan::Result& result : step.results) bytes[result.slot] = result.bytes;
    if (const auto* claim = std::get_if<plan::Claim>(&step.action)) {
      bytes[claim->to] = bytes[claim->from];
    } else if (const auto* move = std::get_if<plan::Move>(&step.action)) {
      for (const plan::Move::Pair& pair : move->pairs)
        bytes[pair.to] = std::max(bytes[pair.to], bytes[pair.from]);
    } else if (const auto* loop = std::get_if<plan::While>(&step.action)) {
      FindBytes(loop->condition, bytes);
      FindBytes(loop->body, bytes);
    } else if (const auto* choice = std::get_if<plan::Case>(&step.action)) {
      for (const plan::Block& branch : choice->branches) FindBytes(branch, bytes);
    }
  }
}

void Tighten(plan::Block& block, const Dims& bytes, int& slot_count) {
  for (Step& step : block.steps) {
    if (auto* choice = std::get_if<plan::Case>(&step.action)) {
      for (plan::Block& branch : choice->branches) Tighten(branch, bytes, slot_count);
    }
    auto* loop = std::get_if<plan::While>(&step.action);
    if (loop == nullptr) continue;
    try {
      Tightener tightener(bytes, slot_count);
      tightener.Plan(*loop);
      plan::TightLoop tight = tightener.Finish(slot_count);
      step.action = std::move(tight);
    } catch (const Tightener::Unsuited&) {
      Tighten(loop->condition, bytes, slot_count);
      Tighten(loop->body, bytes, slot_count);
    }
  }
}

}  // namespace

void TightenLoops(plan::Plan& plan) {
  Dims bytes(plan.slot_count, -1);
  for (size_t i = 0; i < plan.source.main.arguments.size(); ++i)
    bytes[i] = plan.source.main.arguments[i]->type.bytes();
  for (const auto& [slot, literal] : plan.constants) bytes[slot] = std::ssize(literal.bytes());
  FindBytes(plan.main, bytes);
  Tighten(plan.main, bytes, plan.slot_count);
}

}  // namespace softtpu
