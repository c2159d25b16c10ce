#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "record/time_estimator.h"
#include "report/xspace.h"

namespace softtpu {

// The programs that are launched, on any slice of this process, between a start and a stop.
// Thread-safe.
class LaunchTrace {
 public:
  LaunchTrace();
  ~LaunchTrace();

  // Each throws if it is out of turn.
  void Start();
  void Stop();
  // What has been recorded, as an XSpace.
  std::string XSpace() const;
  void Clear();

  static bool IsAnyRunning();

  // A launch's place on the job's clock, which is known once the host has computed it.
  struct Place {
    std::atomic<bool> is_known = false;
    int64_t start_ns = 0;  // a date
    report::Period before{};
  };

  struct Run {
    std::shared_ptr<const report::TracedProgram> program;
    std::shared_ptr<TimeEstimator> estimator;
    std::shared_ptr<const plan::Tally> tally;  // null unless its time depends on data
    int device = 0;
    int64_t bytes_in_use = 0;  // of HBM, before it begins
    std::shared_ptr<const Place> place;
  };

  // Call as a device is given a program.
  static void Note(const Run& run);

 private:
  struct Recording;

  std::shared_ptr<Recording> recording_;
};

}  // namespace softtpu
