//! The ways to depend on us, each as a crate outside the workspace.

use anyhow::ensure;
use xshell::{Shell, cmd};
use xtask::outside;

struct Consumer {
    /// Its source is `xtask/consumers/<name>.rs`.
    name: &'static str,
    dependency: &'static str,
    features: &'static [&'static str],
    not_compiled: &'static [&'static str],
}

const CONSUMERS: [Consumer; 7] = [
    Consumer {
        name: "mcp_and_skills",
        dependency: "toolnexus",
        features: &["mcp", "skills"],
        not_compiled: &["toolnexus-builtins", "axum", "rquickjs"],
    },
    Consumer {
        name: "config_without_mcp",
        dependency: "toolnexus",
        features: &["a2a", "http"],
        not_compiled: &["rmcp"],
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
        not_compiled: &[
            "toolnexus",
            "toolnexus-io",
            "toolnexus-macros",
            "rmcp",
            "reqwest",
        ],
    },
    Consumer {
        name: "macros",
        dependency: "toolnexus",
        features: &["macros"],
        not_compiled: &["rmcp", "reqwest"],
    },
    Consumer {
        name: "macros",
        dependency: "toolnexus-core",
        features: &["macros"],
        not_compiled: &["toolnexus"],
    },
];

pub(crate) fn check(sh: &Shell) -> anyhow::Result<()> {
    let (root, folder) = (xtask::root(), sh.create_temp_dir()?);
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
        let _inside = sh.push_dir(sh.create_dir(folder.path().join(name))?);
        // The macros must find our crate under any name.
        let key = if name == "macros" { "ours" } else { dependency };
        let source = sh.read_file(root.join(format!("xtask/consumers/{name}.rs")))?;
        outside::write(
            sh,
            name,
            &format!("{key} = {}", outside::ours(dependency, features)),
            &source,
        )?;
        cmd!(sh, "cargo run --quiet -- {server} {skills}").run()?;

        let compiled = outside::compiled(sh)?;
        let has = |package: &str| {
            compiled
                .iter()
                .any(|line| line.split(' ').next() == Some(package))
        };
        ensure!(has(dependency), "`cargo tree` does not show {dependency}");
        for package in not_compiled {
            ensure!(!has(package), "{name} compiles {package}");
        }
        if name == "macros" {
            check_misuse(sh)?;
        }
    }
    Ok(())
}

/// Inside a consumer that has the macros.
fn check_misuse(sh: &Shell) -> anyhow::Result<()> {
    let source = sh.read_file(xtask::root().join("xtask/consumers/misuse.rs"))?;
    sh.write_file("src/main.rs", &source)?;
    let output = cmd!(sh, "cargo build --quiet --message-format short")
        .ignore_status()
        .read_stderr()?;
    let mut errors = Vec::from_iter(
        output
            .lines()
            .filter(|line| line.starts_with("src/main.rs") && line.contains(": error")),
    );
    for (line, number) in source.lines().zip(2..) {
        let Some(expected) = line.trim().strip_prefix("// error: ") else {
            continue;
        };
        let found = errors.extract_if(.., |error| {
            error.starts_with(&format!("src/main.rs:{number}:")) && error.contains(expected)
        });
        ensure!(
            found.count() > 0,
            "line {number} of misuse.rs must give `{expected}`:\n{output}"
        );
    }
    ensure!(
        errors.is_empty(),
        "misuse.rs gives other errors too: {errors:#?}"
    );
    Ok(())
}

/// Builds the example that gives a toolkit to rig, for its interop test.
pub(crate) fn build_rig_example(sh: &Shell) -> anyhow::Result<()> {
    let _inside = sh.push_dir("crates/toolnexus/examples/rig");
    // With our lock and our profile, most of it is built already.
    sh.copy_file(xtask::root().join("Cargo.lock"), ".")?;
    let (profile, target) = (r#"profile.dev.package."*".debug=false"#, xtask::target(""));
    Ok(cmd!(
        sh,
        "cargo build --quiet --config {profile} --target-dir {target}"
    )
    .run()?)
}
