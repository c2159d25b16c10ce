#include "record/run_record.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

#include "base/best_effort.h"
#include "base/job_clock.h"
#include "base/options.h"
#include "base/text.h"
#include "record/delivery.h"
#include "record/log_files.h"

namespace softtpu {
namespace {

std::string ContentsOf(const std::string& file, const report::RunReport& summary) {
  return Lowercase(file).ends_with(".json") ? report::AsJson(summary) : report::AsHtml(summary);
}

// Returns whether it went well.
bool Attempt(FunctionRef<void()> write) noexcept {
  try {
    write();
    return true;
  } catch (...) {
    std::fprintf(stderr, "softtpu: there is no report: %s\n", CurrentError().what());
    BestEffort([] {
      if (HasOutbox()) PostFailure();
    });
    return false;
  }
}

std::vector<std::string> ReportFiles() {
  std::vector<std::string> files;
  for (const std::string& name : ProcessOptions().report_files) {
    const std::filesystem::path file = files.emplace_back(std::filesystem::absolute(name));
    if (!HasOutbox() &&
        (access(file.parent_path().c_str(), W_OK) != 0 || std::filesystem::is_directory(file)))
      throw InvalidArgument("SOFTTPU_REPORT names '{}', which cannot be written.", name);
  }
  return files;
}

struct KnownProgram {
  // The first two are null unless the process is recording.
  std::shared_ptr<const plan::Report> report;
  std::shared_ptr<TimeEstimator> estimator;
  std::weak_ptr<const Compiled> compiled;
  uint64_t source_hash;

  run_log::Description Describe() const {
    if (report != nullptr) return {source_hash, report, estimator->OfRuns()};
    const std::shared_ptr<const Compiled> alive = compiled.lock();
    if (alive == nullptr) return {};
    return {source_hash, std::make_shared<const plan::Report>(alive->report()),
            TimeEstimator(alive).before_runs()};
  }
};

class Record {
 public:
  static Record& OfProcess() {
    static Record& record = *new Record;
    return record;
  }

  void Add(const run_log::Entry& entry) {
    const std::lock_guard lock(mutex_);
    AddLocked(entry);
  }

  void AddDevices(const std::vector<std::shared_ptr<Hbm>>& devices) {
    NotePeaks();
    const std::lock_guard lock(mutex_);
    // Those of a slice that was closed have left their peak in the totals.
    std::erase_if(devices_, [](const auto& device) { return device.use_count() == 1; });
    devices_.insert(devices_.end(), devices.begin(), devices.end());
  }

  void RaisePeak(int64_t bytes) {
    if (bytes <= known_peak_.load(std::memory_order_relaxed)) return;
    const std::lock_guard lock(mutex_);
    if (bytes > totals_.peak_bytes) AddLocked(run_log::Peak{bytes});
    known_peak_ = totals_.peak_bytes;
  }

  RecordedProgram AddProgram(const std::string& key, const std::string& name, KnownProgram known) {
    const std::lock_guard lock(mutex_);
    // Whatever needs memory comes first, so that a failure leaves the lists in step.
    programs_.reserve(std::bit_ceil(programs_.size() + 1));
    totals_.programs.reserve(programs_.capacity());
    run_log::Totals::Program first = {name};
    run_log::Entry compiled = run_log::Compiled{0, name};
    const auto [found, is_new] = numbers_.try_emplace(key, programs_.size());
    const size_t number = std::get<run_log::Compiled>(compiled).program = found->second;
    if (is_new) {
      totals_.programs.push_back(std::move(first));
      programs_.push_back(std::move(known));
      Write([&] { writer_->Describe(number, programs_[number].Describe()); });
    } else {
      programs_[number].compiled = known.compiled;
    }
    AddLocked(compiled);
    return {number, programs_[number].estimator};
  }

  // The details of a time that depends on data are written again whenever its runs have doubled.
  void AddEnd(run_log::Ended ended) {
    const size_t number = ended.program;
    const std::lock_guard lock(mutex_);
    AddLocked(std::move(ended));
    if (std::has_single_bit(static_cast<uint64_t>(totals_.programs[number].ended)))
      DescribeAgain(number);
  }

  void Finish(std::optional<int> exit_status) {
    if (is_forked_) return;
    if (HasOutbox()) {
      NotePeaks();
      const std::lock_guard lock(mutex_);
      for (size_t number = 0; number < programs_.size(); ++number) DescribeAgain(number);
      return AddLocked(run_log::Exited{exit_status});
    }
    const run_log::Process own = Snapshot();
    report::RunReport summary = run_log::Merge({&own});
    summary.exit_status = exit_status;
    const std::vector<std::string>& files = own.totals.report_files;
    // A child process that inherits the options, and compiles nothing, must not replace the report.
    if (summary.programs.empty() && summary.peak_bytes == 0 &&
        std::ranges::any_of(files, [](const auto& file) { return std::filesystem::exists(file); }))
      return;
    if (summary.is_dry) std::fputs(report::AsText(summary).c_str(), stderr);
    for (const std::string& file : files)
      Attempt([&] { WriteWhole(file, ContentsOf(file, summary)); });
  }

  run_log::Process Snapshot() {
    NotePeaks();
    std::unique_lock lock(mutex_);
    run_log::Process own = {totals_};
    const std::vector<KnownProgram> programs = programs_;
    lock.unlock();
    for (const KnownProgram& program : programs) own.programs.push_back(program.Describe());
    return own;
  }

  std::filesystem::path folder() const { return writer_ ? writer_->folder() : ""; }

 private:
  Record() : totals_{ProcessOptions().dry, ReportFiles()} {
    if (!IsRecording()) return;
    if (HasOutbox()) Attempt([&] { writer_.emplace(ProcessOptions().outbox, totals_); });
    pthread_atfork(nullptr, nullptr, [] { is_forked_ = true; });
    // The library's link turns atexit off, with its static destructors.
    on_exit([](int status, void* /*argument*/) { FinishRecord(status & 0xFF); }, nullptr);
  }

  void NotePeaks() {
    std::unique_lock lock(mutex_);
    int64_t peak = 0;
    for (const auto& device : devices_) peak = std::max(peak, device->statistics().peak_total);
    lock.unlock();
    RaisePeak(peak);
  }

  // These need the lock.
  void Write(FunctionRef<void()> write) {
    if (writer_ && !is_forked_ && !has_failed_) has_failed_ = !Attempt(write);
  }
  void AddLocked(const run_log::Entry& entry) {
    totals_.Add(entry);
    Write([&] { writer_->Append(entry, totals_); });
  }
  void DescribeAgain(size_t number) {
    const KnownProgram& program = programs_[number];
    if (program.estimator != nullptr && program.estimator->is_open() &&
        totals_.programs[number].runs > 0)
      Write([&] { writer_->Describe(number, program.Describe()); });
  }

  static inline std::atomic<bool> is_forked_ = false;

  std::atomic<int64_t> known_peak_ = 0;  // spares most launches the lock
  std::mutex mutex_;
  run_log::Totals totals_;
  std::vector<KnownProgram> programs_;
  std::map<std::string, size_t> numbers_;  // by key
  std::vector<std::shared_ptr<Hbm>> devices_;
  std::optional<run_log::Writer> writer_;
  bool has_failed_ = false;
};

}  // namespace

bool IsRecording() {
  return ProcessOptions().dry || !ProcessOptions().report_files.empty() || job_clock::IsOn();
}

void RecordSlice(std::string name, int host, const std::vector<std::shared_ptr<Hbm>>& devices) {
  Record::OfProcess().AddDevices(devices);
  Record::OfProcess().Add(run_log::Opened{std::move(name), devices.at(0)->limit(), host});
}

void RecordPeak(int64_t bytes) { Record::OfProcess().RaisePeak(bytes); }

void RecordDiagnosis(const report::Diagnosis& diagnosis) { Record::OfProcess().Add(diagnosis); }

RecordedProgram RecordProgram(const std::string& fingerprint, uint64_t source_hash,
                              const std::shared_ptr<const Compiled>& compiled) {
  KnownProgram known = {.compiled = compiled, .source_hash = source_hash};
  if (IsRecording()) {
    known.report = std::make_shared<const plan::Report>(compiled->report());
    known.estimator = std::make_shared<TimeEstimator>(compiled);
  }
  return Record::OfProcess().AddProgram(fingerprint + compiled->machine().slice.Name(),
                                        compiled->program().signature.name, std::move(known));
}

void RecordOptimiserSteps(int64_t count) { Record::OfProcess().Add(run_log::Stepped{count}); }

void RecordDispatch(size_t program) { Record::OfProcess().Add(run_log::Dispatched{program}); }

void RecordEnd(size_t program, double seconds, std::optional<report::Turn> turn) {
  Record::OfProcess().AddEnd({program, seconds, std::move(turn)});
}

void FinishRecord(std::optional<int> exit_status) noexcept {
  Attempt([&] {
    const job_clock::OwnWork work;
    if (IsRecording()) Record::OfProcess().Finish(exit_status);
  });
}

report::RunReport ReportSoFar() {
  const job_clock::OwnWork work;
  Record& record = Record::OfProcess();
  std::vector<run_log::Process> all;
  if (HasOutbox()) all = run_log::ReadAll(ProcessOptions().outbox, record.folder());
  all.push_back(record.Snapshot());
  std::vector<const run_log::Process*> processes;
  for (const run_log::Process& process : all) processes.push_back(&process);
  report::RunReport summary = run_log::Merge(processes);
  summary.is_running = true;
  summary.exit_status.reset();
  return summary;
}

bool MakeJobReports(const std::filesystem::path& outbox, std::optional<int> exit_status,
                    FunctionRef<void(const std::string&, const std::string&)> deliver) {
  const std::vector<run_log::Process> all = run_log::ReadAll(outbox);
  std::map<std::string, std::vector<const run_log::Process*>> by_file;
  for (const run_log::Process& process : all) {
    if (process.totals.is_dry) by_file[""].push_back(&process);
    for (const std::string& file :
         std::set(process.totals.report_files.begin(), process.totals.report_files.end()))
      by_file[file].push_back(&process);
  }
  for (const auto& [file, processes] : by_file) {
    report::RunReport summary = run_log::Merge(processes);
    // A script may go on after one of its programs has failed.
    if (exit_status != 0 || !summary.exit_status) summary.exit_status = exit_status;
    deliver(file, file.empty() ? report::AsText(summary) : ContentsOf(file, summary));
  }
  return !all.empty();
}

}  // namespace softtpu
