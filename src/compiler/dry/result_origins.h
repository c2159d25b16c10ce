#pragma once

// Results that the host makes without computing them.

#include "ir/module.h"

namespace softtpu {

// If the value holds positions that an argmax, a top-k or a sort picks, such as sampled tokens: a
// length that all of them are valid for. Else 0.
int64_t LengthPickedFrom(const Value* value);

// Makes the large results that are all zeros absent, as a server's empty cache is. Returns each
// one's position and bytes.
std::vector<std::pair<size_t, int64_t>> DropZeroResults(Module& module);

}  // namespace softtpu
