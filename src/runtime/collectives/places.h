#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace softtpu {

// Where the parts of a launch stand among the program's devices. Until one is added, there is a
// part for each device, in order.
class Places {
 public:
  // Of the next part.
  void Add(int64_t place) {
    part_at_[place] = places_.size();
    places_.push_back(place);
  }

  bool HasAll() const { return places_.empty(); }
  bool Has(int64_t place) const { return HasAll() || part_at_.contains(place); }
  int64_t PlaceOf(size_t part) const { return HasAll() ? part : places_[part]; }
  size_t PartAt(int64_t place) const { return HasAll() ? place : part_at_.at(place); }

 private:
  std::vector<int64_t> places_;
  std::map<int64_t, size_t> part_at_;
};

}  // namespace softtpu
