#pragma once

#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "base/format.h"

namespace softtpu {

// The canonical status codes, numbered as every C interface numbers them.
enum class Code : int {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
};

// Copying one allocates nothing, so that it can be handed on when memory has run out.
class Error : public std::exception {
 public:
  Error(Code code, std::string message);
  Error(const Error& other) noexcept;
  Error& operator=(const Error& other) noexcept;
  ~Error() override;

  Code code() const { return code_; }
  const std::string& message() const { return *message_; }
  const char* what() const noexcept override { return message_->c_str(); }

 private:
  Code code_;
  std::shared_ptr<const std::string> message_;
};

template <class... Args>
Error InvalidArgument(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return {Code::kInvalidArgument, Format(pattern, arguments...)};
}

template <class... Args>
Error Unimplemented(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return {Code::kUnimplemented, Format(pattern, arguments...)};
}

template <class... Args>
Error ResourceExhausted(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return {Code::kResourceExhausted, Format(pattern, arguments...)};
}

// A bug of ours, as opposed to a mistake of the user's.
Error InternalError(std::string_view what);

// The exception being handled, as an Error. Call only inside a catch block.
Error CurrentError() noexcept;

}  // namespace softtpu
