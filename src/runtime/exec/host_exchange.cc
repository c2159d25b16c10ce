#include "runtime/exec/host_exchange.h"

namespace softtpu {

HostExchange::HostExchange(JointLaunch& launch, mosaic::Fabric& fabric, const Module& program,
                           int64_t own_device_count)
    : launch_(launch), fabric_(fabric), crossings_(launch) {
  fabric_.Span(launch, program, own_device_count);
}

std::optional<HostExchange::Exits> HostExchange::Advance(
    const std::atomic<bool>& cancelled, FunctionRef<JointLaunch::Sleeper()> make_sleeper) {
  while (!cancelled) {
    if (Exits exits = HearNews(cancelled); !exits.empty()) return exits;
    if (!cancelled && launch_.Sleep(make_sleeper())) return std::nullopt;
  }
  return Exits();
}

HostExchange::Exits HostExchange::HearNews(const std::atomic<bool>& cancelled) {
  JointLaunch::News news = launch_.Take();
  for (auto& [host, message] : news.messages) {
    message.kind == Message::Kind::kKernel ? fabric_.far_hosts()->Hear(host, std::move(message))
                                           : crossings_.Hear(host, std::move(message));
  }
  Exits exits = fabric_.Run(cancelled, news.are_all_stuck);
  for (auto& [place, array] : crossings_.Advance()) exits.push_back({place, {std::move(array)}});
  return exits;
}

}  // namespace softtpu
