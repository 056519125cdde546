//! Crates outside the workspace, with their own features and dependencies.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xshell::{Shell, cmd};

use crate::{peer, root};

/// One of our crates with these features, as a manifest names it.
pub fn ours(package: &str, features: &[&str]) -> String {
    in_tree(root(), package, features)
}

/// The same as [`ours`], for the copy of the workspace at `root`.
pub fn in_tree(root: &Path, package: &str, features: &[&str]) -> String {
    let path = root.join("crates").join(package);
    format!(r#"{{ package = "{package}", path = {path:?}, features = {features:?} }}"#)
}

/// Makes the shell's folder a program. It starts from our lock, so that it has our versions.
pub fn write(sh: &Shell, name: &str, dependencies: &str, main: &str) -> anyhow::Result<()> {
    let manifest = format!(
        r#"workspace = {{}}
        package = {{ name = "{name}", edition = "2024" }}
        profile.dev.package."*".debug = false
        [dependencies]
        anyhow = "1"
        serde_json = "1"
        tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}
        {dependencies}"#
    );
    sh.write_file("Cargo.toml", manifest)?;
    sh.copy_file(root().join("Cargo.lock"), ".")?;
    Ok(sh.write_file("src/main.rs", main)?)
}

/// What a build of the crate in the shell's folder compiles beside it, each as `name version`.
pub fn compiled(sh: &Shell) -> anyhow::Result<BTreeSet<String>> {
    let tree = cmd!(sh, "cargo tree --quiet --edges normal,build --prefix none")
        .quiet()
        .read()?;
    let package = |line: &str| Vec::from_iter(line.split(' ').take(2)).join(" ");
    Ok(tree.lines().skip(1).map(package).collect())
}

/// Builds `xtask/peers/probes/<name>.rs` with Cargo's own release profile.
pub fn probe(name: &str, dependencies: &str) -> anyhow::Result<PathBuf> {
    let (sh, sources) = (Shell::new()?, root().join("xtask/peers/probes"));
    let (program, target) = (format!("{name}-probe"), peer("probes/target"));
    sh.change_dir(sh.create_dir(peer("probes").join(name))?);
    write(
        &sh,
        &program,
        dependencies,
        &sh.read_file(sources.join(format!("{name}.rs")))?,
    )?;
    sh.copy_file(sources.join("protocol.rs"), "src")?;
    cmd!(sh, "cargo build --quiet --release --target-dir {target}")
        .quiet()
        .run()?;
    Ok(target.join("release").join(program))
}
