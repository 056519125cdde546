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

    conda(sh, "conda", &sh.read_file("xtask/peers/conda.txt")?)?;
    python(sh, "python", "xtask/peers/requirements.txt")?;
    python(sh, "a2a-old", "xtask/peers/a2a-old.txt")?;
    npm(sh, "node", "xtask/peers", "ci")?;
    promtool(sh)?;
    // A module finds packages only beside itself.
    for script in sh.read_dir("xtask/peers/node")? {
        sh.copy_file(script, peer("node"))?;
    }
    Ok(())
}

/// Downloads a small model, and converts it for llama.cpp. It needs what [`install`] brings.
pub(crate) fn install_model(sh: &Shell) -> anyhow::Result<()> {
    let script = "xtask/peers/python/to_gguf.py";
    once(sh, "model", &sh.read_file(script)?, |folder| {
        sh.create_dir(folder)?;
        Ok(cmd!(sh, "python {script} {folder}/model.gguf").run()?)
    })
}

/// Installs Claude Code, Codex, Gemini CLI and opencode. It needs what [`install`] brings.
pub(crate) fn install_coding_agents(sh: &Shell) -> anyhow::Result<()> {
    // `npm ci` refuses a lock that lacks the builds for other systems.
    npm(sh, "coding-agents", "xtask/peers/coding-agents", "install")
}

/// Builds the Rust `mcp-proxy`, which takes about ten minutes.
pub(crate) fn install_mcp_proxy(sh: &Shell) -> anyhow::Result<()> {
    let pin = "mcp-proxy@0.6.0";
    once(sh, "mcp-proxy", pin, |folder| {
        Ok(cmd!(sh, "cargo install --quiet --locked --root {folder} {pin}").run()?)
    })
}

/// `package` is the folder of a `package.json` and its lock.
fn npm(sh: &Shell, name: &str, package: &str, verb: &str) -> anyhow::Result<()> {
    let lock = format!("{package}/package-lock.json");
    once(sh, name, &sh.read_file(&lock)?, |folder| {
        sh.create_dir(folder)?;
        sh.copy_file(&lock, folder)?;
        sh.copy_file(format!("{package}/package.json"), folder)?;
        Ok(cmd!(
            sh,
            "npm {verb} --prefix {folder} --ignore-scripts --no-audit --no-fund"
        )
        .run()?)
    })
}

/// Unpacks `promtool` from Debian's package, since conda-forge's lacks it. Installing that package
/// would start a server. On another system, have it on the `PATH`.
fn promtool(sh: &Shell) -> anyhow::Result<()> {
    if !peer("debian").exists() && cmd!(sh, "promtool --version").quiet().output().is_ok() {
        return Ok(());
    }
    let pin = sh.read_file("xtask/peers/debian.txt")?;
    once(sh, "debian", &pin, |folder| {
        let (_inside, pin) = (sh.push_dir(sh.create_dir(folder)?), pin.trim());
        let download = || cmd!(sh, "apt-get download -qq {pin}").run();
        download()
            .or_else(|_| {
                cmd!(sh, "apt-get update -qq")
                    .run()
                    .and_then(|()| download())
            })
            .context("the peers need promtool, on the PATH or from Debian 12")?;
        for package in sh.read_dir(".")? {
            cmd!(sh, "dpkg-deb --extract {package} .").run()?;
            sh.remove_path(package)?;
        }
        Ok(())
    })
}

/// `pins` has one package on each line.
pub(crate) fn conda(sh: &Shell, name: &str, pins: &str) -> anyhow::Result<()> {
    once(sh, name, pins, |folder| {
        let packages = pins.lines();
        cmd!(
            sh,
            "micromamba create --quiet --yes --prefix {folder} --channel conda-forge {packages...}"
        )
        .run()
        .context("the peers need micromamba")
    })
}

pub(crate) fn python(sh: &Shell, name: &str, pins: &str) -> anyhow::Result<()> {
    once(sh, name, &sh.read_file(pins)?, |folder| {
        cmd!(sh, "python3 -m venv {folder}").run()?;
        Ok(cmd!(sh, "{folder}/bin/pip install --quiet --requirement {pins}").run()?)
    })
}

/// Installs into the folder `name`, unless that was last done with these pins.
pub(crate) fn once(
    sh: &Shell,
    name: &str,
    pins: &str,
    install: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    once_in(sh, &peer(name), pins, install)
}

/// Empties `folder` and fills it, unless that was last done with these pins.
pub(crate) fn once_in(
    sh: &Shell,
    folder: &Path,
    pins: &str,
    install: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let stamp = folder.join("installed-pins");
    if sh.read_file(&stamp).ok().as_deref() != Some(pins) {
        sh.remove_path(folder)?;
        install(folder)?;
        sh.write_file(stamp, pins)?;
    }
    Ok(())
}

pub(crate) fn lint(sh: &Shell) -> anyhow::Result<()> {
    let cache = xtask::target("mypy");
    let shipped = ["crates/toolnexus-scripts/src", "fixtures/scripts"];
    let all = &[shipped, ["fixtures/python-calls", "xtask/peers"]].concat();
    cmd!(sh, "ruff check --no-cache {all...}").run()?;
    cmd!(sh, "ruff format --check --no-cache {all...}").run()?;
    cmd!(
        sh,
        "mypy --strict --cache-dir {cache} xtask/peers/python {shipped...}"
    )
    .run()?;
    check_types(sh, "a2a-old")
}

/// Runs mypy on a folder of scripts that have an environment of their own, of the same name.
pub(crate) fn check_types(sh: &Shell, name: &str) -> anyhow::Result<()> {
    let (cache, python) = (xtask::target("mypy"), peer(name).join("bin/python"));
    Ok(cmd!(
        sh,
        "mypy --strict --cache-dir {cache}-{name} --python-executable {python} xtask/peers/{name}"
    )
    .env("MYPYPATH", "xtask/peers/python")
    .run()?)
}
