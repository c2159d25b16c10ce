#pragma once

// The job's clock, in memory that all of the job's processes share. docs/dry-runs.md describes
// it. The preloaded library uses this too, so nothing here needs the C++ runtime.

#include <pthread.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <limits>
#include <span>

namespace softtpu::job_clock {

// Since the job began, unless a name says otherwise.
using Nanoseconds = int64_t;

constexpr Nanoseconds kMicrosecond = 1000;
constexpr Nanoseconds kMillisecond = 1000 * kMicrosecond;
constexpr Nanoseconds kSecond = 1000 * kMillisecond;
constexpr Nanoseconds kNever = std::numeric_limits<Nanoseconds>::max();

// It names the page's file.
constexpr const char* kPageVariable = "_SOFTTPU_CLOCK";
// Ends a wait whose deadline the clock has jumped to. A process that does not handle it ignores it.
constexpr int kWakeSignal = SIGURG;

// What the kernel's clock says. Each of the two libraries defines it.
Nanoseconds RealTime(clockid_t clock);

// Any process may be killed at any moment, and leaves it usable. Thread-safe.
class Page {
 public:
  struct Process {
    std::atomic<pid_t> pid;  // 0 if the entry is free
    int holds;
    bool is_in_joint_launch;
  };

  // A thread in a wait that has a deadline.
  struct Waiter {
    enum class Kind : uint8_t {
      kOrdinary,
      kObserver,      // a jump stops at its deadline, but is never made for its sake
      kForbidsJumps,  // as one for input from outside the job does
    };

    std::atomic<pid_t> thread;  // 0 if the entry is free
    std::atomic<pid_t> process;
    std::atomic<Kind> kind;
    std::atomic<int64_t> jumps_before;
    std::atomic<Nanoseconds> deadline;  // 0 until the rest is filled in
  };

  // In zeroed memory, by the process that keeps the clock.
  explicit Page(double host_speed);

  // It never goes backwards.
  Nanoseconds Now();
  bool Stands() const { return ModeOf(state_) == kStanding; }
  bool HasEnded() const { return ModeOf(state_) == kEnded; }
  // What that clock of the system's reads at the job's time 0.
  Nanoseconds OriginOf(clockid_t clock);
  // By how much the job's time grows in a real second, while it runs.
  double rate() const { return HasEnded() ? 1 : rate_; }
  // Process ids mean nothing in another namespace.
  bool IsInOwnNamespace() const;

  // Null if there is no room. A process that has replaced its program gets a clean entry.
  Process* Enter(pid_t pid);
  void Forget(Process& process);
  // The clock stands still while any process has a hold on it.
  void AddHolds(Process& process, int count);
  // It also stands while all the hosts are in a launch that they share.
  void SetInJointLaunch(Process& process, bool is_in, int host_count);

  // Null if there is no room.
  Waiter* ClaimWaiter(pid_t thread, size_t& hint);
  static void Free(Waiter& waiter);

  // For the keeper. After a jump the clock stands until a waiter, or the keeper, calls Land.
  void JumpTo(Nanoseconds time);
  void Land();
  // Lets the clock run in spite of the holds, until none is left.
  void OverrideHolds();
  void NoteKeeperIsAlive() { keeper_seen_ = RealTime(CLOCK_MONOTONIC); }
  // From now on it runs as the real one does, and the date is true.
  void End();

  std::span<Process> processes() { return std::span(processes_).first(processes_used_); }
  std::span<Waiter> waiters() { return std::span(waiters_).first(waiters_used_); }
  bool is_in_jump() const { return is_in_jump_; }
  int64_t jumps() const { return jumps_; }
  // How often it has stopped.
  int64_t stops() const { return stops_; }

  // When the modelled devices finish what they have been given.
  std::atomic<Nanoseconds> devices_busy_until = 0;
  // Of those that the host is computing.
  std::atomic<int> launches_that_may_never_end = 0;

 private:
  enum Mode : uint8_t { kRunning, kStanding, kEnded };
  class Lock;

  static Mode ModeOf(int64_t state) { return static_cast<Mode>(state & 3); }
  Nanoseconds Elapsed(Mode mode) const;
  Nanoseconds Read();
  // These need the lock.
  void Set(Mode mode, Nanoseconds time);
  void Update();

  const double rate_;
  const pid_t keeper_;
  const ino_t namespace_;
  std::array<Nanoseconds, CLOCK_TAI + 1> origins_{};

  // The mode in two bits. Above them is the time if it stands, and else the time less Elapsed.
  std::atomic<int64_t> state_ = 0;
  std::atomic<Nanoseconds> latest_ = 0;  // that anyone has read
  std::atomic<Nanoseconds> keeper_seen_ = 0;
  std::atomic<int64_t> jumps_ = 0;
  std::atomic<int64_t> stops_ = 0;
  std::atomic<bool> is_in_jump_ = false;

  pthread_mutex_t mutex_{};
  int host_count_ = 0;
  bool overrides_holds_ = false;
  std::atomic<size_t> processes_used_ = 0;
  std::atomic<size_t> waiters_used_ = 0;
  std::array<Process, 4096> processes_;
  std::array<Waiter, 16384> waiters_;
};

template <class Number>
void RaiseTo(std::atomic<Number>& number, Number least) {
  for (Number seen = number; seen < least && !number.compare_exchange_weak(seen, least);) {
  }
}

}  // namespace softtpu::job_clock
