#include "compiler/host/strips.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

namespace softtpu {
namespace {

using plan::Slot;
using plan::Step;

constexpr size_t kLongestRun = 32;

// How one of a step's arrays is walked when the step is cut into strips.
struct Cut {
  plan::Address address;
  Axes across;  // from strip to strip
  Axes within;
  Axes rest{};  // a product's other axes

  // Whether each strip stays within its own equal part of an array.
  bool StaysInItsPart(int64_t array_bytes) const {
    const int64_t count = PositionCount(across);
    const int64_t part = array_bytes / address.element_bytes / count;
    int64_t lowest = address.offset;
    int64_t highest = address.offset;
    for (const Axes* axes : {&within, &rest}) {
      for (const Axis& axis : *axes)
        (axis.stride < 0 ? lowest : highest) += (axis.size - 1) * axis.stride;
    }
    return part * count * address.element_bytes == array_bytes && address.dynamic.empty() &&
           across == Axes{{count, part}} && lowest >= 0 && highest < part;
  }
};

// In the order of plan::Strips::ports. Empty if the step cannot be cut so.
using Cuts = std::vector<Cut>;

bool AddCut(Cuts& cuts, const plan::Address& address, const Axes& axes, int64_t count,
            Axes rest = {}) {
  const int64_t positions = PositionCount(axes);
  if (positions % count != 0) return false;
  const auto split = SplitByDimension(axes, {count, positions / count});
  if (split) {
    cuts.push_back(
        {address, JoinDimensions(*split, {0}), JoinDimensions(*split, {1}), std::move(rest)});
  }
  return split.has_value();
}

bool IsBatched(const plan::Matmul& matmul) { return matmul.product.batches() > 1; }

// What a number of strips must divide; 0 for a step that is never cut.
int64_t RowsOf(const Step& step) {
  if (const auto* matmul = std::get_if<plan::Matmul>(&step.action))
    return IsBatched(*matmul) ? matmul->product.batches() : matmul->product.rows();
  const plan::Loop* loop = plan::SelfContainedLoop(step);
  if (loop == nullptr) return 0;
  return loop->loop.count / std::max<int64_t>(loop->loop.folded * loop->loop.inner, 1);
}

Cuts CutLoop(const plan::Loop& loop, int64_t count) {
  Cuts cuts;
  for (size_t i = 0; i < loop.inputs.size(); ++i) {
    if (!AddCut(cuts, loop.inputs[i], loop.loop.inputs[i].axes, count)) return {};
  }
  for (size_t i = 0; i < loop.outputs.size(); ++i) {
    if (!AddCut(cuts, loop.outputs[i], loop.loop.outputs[i].axes, count)) return {};
  }
  return cuts;
}

Cuts CutMatmul(const plan::Matmul& matmul, const plan::Result& result, int64_t count,
               const StripSizes& sizes) {
  const auto both = [](Axes a, const Axes& b) { return a.insert(a.end(), b.begin(), b.end()), a; };
  const auto& [arithmetic, left, right, kernel] = matmul.product;
  Cuts cuts;
  if (IsBatched(matmul)) {
    if (!AddCut(cuts, matmul.left, left.batch, count, both(left.free, left.contracted)) ||
        !AddCut(cuts, matmul.right, right.batch, count, both(right.free, right.contracted)))
      return {};
  } else {
    const int64_t rows = PositionCount(left.free) / count;
    if (rows < std::max<int64_t>(sizes.least_matmul_rows, 2) ||
        2 * rows < PositionCount(left.contracted) ||
        !AddCut(cuts, matmul.left, left.free, count, left.contracted))
      return {};
    cuts.push_back({matmul.right, {{count, 0}}, right.free, right.contracted});
  }
  AddCut(cuts, {result.slot, 4}, {{result.bytes / 4, 1}}, count);
  return cuts;
}

Cuts CutStep(const Step& step, int64_t count, const StripSizes& sizes) {
  if (RowsOf(step) % count != 0) return {};
  const auto* loop = std::get_if<plan::Loop>(&step.action);
  return loop != nullptr
             ? CutLoop(*loop, count)
             : CutMatmul(std::get<plan::Matmul>(step.action), step.results[0], count, sizes);
}

void Shrink(Step& step, const Cuts& cuts, int64_t count) {
  if (auto* matmul = std::get_if<plan::Matmul>(&step.action)) {
    auto& [arithmetic, left, right, kernel] = matmul->product;
    if (IsBatched(*matmul)) right.batch = cuts[1].within;
    (IsBatched(*matmul) ? left.batch : left.free) = cuts[0].within;
    return;
  }
  LaneLoop& loop = std::get<plan::Loop>(step.action).loop;
  loop.count /= count;
  auto cut = cuts.begin();
  for (LaneLoop::Input& input : loop.inputs) input.axes = cut++->within;
  for (LaneLoop::Output& output : loop.outputs) output.axes = cut++->within;
}

class Run {
 public:
  // Takes as many of the steps as it can.
  Run(std::span<Step> steps, const StripSizes& sizes) : sizes_(sizes) {
    int64_t largest = 0;
    for (const plan::Result& result : steps[0].results) largest = std::max(largest, result.bytes);
    const int64_t rows = RowsOf(steps[0]);
    if (const auto* loop = std::get_if<plan::Loop>(&steps[0].action))
      largest = std::max(largest, 4 * loop->loop.count);
    if (rows == 0 || largest < sizes.least_bytes) return;
    // Powers of two, and a few odd multiples of them.
    for (const int64_t odd : {1, 3, 5, 7, 25}) {
      for (int64_t count = odd; rows % count == 0; count *= 2) {
        if (count >= sizes.least_count && 8 * largest / count >= sizes.best_strip_bytes)
          counts_.push_back(count);
      }
    }
    size_t length = 0;
    while (length < std::min(steps.size(), kLongestRun) && Take(steps[length])) ++length;
    steps_ = steps.first(length);
    std::ranges::sort(counts_, {}, [&](int64_t count) {
      const auto bytes = static_cast<double>(std::max(largest, largest_));
      return std::pair(std::abs(std::log(bytes / count / sizes.best_strip_bytes)), count);
    });
  }

  size_t length() const { return steps_.size(); }

  Step Merge() && {
    Step merged(plan::Strips{.count = counts_[0]}, {}, {}, steps_.back().op);
    auto& strips = std::get<plan::Strips>(merged.action);
    for (const Step& step : steps_) {
      cuts_.push_back(CutStep(step, strips.count, sizes_));
      for (const Slot slot : step.released)
        made_.contains(slot) ? void(scratch_[slot]) : merged.released.push_back(slot);
    }
    std::vector<Slot> dead;
    for (size_t i = 0; i < steps_.size(); ++i) {
      Step& step = steps_[i];
      for (const Slot slot : step.reads) {
        if (!made_.contains(slot)) merged.reads.push_back(slot);
      }
      for (plan::Result& result : step.results) {
        if (scratch_.contains(result.slot)) {
          scratch_[result.slot] = Place(result.bytes / strips.count, strips.scratch_bytes);
          continue;
        }
        result.reusable.insert(result.reusable.end(), dead.begin(), dead.end());
        std::erase_if(result.reusable, [&](Slot slot) { return !MayReuse(slot, result.bytes); });
        merged.results.push_back(result);
      }
      std::vector<plan::Strips::Port> ports;
      for (const Cut& cut : cuts_[i]) {
        const auto place = scratch_.find(cut.address.slot);
        ports.push_back({cut.address, cut.across, place != scratch_.end() ? place->second : -1});
      }
      for (const Slot slot : step.released) {
        made_.contains(slot) ? void(free_.emplace(made_[slot] / strips.count, scratch_[slot]))
                             : dead.push_back(slot);
      }
      Shrink(step, cuts_[i], strips.count);
      strips.ports.push_back(std::move(ports));
      strips.steps.push_back(std::move(step));
    }
    return merged;
  }

 private:
  bool Take(const Step& step) {
    const auto is_made = [&](Slot slot) { return made_.contains(slot); };
    if (RowsOf(step) == 0 || (!made_.empty() && std::ranges::none_of(step.reads, is_made)))
      return false;
    int64_t largest = largest_;
    for (const plan::Result& result : step.results) largest = std::max(largest, result.bytes);
    std::vector<int64_t> counts = counts_;
    std::erase_if(counts, [&](int64_t count) {
      const Cuts cuts = CutStep(step, count, sizes_);
      return cuts.empty() || largest / count > sizes_.most_strip_bytes ||
             std::ranges::any_of(cuts, [&](const Cut& cut) {
               return std::ranges::any_of(cut.address.dynamic, is_made,
                                          &plan::DynamicOffset::index) ||
                      (is_made(cut.address.slot) && !cut.StaysInItsPart(made_[cut.address.slot]));
             });
    });
    if (counts.empty()) return false;
    counts_ = std::move(counts);
    largest_ = largest;
    for (const plan::Result& result : step.results) made_[result.slot] = result.bytes;
    return true;
  }

  int64_t Place(int64_t bytes, int64_t& end) {
    if (const auto spare = free_.find(bytes); spare != free_.end())
      return free_.extract(spare).mapped();
    // The gap keeps arrays off the same cache sets.
    return std::exchange(end, end + RoundUp(bytes, 64) + 192);
  }

  // No strip may overwrite what another has yet to read.
  bool MayReuse(Slot slot, int64_t bytes) const {
    bool is_read = false;
    for (const Cuts& cuts : cuts_) {
      for (const Cut& cut : cuts) {
        if (Contains(cut.address.dynamic, slot)) return false;
        if (cut.address.slot != slot) continue;
        if (!cut.StaysInItsPart(bytes)) return false;
        is_read = true;
      }
    }
    return is_read && !made_.contains(slot);
  }

  static bool Contains(const std::vector<plan::DynamicOffset>& offsets, Slot slot) {
    return std::ranges::count(offsets, slot, &plan::DynamicOffset::index) > 0;
  }

  const StripSizes& sizes_;
  std::span<Step> steps_;
  std::vector<int64_t> counts_;   // of strips, that suit every step so far
  std::map<Slot, int64_t> made_;  // with their bytes
  int64_t largest_ = 0;
  std::vector<Cuts> cuts_;                // by step
  std::map<Slot, int64_t> scratch_;       // the places of what dies within the run
  std::multimap<int64_t, int64_t> free_;  // places, by their bytes
};

}  // namespace

void CutIntoStrips(plan::Plan& plan, const StripSizes& sizes) {
  plan::RewriteBlocks(plan.main, [&](std::span<Step> rest) -> std::pair<Step, size_t> {
    Run run(rest, sizes);
    const size_t length = run.length();
    if (length < 2) return {std::move(rest[0]), 1};
    return {std::move(run).Merge(), length};
  });
}

}  // namespace softtpu
