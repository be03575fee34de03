#!/bin/sh
# Cargo runs rustc through this for our own crates, so libraries are shared with the release build.
# Their generic code is compiled with ours, and so reports its coverage too.
exec "$@" -C opt-level=1 -C debug-assertions -C overflow-checks -C debuginfo=line-tables-only \
    -C strip=none -C passes=sancov-module \
    -C llvm-args=-sanitizer-coverage-level=3 \
    -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
    -C llvm-args=-sanitizer-coverage-pc-table \
    -C llvm-args=-sanitizer-coverage-trace-compares
