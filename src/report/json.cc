#include <cmath>
#include <nlohmann/json.hpp>

#include "report/breakdown.h"
#include "report/findings.h"
#include "report/kernel_view.h"
#include "report/run_report.h"
#include "report/variants.h"
#include "report/wall_time.h"
#include "report/wording.h"

namespace softtpu::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr std::array kVerdicts = {"fits", "doubtful", "estimate_over", "exact_over"};

// A mean, or a share of a branch, may fall between two.
Json Whole(double count) { return count < 1e18 ? Json(std::llround(count)) : Json(count); }

// With the user's own line, where that is known.
Json At(const Location& source, Json entry) {
  const bool is_own = !source.own_file.empty();
  entry["file"] = is_own ? source.own_file : source.file;
  entry["line"] = is_own ? source.own_line : source.line;
  if (is_own) entry.update({{"library_file", source.file}, {"library_line", source.line}});
  return entry;
}

Json ToJson(const plan::MemoryUse& use) {
  return {{"arguments", use.arguments}, {"outputs", use.outputs},         {"donated", use.aliased},
          {"constants", use.constants}, {"temporaries", use.temporaries}, {"total", use.total()}};
}

Json ToJson(const std::vector<plan::ListedArray>& arrays) {
  Json list = Json::array();
  for (const plan::ListedArray& array : arrays) {
    list.push_back(At(array.source, {{"kind", NameOf(array.kind)},
                                     {"shape", array.shape},
                                     {"bytes", array.bytes},
                                     {"unpadded_bytes", array.unpadded_bytes},
                                     {"name", array.source.scope}}));
  }
  return list;
}

Json ToJson(const std::vector<plan::KernelReport>& kernels) {
  Json list = Json::array();
  for (const plan::KernelReport& kernel : kernels) {
    Json buffers = Json::array();
    for (const auto& [name, shape, bytes] : kernel.buffers)
      buffers.push_back({{"name", name}, {"shape", shape}, {"bytes", bytes}});
    Json spills = Json::array();
    for (const auto& [source, shape, bytes] : kernel.spills)
      spills.push_back(
          {{"file", source.file}, {"line", source.line}, {"shape", shape}, {"bytes", bytes}});
    list.push_back({{"name", kernel.name},
                    {"blocks", kernel.blocks},
                    {"file", kernel.source.file},
                    {"line", kernel.source.line},
                    {"vmem_limit", kernel.vmem_limit},
                    {"vmem", kernel.vmem},
                    {"likely_vmem", {kernel.likely_vmem.low, kernel.likely_vmem.high}},
                    {"held_values", kernel.held_bytes},
                    {"buffers", buffers},
                    {"spills", spills}});
  }
  return list;
}

Json UnitsOf(const plan::OpTime& op, double times) {
  Json units = Json::object();
  for (int unit = 0; unit < kUnitCount; ++unit)
    units[std::string(NameOf(static_cast<Unit>(unit)))] = times * op.busy_seconds[unit];
  return units;
}

// Of one call.
Json ToJson(const plan::OpTime& op, const plan::KernelTime& kernel) {
  Json lines = Json::array();
  for (const auto& [source, seconds] : CostliestLines(op, kernel, 0))
    lines.push_back({{"file", source.file}, {"line", source.line}, {"seconds", seconds}});
  Json operands = Json::array();
  for (const auto& [name, operand] : kernel.operands) {
    operands.push_back({{"name", name},
                        {"bytes", Whole(operand.size)},
                        {"moved", Whole(operand.moved_bytes)},
                        {"stalled", operand.stalled_seconds}});
  }
  return {{"op", op.name},
          {"name", kernel.name},
          {"blocks", kernel.blocks},
          {"calls", Whole(op.runs)},
          {"seconds", op.seconds},
          {"limit", LimitOf(op)},
          {"units", UnitsOf(op, 1)},
          {"hbm", kernel.hbm_seconds},
          {"links", kernel.link_seconds},
          {"host", kernel.host_seconds},
          {"stalled", kernel.stalled_seconds},
          {"steps", Whole(kernel.steps)},
          {"dmas", Whole(kernel.dmas)},
          {"scopes", kernel.scopes},
          {"lines", lines},
          {"operands", operands}};
}

Json ToJson(const std::vector<const plan::OpTime*>& ops) {
  Json list = Json::array();
  for (const plan::OpTime* op : ops) {
    Json entry = {{"op", op->name},
                  {"kind", op->category},
                  {"shape", op->shape},
                  {"bound", NameOf(op->bound)},
                  {"runs", Whole(op->runs)},
                  {"seconds", op->runs * op->seconds},
                  {"core_seconds", op->core_seconds},
                  {"flops", Whole(op->runs * op->flops)},
                  {"bytes", Whole(op->runs * op->bytes)},
                  {"name", op->source.scope}};
    if (op->is_transfer)
      entry.update({{"axes", op->axes}, {"group_size", op->group_size}});
    else
      entry.update({{"limit", LimitOf(*op)}, {"units", UnitsOf(*op, op->runs)}});
    list.push_back(At(op->source, std::move(entry)));
  }
  return list;
}

Json ToJson(const Share& share) { return {{"seconds", share.seconds}, {"bytes", share.bytes}}; }

Json ToJson(const Scope& scope) {
  Json entry = ToJson(scope.share);
  for (const auto& [name, inner] : scope.inner) entry["scopes"][name] = ToJson(inner);
  return entry;
}

Json ToJson(const Breakdown& breakdown) {
  Json all = ToJson(breakdown.all);
  for (size_t phase = 0; phase < kPhaseNames.size(); ++phase)
    all["phases"][std::string(kPhaseNames[phase])] = ToJson(breakdown.phases[phase]);
  all["sources"] = Json::array();
  for (const auto& [location, share] : breakdown.sources) {
    Json& entry = all["sources"].emplace_back(At(location, ToJson(share)));
    entry["name"] = location.scope;
  }
  return all;
}

Json ToJson(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back(At(finding.source, {{"kind", finding.kind},
                                       {"text", Describe(finding)},
                                       {"bytes", finding.bytes},
                                       {"seconds", finding.seconds},
                                       {"compilations", finding.compilations}}));
  }
  return list;
}

Json ToJson(const std::vector<Diagnosis>& diagnoses) {
  Json list = Json::array();
  for (const auto& [kind, program, text, culprits] : diagnoses) {
    Json lines = Json::array();
    for (const auto& [source, cause, share] : culprits)
      lines.push_back(At(source, {{"name", source.scope}, {"cause", cause}, {"share", share}}));
    list.push_back({{"kind", kind}, {"program", program}, {"text", text}, {"lines", lines}});
  }
  return list;
}

// The mean of that many.
Json ToJson(const Period& period, double count) {
  Json gaps = Json::array();
  for (const auto& [place, idle] : LongestIdle(period)) {
    gaps.push_back({{"cause", place.name()},
                    {"file", place.file},
                    {"line", place.line},
                    {"seconds", idle.seconds / count},
                    {"saving", idle.saving / count},
                    {"count", idle.gaps}});
  }
  return {{"seconds", period.seconds() / count},
          {"busy", period.busy / count},
          {"idle", period.idle_seconds() / count},
          {"gaps", gaps}};
}

Json ToJson(const Histogram& histogram) {
  if (histogram.counts.empty()) return {};
  return {{"median", histogram.Percentile(0.5)},
          {"p90", histogram.Percentile(0.9)},
          {"p99", histogram.Percentile(0.99)}};
}

Json StepsOf(const RunReport& report, const ProgramRuns& entry) {
  const Activity::Function* own = report.StepsOf(entry);
  if (own == nullptr) return {};
  Json steps = ToJson(own->in_steps, static_cast<double>(own->steps));
  steps["steps"] = own->steps;
  return steps;
}

Json ToJson(const plan::Timing& timing, const Breakdown& breakdown) {
  constexpr size_t kListed = 10;
  Json time = {{"seconds", timing.seconds},
               {"likely_seconds", {timing.likely.low, timing.likely.high}},
               {"typical_error", timing.likely.typical_error},
               {"most_doubtful", kWorkKinds[static_cast<int>(timing.likely.most_doubtful)].key},
               {"by_work", Json::object()}};
  if (!timing.likely.calibration.empty()) time["calibration"] = timing.likely.calibration;
  for (size_t kind = 0; kind < kWorkKinds.size(); ++kind) {
    if (timing.seconds_by_work[kind] > 0)
      time["by_work"][std::string(kWorkKinds[kind].key)] = timing.seconds_by_work[kind];
  }
  for (int bound = 0; bound < plan::kBoundCount; ++bound)
    time[std::string(NameOf(static_cast<plan::Bound>(bound)))] = timing.seconds_by_bound[bound];
  time["matrix_utilisation"] = timing.MatrixUtilisation();
  time["model_utilisation"] = breakdown.useful_utilisation;
  time["hbm_utilisation"] = timing.HbmUtilisation();
  time["ops"] = ToJson(Costliest(timing, false, kListed));
  time["collectives"] = ToJson(Costliest(timing, true, SIZE_MAX));
  time["kernels"] = time["assumptions"] = time["uncounted_loops"] = Json::array();
  for (const plan::OpTime* op : Costliest(timing, false, SIZE_MAX)) {
    if (op->kernel) time["kernels"].push_back(ToJson(*op, *op->kernel));
  }
  for (const plan::Assumption& assumption : timing.assumptions) {
    time["assumptions"].push_back({{"text", Describe(assumption)},
                                   {"place", LineOf(assumption.source)},
                                   {"number", Whole(assumption.number)},
                                   {"given", assumption.is_given}});
    if (assumption.is_uncounted()) time["uncounted_loops"].push_back(Describe(assumption));
  }
  return time;
}

Json ToJson(const RunReport& report, const ProgramRuns& entry, const std::string& shapes,
            bool is_step) {
  const auto& [program, timing, runs, compilations, launches] = entry;
  const Breakdown breakdown(*program, *timing);
  Json timeline = Json::array();
  for (const plan::MemorySample& sample : program->timeline) timeline.push_back(sample.bytes);
  return At(LocationOf(*timing),
            {{"name", program->name},
             {"slice", program->slice},
             {"devices", program->device_count},
             {"blocks", BlocksOf(*timing)},
             {"shapes", shapes},
             {"runs", runs},
             {"compilations", compilations},
             {"verdict", kVerdicts[static_cast<int>(program->verdict())]},
             {"hbm_limit", program->hbm_limit},
             {"hbm", ToJson(program->hbm)},
             {"likely_total", {program->LikelyTotal().low, program->LikelyTotal().high}},
             {"certain_temporaries", program->certain_bytes},
             {"code", program->code_bytes},
             {"recomputed", program->recomputed_bytes},
             {"host", ToJson(program->host)},
             {"largest", ToJson(program->largest)},
             {"most_padded", ToJson(program->most_padded)},
             {"temporaries_over_time", timeline},
             {"time", ToJson(*timing, breakdown)},
             {"launch_seconds", ToJson(launches.seconds)},
             {"idle_seconds", ToJson(launches.idle)},
             {"wall", StepsOf(report, entry)},
             {"breakdown", ToJson(breakdown)},
             {"findings", ToJson(FindingsOf(report, entry, is_step))},
             {"kernels", ToJson(program->kernels)},
             {"gathered_ops", program->gathered_ops},
             {"unmodelled_flags", program->unmodelled_flags}});
}

}  // namespace

std::string AsJson(const RunReport& report) {
  Json programs = Json::array();
  const ProgramRuns* step = FindStep(report.programs);
  const ProgramRuns* step_or_loop = report.step();
  const std::vector<std::string> shapes = TellingShapes(report.programs);
  for (const ProgramRuns& entry : report.programs) {
    programs.push_back(ToJson(report, entry, shapes[programs.size()], &entry == step_or_loop));
  }
  Json loop;
  if (report.loop) {
    loop = ToJson(report, report.loop->entry, "", &report.loop->entry == step_or_loop);
    loop.update({{"launches", report.loop->launches}, {"is_step", report.loop->is_step}});
  }
  const Period& whole = report.activity.whole();
  const Json all = {{"format_version", kFormatVersion},
                    {"softtpu", report.version},
                    {"slice", report.slice},
                    {"dry", report.is_dry},
                    {"exit_status", report.exit_status ? Json(*report.exit_status) : Json()},
                    {"hbm_limit", report.hbm_limit},
                    {"peak_bytes", report.peak_bytes},
                    {"step", programs.empty() ? Json() : Json(step - report.programs.data())},
                    {"wall", whole.seconds() > 0 ? ToJson(whole, 1) : Json()},
                    {"programs", programs},
                    {"loop", loop},
                    {"numerics", ToJson(report.diagnoses)}};
  return all.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace softtpu::report
