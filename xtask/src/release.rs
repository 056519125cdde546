//! What a user meets before our code runs: packages, installs, an old compiler, another system.

use std::path::Path;

use anyhow::ensure;
use serde_json::json;
use xshell::{Shell, cmd};

use crate::peers;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MINIMUM_RUST: &str = env!("CARGO_PKG_RUST_VERSION");
/// Any release for which conda-forge has the standard library of each target.
const CROSS_RUST: &str = "1.94.0";
const TARGETS: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];

/// Installs the last commit both ways, with no lock, and runs the README's job with each.
pub(crate) fn packages(sh: &Shell) -> anyhow::Result<()> {
    cmd!(
        sh,
        "cargo package --quiet --workspace --exclude xtask --exclude fixture-*"
    )
    .run()?;
    cmd!(
        sh,
        "cargo build --quiet --package fixture-servers --features servers"
    )
    .run()?;
    let crates = sh.read_dir("crates")?;
    let (root, outside) = (xtask::root(), sh.create_temp_dir()?);
    sh.change_dir(outside.path());
    sh.set_var("CARGO_TARGET_DIR", xtask::target("installs"));

    let url = format!("file://{}", root.display());
    cmd!(
        sh,
        "cargo install --quiet --debug --root from-git --git {url} toolnexus-cli"
    )
    .run()?;
    run_the_readme(sh, &outside.path().join("from-git/bin/toolnexus"))?;

    // The name `toolnexus` is taken on crates.io, so each package stands in for the registry's.
    let mut patches = Vec::new();
    for name in crates
        .iter()
        .filter_map(|folder| folder.file_name()?.to_str())
    {
        let package = xtask::target(&format!("package/{name}-{VERSION}.crate"));
        cmd!(sh, "tar --extract --touch --file {package}")
            .quiet()
            .run()?;
        let folder = outside.path().join(format!("{name}-{VERSION}"));
        ensure!(folder.join("README.md").exists(), "{name} has no README");
        patches.extend(
            (name != "toolnexus-cli")
                .then(|| format!("--config=patch.crates-io.{name}.path={folder:?}")),
        );
    }
    cmd!(sh, "cargo install --quiet --debug --root from-packages --path toolnexus-cli-{VERSION} {patches...}").run()?;
    run_the_readme(sh, &outside.path().join("from-packages/bin/toolnexus"))
}

fn run_the_readme(sh: &Shell, toolnexus: &Path) -> anyhow::Result<()> {
    sh.write_file(
        "servers.json",
        json!({"demo": {"command": xtask::target("debug/demo-server")}}).to_string(),
    )?;
    let skills = xtask::root().join("fixtures/skills");
    let serve = json!([
        toolnexus,
        "serve",
        "--config",
        "servers.json",
        "--skills",
        skills
    ]);
    sh.write_file(
        "client.json",
        json!({"all": {"command": serve, "prefix": ""}}).to_string(),
    )?;
    for config in ["servers.json", "client.json"] {
        let text = r#"{"text": "one list of tools"}"#;
        let counted = cmd!(sh, "{toolnexus} call demo_count {text} --config {config}").read()?;
        ensure!(counted.contains(r#""words":4"#), "it counted {counted}");
    }
    let tools = cmd!(sh, "{toolnexus} tools --config client.json").read()?;
    ensure!(
        ["demo_echo", "skill", "bash"]
            .iter()
            .all(|name| tools.contains(&format!("\n{name} "))),
        "it listed {tools}"
    );
    Ok(())
}

/// Runs `cargo deny`. Its check of advisories is left out, since a new advisory would fail
/// a change that has nothing to do with it.
pub(crate) fn deny(sh: &Shell) -> anyhow::Result<()> {
    peers::conda(sh, "cargo-deny", "cargo-deny=0.19.0")?;
    let program = xtask::peer("cargo-deny/bin/cargo-deny");
    Ok(cmd!(
        sh,
        "{program} --locked check --config xtask/deny.toml --deny warnings licenses bans sources"
    )
    .run()?)
}

/// Checks every crate on the oldest Rust that we state, and for Windows and macOS.
pub(crate) fn portability(sh: &Shell) -> anyhow::Result<()> {
    let check = |toolchain: &str, flags: &[String]| {
        let programs = xtask::peer(toolchain).join("bin");
        cmd!(sh, "{programs}/cargo check --quiet --locked --all-features --workspace --exclude xtask --exclude fixture-servers {flags...}")
            .env("RUSTC", programs.join("rustc"))
            .env("CARGO_TARGET_DIR", xtask::target(toolchain))
            .run()
    };
    peers::conda(sh, "rust-minimum", &format!("rust={MINIMUM_RUST}"))?;
    check("rust-minimum", &[])?;

    let libraries = TARGETS.map(|target| format!("rust-std-{target}={CROSS_RUST}"));
    peers::conda(
        sh,
        "rust-cross",
        &format!("rust={CROSS_RUST}\n{}", libraries.join("\n")),
    )?;
    // A check links nothing, so the C parts of dependencies need no compiler for the target.
    let no_compiler = xtask::root().join("xtask/peers/no-compiler.sh");
    for target in TARGETS {
        for tool in ["CC", "AR"] {
            sh.set_var(format!("{tool}_{}", target.replace('-', "_")), &no_compiler);
        }
        check("rust-cross", &[format!("--target={target}")])?;
    }
    Ok(())
}
