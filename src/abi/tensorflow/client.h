#pragma once

#include <optional>

#include "abi/tensorflow/types.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/options.h"

// The TensorFlow that loaded the library, which has no link to it.
namespace softtpu::tensorflow {

constexpr const char* kDeviceType = "SOFTTPU";

// Null if TensorFlow has no such symbol.
void* FindSymbol(const char* name);
// Throws in place of null.
void* RequireSymbol(const char* name);

// Calls one of TensorFlow's functions, whose type the arguments must match exactly.
#define SOFTTPU_TF(Result, name, ...)                                                    \
  [](auto... arguments) {                                                                \
    static void* const function = RequireSymbol(#name);                                  \
    return reinterpret_cast<Result (*)(decltype(arguments)...)>(function)(arguments...); \
  }(__VA_ARGS__)

// The N of TensorFlow 2.N, or -1.
int AnyRelease();
// Likewise, but throws unless its structs are known.
int Release();

// The plugin that has the devices. TensorFlow loads both, and aborts if either fails, so the other
// has none. If the release or the options will not do, the first call says why and neither has any.
std::optional<TensorFlowRoute> ActiveRoute() noexcept;

// Sets TensorFlow's status to how the body ends.
void Report(Status* status, FunctionRef<void()> body) noexcept;
// Gives TensorFlow a status to fill in, and throws what it says.
void WithStatus(FunctionRef<void(Status*)> call);

}  // namespace softtpu::tensorflow
