#pragma once

#include <atomic>
#include <chrono>
#include <span>

#include "runtime/exec/launch.h"

namespace softtpu {

// Ctrl-C goes to the client, so all that a launch sees of it is that its results are dropped. One
// that then runs on for seconds, and has no effects, would only keep its devices from other work.
class AbandonmentWatch {
 public:
  // Warns as it returns true. Thread-safe, and cheap while the client holds a result.
  bool IsAbandoned(const Program& program, std::span<const LaunchPart> parts);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kHeld = Clock::time_point::min();
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  std::atomic<Clock::time_point> deadline_ = kHeld;
};

}  // namespace softtpu
