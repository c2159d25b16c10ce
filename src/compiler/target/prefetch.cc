// After the prefetches of XLA's memory space assignment, which are the copy-start and copy-done
// pairs into S(1) of every published dump:
//
//                                 s = copy-start(w)
//   x = all-reduce(y)       =>    x = all-reduce(y)
//   z = fusion(x, w)              v = copy-done(s)
//                                 z = fusion(x, v)
//
// A prefetch uses the time for which earlier instructions leave HBM idle.

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "compiler/cost/instruction_cost.h"
#include "compiler/target/aliasing.h"
#include "compiler/target/passes.h"
#include "compiler/target/vmem_use.h"

namespace softtpu::target {
namespace {

using plan::Space;

class Prefetcher {
 public:
  Prefetcher(TargetProgram& program, const Machine& machine)
      : program_(program),
        costs_(program, machine),
        capacity_(VmemForArrays(machine.target)),
        found_(program),
        vmem_(VmemInUse(found_, machine.target)) {}

  void Run() && { Visit(program_.module.main, 1); }

 private:
  // A region's instructions since its last loop or conditional, which no prefetch crosses.
  struct Sequence {
    int64_t first_step;
    // The seconds for which HBM is idle before each, and how many of them prefetches have taken.
    std::vector<double> idle = {0};
    double taken = 0;
    int64_t last_start = 0;
  };

  bool MayPrefetch(const Op& op, const Value* operand) const {
    if (!plan::IsInMemory(operand) || program_.Of(operand)->space() != Space::kHbm ||
        program_.BytesOf(operand) < kLeastFetchedBytes || !ReadsWhole(op, operand)) {
      return false;
    }
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (const auto overwritten = OverwrittenOperand(op, i);
          overwritten && op.operands[*overwritten] == operand)
        return false;
    }
    return true;
  }

  // The first place at which VMEM has room, since prefetches keep their order. An operand that is
  // made only later is not prefetched, as it would hold up all that follow.
  int64_t EarliestStart(const Value* operand, const Sequence& sequence) const {
    const int64_t place = std::ssize(sequence.idle) - 1;
    const auto made = steps_.find(operand->op);
    const int64_t after = made != steps_.end() ? made->second + 1 - sequence.first_step : 0;
    const auto places = std::views::iota(sequence.last_start, place + 1);
    const auto start = std::ranges::partition_point(places, [&](int64_t each) {
      return vmem_.Peak(sequence.first_step + each, sequence.first_step + place) >
             capacity_ - program_.BytesOf(operand);
    });
    return start != places.end() && *start >= after ? *start : place;
  }

  // Returns the seconds for which the instruction then leaves HBM idle.
  double PrefetchOperands(Op& op, Sequence& sequence) {
    // A kernel moves its own data, and to price one is slow.
    if (op.kind == OpKind::kKernelCall || op.Int(Attr::kIsAsync) != 0) return 0;
    const Cost cost = costs_.Of(op);
    if (cost.resource != Resource::kCore) return cost.seconds;
    const MachineModel& model = costs_.model();
    const int64_t place = std::ssize(sequence.idle) - 1;
    const auto seconds_with = [&](double memory) {
      return OverlappedSeconds(cost.arithmetic_seconds, memory, model);
    };
    double memory = cost.bus_seconds[kHbmBus];
    for (Value* operand : Values(op.operands)) {
      if (!MayPrefetch(op, operand)) continue;
      const int64_t start = EarliestStart(operand, sequence);
      const double copy = model.HbmSeconds(static_cast<double>(program_.BytesOf(operand)));
      const double end = std::max(sequence.taken, sequence.idle[start]) + copy;
      const double wait = std::max(end - sequence.idle[place], 0.0);
      const double saved = seconds_with(memory) - seconds_with(std::max(memory - copy, 0.0)) - wait;
      if (start == place || saved <= model.dma_seconds) continue;
      memory = std::max(memory - copy, 0.0);
      sequence.taken = std::min(end, sequence.idle[place]);
      sequence.last_start = start;
      vmem_.Add(sequence.first_step + start, sequence.first_step + place,
                program_.BytesOf(operand));
      Op* fetch =
          program_.NewCopy(operand, plan::InSpace(program_.Of(operand), Space::kVmem), op.location);
      std::ranges::replace(op.operands, operand, fetch->result());
      inserted_.emplace(found_.steps[sequence.first_step + start].op, fetch);
      inserted_.emplace(&op, program_.MakeAsynchronous(*fetch));
    }
    return cost.seconds - seconds_with(cost.bus_seconds[kHbmBus]) + seconds_with(memory) - memory;
  }

  // Returns the step after the region's last.
  int64_t Visit(Region& region, int64_t step) {
    Sequence sequence = {step};
    for (Op* op : region.ops) {
      if (op->Is(OpInfo::kControlFlow)) {
        ++step;
        for (Region& inner : op->regions) step = Visit(inner, step);
        sequence = {++step};
        continue;
      }
      const double idle = PrefetchOperands(*op, sequence);
      sequence.idle.push_back(sequence.idle.back() + idle);
      steps_[op] = step++;
    }
    for (Op* op : std::exchange(region.ops, {})) {
      for (auto [each, end] = inserted_.equal_range(op); each != end; ++each)
        region.ops.push_back(each->second);
      region.ops.push_back(op);
    }
    return step;
  }

  TargetProgram& program_;
  CostModel costs_;
  const int64_t capacity_;
  const Allocations found_;
  LiveBytesTree vmem_;
  std::unordered_map<const Op*, int64_t> steps_;
  std::multimap<const Op*, Op*> inserted_;  // by the instruction that they go before
};

}  // namespace

void Prefetch(TargetProgram& program, const Machine& machine) {
  Prefetcher(program, machine).Run();
  ShowSpacesInFusions(program);
}

}  // namespace softtpu::target
