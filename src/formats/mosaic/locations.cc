#include "formats/mosaic/locations.h"

namespace softtpu::mosaic {
namespace {

// The list's order: an op, the arguments of all its regions (null here), and then their ops.
void ListOwners(const mlir::Operation& op, std::vector<const mlir::Operation*>& owners) {
  owners.push_back(&op);
  for (const mlir::Block& block : op.regions) owners.resize(owners.size() + block.arguments.size());
  for (const mlir::Block& block : op.regions) {
    for (const mlir::Operation& inner : block.operations) ListOwners(inner, owners);
  }
}

}  // namespace

Locations ReadLocations(const std::shared_ptr<const std::string>& bytecode,
                        const mlir::Operation& module) {
  const mlir::File file = mlir::ReadBytecode(*bytecode);
  const std::optional<uint64_t> attributes = mlir::At(file.top.operations, 0).attributes;
  if (!attributes) return {};
  const std::vector<LocationRef> list =
      mlir::Decoder(file, bytecode).LocationsIn(*attributes, "tpu.locs");
  std::vector<const mlir::Operation*> owners;
  ListOwners(module, owners);
  if (owners.size() != list.size()) return {};
  Locations locations;
  for (size_t i = 0; i < list.size(); ++i) locations[owners[i]] = list[i];
  return locations;
}

}  // namespace softtpu::mosaic
