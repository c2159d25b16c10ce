#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "plan/plan.h"
#include "runtime/collectives/places.h"
#include "runtime/device/storage.h"

namespace softtpu {

// Where the devices of one launch meet for their collectives. Nobody blocks: each device does its
// share of the work as it arrives, and the last one gets the results of all. Thread-safe.
class Meetings {
 public:
  using Arrays = std::vector<Storage>;

  // Elections and their shares are among the devices that have one of these places.
  explicit Meetings(const Places& places) : places_(places) {}

  // Whether the device is the last of its group to ask.
  bool Elect(const plan::Elect& step, int64_t device);

  // Nothing, unless the device is the last of its group: then each member's results, by rank. The
  // others may be resumed as soon as this is called for the last one.
  std::vector<Arrays> Arrive(const plan::Collective& step, int64_t device, Arrays operands);

 private:
  struct Meeting {
    size_t arrived = 0;
    Arrays arrays;
  };
  using Key = std::pair<uint64_t, int64_t>;  // the step and the group

  struct Visit {
    Key key;
    const plan::Groups& groups;
    size_t size;
    size_t rank;
    Arrays operands;
  };

  std::vector<Arrays> Arrive(const plan::Collective::Reduce& reduce, Visit visit);
  std::vector<Arrays> Arrive(const plan::Collective::Gather& gather, Visit visit);
  std::vector<Arrays> Arrive(const plan::Collective::Route& route, Visit visit);
  std::vector<Arrays> Arrive(const plan::Collective::Share& share, Visit visit);
  size_t CountHere(const Dims& members) const;
  // With the lock held. Ends the meeting, and gives its arrays, if this was the last device.
  std::optional<Arrays> CountArrival(const Key& key, size_t size);

  const Places& places_;
  std::mutex mutex_;
  std::map<Key, Meeting> meetings_;
};

}  // namespace softtpu
