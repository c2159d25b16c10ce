#pragma once

// What one process did with its TPU, as entries that are added up as they come. Under the command
// they are also kept in files, from which it makes the report however the process ends. Those files
// last only as long as the job, and the same library writes and reads them.

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "report/launch_list.h"
#include "report/run_report.h"

namespace softtpu::run_log {

struct Opened {
  std::string slice;
  int64_t hbm_limit = 0;
  int host = 0;
};
struct Peak {
  int64_t bytes = 0;
};
// Programs are numbered in the order of their first compilation.
struct Compiled {
  size_t program = 0;
  std::string name;
};
struct Dispatched {
  size_t program = 0;
};
struct Ended {
  size_t program = 0;
  double seconds = 0;
  std::optional<report::Turn> turn;  // with the job's clock
};
struct Stepped {
  int64_t count = 0;  // of one optimiser's steps so far
};
struct Exited {
  std::optional<int> status;
};
using Entry =
    std::variant<Opened, Peak, Compiled, Dispatched, Ended, Stepped, report::Diagnosis, Exited>;

// The sum of a process's entries. Only its list of launches grows with them, up to a limit.
struct Totals {
  struct Program {
    std::string name;
    int64_t compilations = 0;
    int64_t runs = 0;
    int64_t ended = 0;
    double seconds = 0;  // of those that ended
    report::Launches launches{};
  };

  void Add(const Entry& entry);

  bool is_dry = false;
  std::vector<std::string> report_files{};
  Opened opened{};
  int64_t peak_bytes = 0;
  std::vector<Program> programs{};
  std::vector<report::Diagnosis> diagnoses{};
  report::Activity activity{};
  report::LaunchList launch_list{};
  std::optional<int> exit_status{};
};

struct Description {
  uint64_t source_hash = 0;  // unlike its options, this is the same in every process
  std::shared_ptr<const plan::Report> report;
  std::shared_ptr<const plan::Timing> timing;  // the mean of some of its runs
};

struct Process {
  Totals totals;
  std::vector<Description> programs;  // one that is not known has no report
};

// One report for them all. Processes of different hosts repeat each other's launches, and count
// once.
report::RunReport Merge(std::vector<const Process*> processes);

}  // namespace softtpu::run_log
