#include "runtime/collectives/meetings.h"

#include <algorithm>
#include <array>

#include "kernels/copy.h"
#include "kernels/lane_loop.h"

namespace softtpu {
namespace {

Storage Combine(const LaneLoop& combine, Storage left, Storage right) {
  const std::array<const char*, 2> inputs = {left.data(), right.data()};
  Storage result = left.IsUnique() ? std::move(left)
                                   : (right.IsUnique() ? std::move(right) : Storage(left.bytes()));
  char* output = result.data();
  kernels::RunLoop(combine, inputs.data(), &output);
  return result;
}

}  // namespace

std::optional<Meetings::Arrays> Meetings::CountArrival(const Key& key, size_t size) {
  if (++meetings_[key].arrived < size) return std::nullopt;
  return std::move(meetings_.extract(key).mapped().arrays);
}

size_t Meetings::CountHere(const Dims& members) const {
  if (places_.HasAll()) return members.size();
  return std::ranges::count_if(members, [&](int64_t member) { return places_.Has(member); });
}

bool Meetings::Elect(const plan::Elect& step, int64_t device) {
  const int64_t group = step.groups.group_of[device];
  const std::lock_guard lock(mutex_);
  return CountArrival({reinterpret_cast<uintptr_t>(&step), group},
                      CountHere(step.groups.members[group]))
      .has_value();
}

std::vector<Meetings::Arrays> Meetings::Arrive(const plan::Collective& step, int64_t device,
                                               Arrays operands) {
  const plan::Groups& groups = step.groups;
  const int64_t group = groups.group_of[device];
  Visit visit = {{step.id, group},
                 groups,
                 groups.members[group].size(),
                 static_cast<size_t>(groups.rank_of[device]),
                 std::move(operands)};
  return std::visit([&](const auto& kind) { return Arrive(kind, std::move(visit)); }, step.kind);
}

// Climbs the tree for as long as the other half of a pair is there, so that few operands are held
// at a time. A pair is known by the first rank of its right half.
std::vector<Meetings::Arrays> Meetings::Arrive(const plan::Collective::Reduce& reduce,
                                               Visit visit) {
  Storage own = std::move(visit.operands[0]);
  for (size_t width = 1; width < visit.size; width *= 2) {
    const size_t pair = visit.rank / (2 * width) * (2 * width) + width;
    if (pair >= visit.size) continue;
    Storage other;
    {
      const std::lock_guard lock(mutex_);
      Arrays& halves = meetings_[visit.key].arrays;
      halves.resize(visit.size);
      if (!halves[pair]) {
        halves[pair] = std::move(own);
        return {};
      }
      other = std::move(halves[pair]);
    }
    if (visit.rank >= pair) std::swap(own, other);
    own = Combine(reduce.combine, std::move(own), std::move(other));
  }
  const std::lock_guard lock(mutex_);
  meetings_.erase(visit.key);
  return {visit.size, Arrays{own}};
}

std::vector<Meetings::Arrays> Meetings::Arrive(const plan::Collective::Gather& gather,
                                               Visit visit) {
  const Storage piece = std::move(visit.operands[0]);
  const auto size = static_cast<int64_t>(visit.size);
  std::unique_lock lock(mutex_);
  Arrays& arrays = meetings_[visit.key].arrays;
  if (arrays.empty()) arrays.emplace_back(piece.bytes() * size);
  const int64_t row_bytes = piece.bytes() / gather.rows;
  char* to = arrays[0].data() + visit.rank * row_bytes;
  lock.unlock();
  for (int64_t row = 0; row < gather.rows; ++row)
    kernels::CopyBytes(to + row * size * row_bytes, piece.data() + row * row_bytes, row_bytes);
  lock.lock();
  const std::optional<Arrays> whole = CountArrival(visit.key, visit.size);
  return whole ? std::vector(visit.size, *whole) : std::vector<Arrays>();
}

std::vector<Meetings::Arrays> Meetings::Arrive(const plan::Collective::Route& route, Visit visit) {
  std::unique_lock lock(mutex_);
  Arrays& arrays = meetings_[visit.key].arrays;
  arrays.resize(visit.size);
  arrays[visit.rank] = std::move(visit.operands[0]);
  const std::optional<Arrays> sent = CountArrival(visit.key, visit.size);
  lock.unlock();
  if (!sent) return {};
  Storage zeros;
  std::vector<Arrays> results;
  for (const int64_t device : visit.groups.members[visit.key.second]) {
    const int64_t source = route.sources[device];
    if (source < 0 && !zeros) zeros = Storage::Zeros(sent->front().bytes());
    results.push_back({source < 0 ? zeros : (*sent)[visit.groups.rank_of[source]]});
  }
  return results;
}

std::vector<Meetings::Arrays> Meetings::Arrive(const plan::Collective::Share& /*share*/,
                                               Visit visit) {
  const std::lock_guard lock(mutex_);
  if (visit.operands[0]) meetings_[visit.key].arrays = std::move(visit.operands);
  const std::optional<Arrays> shared =
      CountArrival(visit.key, CountHere(visit.groups.members[visit.key.second]));
  return shared ? std::vector(visit.size, *shared) : std::vector<Arrays>();
}

}  // namespace softtpu
