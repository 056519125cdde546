//! The chores of the workspace: `cargo xtask help`.

mod compat;
mod consumers;
mod fuzz;
mod graph;
mod modules;
mod peers;
mod public_paths;
mod release;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Parser;
use xshell::{Shell, cmd};

/// With the flags of the README's test command, the chores build nothing a second time.
const ALL: [&str; 2] = ["--workspace", "--all-features"];

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Checks the crate graph, the root folder, each feature alone, and that every dependency is used
    Tidy,
    /// Checks the licences of the dependencies, and that no crate is built twice without a reason
    Deny,
    /// Builds and runs crates that depend on ours from outside the workspace
    Consumers,
    /// Checks that what compiled against the release still compiles against this tree
    Compat,
    /// Installs the pinned peers, lints their scripts, and tests against them
    Interop {
        /// Runs only the tests whose names hold this
        filter: Option<String>,
        /// Adds the two peers that take longest to set up: rig, and a real model
        #[arg(long)]
        all: bool,
    },
    /// Checks that every provider takes every tool in a folder of `tools/list` results
    Catalogs { folder: PathBuf },
    /// Checks that every operation of each OpenAPI document in a folder loads, and every provider takes it
    Openapi {
        folder: PathBuf,
        /// Also calls each operation with its examples, on a loopback server
        #[arg(long)]
        examples: bool,
    },
    /// Packages the crates, installs the CLI from them and from git, and runs it
    Packages,
    /// Checks the crates on the minimum Rust, and for Windows and macOS
    Portability,
    /// Calls through `serve` under a memory cap, while servers die, tools switch and clients leave
    Stress {
        #[arg(long, default_value_t = 10)]
        minutes: u32,
    },
    /// Feeds our parsers inputs that libFuzzer makes up, and checks what they make of them
    Fuzz {
        /// Runs only this target
        #[arg(value_parser = fuzz::TARGETS)]
        target: Option<String>,
        /// How long each target runs
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
        minutes: u32,
        /// How many targets run at a time [default: all]
        #[arg(long)]
        jobs: Option<NonZeroUsize>,
    },
    /// Measures speed and memory, each as a ratio to a baseline in the same run
    Bench {
        /// Runs only the benchmarks whose names hold this
        filter: Option<String>,
        /// A folder of `tools/list` results, for `discover`, `scale` and `cache`
        #[arg(long, value_name = "DIR")]
        catalogs: Option<PathBuf>,
        /// A folder with `tools.json` and `queries.jsonl`, for `recall`
        #[arg(long, value_name = "DIR")]
        retrieval: Option<PathBuf>,
        /// A folder with `stripe.yaml` and `graph.json`, for `openapi`
        #[arg(long, value_name = "DIR")]
        openapi: Option<PathBuf>,
    },
}

fn main() -> anyhow::Result<()> {
    let (chore, sh) = (Chore::parse(), Shell::new()?);
    let start = sh.current_dir();
    sh.change_dir(xtask::root());
    match chore {
        Chore::Tidy => graph::check(&sh)?,
        Chore::Deny => release::deny(&sh)?,
        Chore::Consumers => consumers::check(&sh)?,
        Chore::Compat => compat::check(&sh)?,
        Chore::Interop { filter, all } => {
            peers::install(&sh)?;
            peers::install_coding_agents(&sh)?;
            peers::lint(&sh)?;
            if all {
                peers::install_model(&sh)?;
                consumers::build_rig_example(&sh)?;
            }
            let ignored = all.then_some("--include-ignored");
            cmd!(sh, "cargo test --quiet {ALL...} --no-run").run()?;
            cmd!(
                sh,
                "cargo test {ALL...} --test interop -- {ignored...} {filter...}"
            )
            .run()?;
        }
        Chore::Catalogs { folder } => check_for_providers(&sh, "catalogs", &start.join(folder))?,
        Chore::Openapi { folder, examples } => {
            check_for_providers(&sh, "openapi", &start.join(&folder))?;
            if examples {
                call_with_examples(&sh, &start.join(folder))?;
            }
        }
        Chore::Bench {
            filter,
            catalogs,
            retrieval,
            openapi,
        } => {
            if retrieval.is_some() {
                peers::python(&sh, "embeddings", "xtask/peers/embeddings.txt")?;
            }
            for (name, folder) in [
                ("BENCH_CATALOGS", catalogs),
                ("BENCH_RETRIEVAL", retrieval),
                ("BENCH_OPENAPI", openapi),
            ] {
                folder
                    .into_iter()
                    .for_each(|folder| sh.set_var(name, start.join(folder)));
            }
            peers::install(&sh)?;
            if filter.as_ref().is_none_or(|it| "serve-http".contains(it)) {
                peers::install_mcp_proxy(&sh)?;
            }
            measure(&sh, "bench", filter)?;
        }
        Chore::Stress { minutes } => measure(&sh, "stress", Some(minutes.to_string()))?,
        Chore::Fuzz {
            target,
            minutes,
            jobs,
        } => {
            let targets = target
                .as_deref()
                .map_or(fuzz::TARGETS.into(), |it| vec![it]);
            fuzz::run(&sh, &targets, minutes, jobs.map_or(usize::MAX, usize::from))?;
        }
        Chore::Packages => release::packages(&sh)?,
        Chore::Portability => release::portability(&sh)?,
    }
    Ok(())
}

fn measure(sh: &Shell, target: &str, argument: Option<String>) -> anyhow::Result<()> {
    cmd!(
        sh,
        "cargo build --quiet --release {ALL...} --bins --bench {target}"
    )
    .run()?;
    Ok(cmd!(
        sh,
        "cargo bench --quiet {ALL...} --bench {target} -- {argument...}"
    )
    .run()?)
}

fn check_for_providers(sh: &Shell, kind: &str, folder: &Path) -> anyhow::Result<()> {
    peers::install(sh)?;
    cmd!(sh, "cargo test --quiet {ALL...} --no-run").run()?;
    let program = xtask::target("debug/examples/providers");
    let envelopes = cmd!(sh, "{program} {kind} {folder}").read()?;
    Ok(cmd!(sh, "python xtask/peers/python/provider_types.py")
        .stdin(envelopes)
        .run()?)
}

fn call_with_examples(sh: &Shell, folder: &Path) -> anyhow::Result<()> {
    peers::python(sh, "openapi", "xtask/peers/openapi.txt")?;
    peers::check_types(sh, "openapi")?;
    let python = xtask::peer("openapi/bin/python");
    let (script, program) = (
        "xtask/peers/openapi/examples.py",
        xtask::target("debug/toolnexus"),
    );
    for file in xtask::documents(folder)? {
        cmd!(sh, "{python} -B {script} {program} {file}").run()?;
    }
    Ok(())
}
