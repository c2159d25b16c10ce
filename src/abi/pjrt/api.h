#pragma once

#include <cstddef>

extern "C" [[gnu::visibility("default")]] const void* GetPjrtApi();

namespace softtpu::pjrt {

// This thread's next GetPjrtApi() returns a table that claims this size and version. It is for a
// client that aborts on any other, and will open no device.
void DisguiseNextApi(size_t bytes, int minor_version) noexcept;

}  // namespace softtpu::pjrt
