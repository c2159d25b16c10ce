#include "service/timed_launch.h"

#include <algorithm>

#include "base/best_effort.h"
#include "record/idle_watch.h"
#include "record/launch_trace.h"

namespace softtpu {
namespace {

using job_clock::Nanoseconds;

class TimedLaunch final : public LaunchObserver {
 public:
  TimedLaunch(std::shared_ptr<Timetable> timetable, const LaunchToTime& launch)
      : timetable_(std::move(timetable)),
        estimator_(launch.executable.estimator()),
        program_(launch.executable.number()),
        counts_as_run_(launch.counts_as_run),
        done_(launch.done),
        inputs_arrive_(launch.inputs_arrive),
        joint_hosts_(job_clock::IsOn() ? launch.joint_hosts : 0),
        proposals_(launch.proposals) {
    for (const ContentsRef& proposal : proposals_) launch.parts[0].after.push_back(proposal->ready);
    const Executable& executable = launch.executable;
    const Dims& all = executable.options().device_ids;
    const bool is_traced = LaunchTrace::IsAnyRunning();
    if (is_traced) place_ = std::make_shared<LaunchTrace::Place>();
    if (job_clock::IsOn()) IdleWatch::OfProcess().NoteDispatch(program_);
    for (LaunchPart& part : launch.parts) {
      devices_.push_back(part.device);
      std::shared_ptr<const plan::Tally> own;
      if (estimator_->is_open()) {
        const auto of_all_runs =
            estimator_->TallyOf(all.size() > 1 ? IndexOf(all, part.device) : 0);
        if (of_all_runs != nullptr) part.tallies.push_back(of_all_runs);
        if (of_all_runs != nullptr || is_traced || tallies_.empty())
          own = tallies_.emplace_back(part.tallies.emplace_back(std::make_shared<plan::Tally>()));
      }
      if (is_traced) {
        LaunchTrace::Note({executable.traced(), estimator_, own, part.device,
                           launch.hbm[part.device]->statistics().in_use, place_});
      }
    }
  }

  void OnStart() noexcept override {
    if (estimator_->may_never_end()) job_clock::CountLaunchesThatMayNeverEnd(1);
    if (joint_hosts_ > 0) job_clock::EnterJointLaunch(joint_hosts_);
  }

  // A callback must not come before the launches ahead of its own have ended.
  void BeforeCallback() noexcept override {
    if (joint_hosts_ > 0) job_clock::LeaveJointLaunch(joint_hosts_);
    job_clock::SleepUntil(std::max(inputs_arrive_, timetable_->FreeAt(devices_)));
  }

  void AfterCallback() noexcept override {
    has_called_back_ = true;
    if (joint_hosts_ > 0) job_clock::EnterJointLaunch(joint_hosts_);
  }

  void OnEnd(bool has_succeeded) noexcept override {
    const job_clock::OwnWork work;
    if (joint_hosts_ > 0) job_clock::LeaveJointLaunch(joint_hosts_);
    if (estimator_->may_never_end()) job_clock::CountLaunchesThatMayNeverEnd(-1);
    if (has_succeeded) BestEffort([&] { Book(); });
  }

 private:
  void Book() {
    const double seconds = estimator_->SecondsOfSlowest(tallies_);
    // Hosts have agreed on a start, and the time that their messages took is not the job's.
    const Nanoseconds called =
        proposals_.empty() || has_called_back_ ? job_clock::Now() : dispatched_;
    Nanoseconds others = 0;
    for (const ContentsRef& proposal : proposals_) {
      if (!proposal->ready->Await())
        others = std::max(others, *reinterpret_cast<const Nanoseconds*>(proposal->storage.data()));
    }
    const Timetable::Slot slot =
        timetable_->BookLaunch(devices_, called, std::max(inputs_arrive_, others), seconds);
    done_->set_due(slot.end);
    std::optional<report::Turn> turn;
    if (job_clock::IsOn())
      turn = IdleWatch::OfProcess().Explain(
          {program_, slot.called, inputs_arrive_, slot.start, slot.end});
    if (turn && place_ != nullptr) {
      place_->start_ns = job_clock::DateAt(slot.start);
      place_->before = turn->period;
      place_->is_known = true;
    }
    if (turn) turn->is_counted = counts_as_run_;
    if (counts_as_run_ || turn) RecordEnd(program_, seconds, std::move(turn));
  }

  const std::shared_ptr<Timetable> timetable_;
  const std::shared_ptr<TimeEstimator> estimator_;
  const size_t program_;
  const bool counts_as_run_;
  const EventRef done_;
  const Nanoseconds inputs_arrive_;
  const int joint_hosts_;
  const std::vector<ContentsRef> proposals_;
  const Nanoseconds dispatched_ = job_clock::Now();
  std::atomic<bool> has_called_back_ = false;
  std::shared_ptr<LaunchTrace::Place> place_;  // null unless it is traced
  std::vector<int> devices_;
  std::vector<std::shared_ptr<const plan::Tally>> tallies_;  // of this launch alone
};

}  // namespace

bool AreLaunchesTimed() { return IsRecording() || LaunchTrace::IsAnyRunning(); }

ContentsRef ProposeStart(const std::shared_ptr<Timetable>& timetable, std::vector<int> devices,
                         Nanoseconds inputs_arrive, const EventRef& last_launch) {
  auto proposal =
      std::make_shared<Contents>(Contents{std::make_shared<Event>(), Storage(sizeof(Nanoseconds))});
  last_launch->OnFinish(
      [proposal, timetable, devices = std::move(devices),
       earliest = std::max(inputs_arrive, job_clock::Now())](const Event::Outcome&) {
        *reinterpret_cast<Nanoseconds*>(proposal->storage.data()) =
            std::max(earliest, timetable->FreeAt(devices));
        proposal->ready->Finish();
      });
  return proposal;
}

void TimeLaunch(const std::shared_ptr<Timetable>& timetable, const LaunchToTime& launch) {
  if (AreLaunchesTimed())
    launch.parts[0].observer = std::make_unique<TimedLaunch>(timetable, launch);
  if (launch.counts_as_run) RecordDispatch(launch.executable.number());
}

}  // namespace softtpu
