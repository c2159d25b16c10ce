// After XLA's hlo_alias_analysis.cc and hlo_live_range.cc.

#include "compiler/target/allocations.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/counts/trip_counts.h"
#include "compiler/passes/dead_code.h"
#include "compiler/target/aliasing.h"
#include "compiler/target/layout_rules.h"
#include "compiler/target/live_bytes.h"

namespace softtpu::target {
namespace {

using Kind = plan::Allocation::Kind;
using plan::Space;

class Finder {
 public:
  Finder(const plan::TargetProgram& program, Allocations& found)
      : program_(program), found_(found), parents_(program.module.value_count()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  void Run() && {
    const Region& main = program_.module.main;
    found_.steps.push_back({nullptr, &main, 0, 1});
    Number(main, 1, 0);
    const int64_t end = std::ssize(found_.steps);
    found_.steps.push_back({nullptr, &main, end, 1});
    for (size_t i = 0; i < program_.ports.donations.size(); ++i) {
      if (program_.ports.donations[i] >= 0)
        Unite(main.arguments[i], main.results[program_.ports.donations[i]]);
    }
    found_.of_value.assign(parents_.size(), -1);
    for (const auto& [value, step] : definitions_) Define(value, step);
    for (const auto& [value, step] : uses_) Use(value, step);
    for (const Value* result : main.results) Mark(result, Kind::kOutput, end);
    for (const Value* argument : main.arguments) Mark(argument, Kind::kArgument, end);
    for (int64_t step = 1; step < end; ++step) ReuseOperands(step);
  }

 private:
  int Root(int id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }
  void Unite(const Value* a, const Value* b) {
    if (plan::IsInMemory(a) && plan::IsInMemory(b)) parents_[Root(a->id)] = Root(b->id);
  }

  void Number(const Region& region, double rounds, int64_t parent) {
    for (Value* argument : region.arguments)
      definitions_.emplace_back(argument, found_.steps.size() - 1);
    for (Op* op : region.ops) {
      const int64_t step = std::ssize(found_.steps);
      found_.steps.push_back({op, &region, step, rounds, parent});
      for (size_t i = 0; i < op->results.size(); ++i) {
        if (const Value* viewed = ViewedOperand(*op, i)) Unite(op->results[i], viewed);
        if (const std::optional<size_t> operand = OverwrittenOperand(*op, i))
          Unite(op->results[i], op->operands[*operand]);
      }
      if (op->Is(OpInfo::kControlFlow)) {
        for (const Region& inner : op->regions) NumberInner(step, inner);
        found_.steps[step].end = std::ssize(found_.steps);
        found_.steps.push_back(found_.steps[step]);
      }
      const int64_t end = found_.steps[step].end;
      for (Value* result : op->results) definitions_.emplace_back(result, end);
      // A loop needs what it captures until its last round is over.
      for (Value* input : op->kind == OpKind::kWhile ? InputsOf(*op) : op->operands)
        uses_.emplace_back(input, end);
    }
  }

  void NumberInner(int64_t parent, const Region& inner) {
    const Op& op = *found_.steps[parent].op;
    const bool is_loop = op.kind == OpKind::kWhile;
    Number(inner, found_.steps[parent].rounds * ExpectedRuns(op), parent);
    for (size_t i = 0; i < inner.arguments.size(); ++i) Unite(inner.arguments[i], op.results[i]);
    if (is_loop && &inner == op.regions.data()) return;
    for (size_t i = 0; i < inner.results.size(); ++i) Unite(inner.results[i], op.results[i]);
  }

  void Define(Value* value, int64_t step) {
    if (!plan::IsInMemory(value)) return;
    int& index = found_.of_value[Root(value->id)];
    if (index < 0) {
      index = static_cast<int>(found_.list.size());
      const bool is_constant = DefinedBy(value, OpKind::kConstant) != nullptr;
      found_.list.push_back({.kind = is_constant ? Kind::kConstant : Kind::kTemporary,
                             .space = program_.Of(value)->space(),
                             .first = step});
      found_.reads.emplace_back();
      found_.writes.emplace_back();
    }
    found_.of_value[value->id] = index;
    plan::Allocation& allocation = found_.list[index];
    allocation.values.push_back(value);
    allocation.bytes = std::max(allocation.bytes, program_.BytesOf(value));
    allocation.last = step;
    if (BaseOf(value) == value) found_.writes[index].push_back(step);
  }

  void Use(const Value* value, int64_t step) {
    const int index = found_.of_value[value->id];
    if (index < 0) return;
    found_.list[index].last = std::max(found_.list[index].last, step);
    std::vector<int64_t>& reads = found_.reads[index];
    if (reads.empty() || reads.back() != step) reads.push_back(step);
  }

  void Mark(const Value* port, Kind kind, int64_t end) {
    if (const int index = found_.of_value[port->id]; index >= 0) {
      found_.list[index].kind = kind;
      found_.list[index].last = end;
    }
  }

  // A result takes the memory of an operand of its type that the instruction is the last to read.
  void ReuseOperands(int64_t step) {
    const Op& op = *found_.steps[step].op;
    if (op.Is(OpInfo::kControlFlow) || op.Int(Attr::kIsAsync) != 0) return;
    const auto temporary = [&](const Value* value) {
      const int index = found_.of_value[value->id];
      return index >= 0 && found_.list[index].kind == Kind::kTemporary ? &found_.list[index]
                                                                       : nullptr;
    };
    std::vector<bool> in_step;
    for (const Value* result : op.results) {
      if (!plan::IsInMemory(result)) continue;
      plan::Allocation* made = &found_.list[found_.of_value[result->id]];
      for (size_t i = 0; made->first == step && i < op.operands.size(); ++i) {
        const plan::Allocation* read = temporary(op.operands[i]);
        if (read == nullptr || read->last != step || read->bytes != made->bytes ||
            read->space != made->space || op.operands[i]->element() != result->element()) {
          continue;
        }
        if (in_step.empty()) in_step = ReadsInStep(program_, op);
        bool may_reuse = true;
        for (size_t j = 0; j < op.operands.size(); ++j)
          may_reuse &= temporary(op.operands[j]) != read || in_step[j];
        if (!may_reuse) continue;
        in_step[i] = false;
        made->follows = found_.of_value[op.operands[i]->id];
        break;
      }
    }
  }

  const plan::TargetProgram& program_;
  Allocations& found_;
  std::vector<int> parents_;
  std::vector<std::pair<Value*, int64_t>> definitions_;
  std::vector<std::pair<Value*, int64_t>> uses_;
};

}  // namespace

Allocations::Allocations(const plan::TargetProgram& program) { Finder(program, *this).Run(); }

std::vector<int64_t> Allocations::LiveBytes(Space space) const {
  return target::LiveBytes(list, space, std::ssize(steps));
}

int64_t Allocations::Peak(Space space) const { return std::ranges::max(LiveBytes(space)); }

std::vector<int64_t> LiveBytes(const std::vector<plan::Allocation>& allocations, Space space,
                               int64_t step_count) {
  std::vector<Lifetime> lifetimes;
  for (const plan::Allocation& allocation : allocations) {
    if (allocation.is_in_heap() && allocation.space == space)
      lifetimes.push_back({allocation.first_charged(), allocation.last, allocation.bytes});
  }
  return LiveBytes(lifetimes, step_count);
}

int64_t ConstantBytes(const Module& program, const Tiling& tiling) {
  std::set<const char*> counted;
  int64_t bytes = 0;
  plan::WalkInstructions(program.main, [&](const Op& op) {
    if (op.kind != OpKind::kConstant || !plan::IsInMemory(op.result()) ||
        !counted.insert(op.attrs[Attr::kValue].AsLiteral().bytes().data()).second) {
      return;
    }
    const Dims& dims = op.result()->dims();
    const int bits = BitsOf(op.result()->element());
    bytes = CheckedAdd(bytes, PaddedBytes(tiling.Default(dims, bits), dims, bits));
  });
  return bytes;
}

bool NeedsNoTemporaries(const Module& program, const Target& target) {
  // For another order of instructions, other layouts and copies.
  constexpr double kSlack = 16;
  const auto padded_bytes = [](const Value* value) {
    if (!plan::IsInMemory(value)) return 0.0;
    const Dims& dims = value->dims();
    const auto growth = [](int64_t size, int64_t tile) {
      return static_cast<double>(RoundUp(size, tile)) / static_cast<double>(size);
    };
    return static_cast<double>(value->type.bytes()) * growth(dims.back(), 128) *
           (dims.size() > 1 ? growth(dims[dims.size() - 2], 8) : 1);
  };
  std::vector<int> uses = CountUses(program);
  double live = 0;
  for (const Value* argument : program.main.arguments) live += padded_bytes(argument);
  double peak = live;
  bool is_constrained = false;
  plan::WalkInstructions(program.main, [&](const Op& op) {
    is_constrained |= RunsAsKernel(op) || op.kind == OpKind::kLayoutConstraint;
    for (const Value* result : op.results) live += padded_bytes(result);
    peak = std::max(peak, live);
    for (const Value* operand : op.operands) {
      if (operand->op != nullptr && --uses[operand->id] == 0) live -= padded_bytes(operand);
    }
  });
  return !is_constrained && kSlack * peak <= static_cast<double>(target.generation->vmem_bytes -
                                                                 target.scoped_vmem_bytes);
}

int64_t RoomForTemporaries(const plan::TargetProgram& program, const Target& target) {
  auto room = static_cast<double>(target.hbm_bytes - ConstantBytes(program.module, target.tiling));
  const auto take = [&](const plan::FootprintRef& port) {
    if (port->space() == Space::kHbm) room -= static_cast<double>(port->bytes);
  };
  std::ranges::for_each(program.ports.results, take);
  for (size_t i = 0; i < program.ports.parameters.size(); ++i) {
    if (program.ports.donations[i] < 0) take(program.ports.parameters[i]);
  }
  return static_cast<int64_t>(std::max(room, 0.0));
}

int64_t HeapBytes(const plan::TargetProgram& program, Space space) {
  int64_t bytes = 0;
  for (const plan::Allocation& allocation : program.allocations) {
    if (allocation.is_in_heap() && allocation.space == space)
      bytes = std::max(bytes, allocation.offset + allocation.bytes);
  }
  return bytes;
}

bool IsOverOnlyByGaps(const plan::TargetProgram& program, const Target& target) {
  const int64_t room = RoomForTemporaries(program, target);
  if (HeapBytes(program, Space::kHbm) <= room) return false;
  const int64_t step_count =
      std::ranges::max(program.allocations, {}, &plan::Allocation::last).last + 1;
  return std::ranges::max(LiveBytes(program.allocations, Space::kHbm, step_count)) <= room;
}

}  // namespace softtpu::target
