#include "abi/tensorflow/client.h"

#include <dlfcn.h>

#include <cstdio>
#include <memory>

#include "abi/handles.h"
#include "base/text.h"
#include "service/open_slice.h"

namespace softtpu::tensorflow {
namespace {

constexpr int kOldestRelease = 19;
constexpr int kNewestRelease = 22;

const char* Version() { return SOFTTPU_TF(const char*, TF_Version); }

std::optional<TensorFlowRoute> ChooseRoute() noexcept {
  std::optional<TensorFlowRoute> route;
  handles::Attempt([&] {
    try {
      Release();
      OpenSlice::Configured();
      route = ProcessOptions().tensorflow_route;
    } catch (...) {
      const std::string cause = CurrentError().message();
      std::fputs(Format("softtpu gives TensorFlow no device: {}\n", cause).c_str(), stderr);
    }
  });
  return route;
}

}  // namespace

void* FindSymbol(const char* name) {
  // Python keeps TensorFlow's libraries out of the global scope.
  for (const char* library : {"libtensorflow_framework.so.2", "libtensorflow_cc.so.2"}) {
    void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    void* symbol = dlsym(handle, name);
    dlclose(handle);
    if (symbol != nullptr) return symbol;
  }
  return dlsym(RTLD_DEFAULT, name);
}

void* RequireSymbol(const char* name) {
  if (void* symbol = FindSymbol(name)) return symbol;
  throw Unimplemented("This TensorFlow has no function {}.", name);
}

int AnyRelease() {
  const std::vector<std::string_view> parts = SplitText(Version(), '.');
  const bool is_second = parts.size() > 1 && parts[0] == "2";
  return is_second ? static_cast<int>(ParseInteger(parts[1]).value_or(-1)) : -1;
}

int Release() {
  const int release = AnyRelease();
  if (release < kOldestRelease || release > kNewestRelease) {
    throw Unimplemented("It knows the structs of TensorFlow 2.{} to 2.{}, and this is {}.",
                        kOldestRelease, kNewestRelease, Version());
  }
  return release;
}

std::optional<TensorFlowRoute> ActiveRoute() noexcept {
  static const std::optional<TensorFlowRoute> route = ChooseRoute();
  return route;
}

void Report(Status* status, FunctionRef<void()> body) noexcept {
  handles::Attempt([&] {
    Error outcome = {Code::kOk, ""};
    try {
      body();
    } catch (...) {
      outcome = CurrentError();
    }
    SOFTTPU_TF(void, TF_SetStatus, status, outcome.code(), outcome.what());
  });
}

void WithStatus(FunctionRef<void(Status*)> call) {
  const auto free = [](Status* each) { SOFTTPU_TF(void, TF_DeleteStatus, each); };
  const std::unique_ptr<Status, decltype(free)> status(SOFTTPU_TF(Status*, TF_NewStatus));
  call(status.get());
  if (const Code code = SOFTTPU_TF(Code, TF_GetCode, status.get()); code != Code::kOk)
    throw Error(code, SOFTTPU_TF(const char*, TF_Message, status.get()));
}

}  // namespace softtpu::tensorflow
