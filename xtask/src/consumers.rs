//! The ways to depend on us, each as a crate outside the workspace.

use anyhow::ensure;
use xshell::{Shell, cmd};

struct Consumer {
    /// Its source is `xtask/consumers/<name>.rs`.
    name: &'static str,
    dependency: &'static str,
    features: &'static [&'static str],
    not_compiled: &'static [&'static str],
}

const CONSUMERS: [Consumer; 4] = [
    Consumer {
        name: "mcp_and_skills",
        dependency: "toolnexus",
        features: &["mcp", "skills"],
        not_compiled: &["toolnexus-builtins"],
    },
    Consumer {
        name: "skills_only",
        dependency: "toolnexus",
        features: &["skills"],
        not_compiled: &["toolnexus-builtins", "rmcp", "reqwest"],
    },
    Consumer {
        name: "builtins_alone",
        dependency: "toolnexus-builtins",
        features: &[],
        not_compiled: &["toolnexus", "rmcp"],
    },
    Consumer {
        name: "core_alone",
        dependency: "toolnexus-core",
        features: &[],
        not_compiled: &["toolnexus", "toolnexus-io", "rmcp", "reqwest"],
    },
];

pub(crate) fn check(sh: &Shell) -> anyhow::Result<()> {
    let (root, outside) = (xtask::root(), sh.create_temp_dir()?);
    cmd!(
        sh,
        "cargo build --quiet --package fixture-servers --features servers"
    )
    .run()?;
    let (server, skills) = (
        xtask::target("debug/demo-server"),
        root.join("fixtures/skills"),
    );
    sh.set_var("CARGO_TARGET_DIR", xtask::target(""));

    for Consumer {
        name,
        dependency,
        features,
        not_compiled,
    } in CONSUMERS
    {
        let _inside = sh.push_dir(sh.create_dir(outside.path().join(name))?);
        let path = root.join("crates").join(dependency);
        sh.write_file(
            "Cargo.toml",
            format!(
                r#"package = {{ name = "{name}", edition = "2024" }}
            profile.dev.package."*".debug = false
            [dependencies]
            {dependency} = {{ path = {path:?}, features = {features:?} }}
            serde_json = "1"
            tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}"#
            ),
        )?;
        sh.copy_file(root.join("Cargo.lock"), ".")?;
        sh.write_file(
            "src/main.rs",
            sh.read_file(root.join(format!("xtask/consumers/{name}.rs")))?,
        )?;
        cmd!(sh, "cargo run --quiet -- {server} {skills}").run()?;

        let tree = cmd!(sh, "cargo tree --edges normal,build --prefix none")
            .quiet()
            .read()?;
        let has = |package: &str| {
            tree.lines()
                .any(|line| line.split(' ').next() == Some(package))
        };
        ensure!(has(dependency), "`cargo tree` does not show {dependency}");
        for package in not_compiled {
            ensure!(!has(package), "{name} compiles {package}");
        }
    }
    Ok(())
}
