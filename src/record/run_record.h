#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "record/time_estimator.h"
#include "report/run_report.h"
#include "runtime/device/hbm.h"

// What the process compiles and runs, for its report. Thread-safe.

namespace softtpu {

// Whether the options ask for a report. If not, programs are priced only when someone asks, and
// the record has only those that still exist.
bool IsRecording();

// Throws if the report's file cannot be written.
void RecordSlice(std::string name, int host, const std::vector<std::shared_ptr<Hbm>>& devices);
void RecordPeak(int64_t bytes);
void RecordDiagnosis(const report::Diagnosis& diagnosis);

struct RecordedProgram {
  size_t number = 0;
  std::shared_ptr<TimeEstimator> estimator;  // null unless it is recording
};

// A program that is compiled again has the number and the estimator that it had.
RecordedProgram RecordProgram(const std::string& fingerprint, uint64_t source_hash,
                              const std::shared_ptr<const Compiled>& compiled);
void RecordOptimiserSteps(int64_t count);
void RecordDispatch(size_t program);
void RecordEnd(size_t program, double seconds, std::optional<report::Turn> turn);

// Gives the report now, for a process that will end without `exit`. It has no status if a signal is
// to end it. Under the command it only completes the log.
void FinishRecord(std::optional<int> exit_status) noexcept;

// Of the whole job under the command, and else of this process.
report::RunReport ReportSoFar();

// For the command, once the job has ended with that status. `deliver` gets each report that a
// process asked for, and a dry run's summary with an empty path. Returns false if there is no log.
bool MakeJobReports(
    const std::filesystem::path& outbox, std::optional<int> exit_status,
    FunctionRef<void(const std::string& file, const std::string& contents)> deliver);

}  // namespace softtpu
