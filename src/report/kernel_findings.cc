#include "report/kernel_findings.h"

#include <algorithm>
#include <map>

#include "report/kernel_view.h"
#include "report/wording.h"

namespace softtpu::report {
namespace {

// By the kernel's variant, the finding's kind, and the operand or line that it is about.
using KernelFindings = std::map<std::tuple<std::string, std::string_view, std::string>, Finding>;

class KernelFinder {
 public:
  KernelFinder(const plan::OpTime& op, const plan::KernelTime& kernel, KernelFindings& findings)
      : op_(op), kernel_(kernel), findings_(findings) {}

  void Run(int cores_of_chip) {
    FindIdleCores(cores_of_chip);
    FindRefetches();
    FindPadding();
    if (!FindStalls()) FindSmallBlocks();
  }

 private:
  void Add(std::string_view kind, const std::string& subject, const Location& source,
           std::string text, double seconds) {
    const auto [entry, is_new] =
        findings_.try_emplace({VariantOf(kernel_.name, kernel_.blocks), kind, subject},
                              Finding{.kind = kind, .source = source, .text = std::move(text)});
    entry->second.seconds += op_.runs * std::max(seconds, 0.0);
  }

  void FindIdleCores(int cores) {
    if (kernel_.cores >= cores) return;
    Add("idle_core", "", op_.source,
        Format("the kernel {} runs on one of the chip's cores. Mark an axis of its grid as "
               "\"parallel\" in dimension_semantics.",
               kernel_.name),
        op_.seconds - std::max(op_.seconds / cores, kernel_.hbm_seconds));
  }

  void FindRefetches() {
    double all_bytes = 0;
    for (const auto& [name, operand] : kernel_.operands) all_bytes += operand.moved_bytes;
    for (const auto& [name, operand] : kernel_.operands) {
      if (operand.moved_bytes < 2 * operand.size) continue;
      const double again = kernel_.hbm_seconds * (operand.moved_bytes - operand.size) / all_bytes;
      Add("refetch", name, op_.source,
          Format("the kernel {} moves its {} {:.3g} times. Enlarge the blocks along the axes of "
                 "the grid that do not index it, or put those axes last.",
                 kernel_.name, name, operand.moved_bytes / operand.size),
          std::min(again, kernel_.hbm_seconds - busiest_));
    }
  }

  void FindPadding() {
    for (const auto& [place, line] : kernel_.lines) {
      Add("small_tile", std::to_string(place.second), {.file = place.first, .line = place.second},
          Format("a matmul in the kernel {} fills only a part of the matrix unit. Give it more "
                 "rows, and a depth and columns that are multiples of the unit's edge.",
                 kernel_.name),
          std::min({line.padding_seconds, line.seconds, busiest_ - transfers_}));
    }
  }

  // An array that is moved only once has nothing to hide behind.
  bool FindStalls() {
    bool has_found = false;
    for (const auto& [name, operand] : kernel_.operands) {
      if (operand.is_double_buffered || operand.transfers < 2 ||
          operand.stalled_seconds < op_.seconds / 20)
        continue;
      Add("stall", name, op_.source,
          Format("the kernel {} waits for the DMAs of its {}. With one more buffer, the next DMA "
                 "could run while it computes.",
                 kernel_.name, name),
          std::min(operand.stalled_seconds, overhead_));
      has_found = true;
    }
    return has_found;
  }

  void FindSmallBlocks() {
    constexpr double kLongestSmallStep = 1e-6;
    if (kernel_.steps < 2 || op_.seconds > kLongestSmallStep * kernel_.steps) return;
    Add("small_tile", "", op_.source,
        Format("a step of the kernel {} takes {}, which is too short to hide the latency of its "
               "DMAs and ops. Use larger blocks.",
               kernel_.name, Duration(op_.seconds / kernel_.steps)),
        overhead_);
  }

  const plan::OpTime& op_;
  const plan::KernelTime& kernel_;
  KernelFindings& findings_;
  const double busiest_ = std::ranges::max(op_.busy_seconds);
  const double transfers_ =
      std::max({kernel_.hbm_seconds, kernel_.link_seconds, kernel_.host_seconds});
  const double overhead_ = op_.seconds - std::max(busiest_, transfers_);
};

}  // namespace

std::vector<Finding> FindingsAboutKernels(const plan::Timing& timing) {
  KernelFindings merged;
  for (const plan::OpTime* op : Costliest(timing, false, SIZE_MAX)) {
    if (op->kernel && !op->is_on_sparse_cores)
      KernelFinder(*op, *op->kernel, merged).Run(timing.peaks.cores);
  }
  std::vector<Finding> found;
  for (auto& [key, finding] : merged) found.push_back(std::move(finding));
  std::ranges::stable_sort(found, std::greater(), &Finding::seconds);
  return found;
}

}  // namespace softtpu::report
