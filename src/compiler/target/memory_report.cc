#include "compiler/target/memory_report.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "compiler/mosaic/passes.h"
#include "compiler/target/allocations.h"
#include "compiler/target/memory_doubts.h"

namespace softtpu::target {
namespace {

using plan::Space;
using ArrayKind = plan::ListedArray::Kind;

constexpr size_t kListed = 10;
constexpr int64_t kMostSamples = 400;

struct Array {
  ArrayKind kind;
  const Value* value;
  const Port* port;  // null for a temporary
  const plan::Footprint* footprint;
  const Op* op = nullptr;  // that first uses an argument
  bool is_donated = false;

  int64_t UnpaddedBytes() const {
    const int64_t bits = footprint->layout.element_bits;
    return bits > 0 ? CeilDivide(value->type.count(), 8 / bits) : value->type.bytes();
  }
};

plan::PortReport ReportPort(const plan::Footprint& footprint) {
  plan::PortReport port = {footprint.layout, footprint.bytes, footprint.space() == Space::kHost};
  port.layout.memory_space = 0;
  return port;
}

plan::ListedArray Listed(const Array& array) {
  const Value* value = array.value;
  const Op* op = array.op != nullptr ? array.op : value->op;
  Location source = op != nullptr && op->location != nullptr ? *op->location : Location();
  if (array.port != nullptr && !array.port->name.empty()) source.scope = array.port->name;
  return {array.kind,
          ToString(value->type) + ToString(array.footprint->layout),
          array.footprint->bytes,
          array.UnpaddedBytes(),
          std::move(source),
          array.port == nullptr && DefinedBy(value, OpKind::kCopy) != nullptr};
}

std::vector<plan::ListedArray> Top(std::vector<Array> arrays, int64_t (*size)(const Array&)) {
  std::erase_if(arrays, [&](const Array& array) { return size(array) <= 0; });
  std::ranges::stable_sort(arrays, std::greater(), size);
  std::vector<plan::ListedArray> listed;
  for (const Array& array : std::span(arrays).first(std::min(arrays.size(), kListed)))
    listed.push_back(Listed(array));
  return listed;
}

// Those that could be sharded further, or donated.
void ListWastefulPorts(std::vector<Array> ports, int64_t partitions, plan::Report& report) {
  constexpr int64_t kLeastBytes = 64 << 10;
  std::erase_if(ports, [](const Array& array) { return array.footprint->bytes < kLeastBytes; });
  std::ranges::stable_sort(ports, std::greater(),
                           [](const Array& array) { return array.footprint->bytes; });
  std::map<std::string, int> free_results;
  for (const Array& array : ports)
    free_results[Listed(array).shape] += array.kind == ArrayKind::kOutput ? 1 : 0;
  for (const Array& array : ports) {
    const plan::ListedArray listed = Listed(array);
    const int64_t copies = partitions / Count(array.port->placement.Used());
    if (copies > 1) report.replicated.emplace_back(listed, copies);
    if (array.kind != ArrayKind::kArgument) continue;
    if (!array.is_donated && free_results[listed.shape]-- > 0) report.undonated.push_back(listed);
  }
}

// The instruction of each step, as allocations number them.
void ListSteps(const Region& region, std::vector<const Op*>& steps) {
  for (const Op* op : region.ops) {
    steps.push_back(op);
    if (!op->Is(OpInfo::kControlFlow)) continue;
    for (const Region& inner : op->regions) ListSteps(inner, steps);
    steps.push_back(op);
  }
}

std::vector<plan::MemorySample> Timeline(const std::vector<const Op*>& steps,
                                         const std::vector<int64_t>& live) {
  const int64_t end = std::ssize(steps);
  std::vector<plan::MemorySample> samples;
  for (int64_t first = 1, width = CeilDivide(end, kMostSamples); first < end; first += width) {
    const auto highest =
        std::max_element(live.begin() + first, live.begin() + std::min(first + width, end));
    samples.push_back({*highest, steps[highest - live.begin()]->location});
  }
  return samples;
}

// An estimate: docs/memory.md says what it rests on.
int64_t CodeBytes(const Module& program) {
  constexpr int64_t kBytesForOp = 4 << 10;
  int64_t bytes = 0;
  plan::WalkInstructions(program.main, [&](const Op& op) {
    if (std::ranges::any_of(op.results, plan::IsInMemory)) bytes += kBytesForOp;
  });
  return bytes;
}

// Those that are in HBM, each once.
std::vector<Array> ArraysOfPorts(const plan::TargetProgram& program) {
  const Signature& signature = program.module.signature;
  const Region& main = program.module.main;
  const plan::Ports& ports = program.ports;
  std::vector<Array> arrays;
  std::vector<bool> is_donated_to(ports.results.size());
  std::unordered_map<const Value*, const Op*> users;
  plan::WalkInstructions(main, [&](const Op& op) {
    if (op.location == nullptr || op.location->file.empty()) return;
    for (const Value* operand : op.operands) {
      while (DefinedBy(operand, OpKind::kCopy) != nullptr) operand = operand->op->operands[0];
      if (operand->op == nullptr) users.try_emplace(operand, &op);
    }
  });
  for (size_t i = 0; i < ports.parameters.size(); ++i) {
    arrays.push_back({ArrayKind::kArgument, main.arguments[i], &signature.parameters[i],
                      ports.parameters[i].get(), users[main.arguments[i]],
                      ports.donations[i] >= 0});
    if (ports.donations[i] >= 0) is_donated_to[ports.donations[i]] = true;
  }
  for (size_t i = 0; i < ports.results.size(); ++i) {
    if (!is_donated_to[i])
      arrays.push_back(
          {ArrayKind::kOutput, main.results[i], &signature.results[i], ports.results[i].get()});
  }
  std::erase_if(arrays, [](const Array& array) { return array.footprint->space() != Space::kHbm; });
  return arrays;
}

}  // namespace

plan::Report ReportPorts(const Module& program, const plan::Ports& ports, const Machine& machine) {
  const Signature& signature = program.signature;
  const Target& target = machine.target;
  plan::Report report = {.name = signature.name,
                         .slice = machine.slice.Name(),
                         .device_count = signature.device_count(),
                         .hbm_limit = target.hbm_bytes,
                         .hbm_size = target.generation->hbm_size(),
                         .hbm = {.constants = ConstantBytes(program, target.tiling)},
                         .code_bytes = CodeBytes(program),
                         .gathered_ops = signature.gathered_ops,
                         .unmodelled_flags = target.unmodelled_flags};
  const auto add = [&](const plan::PortReport& port, int64_t plan::MemoryUse::* part) {
    plan::MemoryUse& use = port.on_host ? report.host : report.hbm;
    use.*part = CheckedAdd(use.*part, port.bytes);
  };
  for (size_t i = 0; i < ports.parameters.size(); ++i) {
    plan::PortReport& port = report.parameters.emplace_back(ReportPort(*ports.parameters[i]));
    port.shape = ToString(program.main.arguments[i]->type);
    add(port, &plan::MemoryUse::arguments);
    if ((port.aliased_result = ports.donations[i]) >= 0) add(port, &plan::MemoryUse::aliased);
  }
  for (const plan::FootprintRef& result : ports.results)
    add(report.results.emplace_back(ReportPort(*result)), &plan::MemoryUse::outputs);
  return report;
}

plan::Report ReportMemory(const plan::TargetProgram& program, const Machine& machine) {
  plan::Report report = ReportPorts(program.module, program.ports, machine);
  report.recomputed_bytes = program.recomputed_bytes;
  report.hbm.temporaries = HeapBytes(program, Space::kHbm);
  report.host.temporaries = HeapBytes(program, Space::kHost);
  report.certain_bytes = program.certain_bytes;
  report.avoided_bytes = AvoidedBytes(program, machine.target.tiling);
  report.overlap_bytes = program.overlap_bytes;
  std::set<const mosaic::Kernel*> listed = {nullptr};
  plan::WalkInstructions(program.module.main, [&](const Op& op) {
    if (const mosaic::Kernel* kernel = mosaic::KernelOf(op); listed.insert(kernel).second)
      report.kernels.push_back(mosaic::ReportVmem(*kernel, machine.target));
  });
  std::vector<Array> all = ArraysOfPorts(program);
  ListWastefulPorts(all, program.module.signature.partition_count, report);
  std::vector<Array> at_peak = all;
  std::vector<const Op*> steps = {nullptr};
  ListSteps(program.module.main, steps);
  const auto live_in = [&](Space space) {
    return LiveBytes(program.allocations, space, std::ssize(steps) + 1);
  };
  const std::vector<int64_t> live = live_in(Space::kHbm);
  const int64_t peak_step = std::ranges::max_element(live) - live.begin();
  report.live_peak = CheckedAdd(report.hbm.exact(),
                                std::max(live[peak_step], std::ranges::max(live_in(Space::kVmem))));
  std::vector<plan::Allocation> unborrowed = program.allocations;
  for (plan::Allocation& allocation : unborrowed) allocation.borrows = -1;
  report.borrowed_bytes =
      std::ranges::max(LiveBytes(unborrowed, Space::kHbm, std::ssize(steps) + 1)) - live[peak_step];
  report.timeline = Timeline(steps, live);
  for (const plan::Allocation& allocation : program.allocations) {
    if (!allocation.is_in_heap() || allocation.space != Space::kHbm) continue;
    // A loop's array is named after the op that fills it, and not after its zeros.
    const Value* value = *std::ranges::max_element(allocation.values, {}, [](const Value* each) {
      return each->op != nullptr && each->op->kind == OpKind::kFusion;
    });
    all.push_back({ArrayKind::kTemporary, value, nullptr, program.Of(value).get()});
    if (allocation.first_charged() > peak_step || peak_step > allocation.last) continue;
    at_peak.push_back(all.back());
    report.at_peak.push_back(
        {allocation.bytes, value->op != nullptr ? value->op->location : nullptr});
  }
  report.largest = Top(at_peak, [](const Array& array) { return array.footprint->bytes; });
  report.most_padded =
      Top(all, [](const Array& array) { return array.footprint->bytes - array.UnpaddedBytes(); });
  return report;
}

}  // namespace softtpu::target
