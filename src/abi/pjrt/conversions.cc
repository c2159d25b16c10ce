// Between PJRT's values and ours.
#include <algorithm>
#include <optional>

#include "abi/pjrt/handles.h"

namespace softtpu::pjrt {
namespace {

using enum ElementType;

// In the order of PJRT_Buffer_Type. The gaps are "invalid" and the 1-bit integers.
constexpr std::array<std::optional<ElementType>, 34> kBufferTypes = {
    std::nullopt, kPred,        kS8,       kS16,           kS32,
    kS64,         kU8,          kU16,      kU32,           kU64,
    kF16,         kF32,         kF64,      kBF16,          kC64,
    kC128,        kF8E5M2,      kF8E4M3FN, kF8E4M3B11FNUZ, kF8E5M2FNUZ,
    kF8E4M3FNUZ,  kS4,          kU4,       kToken,         kS2,
    kU2,          kF8E4M3,      kF8E3M4,   kF8E8M0FNU,     kF4E2M1FN,
    std::nullopt, std::nullopt, kF6E2M3FN, kF6E3M2FN};

NamedValue Unset(std::string_view name, NamedValue::Type type, size_t size) {
  return {{sizeof(NamedValue), nullptr}, {name.data(), name.size()}, type, {}, size};
}

}  // namespace

BufferType ToBufferType(ElementType type) {
  return static_cast<BufferType>(std::ranges::find(kBufferTypes, type) - kBufferTypes.begin());
}

Type ToType(BufferType type, Integers dims) {
  const auto number = static_cast<size_t>(type);
  const std::optional<ElementType> element =
      number < kBufferTypes.size() ? kBufferTypes[number] : std::nullopt;
  if (!element)
    throw Unimplemented("softtpu does not support PJRT's element type number {}.",
                        static_cast<int>(type));
  Type converted = {*element, {dims.data, dims.data + dims.size}};
  CheckArrayType(converted);
  return converted;
}

softtpu::Event::Outcome ToOutcome(int code, Text message) {
  if (code == 0) return std::nullopt;
  return softtpu::Error(static_cast<Code>(code), std::string(message.text()));
}

void CallClient(FunctionRef<Error*(CallbackError*)> call) {
  CallbackError make_error = [](int code, const char* message, size_t size) noexcept {
    try {
      return new Error({static_cast<Code>(code), std::string(message, size)});
    } catch (...) {
      return Error::Current();
    }
  };
  const std::unique_ptr<Error, decltype(&Error::Destroy)> owned(call(&make_error), &Error::Destroy);
  if (owned != nullptr && owned->error.code() != Code::kOk) throw softtpu::Error(owned->error);
}

OwnedText Own(std::string text) {
  auto* owner = new std::string(std::move(text));
  return {{owner->data(), owner->size()}, owner, [](void* owned) {
            delete static_cast<std::string*>(owned);
          }};
}

NamedValue NamedBool(std::string_view name, bool value) {
  NamedValue named = Unset(name, NamedValue::kBool, 1);
  named.bool_value = value;
  return named;
}

NamedValue NamedFloat(std::string_view name, double value) {
  NamedValue named = Unset(name, NamedValue::kFloat, 1);
  named.float_value = static_cast<float>(value);
  return named;
}

NamedValue Named(std::string_view name, int64_t value) {
  NamedValue named = Unset(name, NamedValue::kInt64, 1);
  named.int64_value = value;
  return named;
}

NamedValue Named(std::string_view name, std::span<const int64_t> values) {
  NamedValue named = Unset(name, NamedValue::kInt64List, values.size());
  named.int64_array_value = values.data();
  return named;
}

NamedValue Named(std::string_view name, std::string_view text) {
  NamedValue named = Unset(name, NamedValue::kString, text.size());
  named.string_value = text.data();
  return named;
}

}  // namespace softtpu::pjrt
