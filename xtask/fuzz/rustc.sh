#!/bin/sh
# Wraps rustc, to give only our own crates the counters that guide libFuzzer. It scans every counter
# after each input, and would keep inputs for what they reach in our dependencies.
case "${CARGO_PKG_NAME:-}" in
toolnexus-macros) ;;
toolnexus-*)
    exec "$@" -C passes=sancov-module \
        -C llvm-args=-sanitizer-coverage-level=4 \
        -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
        -C llvm-args=-sanitizer-coverage-pc-table \
        -C llvm-args=-sanitizer-coverage-trace-compares
    ;;
esac
exec "$@"
