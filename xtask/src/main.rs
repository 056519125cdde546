//! The chores of the workspace: `cargo xtask help`.

mod consumers;
mod graph;
mod peers;

use std::path::{Path, PathBuf};

use clap::Parser;
use xshell::{Shell, cmd};

/// With the flags of the README's test command, the chores build nothing a second time.
const ALL: [&str; 2] = ["--workspace", "--all-features"];

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Checks the crate graph, the root folder, and each feature alone
    Tidy,
    /// Builds and runs crates that depend on ours from outside the workspace
    Consumers,
    /// Installs the pinned peers, lints their scripts, and tests against them
    Interop {
        /// Runs only the tests whose names hold this
        filter: Option<String>,
    },
    /// Checks that every provider takes every tool in a folder of `tools/list` results
    Catalogs { folder: PathBuf },
    /// Checks that every operation of each OpenAPI document in a folder loads, and every provider takes it
    Openapi { folder: PathBuf },

    /// Measures speed and memory, each as a ratio to a baseline in the same run
    Bench {
        /// Runs only the benchmarks whose names hold this
        filter: Option<String>,
        /// A folder of `tools/list` results, for `discover` and `scale`
        #[arg(long, value_name = "DIR")]
        catalogs: Option<PathBuf>,
        /// A folder with `tools.json` and `queries.jsonl`, for `recall`
        #[arg(long, value_name = "DIR")]
        retrieval: Option<PathBuf>,
        /// A folder with `stripe.yaml`, for `openapi`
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
        Chore::Consumers => consumers::check(&sh)?,
        Chore::Interop { filter } => {
            peers::install(&sh)?;
            peers::lint(&sh)?;
            cmd!(sh, "cargo test --quiet {ALL...} --no-run").run()?;
            cmd!(sh, "cargo test {ALL...} --test interop -- {filter...}").run()?;
        }
        Chore::Catalogs { folder } => check_for_providers(&sh, "catalogs", &start.join(folder))?,
        Chore::Openapi { folder } => check_for_providers(&sh, "openapi", &start.join(folder))?,
        Chore::Bench {
            filter,
            catalogs,
            retrieval,
            openapi,
        } => {
            if retrieval.is_some() {
                peers::python(&sh, "embeddings", "xtask/peers/embeddings.txt")?;
            }
            if filter
                .as_ref()
                .is_none_or(|filter| "llm-loop".contains(filter))
            {
                peers::rig(&sh)?;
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
            cmd!(
                sh,
                "cargo build --quiet --release {ALL...} --bins --bench bench"
            )
            .run()?;
            cmd!(
                sh,
                "cargo bench --quiet {ALL...} --bench bench -- {filter...}"
            )
            .run()?;
        }
    }
    Ok(())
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
