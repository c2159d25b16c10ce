#include "report/wording.h"

#include <algorithm>
#include <filesystem>

#include "report/breakdown.h"
#include "report/kernel_view.h"

namespace softtpu::report {
namespace {

std::string Certainty(const plan::Report& program) {
  const plan::MemoryUse& hbm = program.hbm;
  if (program.verdict() == plan::Verdict::kExactBytesOver) {
    return Format("This is exact: arguments, outputs and constants alone take {}.",
                  Bytes(hbm.exact()));
  }
  return Format(
      "{}This rests on an estimate of {} of temporaries, beside {} that is exact: a TPU is likely "
      "to need {}.{}",
      program.verdict() == plan::Verdict::kDoubtful ? "It is too close to call. " : "",
      Bytes(hbm.temporaries), Bytes(hbm.exact()), Bytes(program.LikelyTotal()),
      program.recomputed_bytes == 0
          ? ""
          : Format(" The estimate is after rematerialising {}, which a TPU may not do.",
                   Bytes(program.recomputed_bytes)));
}

}  // namespace

std::string Bytes(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

std::string Bytes(plan::Range range) {
  return Format("{} to {}", Bytes(range.low), Bytes(range.high));
}

std::string Percent(double share) { return Format("{:.0f}%", 100 * share); }

std::string Percent(int64_t part, int64_t whole) {
  return Percent(static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1)));
}

std::string Duration(double seconds) {
  if (seconds >= 999.5) return Format("{:.0f} s", seconds);
  if (seconds >= 0.9995 || seconds == 0) return Format("{:.3g} s", seconds);
  return seconds >= 0.9995e-3 ? Format("{:.3g} ms", seconds * 1e3)
                              : Format("{:.3g} us", seconds * 1e6);
}

std::string_view NameOf(plan::Bound bound) {
  return std::array<std::string_view, plan::kBoundCount>{"compute", "memory", "communication",
                                                         "overhead"}[static_cast<int>(bound)];
}

std::string_view NameOf(Unit unit) {
  constexpr std::array<std::string_view, kUnitCount> kNames = {
      "matrix", "vector", "transcendental", "transpose", "load_store", "scalar"};
  return kNames[static_cast<int>(unit)];
}

std::string Estimate(const plan::Timing& timing) {
  const bool is_short = std::ranges::any_of(timing.assumptions, &plan::Assumption::is_uncounted);
  const std::string doubt = is_short ? "" : DoubtOf(timing);
  const std::string& basis = timing.likely.calibration;
  return Format("{} {} (an estimate{}{}), at {} of the matrix units' peak and {} of HBM's.{}",
                is_short ? "at least" : "about", Duration(timing.seconds),
                basis.empty() ? "" : ", calibrated on " + basis,
                is_short ? ""
                         : Format(": likely {} to {}", Duration(timing.likely.low),
                                  Duration(timing.likely.high)),
                Percent(timing.MatrixUtilisation()), Percent(timing.HbmUtilisation()),
                doubt.empty() ? "" : " " + doubt);
}

std::string StepName(const RunReport& report) {
  if (!report.has_loop_as_step()) return report.step()->program->name;
  return Format("the loop ({} iterations, each of {} launches)", report.loop->entry.runs,
                report.loop->launches);
}

std::string DoubtOf(const plan::Timing& timing) {
  constexpr double kLeastWidth = 1.5;
  if (timing.likely.high <= kLeastWidth * timing.likely.low) return "";
  const auto kind = static_cast<int>(timing.likely.most_doubtful);
  return Format("Most of the doubt is about {}: {} of the time.", kWorkKinds[kind].phrase,
                Percent(timing.seconds_by_work[kind] / timing.seconds));
}

std::string KindOf(const plan::OpTime& transfer) {
  if (transfer.group_size == 0 && transfer.category == "copy") return "a copy to or from the host";
  return Format("{} {}{}", transfer.category.starts_with('a') ? "an" : "a", transfer.category,
                transfer.axes.empty() ? "" : " over " + transfer.axes);
}

std::string Describe(const plan::Assumption& assumption) {
  using enum plan::Assumption::Kind;
  const std::string at = ShortLineOf(assumption.source);
  const std::string number = Format("{:.10g}", assumption.number);
  const std::string iterations = number + (assumption.number == 1 ? " iteration" : " iterations");
  switch (assumption.kind) {
    case kRounds: return Format("the loop at {} takes {}", at, iterations);
    case kBound:
      return Format("the loop at {} takes {}{}", at, iterations,
                    assumption.is_given ? "" : ", which is its bound");
    case kBranch:
      return Format("the conditional at {} takes branch {}{}", at, number,
                    assumption.is_given ? "" : ", its costliest");
    case kRows: return Format("the groups at {} share {} rows about evenly", at, number);
    case kChoices:
      return Format("the routing at {} is made up: it picks at random among {} experts", at,
                    number);
    case kKernelRounds:
      return Format("each loop that depends on the inputs of the kernel at {} takes {}", at,
                    iterations);
    default: return Format("the kernel at {} takes its costliest branches and largest DMAs", at);
  }
}

std::string_view LimitOf(const plan::OpTime& op) {
  if (op.bound == plan::Bound::kMemory) return "hbm";
  if (op.bound == plan::Bound::kCommunication)
    return op.kernel && op.kernel->host_seconds > op.kernel->link_seconds ? "host" : "links";
  if (op.bound == plan::Bound::kOverhead) return "latency";
  return NameOf(
      static_cast<Unit>(std::ranges::max_element(op.busy_seconds) - op.busy_seconds.begin()));
}

std::vector<const plan::OpTime*> Costliest(const plan::Timing& timing, bool transfers,
                                           size_t count) {
  std::vector<const plan::OpTime*> ops;
  for (const plan::OpTime& op : timing.ops) {
    if (op.is_transfer == transfers && op.runs * op.seconds > 0) ops.push_back(&op);
  }
  std::ranges::stable_sort(ops, std::greater(),
                           [](const plan::OpTime* op) { return op->runs * op->seconds; });
  ops.resize(std::min(ops.size(), count));
  return ops;
}

std::string_view NameOf(plan::ListedArray::Kind kind) {
  return std::array<std::string_view, 3>{"argument", "output", "temporary"}[static_cast<int>(kind)];
}

std::string VerdictOf(const plan::Report& program) {
  switch (program.verdict()) {
    case plan::Verdict::kFits: return "fits";
    case plan::Verdict::kDoubtful:
      return Format("too close to call ({})", Bytes(program.LikelyTotal()));
    case plan::Verdict::kEstimateOver: return "does not fit (estimate)";
    default: return "does not fit (exact)";
  }
}

std::string VmemOf(const plan::KernelReport& kernel) {
  return Format(
      "VMEM of the kernel {}{}: {}, of {}", VariantOf(kernel.name, kernel.blocks),
      kernel.source.file.empty() ? "" : Format(" at {}:{}", kernel.source.file, kernel.source.line),
      Bytes(kernel.likely_vmem), Bytes(kernel.vmem_limit));
}

std::string UnmodelledFlags(const plan::Report& program) {
  return Format("Flags that are accepted, and change no estimate: {}.",
                Join(program.unmodelled_flags));
}

std::string LineOf(const Location& source) {
  if (!source.own_file.empty()) return Format("{}:{}", source.own_file, source.own_line);
  return source.file.empty() ? "an unknown line" : Format("{}:{}", source.file, source.line);
}

std::string ShortLineOf(const Location& source) {
  if (!source.own_file.empty()) {
    return Format("{} (in {})", ShortLineOf({"", source.own_file, source.own_line}),
                  ShortLineOf({"", source.file, source.line}));
  }
  constexpr std::string_view kPackages = "-packages/";
  std::error_code ignored;
  static const std::string& here = *new std::string(std::filesystem::current_path(ignored) / "");
  const std::string line = LineOf(source);
  if (const size_t at = line.rfind(kPackages); at != std::string::npos)
    return line.substr(at + kPackages.size());
  return line.starts_with(here) && here != "/" ? line.substr(here.size()) : line;
}

std::string Where(const Location& source) {
  std::string path = Format("{}", Join(PathOf(source), "/"));
  if (source.file.empty()) return path;
  return ShortLineOf(source) + (path.empty() ? "" : ", " + path);
}

// The wording is that of error E1000 in XLA's documentation, and of jax-ml/jax#7502. The second
// line is what newer releases say (tests/memories_test.py in JAX), so that either can be searched
// for.
std::string OutOfMemoryMessage(const plan::Report& program) {
  const plan::MemoryUse& hbm = program.hbm;
  std::string text = Format(
      "XLA:TPU compile permanent error. Ran out of memory in memory space hbm. Used {} of {} hbm. "
      "Exceeded hbm capacity by {}.\n\n"
      "softtpu: {} does not fit on {}. {} SOFTTPU_HBM=warn goes on regardless.\n\n"
      "Total hbm usage >= {}:\n    program {:>12}\n    arguments {:>10}\n\nOutput size {}; shares "
      "{} with arguments.\n\n"
      "  Largest program allocations in hbm:\n",
      Bytes(hbm.total()), Bytes(program.hbm_limit), Bytes(hbm.total() - program.hbm_limit),
      program.name, program.slice, Certainty(program), Bytes(hbm.total()),
      Bytes(hbm.temporaries + hbm.constants), Bytes(hbm.arguments), Bytes(hbm.outputs),
      Bytes(hbm.aliased));
  text.insert(text.find('\n'), Format("\nRan out of memory on HBM, the total memory required for "
                                      "HLO temporaries ({}) exceeds available HBM ({}).",
                                      Bytes(hbm.total()), Bytes(program.hbm_limit)));
  // That of "Debug OOM errors with XProf" there.
  if (!program.largest.empty() && program.largest[0].bytes > program.hbm_size) {
    text.insert(0, Format("Allocation (size={}) would exceed memory (size={}).\n",
                          program.largest[0].bytes, program.hbm_size));
  }
  int number = 0;
  for (const plan::ListedArray& allocation : program.largest) {
    const Location& source = allocation.source;
    text += Format("\n  {}. Size: {}\n     Operator: op_name=\"{}\"", ++number,
                   Bytes(allocation.bytes), source.scope);
    if (!source.file.empty())
      text += Format(" source_file=\"{}\" source_line={}", source.file, source.line);
    text += Format("\n     Shape: {}\n     Unpadded size: {}\n", allocation.shape,
                   Bytes(allocation.unpadded_bytes));
    if (allocation.bytes > allocation.unpadded_bytes) {
      text += Format(
          "     Extra memory due to padding: {} ({:.1f}x expansion)\n",
          Bytes(allocation.bytes - allocation.unpadded_bytes),
          static_cast<double>(allocation.bytes) / static_cast<double>(allocation.unpadded_bytes));
    }
    text +=
        Format("     Allocation type: {}\n     ==========================\n",
               allocation.kind == plan::ListedArray::Kind::kTemporary ? "HLO temp"
                                                                      : NameOf(allocation.kind));
  }
  return text;
}

std::string OutOfMemoryWarning(const plan::Report& program) {
  return Format("{} needs {} of the {} of HBM that a device of {} has. {}", program.name,
                Bytes(program.hbm.total()), Bytes(program.hbm_limit), program.slice,
                Certainty(program));
}

}  // namespace softtpu::report
