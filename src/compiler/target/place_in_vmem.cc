// After XLA's memory space assignment, which takes arrays in the order of the time that each would
// save. Its results are the S(1) of every published dump.

#include <algorithm>
#include <map>

#include "compiler/target/allocations.h"
#include "compiler/target/layout_rules.h"
#include "compiler/target/passes.h"
#include "compiler/target/vmem_use.h"

namespace softtpu::target {
namespace {

using enum OpKind;
using plan::Space;
using Kind = plan::Allocation::Kind;

// A temporary that would live in VMEM, or an argument that would be fetched there for some steps.
struct VmemCandidate {
  double saved_bytes;
  int allocation;
  int64_t first;
  int64_t last;
  Value* fetched = nullptr;  // the argument, or a view of it
};

// XLA's memory space assignment keeps no activation between runs. Of the weights, only a gather's
// table has records that show it kept.
bool IsTableOf(const Op& reader, const Value* value) {
  return plan::IsView(reader) || (reader.kind == kGather && reader.operands[0] == value);
}

class VmemPlacer {
 public:
  VmemPlacer(TargetProgram& program, const Target& target)
      : program_(program),
        found_(program),
        capacity_(VmemForArrays(target)),
        profile_(VmemInUse(found_, target)) {}

  void Run() && {
    std::vector<VmemCandidate> candidates;
    for (int i = 0; i < std::ssize(found_.list); ++i) {
      const plan::Allocation& allocation = found_.list[i];
      if (allocation.space != Space::kHbm || allocation.bytes >= capacity_) continue;
      const auto candidate = allocation.kind == Kind::kTemporary ? AsResident(i) : AsFetched(i);
      if (candidate) candidates.push_back(*candidate);
    }
    std::ranges::stable_sort(candidates, std::greater(), &VmemCandidate::saved_bytes);
    std::vector<bool> is_placed(found_.list.size());
    const VmemCandidate* table = LargestTable(candidates);
    for (const VmemCandidate& candidate : candidates) {
      if (candidate.saved_bytes <= 0) break;
      const plan::Allocation& allocation = found_.list[candidate.allocation];
      const bool follows = allocation.follows >= 0 && is_placed[allocation.follows];
      const int64_t first = candidate.first + (follows ? 1 : 0);
      if (profile_.Peak(first, candidate.last) > capacity_ - allocation.bytes) continue;
      profile_.Add(first, candidate.last, allocation.bytes);
      is_placed[candidate.allocation] = true;
      allocation.kind == Kind::kTemporary ? Move(allocation) : Fetch(candidate);
    }
    if (table != nullptr) KeepBetweenRuns(*table, is_placed[table->allocation]);
    std::vector<Op*>& main = program_.module.main.ops;
    for (Op* op : std::exchange(main, {})) {
      for (auto [fetch, end] = fetches_.equal_range(op); fetch != end; ++fetch)
        main.push_back(fetch->second);
      main.push_back(op);
    }
  }

 private:
  // A kernel's arrays are in HBM.
  std::optional<VmemCandidate> AsResident(int index) const {
    const plan::Allocation& allocation = found_.list[index];
    double accesses = 0;
    for (const int64_t step : Concat({allocation.first}, found_.reads[index])) {
      if (RunsAsKernel(*found_.steps[step].op)) return std::nullopt;
      accesses += found_.steps[step].rounds;
    }
    return VmemCandidate{accesses * static_cast<double>(allocation.bytes), index, allocation.first,
                         allocation.last};
  }

  // The step of the main function's instruction that this one is part of.
  int64_t Outermost(int64_t step) const {
    while (found_.steps[step].region != &program_.module.main) step = found_.steps[step].parent;
    return step;
  }

  // It must never be overwritten.
  std::optional<VmemCandidate> AsFetched(int index) const {
    const plan::Allocation& allocation = found_.list[index];
    if (allocation.kind != Kind::kArgument || allocation.bytes < kLeastFetchedBytes ||
        std::ranges::any_of(
            allocation.values,
            [](const Value* value) { return value->op != nullptr && !plan::IsView(*value->op); })) {
      return std::nullopt;
    }
    VmemCandidate candidate = {-static_cast<double>(allocation.bytes), index, 0, 0};
    for (const int64_t step : found_.reads[index]) {
      const auto is_read = [&](const Value* value) {
        return (value->op == nullptr || step == Outermost(step)) &&
               ReadsWhole(*found_.steps[step].op, value);
      };
      const auto read = std::ranges::find_if(allocation.values, is_read);
      if (candidate.fetched == nullptr && read != allocation.values.end())
        candidate.fetched = *read;
      if (!ReadsWhole(*found_.steps[step].op, candidate.fetched)) continue;
      candidate.saved_bytes += found_.steps[step].rounds * static_cast<double>(allocation.bytes);
      if (candidate.first == 0) candidate.first = Outermost(step);
      candidate.last = found_.steps[Outermost(step)].end;
    }
    return candidate.first > 0 ? std::optional(candidate) : std::nullopt;
  }

  const VmemCandidate* LargestTable(const std::vector<VmemCandidate>& candidates) const {
    const VmemCandidate* largest = nullptr;
    for (const VmemCandidate& each : candidates) {
      const auto takes_as_table = [&](int64_t step) {
        return IsTableOf(*found_.steps[step].op, each.fetched);
      };
      if (each.fetched != nullptr &&
          std::ranges::all_of(found_.reads[each.allocation], takes_as_table) &&
          (largest == nullptr ||
           program_.BytesOf(each.fetched) > program_.BytesOf(largest->fetched)))
        largest = &each;
    }
    return largest;
  }

  // XLA's cross-program prefetch. Where VMEM has room for it all along, a table stays there from
  // one run to the next, and a small program seems faster than HBM.
  void KeepBetweenRuns(const VmemCandidate& table, bool is_fetched) {
    const int64_t bytes = program_.BytesOf(table.fetched);
    if (is_fetched) profile_.Add(table.first, table.last, -bytes);
    if (profile_.Peak(0, std::ssize(found_.steps) - 1) > capacity_ - bytes) return;
    if (!is_fetched) Fetch(table);
    for (const auto& [reader, copy] : fetches_) {
      if (copy->operands[0] == table.fetched) program_.cross_program_prefetch = copy;
    }
  }

  void Move(const plan::Allocation& allocation) {
    for (const Value* value : allocation.values)
      program_.footprints[value->id] = plan::InSpace(program_.Of(value), Space::kVmem);
  }

  void Fetch(const VmemCandidate& candidate) {
    Value* argument = candidate.fetched;
    const Op* reader = found_.steps[candidate.first].op;
    Op* copy = program_.NewCopy(argument, plan::InSpace(program_.Of(argument), Space::kVmem),
                                reader->location);
    fetches_.emplace(reader, copy);
    for (const int64_t step : found_.reads[candidate.allocation]) {
      if (Op& op = *found_.steps[step].op; ReadsWhole(op, argument))
        std::ranges::replace(op.operands, argument, copy->result());
    }
  }

  TargetProgram& program_;
  const Allocations found_;
  const int64_t capacity_;
  LiveBytesTree profile_;
  std::multimap<const Op*, Op*> fetches_;  // by the instruction that they go before
};

}  // namespace

void PlaceInVmem(TargetProgram& program, const Target& target) {
  VmemPlacer(program, target).Run();
  ShowSpacesInFusions(program);
}

}  // namespace softtpu::target
