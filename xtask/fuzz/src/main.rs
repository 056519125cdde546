//! The fuzz targets, in one program so that it links once. `FUZZ_TARGET` names the one to run.
#![no_main]

mod mutate;
mod targets;
mod valid_schema;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use crate::targets::Target;

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    Target::named(&name).expect("`FUZZ_TARGET` must name a target")
});

fuzz_target!(|input: &[u8]| (TARGET.check)(input));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    match mutate::json(&data[..size], &TARGET.words, seed) {
        Some(json) if json.len() <= max_size => {
            data[..json.len()].copy_from_slice(&json);
            json.len()
        }
        _ => fuzzer_mutate(data, size, max_size),
    }
});
