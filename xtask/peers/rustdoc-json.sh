#!/bin/sh
# Stands in for rustdoc, and writes the JSON that cargo-semver-checks reads. Only rustdoc gets
# RUSTC_BOOTSTRAP, because build scripts watch that variable and would rebuild every dependency.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json \
    --document-private-items --document-hidden-items --cap-lints allow
