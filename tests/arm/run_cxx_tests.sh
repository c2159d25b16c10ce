#!/bin/sh
# `run_cxx_tests.sh ROOT` cross-compiles for aarch64, and runs the C++ tests under qemu-user.
set -eu
cd "$(dirname "$0")/../.."
cmake -B build/arm -G Ninja -DSOFTTPU_TESTS=ON --toolchain cmake/aarch64.cmake \
  -DCMAKE_SYSROOT="$1" >/dev/null
cmake --build build/arm --target tpu unit_tests classic_tests
for tests in unit_tests classic_tests; do qemu-aarch64 -L "$1" build/arm/$tests --gtest_brief=1; done
