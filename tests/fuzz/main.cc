#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/parsers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const parser = std::getenv("PARSER");
  softtpu::fuzz::Parse(parser != nullptr ? parser : "",
                       {reinterpret_cast<const char*>(data), size});
  return 0;
}
