#pragma once

namespace softtpu {

// For a destructor's steps that need memory. Nobody could be told that one failed, and an exception
// would end the client's process.
template <class Step>
void BestEffort(const Step& step) noexcept {
  try {
    step();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace softtpu
