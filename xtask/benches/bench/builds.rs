use std::time::{Duration, Instant};

use anyhow::Result;
use xshell::{Shell, cmd};
use xtask::outside;

use crate::probe::{NAMESAKE, RMCP};
use crate::table::report;

/// How many crates an empty program with these dependencies compiles, and how long that takes.
fn build(dependencies: &str) -> Result<(usize, Duration)> {
    let sh = Shell::new()?;
    let folder = sh.create_temp_dir()?;
    sh.change_dir(folder.path());
    outside::write(&sh, "empty", dependencies, "fn main() {}")?;
    // This downloads them too.
    let (count, start) = (outside::compiled(&sh)?.len(), Instant::now());
    cmd!(sh, "cargo build --quiet --target-dir target")
        .quiet()
        .run()?;
    Ok((count, start.elapsed()))
}

pub(crate) fn clean() -> Result<()> {
    let (rmcp, namesake) = (
        ("bare rmcp", build(RMCP)?),
        ("crates.io toolnexus", build(NAMESAKE)?),
    );
    for (what, features, (name, baseline)) in [
        ("no feature", &[][..], namesake),
        ("`mcp`", &["mcp"], rmcp),
        (
            "`mcp`, `skills` and `builtins`",
            &["mcp", "skills", "builtins"],
            namesake,
        ),
        ("`full`", &["full"], namesake),
    ] {
        let ours = build(&format!(
            "toolnexus = {}",
            outside::ours("toolnexus", features)
        ))?;
        report(
            &format!("Crates compiled with {what}"),
            name,
            [ours.0, baseline.0],
            None,
        );
        report("A clean debug build", name, [ours.1, baseline.1], None);
    }
    Ok(())
}
