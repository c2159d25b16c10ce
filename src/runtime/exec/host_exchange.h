#pragma once

#include <atomic>
#include <optional>

#include "base/function_ref.h"
#include "runtime/cluster/crossings.h"
#include "runtime/pallas/fabric.h"

namespace softtpu {

// Serves the devices of a launch that wait for other hosts, in a collective or in a kernel. Not
// thread-safe.
class HostExchange {
 public:
  using Exits = std::vector<mosaic::Fabric::Exit>;

  HostExchange(JointLaunch& launch, mosaic::Fabric& fabric, const Module& program,
               int64_t own_device_count);

  Crossings& crossings() { return crossings_; }

  // Call it when no core is active. Returns the devices that can go on, of which there are some
  // unless it is cancelled. Returns nothing if the launch has gone to sleep instead; it may then be
  // awake on another thread already.
  std::optional<Exits> Advance(const std::atomic<bool>& cancelled,
                               FunctionRef<JointLaunch::Sleeper()> make_sleeper);

 private:
  Exits HearNews(const std::atomic<bool>& cancelled);

  JointLaunch& launch_;
  mosaic::Fabric& fabric_;
  Crossings crossings_;
};

}  // namespace softtpu
