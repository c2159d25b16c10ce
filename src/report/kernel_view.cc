#include "report/kernel_view.h"

#include <algorithm>
#include <set>

#include "report/wording.h"

namespace softtpu::report {

std::string VariantOf(const std::string& name, const std::string& blocks) {
  return blocks.empty() ? name : Format("{} (blocks {})", name, blocks);
}

std::vector<const plan::OpTime*> KernelCalls(const plan::Timing& timing) {
  std::vector<const plan::OpTime*> calls;
  std::set<std::string> variants;
  for (const plan::OpTime* op : Costliest(timing, false, SIZE_MAX)) {
    if (op->kernel && variants.insert(VariantOf(op->kernel->name, op->kernel->blocks)).second)
      calls.push_back(op);
  }
  return calls;
}

std::string BlocksOf(const plan::Timing& timing) {
  for (const plan::OpTime* op : KernelCalls(timing)) {
    if (op->kernel) return op->kernel->blocks;
  }
  return "";
}

std::string InsideOf(const plan::OpTime& op, const plan::KernelTime& kernel) {
  std::vector<std::string> busy;
  const auto add = [&](std::string_view name, double seconds) {
    if (seconds >= op.seconds / 100)
      busy.push_back(Format("{} {}", name, Percent(seconds / op.seconds)));
  };
  for (int unit = 0; unit < kUnitCount; ++unit)
    add(NameOf(static_cast<Unit>(unit)), op.busy_seconds[unit]);
  add("hbm", kernel.hbm_seconds);
  add("links", kernel.link_seconds);
  add("host", kernel.host_seconds);
  return Format(
      "A call of the kernel {} takes {}, and its bottleneck is {}. Busy: {}. It waits for DMAs {} "
      "of the time.",
      VariantOf(kernel.name, kernel.blocks), Duration(op.seconds), LimitOf(op), Join(busy),
      Percent(kernel.stalled_seconds / op.seconds));
}

std::vector<std::pair<Location, double>> CostliestLines(const plan::OpTime& op,
                                                        const plan::KernelTime& kernel,
                                                        double least_share) {
  std::vector<std::pair<Location, double>> lines;
  for (const auto& [place, line] : kernel.lines) {
    if (line.seconds >= least_share * op.seconds)
      lines.emplace_back(Location{.file = place.first, .line = place.second}, line.seconds);
  }
  std::ranges::stable_sort(lines, std::greater(), [](const auto& line) { return line.second; });
  return lines;
}

std::string Describe(const std::string& name, const plan::KernelTime::Operand& operand) {
  const double times = operand.moved_bytes / operand.size;
  return times < 1.05 ? name : Format("{}, {:.3g} times its size", name, times);
}

}  // namespace softtpu::report
