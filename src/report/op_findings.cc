#include "report/op_findings.h"

#include <algorithm>
#include <map>
#include <set>

#include "report/wording.h"

namespace softtpu::report {
namespace {

using Idiom = plan::OpTime::Idiom;

bool GathersOperand(const plan::Report& program, const plan::OpTime& op) {
  const std::string place =
      Format(" at {}:{} ({})", op.source.file, op.source.line, op.source.scope);
  return op.category == "all-gather" &&
         std::ranges::any_of(program.gathered_ops,
                             [&](const std::string& text) { return text.ends_with(place); });
}

// The collectives over the same mesh axes, which one change of the sharding affects together.
struct Traffic {
  const plan::OpTime* worst = nullptr;
  double count = 0;
  double bytes = 0;
  double seconds = 0;
  double waited = 0;
  std::set<int64_t> replicated_sizes;  // the elements of its all-reduces' results
};

// After an all-reduce, each device of its group does the same elementwise work on the result.
double RepeatedSeconds(const Traffic& traffic, const plan::Timing& timing) {
  double seconds = 0;
  for (const plan::OpTime& op : timing.ops) {
    if (!op.is_beside_core() && op.matrix_flops == 0 &&
        traffic.replicated_sizes.contains(op.most_elements))
      seconds += op.core_seconds;
  }
  return seconds * (1 - 1 / std::max(static_cast<double>(traffic.worst->group_size), 1.0));
}

std::string AdviceOn(const Traffic& traffic, double own_seconds) {
  if (traffic.worst->group_size == 0) return "Offload less, or give the core more work meanwhile.";
  const double ratio = traffic.seconds / std::max(own_seconds, 1e-12);
  return Format(
      "{} `softtpu advise` tries other shardings.",
      ratio > 1 ? Format("They take {:.1f} times as long as the device's own work. If they move "
                         "weights or gradients, the batch must be at least that much larger to "
                         "hide them; if they move activations, split the model over fewer devices.",
                         ratio)
                : "The ops around them depend on them, so nothing hides them. If they move "
                  "activations, split the batch over more devices and the model over fewer.");
}

void FindWaits(const plan::Report& program, const plan::Timing& timing,
               std::vector<Finding>& found) {
  std::map<std::pair<bool, std::string>, Traffic> by_axes;
  for (const plan::OpTime* op : Costliest(timing, true, SIZE_MAX)) {
    if (GathersOperand(program, *op)) {
      found.push_back({.kind = "gathers",
                       .source = op->source,
                       .text = "an op gathers a sharded operand, and each device then runs it on "
                               "the whole. Shard that along a dimension which the op does not mix.",
                       .seconds = op->core_seconds});
      continue;
    }
    Traffic& traffic = by_axes[{op->group_size > 0, op->axes}];
    if (traffic.worst == nullptr || op->core_seconds > traffic.worst->core_seconds)
      traffic.worst = op;
    traffic.count += op->runs;
    traffic.bytes += op->runs * op->bytes;
    traffic.seconds += op->runs * op->seconds;
    traffic.waited += op->core_seconds;
    if (op->category == "all-reduce") traffic.replicated_sizes.insert(op->most_elements);
  }
  const double own_seconds =
      timing.seconds - timing.seconds_by_bound[static_cast<int>(plan::Bound::kCommunication)];
  for (const auto& [axes, traffic] : by_axes) {
    const plan::OpTime& worst = *traffic.worst;
    const double others = std::round(traffic.count) - 1;
    const double repeated = RepeatedSeconds(traffic, timing);
    found.push_back(
        {.kind = "exposed",
         .source = worst.source,
         .text =
             Format("the core waits for {} of {}{}.{} {}", KindOf(worst), FormatBytes(worst.bytes),
                    others > 0 ? Format(", and for {:.0f} more {}, with {} in all", others,
                                        axes.first ? "collectives over those axes" : "copies",
                                        FormatBytes(traffic.bytes))
                               : "",
                    repeated > traffic.waited / 10
                        ? Format(" Each device also repeats {} of the others' work on the results.",
                                 Duration(repeated))
                        : "",
                    AdviceOn(traffic, own_seconds)),
         .seconds = traffic.waited + repeated});
  }
}

void FindStoredScores(const plan::Timing& timing, std::vector<Finding>& found) {
  // Of the matrix units' peak, what JAX's splash attention reaches in this model, with no mask.
  constexpr double kKernelUtilisation = 0.42;
  std::map<int64_t, const plan::OpTime*> makers;
  for (const plan::OpTime* op : Costliest(timing, false, SIZE_MAX)) {
    if (op->idiom == Idiom::kAttentionScores && op->bound == plan::Bound::kMemory)
      makers.try_emplace(op->most_elements, op);
  }
  for (const auto& [elements, maker] : makers) {
    double saving = 0;
    for (const plan::OpTime& op : timing.ops) {
      if (op.most_elements != elements || op.is_transfer) continue;
      saving += op.core_seconds -
                op.runs * op.matrix_flops / (kKernelUtilisation * timing.peaks.matrix_flops);
    }
    found.push_back({.kind = "stored_scores",
                     .source = maker->source,
                     .text = "attention stores its scores in HBM, and reads them again. Use a "
                             "flash attention kernel, such as JAX's splash attention.",
                     .seconds = saving});
  }
}

void FindSlowGathers(const plan::Timing& timing, std::vector<Finding>& found) {
  constexpr double kLeastSlowdown = 4;
  for (const plan::OpTime* op : Costliest(timing, false, SIZE_MAX)) {
    const double at_full_speed = op->runs * op->bytes / timing.peaks.hbm_bytes;
    if (op->idiom != Idiom::kGather || op->core_seconds < kLeastSlowdown * at_full_speed) continue;
    found.push_back({.kind = "slow_gather",
                     .source = op->source,
                     .text = "this gather pays for each index, and fetches little with it. Fetch "
                             "rows of 128 elements or more, or if there are few to choose from, "
                             "select with jax.nn.one_hot and a sum or a matmul.",
                     .seconds = op->core_seconds - at_full_speed});
  }
}

}  // namespace

std::vector<Finding> FindingsAboutOps(const plan::Report& program, const plan::Timing& timing) {
  std::vector<Finding> found;
  FindWaits(program, timing, found);
  FindStoredScores(timing, found);
  FindSlowGathers(timing, found);
  std::ranges::stable_sort(found, std::greater(), &Finding::seconds);
  return found;
}

}  // namespace softtpu::report
