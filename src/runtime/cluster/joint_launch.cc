#include "runtime/cluster/joint_launch.h"

#include <algorithm>

namespace softtpu {
namespace {

using enum Message::Kind;

constexpr std::chrono::milliseconds kSleepBeforeReport{50};
// A report's numbers are the counts sent to each host, and then those received, or this.
constexpr int64_t kKnownToHaveEnded = -1;

}  // namespace

JointLaunch::JointLaunch(Program program, int own_host, int host_count, std::map<int, Peer> peers)
    : program_(std::move(program)),
      own_host_(own_host),
      host_count_(host_count),
      peers_(std::move(peers)) {}

std::vector<int> JointLaunch::OtherHosts() const {
  std::vector<int> hosts;
  for (const auto& [host, peer] : peers_) hosts.push_back(host);
  return hosts;
}

void JointLaunch::Tell(Peer& peer, Message message) const {
  message.launch = peer.launch;
  message.signature = program_.signature;
  peer.link->Send(message);
}

void JointLaunch::Send(int host, Message message) {
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_.at(host);
  ++peer.sent;
  Tell(peer, std::move(message));
}

JointLaunch::News JointLaunch::Take() {
  const std::lock_guard lock(mutex_);
  has_news_ = false;
  // What came before a failure may be all that the launch needs.
  if (failure_ && news_.messages.empty()) throw Error(*failure_);
  has_news_ = failure_.has_value();
  return std::exchange(news_, {});
}

bool JointLaunch::Sleep(Sleeper sleeper) {
  const std::lock_guard lock(mutex_);
  if (has_news_) return false;
  sleeper_ = std::move(sleeper);
  asleep_since_ = Clock::now();
  return true;
}

void JointLaunch::Wake() {
  has_news_ = true;
  own_report_.reset();
  if (sleeper_) std::exchange(sleeper_, std::nullopt)->wake();
}

void JointLaunch::Interrupt() {
  const std::lock_guard lock(mutex_);
  Wake();
}

void JointLaunch::Fail(const Error& error) {
  if (!failure_) failure_ = error;
  Wake();
}

void JointLaunch::End(const Event::Outcome& outcome) {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  for (auto& [host, peer] : peers_) {
    if (outcome) {
      Tell(peer, {.kind = kFailure,
                  .tag = static_cast<uint64_t>(outcome->code()),
                  .text = failure_ ? outcome->message()
                                   : Format("On host {}: {}", own_host_, outcome->message())});
    } else if (is_watched_) {
      Tell(peer, {.kind = kEnded});
    }
  }
}

void JointLaunch::Hear(int host, Message message) {
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_.at(host);
  if (has_ended_) return message.kind == kAsleep ? Tell(peer, {.kind = kEnded}) : void();
  peer.has_begun = true;
  if (message.kind == kFailure) return Fail({static_cast<Code>(message.tag), message.text});
  // XLA's error E0200 has these first words.
  if (message.kind != kEnded && message.signature != program_.signature) {
    return Fail(
        {Code::kFailedPrecondition,
         Format("Launch group mismatch: hosts {} and {} run different programs at the same point, "
                "and a TPU would halt. Host {} runs {}. Every host must run the same programs, "
                "with the same "
                "shapes and constants, in the same order.",
                own_host_, host, own_host_, program_.name)});
  }
  switch (message.kind) {
    case kBegun: return;
    case kEnded:
      if (!std::exchange(peer.has_ended, true)) own_report_.reset();
      return;
    case kAsleep:
      if (!std::exchange(is_watched_, true)) {
        for (auto& [other, each] : peers_) Tell(each, {.kind = kBegun});
      }
      peer.last_sleep = std::move(message);
      return CheckAllStuck();
    default:
      ++peer.received;
      news_.messages.emplace_back(host, std::move(message));
      return Wake();
  }
}

void JointLaunch::Lose(int host, const Event::Outcome& error) {
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_.at(host);
  if (peer.has_ended) return;
  if (error) return Fail(*error);
  peer.has_begun = peer.has_ended = true;
  own_report_.reset();
}

Message JointLaunch::SleepReport() const {
  Message report = {.kind = kAsleep,
                    .tag = sleeper_->can_give_way ? 1U : 0U,
                    .numbers = Dims(int64_t{2} * host_count_),
                    .text = sleeper_->describe()};
  for (const auto& [host, peer] : peers_) {
    report.numbers[host] = peer.sent;
    report.numbers[host_count_ + host] = peer.has_ended ? kKnownToHaveEnded : peer.received;
  }
  return report;
}

void JointLaunch::Tick(Clock::duration patience) {
  const std::lock_guard lock(mutex_);
  const Clock::duration slept = Clock::now() - asleep_since_;
  if (!sleeper_ || slept < kSleepBeforeReport) return;
  std::vector<int> late;
  for (const auto& [host, peer] : peers_) {
    if (!peer.has_begun) late.push_back(host);
  }
  if (slept > patience + kTimeToNoticeSilence && !late.empty()) {
    return Fail(
        {Code::kDeadlineExceeded,
         Format(
             "{} {} did not launch {} within {} s of host {}. SOFTTPU_HOST_TIMEOUT sets that time.",
             late.size() == 1 ? "Host" : "Hosts", Join(late), program_.name,
             std::chrono::duration_cast<std::chrono::seconds>(patience).count(), own_host_)});
  }
  if (own_report_) return;
  own_report_ = SleepReport();
  is_watched_ = true;
  for (auto& [host, peer] : peers_) Tell(peer, *own_report_);
  CheckAllStuck();
}

void JointLaunch::CheckAllStuck() {
  if (!own_report_) return;
  std::map<int, const Message*> reports = {{own_host_, &*own_report_}};
  for (const auto& [host, peer] : peers_) {
    if (!peer.has_ended && !peer.last_sleep) return;
    reports[host] = peer.has_ended ? nullptr : &*peer.last_sleep;
  }
  std::string text =
      Format("Deadlock: the hosts of {} wait for each other, and a TPU would hang.", program_.name);
  bool can_give_way = false;
  for (const auto& [host, report] : reports) {
    text += Format("\nHost {}:{}", host, report != nullptr ? report->text : " finished");
    if (report == nullptr) continue;
    can_give_way |= report->tag != 0;
    for (const auto& [sender, sent] : reports) {
      const int64_t wanted = sent != nullptr ? sent->numbers.at(host) : kKnownToHaveEnded;
      if (report->numbers.at(host_count_ + sender) != wanted) return;
    }
  }
  if (!can_give_way) return Fail({Code::kFailedPrecondition, text});
  if (!sleeper_->can_give_way) return;
  news_.are_all_stuck = true;
  Wake();
}

}  // namespace softtpu
