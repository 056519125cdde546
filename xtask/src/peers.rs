//! Programs that we did not write, at the versions pinned in `xtask/peers`.

use std::path::Path;

use anyhow::Context;
use xshell::{Shell, cmd};
use xtask::peer;

/// Installs what is missing or out of date, and puts it on the shell's `PATH`.
pub(crate) fn install(sh: &Shell) -> anyhow::Result<()> {
    let path = sh.var_os("PATH").unwrap_or_default();
    let path = xtask::peer_programs()
        .into_iter()
        .chain(std::env::split_paths(&path));
    sh.set_var("PATH", std::env::join_paths(path)?);

    once(sh, "conda", "xtask/peers/conda.txt", |folder, pins| {
        let create = cmd!(
            sh,
            "micromamba create --quiet --yes --prefix {folder} --channel conda-forge --file {pins}"
        );
        create.run().context("the peers need micromamba")
    })?;
    python(sh, "python", "xtask/peers/requirements.txt")?;
    python(sh, "a2a-old", "xtask/peers/a2a-old.txt")?;
    once(
        sh,
        "node",
        "xtask/peers/package-lock.json",
        |folder, pins| {
            sh.create_dir(folder)?;
            sh.copy_file(pins, folder)?;
            sh.copy_file("xtask/peers/package.json", folder)?;
            Ok(cmd!(
                sh,
                "npm ci --prefix {folder} --ignore-scripts --no-audit --no-fund"
            )
            .run()?)
        },
    )?;
    once(
        sh,
        "model",
        "xtask/peers/python/to_gguf.py",
        |folder, script| {
            sh.create_dir(folder)?;
            Ok(cmd!(sh, "python {script} {folder}/model.gguf").run()?)
        },
    )?;
    // A module finds packages only beside itself.
    for script in sh.read_dir("xtask/peers/node")? {
        sh.copy_file(script, peer("node"))?;
    }
    Ok(())
}

/// Builds the rig agent that a benchmark runs beside ours.
pub(crate) fn rig(sh: &Shell) -> anyhow::Result<()> {
    let folder = peer("rig");
    sh.create_dir(&folder)?;
    for file in sh.read_dir("xtask/peers/rig")? {
        sh.copy_file(file, &folder)?;
    }
    let _inside = sh.push_dir(folder);
    Ok(cmd!(sh, "cargo build --quiet --release --target-dir target").run()?)
}

pub(crate) fn python(sh: &Shell, name: &str, pins: &str) -> anyhow::Result<()> {
    once(sh, name, pins, |folder, pins| {
        cmd!(sh, "python3 -m venv {folder}").run()?;
        Ok(cmd!(sh, "{folder}/bin/pip install --quiet --requirement {pins}").run()?)
    })
}

fn once(
    sh: &Shell,
    name: &str,
    pins: &str,
    install: impl FnOnce(&Path, &str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (folder, wanted) = (peer(name), sh.read_file(pins)?);
    let stamp = folder.join("installed-pins");
    if sh.read_file(&stamp).ok().as_ref() != Some(&wanted) {
        sh.remove_path(&folder)?;
        install(&folder, pins)?;
        sh.write_file(stamp, wanted)?;
    }
    Ok(())
}

pub(crate) fn lint(sh: &Shell) -> anyhow::Result<()> {
    let cache = xtask::target("mypy");
    let shipped = ["crates/toolnexus-scripts/src", "fixtures/scripts"];
    cmd!(sh, "ruff check --no-cache xtask/peers {shipped...}").run()?;
    cmd!(
        sh,
        "ruff format --check --no-cache xtask/peers {shipped...}"
    )
    .run()?;
    cmd!(
        sh,
        "mypy --strict --cache-dir {cache} xtask/peers/python {shipped...}"
    )
    .run()?;
    let old = peer("a2a-old/bin/python");
    Ok(cmd!(
        sh,
        "mypy --strict --cache-dir {cache}-old --python-executable {old} xtask/peers/a2a-old"
    )
    .env("MYPYPATH", "xtask/peers/python")
    .run()?)
}
