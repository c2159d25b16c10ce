#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>

#include "runtime/cluster/link.h"
#include "runtime/device/event.h"

namespace softtpu {

// This host's end of a launch that spans several. It carries the launch's messages, and finds out
// when no host can go on. Thread-safe.
//
// A launch that has slept for a while tells the others how many messages it has sent and received.
// If every host is asleep or has ended, and their counts agree, nothing is on its way.
class JointLaunch {
 public:
  using Clock = std::chrono::steady_clock;
  // Added to the patience with a late host, so that one that froze is reported as lost.
  static constexpr std::chrono::seconds kTimeToNoticeSilence{1};
  struct Program {
    std::string name;
    uint64_t signature;      // equal on hosts that run the same
    std::vector<int> hosts;  // of each of its devices
  };
  struct Peer {
    std::shared_ptr<Link> link;
    uint64_t launch;
    int64_t sent = 0;
    int64_t received = 0;
    bool has_begun = false;
    bool has_ended = false;
    std::optional<Message> last_sleep{};
  };
  struct News {
    std::vector<std::pair<int, Message>> messages;  // with their hosts
    bool are_all_stuck = false;                     // and this host said that it could give way
  };
  struct Sleeper {
    // Whether it holds something back that it would let go if all were stuck.
    bool can_give_way = false;
    // Both are called with a lock held. The first says where its devices wait.
    std::function<std::string()> describe;
    std::function<void()> wake;
  };

  JointLaunch(Program program, int own_host, int host_count, std::map<int, Peer> peers);

  // For the launch.
  int own_host() const { return own_host_; }
  int HostOf(int64_t device) const { return program_.hosts[device]; }
  bool IsOwn(int64_t device) const { return HostOf(device) == own_host_; }
  std::vector<int> OtherHosts() const;
  void Send(int host, Message message);
  // Throws if the launch has failed elsewhere, or never can end.
  News Take();
  // Returns false, and never wakes it, if there is news.
  bool Sleep(Sleeper sleeper);
  void Interrupt();
  void End(const Event::Outcome& outcome);

  // For the cluster.
  void Hear(int host, Message message);
  // With no error, the host has left after ending this launch.
  void Lose(int host, const Event::Outcome& error);
  void Tick(Clock::duration patience);

 private:
  // These need the lock.
  void Tell(Peer& peer, Message message) const;
  void Wake();
  void Fail(const Error& error);
  Message SleepReport() const;
  void CheckAllStuck();

  const Program program_;
  const int own_host_;
  const int host_count_;

  std::mutex mutex_;
  std::map<int, Peer> peers_;
  News news_;
  bool has_news_ = false;
  Event::Outcome failure_;
  bool has_ended_ = false;
  bool is_watched_ = false;  // so that its end matters to others
  std::optional<Sleeper> sleeper_;
  Clock::time_point asleep_since_;
  std::optional<Message> own_report_;  // of this sleep
};

}  // namespace softtpu
