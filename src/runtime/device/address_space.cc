#include "runtime/device/address_space.h"

namespace softtpu {
namespace {

constexpr int64_t kAlignment = 4096;

// Shared by all spaces. No host has memory from here on.
std::atomic<uint64_t> next_address = uint64_t{1} << 60;

Error NotAllocated(uint64_t address) {
  return InvalidArgument("{:#x} is not the address of device memory, or it has been freed.",
                         address);
}

}  // namespace

DeviceRange AddressSpace::Allocate(int device, int64_t bytes, const std::shared_ptr<Hbm>& hbm) {
  if (bytes == 0) return {};
  const uint64_t address = next_address.fetch_add(RoundUp(bytes + 1, kAlignment));
  auto allocation = std::make_shared<Allocation>(device, address, bytes);
  const std::lock_guard lock(mutex_);
  entries_.emplace(address, Entry{allocation, {hbm, bytes}});
  return {allocation, 0, bytes};
}

void AddressSpace::Free(uint64_t address) {
  std::unique_lock lock(mutex_);
  const auto entry = entries_.extract(address);
  lock.unlock();
  if (entry.empty() && address != 0) throw NotAllocated(address);
}

void AddressSpace::FreeAll() {
  const std::lock_guard lock(mutex_);
  entries_.clear();
}

DeviceRange AddressSpace::From(uint64_t address) const {
  if (address == 0) return {};
  const std::lock_guard lock(mutex_);
  auto found = entries_.upper_bound(address);
  if (found == entries_.begin()) throw NotAllocated(address);
  const std::shared_ptr<Allocation>& allocation = (--found)->second.allocation;
  const uint64_t offset = address - allocation->address();
  if (offset > static_cast<uint64_t>(allocation->bytes())) throw NotAllocated(address);
  return {allocation, static_cast<int64_t>(offset),
          allocation->bytes() - static_cast<int64_t>(offset)};
}

DeviceRange AddressSpace::Resolve(uint64_t address, int64_t bytes) const {
  DeviceRange range = From(address);
  range.Require(bytes);
  range.bytes = bytes;
  return range;
}

void AddressSpace::WriteTable(const DeviceRange& table, std::vector<DeviceRange> elements) {
  if (elements.empty()) return;
  std::vector<uint64_t> addresses;
  for (const DeviceRange& element : elements) addresses.push_back(element.address());
  table.WriteBytes(addresses.data(), TableBytes(elements.size()));
  table.allocation->SetElements(std::move(elements));
}

std::vector<DeviceRange> AddressSpace::ReadTable(const DeviceRange& table, size_t count) const {
  if (count == 0) return {};
  std::vector<uint64_t> addresses(count);
  table.ReadBytes(addresses.data(), TableBytes(count));
  std::vector<DeviceRange> elements = table.allocation->elements();
  elements.resize(count);
  for (size_t i = 0; i < count; ++i) {
    if (elements[i].address() != addresses[i]) elements[i] = From(addresses[i]);
  }
  return elements;
}

}  // namespace softtpu
