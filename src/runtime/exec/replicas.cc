#include "runtime/exec/replicas.h"

#include <cstring>

namespace softtpu {

bool UnifyReplicas(const plan::Plan& plan, const Places& places, std::span<Core> cores) {
  for (plan::Slot slot = 0; slot < std::ssize(plan.replicas); ++slot) {
    if (plan.replicas[slot] == nullptr) continue;
    std::map<int64_t, size_t> first_parts;  // where the first device is another host's
    for (size_t part = 0; part < cores.size(); ++part) {
      const int64_t place = (*plan.replicas[slot])[places.PlaceOf(part)];
      const size_t first_part =
          places.HasAll() ? place : first_parts.try_emplace(place, part).first->second;
      const Storage& first = cores[first_part].frame()[slot];
      Storage& own = cores[part].frame()[slot];
      if (own == first) continue;
      if (std::memcmp(own.data(), first.data(), own.bytes()) != 0) return false;
      own = first;
    }
  }
  return true;
}

}  // namespace softtpu
