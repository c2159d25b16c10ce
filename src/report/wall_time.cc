#include "report/wall_time.h"

#include <algorithm>

#include "report/markup.h"
#include "report/wording.h"

namespace softtpu::report {
namespace {

constexpr size_t kPlacesShown = 5;
constexpr double kLeastIdleShown = 0.01;
constexpr double kLeastSaving = 0.02;

struct CauseWords {
  std::string_view name;
  std::string_view advice;
};

constexpr std::array<CauseWords, kIdleCauseNames.size()> kCauseWords = {{
    {"the host's work or input",
     "the devices are idle while the host works or waits here. If this is the input pipeline, give "
     "it more workers and prefetch; else move the work off the loop's thread."},
    {"a blocking read",
     "the host waits here for a result, so its work for the next step begins only when the devices "
     "are idle. Read the result a step later, or less often."},
    {"dispatch",
     "the devices finish sooner than Python dispatches their work. Put more into each jitted "
     "or compiled call."},
    {"a transfer",
     "the devices wait for this transfer. Start it a step ahead, or send fewer bytes."},
    {"tracing for a compilation", ""},
    {"waiting for another host", ""},
}};

const CauseWords& WordsOf(const IdlePlace& place) {
  return kCauseWords[static_cast<int>(place.cause)];
}

// A period, or the mean of several.
struct Account {
  std::string title;
  const Period& period;
  double count = 1;

  std::string Sentence() const {
    return Format("{} {}: the devices are busy for {} and idle for {} ({}).", title,
                  Duration(period.seconds() / count), Duration(period.busy / count),
                  Duration(period.idle_seconds() / count),
                  Percent(period.idle_seconds() / period.seconds()));
  }

  // Each has a time and its cause.
  std::vector<std::vector<std::string>> Rows() const {
    std::vector<std::vector<std::string>> rows;
    for (const auto& [place, idle] : LongestIdle(period)) {
      if (rows.size() < kPlacesShown && idle.seconds >= kLeastIdleShown * period.seconds())
        rows.push_back({Duration(idle.seconds / count), Describe(place)});
    }
    return rows;
  }
};

std::vector<Account> AccountsOf(const RunReport& report) {
  const ProgramRuns* step = report.step();
  if (step == nullptr || report.activity.whole().seconds() <= 0) return {};
  std::vector<Account> accounts = {
      {"From its first launch to its last, the job takes", report.activity.whole()}};
  if (const Activity::Function* steps = report.StepsOf(*step)) {
    accounts.push_back(
        {report.has_loop_as_step()
             ? "From one iteration of the loop to the next, it takes"
             : Format("From one launch of {} to the next, it takes", step->program->name),
         steps->in_steps, static_cast<double>(steps->steps)});
  }
  return accounts;
}

}  // namespace

std::vector<std::pair<IdlePlace, Idle>> LongestIdle(const Period& period) {
  std::vector<std::pair<IdlePlace, Idle>> places(period.idle.begin(), period.idle.end());
  std::ranges::stable_sort(places, std::greater(),
                           [](const auto& entry) { return entry.second.seconds; });
  return places;
}

std::string Describe(const IdlePlace& place) {
  if (place.file.empty()) return std::string(WordsOf(place).name);
  return Format("{}, at {}", WordsOf(place).name, ShortLineOf({"", place.file, place.line}));
}

std::string WallTimeText(const RunReport& report) {
  std::string text;
  for (const Account& account : AccountsOf(report)) {
    text += Format("\n{}\n", account.Sentence());
    for (const auto& row : account.Rows()) text += Format("  {:>8}  {}\n", row[0], row[1]);
  }
  return text;
}

std::string WallTimeSection(const RunReport& report) {
  std::string section;
  for (const Account& account : AccountsOf(report)) {
    section += Format("<p>{}</p>\n", Escaped(account.Sentence()));
    std::string rows;
    for (const auto& row : account.Rows()) rows += Row("td", "nt", row);
    if (!rows.empty())
      section += Format("<table>{}{}</table>\n", Row("th", "nt", {"Idle", "Cause"}), rows);
  }
  return section.empty() ? "" : "<h2>Wall time</h2>\n" + section;
}

std::vector<Finding> IdleFindings(const RunReport& report, const ProgramRuns& step) {
  const Activity::Function* steps = report.StepsOf(step);
  if (steps == nullptr) return {};
  std::vector<Finding> findings;
  for (const auto& [place, idle] : steps->in_steps.idle) {
    if (WordsOf(place).advice.empty() || idle.saving < kLeastSaving * steps->in_steps.seconds())
      continue;
    findings.push_back({.kind = place.name(),
                        .source = {"", place.file, place.line},
                        .text = std::string(WordsOf(place).advice),
                        .seconds = idle.saving / static_cast<double>(steps->steps)});
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::seconds);
  findings.resize(std::min(findings.size(), kPlacesShown));
  return findings;
}

}  // namespace softtpu::report
