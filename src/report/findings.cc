#include "report/findings.h"

#include <algorithm>
#include <map>

#include "report/breakdown.h"
#include "report/kernel_findings.h"
#include "report/op_findings.h"
#include "report/wall_time.h"
#include "report/wording.h"

namespace softtpu::report {
namespace {

constexpr double kLeastShare = 0.02;
constexpr int64_t kLeastBytes = 1 << 20;
constexpr size_t kMostOfAKind = 3;

class Finder {
 public:
  explicit Finder(const ProgramRuns& entry) : program_(*entry.program), timing_(*entry.timing) {}

  void FindPadding() {
    for (const plan::ListedArray& array : program_.most_padded) {
      // With no padding to avoid, both layouts would be the same, and there would be no copy.
      Add({"padding", array.source,
           Format("{} is {}padded to whole tiles. Give it {} that are multiples of 8 and 128.",
                  array.shape, array.is_copy ? "a copy, " : "",
                  array.is_copy ? "last two dimensions" : "two dimensions"),
           array.is_copy ? array.bytes : array.bytes - array.unpadded_bytes});
    }
  }

  void FindReplicated() {
    if (program_.replicated.empty()) return;
    int64_t bytes = 0;
    std::map<int64_t, int64_t> copies_by_size;
    for (const auto& [array, copies] : program_.replicated) {
      bytes += array.bytes - array.bytes / copies;
      copies_by_size[array.bytes] = copies_by_size[array.bytes / 2] = copies;
    }
    // Their gradients, and their copies in bfloat16, would be sharded with them.
    for (const plan::MemorySample& temporary : program_.at_peak) {
      if (const auto like = copies_by_size.find(temporary.bytes); like != copies_by_size.end())
        bytes += temporary.bytes - temporary.bytes / like->second;
    }
    const auto& [largest, copies] = program_.replicated[0];
    const size_t others = program_.replicated.size() - 1;
    Add({"replicated", largest.source,
         Format("the {} {}, {}, has {} copies{}. Shard {} over all devices; `softtpu advise` finds "
                "the best way.",
                NameOf(largest.kind), largest.source.scope, largest.shape, copies,
                others > 0 ? Format(", and {} more arrays are replicated too", others) : "",
                others > 0 ? "them" : "it"),
         bytes});
  }

  void FindUndonated() {
    if (program_.undonated.empty()) return;
    // Temporaries could then no longer borrow those results' memory.
    int64_t bytes = -program_.borrowed_bytes;
    for (const plan::ListedArray& array : program_.undonated) bytes += array.bytes;
    const plan::ListedArray& largest = program_.undonated[0];
    const size_t others = program_.undonated.size() - 1;
    Add({"donation", largest.source,
         Format(
             "a result could take the memory of the argument {}{}. Donate what is not used again.",
             largest.source.scope, others > 0 ? Format(", and of {} more", others) : ""),
         bytes});
  }

  void FindInOps() {
    for (Finding& finding : FindingsAboutOps(program_, timing_)) Add(std::move(finding));
    for (Finding& finding : FindingsAboutKernels(timing_)) Add(std::move(finding));
  }

  std::vector<Finding> findings;

 private:
  void Add(Finding finding) {
    const bool matters = finding.seconds > kLeastShare * timing_.seconds ||
                         (finding.bytes >= kLeastBytes &&
                          static_cast<double>(finding.bytes) >
                              kLeastShare * static_cast<double>(program_.hbm.total()));
    if (matters && std::ranges::count(findings, finding.kind, &Finding::kind) < kMostOfAKind)
      findings.push_back(std::move(finding));
  }

  const plan::Report& program_;
  const plan::Timing& timing_;
};

// Of a function that is compiled for a good part of its runs.
std::optional<Finding> FindRecompiling(const RunReport& report, const ProgramRuns& step) {
  constexpr int64_t kLeastCompilations = 3;
  constexpr int64_t kMostRunsOfEach = 4;
  int64_t compilations = 0;
  int64_t runs = 0;
  for (const ProgramRuns& entry : report.programs) {
    if (entry.program->name != step.program->name) continue;
    compilations += entry.compilations;
    runs += entry.runs;
  }
  if (compilations < kLeastCompilations || runs == 0 || runs > kMostRunsOfEach * compilations)
    return std::nullopt;
  return Finding{.kind = "recompiling",
                 .source = LocationOf(*step.timing),
                 .text = Format("{} was compiled {} times for {} runs. Keep its shapes and its "
                                "static arguments the same, and jit it once.",
                                step.program->name, compilations, runs),
                 .compilations = compilations - 1};
}

}  // namespace

std::vector<Finding> FindingsOf(const RunReport& report, const ProgramRuns& entry, bool is_step) {
  Finder finder(entry);
  if (is_step) {
    finder.findings = IdleFindings(report, entry);
    if (auto finding = FindRecompiling(report, entry))
      finder.findings.push_back(*std::move(finding));
  }
  finder.FindReplicated();
  finder.FindUndonated();
  finder.FindPadding();
  finder.FindInOps();
  return std::move(finder.findings);
}

std::string Describe(const Finding& finding) {
  std::string saved = Format("{} compilations", finding.compilations);
  if (finding.bytes > 0) saved = "about " + Bytes(finding.bytes);
  if (finding.seconds > 0) saved = "up to " + Duration(finding.seconds);
  return Format("{}: {} That would save {}.", ShortLineOf(finding.source), finding.text, saved);
}

}  // namespace softtpu::report
