#include "report/run_report.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "hardware/slice.h"
#include "report/wording.h"

namespace softtpu::report {

const ProgramRuns* FindStep(const std::vector<ProgramRuns>& programs) {
  const auto seconds = [](const ProgramRuns& entry) {
    return entry.timing->seconds * static_cast<double>(std::max<int64_t>(entry.runs, 1));
  };
  std::map<std::string_view, double> totals;
  for (const ProgramRuns& entry : programs) totals[entry.program->name] += seconds(entry);
  const auto found = std::ranges::max_element(programs, {}, [&](const ProgramRuns& entry) {
    return std::pair(totals[entry.program->name], seconds(entry));
  });
  return found == programs.end() ? nullptr : &*found;
}

const Activity::Function* RunReport::StepsOf(const ProgramRuns& entry) const {
  if (!loop || &entry != &loop->entry) return activity.StepsOf(entry.program->name);
  return loop->wall.steps > 0 ? &loop->wall : nullptr;
}

int64_t RunReport::peak() const {
  return std::max(peak_bytes, programs.empty() ? 0 : programs[0].program->hbm.total());
}

// The rule is that of `verdict` in python/softtpu/_reports.py.
std::string Headline(const RunReport& report) {
  const plan::Report& fullest = *report.programs[0].program;
  plan::Verdict verdict =
      plan::Judge(report.peak() - fullest.hbm.total(), fullest.LikelyTotal(), fullest.hbm_limit);
  for (const ProgramRuns& entry : report.programs)
    verdict = std::max(verdict, entry.program->verdict());
  constexpr std::array kWords = {"It fits", "It is too close to call whether it fits",
                                 "It does not fit", "It does not fit"};
  const plan::Timing& timing = *report.step()->timing;
  const bool is_short = std::ranges::any_of(timing.assumptions, &plan::Assumption::is_uncounted);
  const std::string hbm = Format("{} of {} of HBM", Bytes(report.peak()), Bytes(fullest.hbm_limit));
  const std::string time = (is_short ? "at least " : "about ") + Duration(timing.seconds);
  // What ran before a failure may be only the set-up, so its figures must not pass for the job's.
  if (verdict <= plan::Verdict::kDoubtful && !IncompleteRunNotice(report).empty()) {
    return Format(
        "It did not finish, so only this is known: on {}, what ran needs {}, and most of its time "
        "is in {}, which takes {}.",
        fullest.slice, hbm, StepName(report), time);
  }
  const int64_t used = report.step()->program->device_count;
  const int64_t all = Slice::Parse(fullest.slice).device_count();
  // A job that launches op by op may have a process for each device.
  const bool uses_a_part = used < all && !report.has_loop_as_step();
  return Format("{} on {}, with {}. The step takes {}.{}", kWords[static_cast<int>(verdict)],
                fullest.slice, hbm, time,
                uses_a_part ? Format(" It uses only {} of the {} devices.", used, all) : "");
}

std::string IncompleteRunNotice(const RunReport& report) {
  if (report.is_running || report.exit_status == 0) return "";
  return Format(
      "This report is incomplete: the program {}. Its figures and verdicts cover only what ran "
      "until then, which may not include the step.",
      report.exit_status ? Format("failed with exit status {}", *report.exit_status)
                         : "was ended by a signal");
}

}  // namespace softtpu::report
