#!/bin/sh
# `run.sh SECONDS [PARSER...]` fuzzes each parser for that long, one on each core. The corpus stays
# in build/fuzz for the next run.
set -eu
cd "$(dirname "$0")/../.."
seconds=$1
shift
[ $# -gt 0 ] || set -- bytecode mosaic hlo_proto hlo_text json stored slice
CXX=clang++-19 cmake -B build/fuzz -G Ninja -DSOFTTPU_TESTS=ON -DSOFTTPU_SANITIZE=fuzzer >/dev/null
cmake --build build/fuzz --target fuzzer
[ -d build/fuzz/corpus ] || .venv/bin/python tests/fuzz/seeds.py build/fuzz/corpus
cd build/fuzz
# shellcheck disable=SC2016
printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 sh -c '
  if PARSER=$1 ./fuzzer -max_total_time="$0" -timeout=10 -rss_limit_mb=2048 \
       -artifact_prefix="$1-" "corpus/$1" >"$1.log" 2>&1; then
    echo "$1: no finding. $(tail -n 1 "$1.log")"
  else
    tail -n 60 "$1.log"
    echo "$1: a finding, in build/fuzz. Once it is fixed, make it a test."
    exit 1
  fi' "$seconds"
