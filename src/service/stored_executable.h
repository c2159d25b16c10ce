#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "service/executable.h"

namespace softtpu {

// The format is in docs/architecture.md. It holds the client's own bytes, so loading compiles
// again.
struct StoredExecutable {
  Slice slice;
  Source source;
  std::string options_proto;

  // Throws DATA_LOSS if the bytes are damaged.
  static StoredExecutable Read(std::string_view stored);
};

// Whether the bytes begin as one does.
bool IsStoredExecutable(std::string_view bytes);

std::string StoreExecutable(const Slice& slice, const Source& source,
                            std::string_view options_proto);
std::string StoreExecutable(const Executable& executable);

// Compiles for `slice`, with the stored options unless others are given. Throws DATA_LOSS if the
// bytes are damaged, and INVALID_ARGUMENT if they were made for another slice.
std::shared_ptr<const Executable> LoadExecutable(std::string_view stored, const Slice& slice,
                                                 std::string_view options_proto = {});

}  // namespace softtpu
