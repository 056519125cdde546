//! The invariants of `docs/architecture.md` that a program can check.

use anyhow::{Context, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::modules;

const ROOT: [&str; 10] = [
    "CHANGELOG.md",
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "README.md",
    "crates",
    "docs",
    "fixtures",
    "xtask",
];

/// Core does no network, file or process I/O.
const IO_PATHS: [&str; 6] = [
    "std::fs",
    "std::net",
    "std::process",
    "tokio::fs",
    "tokio::net",
    "tokio::process",
];

pub(crate) fn check(sh: &Shell) -> anyhow::Result<()> {
    let mut sources = modules::Files::new();
    for file in cmd!(sh, "git ls-files").quiet().read()?.lines() {
        let top = file.split('/').next().unwrap_or(file);
        ensure!(
            top.starts_with('.') || ROOT.contains(&top),
            "`{top}` does not belong in the root"
        );
        if file.starts_with("crates/") && file.ends_with(".rs") {
            sources.insert(file.to_owned(), sh.read_file(file)?);
        }
        if file.starts_with("crates/toolnexus-core/src") {
            let source = sh.read_file(file)?;
            ensure!(
                !IO_PATHS.iter().any(|path| source.contains(path)),
                "{file} does I/O"
            );
        }
        if file.starts_with("crates/toolnexus/src") && !file.contains("/wiring/") {
            ensure!(
                !sh.read_file(file)?.contains("cfg(feature"),
                "{file} has a `cfg` that belongs in `wiring`"
            );
        }
    }
    modules::check(&sources)?;
    let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1")
        .quiet()
        .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    packages.try_for_each(|package| check_package(sh, package))
}

fn check_package(sh: &Shell, package: &Value) -> anyhow::Result<()> {
    let name = package["name"].as_str().context("a package has a name")?;
    if !name.starts_with("toolnexus") {
        return Ok(());
    }
    let dependencies = package["dependencies"].as_array().into_iter().flatten();
    let ours = dependencies.filter(|it| it["kind"].is_null() && it["path"].is_string());
    for dependency in ours.filter_map(|dependency| dependency["name"].as_str()) {
        ensure!(
            may_depend(name, dependency),
            "{name} must not depend on {dependency}"
        );
    }
    let features = package["features"].as_object().into_iter().flatten();
    for feature in [""]
        .into_iter()
        .chain(features.map(|(feature, _)| feature.as_str()))
    {
        ensure!(
            feature != "default",
            "no feature of {name} is on by default"
        );
        cmd!(
            sh,
            "cargo clippy --quiet --package {name} --features={feature} -- --deny warnings"
        )
        .run()?;
    }
    cmd!(
        sh,
        "cargo clippy --quiet --package {name} --all-features -- --deny unused-crate-dependencies"
    )
    .run()?;
    Ok(())
}

/// The star: the CLI, then the facade, then each crate, then io, then core.
fn may_depend(name: &str, dependency: &str) -> bool {
    match name {
        "toolnexus-macros" => false,
        "toolnexus-io" => dependency == "toolnexus-core",
        // So that the attributes come with the crate that their code calls.
        "toolnexus-core" => dependency == "toolnexus-macros",
        "toolnexus-cli" => ["toolnexus", "toolnexus-clients", "toolnexus-io"].contains(&dependency),
        "toolnexus" => {
            !["toolnexus-cli", "toolnexus-clients"].contains(&dependency)
                && dependency.starts_with("toolnexus-")
        }
        _ => ["toolnexus-core", "toolnexus-io"].contains(&dependency),
    }
}
