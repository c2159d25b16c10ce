#include "record/launch_trace.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/job_clock.h"

namespace softtpu {

struct LaunchTrace::Recording {
  // One lock serves all traces.
  struct Running {
    std::mutex mutex;
    std::set<Recording*> recordings;
    std::atomic<bool> any = false;
  };

  static Running& running() {
    static Running& all = *new Running;
    return all;
  }

  // Returns whether that was a change.
  bool SetRunning(bool runs) {
    const std::lock_guard lock(running().mutex);
    const bool changed =
        runs ? running().recordings.insert(this).second : running().recordings.erase(this) > 0;
    running().any = !running().recordings.empty();
    return changed;
  }

  std::vector<Run> runs;
  int64_t start_ns = 0;  // of the first
};

LaunchTrace::LaunchTrace() : recording_(std::make_shared<Recording>()) {}
LaunchTrace::~LaunchTrace() { recording_->SetRunning(false); }

void LaunchTrace::Start() {
  if (!recording_->SetRunning(true))
    throw Error(Code::kFailedPrecondition, "The profiler has already been started.");
}

void LaunchTrace::Stop() {
  if (!recording_->SetRunning(false))
    throw Error(Code::kFailedPrecondition, "The profiler has not been started.");
}

std::string LaunchTrace::XSpace() const {
  const job_clock::OwnWork work;
  std::unique_lock lock(Recording::running().mutex);
  Recording recording = *recording_;
  lock.unlock();
  // The first device goes first, as in the profile, and what that has no room for needs no ops.
  std::ranges::stable_sort(recording.runs, {}, &Run::device);
  std::map<std::pair<const TimeEstimator*, uint64_t>, TimingRef> timings;
  std::vector<report::TracedRun> runs;
  int64_t room = report::kMostOpEvents;
  for (const Run& run : recording.runs) {
    const plan::Counts counts = run.tally ? run.tally->Read() : plan::Counts();
    TimingRef& timing = timings[{run.estimator.get(), counts.Hash()}];
    if (timing == nullptr)
      timing = run.estimator->OfOneRun(counts, room >= 0 ? Detail::kTimeline : Detail::kTotals);
    room -= std::ssize(timing->spans);
    runs.push_back({run.program, timing, run.device, run.bytes_in_use});
    if (!run.place->is_known) continue;
    runs.back().start =
        static_cast<double>(run.place->start_ns - recording.start_ns) / job_clock::kSecond;
    runs.back().before = run.place->before;
  }
  return report::AsXSpace(std::move(runs), recording.start_ns);
}

void LaunchTrace::Clear() {
  const std::lock_guard lock(Recording::running().mutex);
  recording_->runs.clear();
}

bool LaunchTrace::IsAnyRunning() {
  return Recording::running().any.load(std::memory_order_relaxed);
}

void LaunchTrace::Note(const Run& run) {
  const std::lock_guard lock(Recording::running().mutex);
  for (Recording* recording : Recording::running().recordings) {
    if (recording->runs.empty()) recording->start_ns = job_clock::DateAt(job_clock::Now());
    recording->runs.push_back(run);
  }
}

}  // namespace softtpu
