#!/bin/sh
# Runs the classic interfaces' tests under AddressSanitizer and LeakSanitizer, and checks with gcov
# that they executed every function that the library exports for those interfaces.
set -eu
cd "$(dirname "$0")/../.."
cmake -B build/sanitized -G Ninja -DSOFTTPU_TESTS=ON -DSOFTTPU_SANITIZE=address >/dev/null
cmake --build build/sanitized --target classic_tests classic_tests_2_8
cd build/sanitized
find . -name '*.gcda' -delete
./classic_tests --gtest_brief=1
./classic_tests_2_8 --gtest_brief=1

find src -name '*.gcda' -exec gcov --stdout --branch-probabilities {} + |
  awk '$1 == "function" && $4 > 0 { print $2 }' | sort -u >executed
nm -D --defined-only -j libtpu.so | grep -Ev '^(GetPjrtApi|SoftTpu_)' | sort >exported
if comm -23 exported executed | grep .; then
  echo "No test executed these." >&2
  exit 1
fi
echo "All $(wc -l <exported) exported functions were executed."
