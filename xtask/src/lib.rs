//! Where things are, for the chores and for the tests and benchmarks that they run.

pub mod outside;
pub mod process;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// The root of the workspace.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// A path in Cargo's target folder.
pub fn target(path: &str) -> PathBuf {
    let folder = std::env::var_os("CARGO_TARGET_DIR");
    root().join(folder.unwrap_or("target".into())).join(path)
}

/// A path among the installed peers.
pub fn peer(path: &str) -> PathBuf {
    target("peers").join(path)
}

/// The folders of the peers' programs, to go in front of `PATH`.
pub fn peer_programs() -> [PathBuf; 4] {
    [
        "python/bin",
        "node/node_modules/.bin",
        "conda/bin",
        "debian/usr/bin",
    ]
    .map(peer)
}

/// An agent on the official A2A SDK, at protocol `1.0` or `0.3`. Its `mode` is `stream` or `poll`.
pub fn agent(protocol: &str, mode: &str) -> Command {
    let folder = if protocol == "1.0" {
        "python"
    } else {
        "a2a-old"
    };
    let (scripts, mut command) = (
        root().join("xtask/peers"),
        Command::new(peer(folder).join("bin/python")),
    );
    command
        .arg("-B")
        .arg(scripts.join(folder).join("agent.py"))
        .arg(mode)
        .env("PYTHONPATH", scripts.join("python"));
    command
}

/// Each `tools/list` result in a folder: the file's name, and its tools.
pub fn catalogs(folder: &Path) -> anyhow::Result<BTreeMap<String, Vec<Value>>> {
    let mut catalogs = BTreeMap::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "json")
        {
            let mut list: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
            let server = path.file_stem().unwrap_or_default().display().to_string();
            catalogs.insert(server, serde_json::from_value(list["tools"].take())?);
        }
    }
    Ok(catalogs)
}

/// An OpenAPI document in JSON or YAML, by the parser alone.
pub fn parse_document(text: &str) -> anyhow::Result<Value> {
    Ok(match text.starts_with('{') {
        true => serde_json::from_str(text)?,
        false => {
            serde_saphyr::from_str_with_options(text, serde_saphyr::options! { budget: None })?
        }
    })
}

/// How many operations the root file of an OpenAPI document lists.
pub fn count_operations(document: &Value) -> usize {
    let methods = "get put post delete options head patch trace query".split(' ');
    let paths = document["paths"].as_object().into_iter().flatten();
    let count = |(_, path): (_, &Value)| methods.clone().filter_map(|it| path.get(it)).count();
    paths.map(count).sum()
}

/// The JSON and YAML files at the top of a folder.
pub fn documents(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let files = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<anyhow::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension()
            .is_some_and(|it| it == "json" || it == "yaml")
    });
    Ok(files)
}

/// The code in the README and the manual is compiled as doctests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($page:ident)*) => {$(
            #[doc = include_str!(concat!("../../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*};
    }

    #[doc = include_str!("../../README.md")]
    mod readme {}

    #[doc = include_str!("../../docs/long-runs.md")]
    mod long_runs {}

    pages!(agents availability builtins callers code functions http llm lock mcp scripts serving skills sources team toolkit);
}
