//! Builds the fuzz targets in `xtask/fuzz`, and runs them under libFuzzer.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, ensure};
use serde_json::{Map, Value};
use xshell::{Shell, cmd};

pub(crate) const TARGETS: [&str; 7] = [
    "configs",
    "docstrings",
    "patches",
    "schemas",
    "streams",
    "swagger",
    "variables",
];

/// An input that takes more seconds or megabytes than this is a finding.
const LIMITS: [&str; 3] = ["-timeout=30", "-rss_limit_mb=1024", "-max_len=8192"];

/// Runs each target for `minutes`, and `jobs` of them at a time.
pub(crate) fn run(sh: &Shell, targets: &[&str], minutes: u32, jobs: usize) -> anyhow::Result<()> {
    let program = build(sh)?;
    // The targets write and sync files for each input, which is far quicker in memory.
    let memory = Some(PathBuf::from("/dev/shm")).filter(|it| it.is_dir());
    let scratch = memory.unwrap_or_else(std::env::temp_dir);
    let scratch = sh.create_dir(scratch.join(format!("toolnexus-fuzz-{}", std::process::id())))?;
    targets.iter().try_for_each(|target| seed(sh, target))?;
    let mut failures = Vec::new();
    for batch in targets.chunks(jobs) {
        let start = |target: &&str| start(&program, target, minutes, &scratch);
        let children: Vec<Child> = batch.iter().map(start).collect::<Result<_, _>>()?;
        for (target, child) in batch.iter().zip(children) {
            failures.extend(finish(target, child).err().map(|it| it.to_string()));
        }
    }
    sh.remove_path(scratch)?;
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// Where a target keeps its corpus, its log and its findings.
fn folder(target: &str) -> PathBuf {
    xtask::target("fuzz").join(target)
}

fn build(sh: &Shell) -> anyhow::Result<PathBuf> {
    let (package, output) = (xtask::root().join("xtask/fuzz"), folder("build"));
    // It starts from our lock, so that it has our versions.
    sh.copy_file("Cargo.lock", &package)?;
    let _inside = sh.push_dir(&package);
    cmd!(sh, "cargo build --target-dir {output}")
        .env("RUSTC_WRAPPER", package.join("rustc.sh"))
        .run()?;
    Ok(output.join("debug/toolnexus-fuzz"))
}

/// Writes a target's dictionary, and adds its seeds to the corpus that earlier runs have left.
fn seed(sh: &Shell, target: &str) -> anyhow::Result<()> {
    let corpus = sh.create_dir(folder(target).join("corpus"))?;
    let words = sh.read_file(format!("xtask/fuzz/words/{target}.txt"))?;
    let entries = words.split_whitespace().map(|it| format!("\"{it}\"\n"));
    sh.write_file(
        folder(target).join("dictionary"),
        String::from_iter(entries),
    )?;
    let mut seeds = sh.read_dir(format!("xtask/fuzz/seeds/{target}"))?;
    let fixtures: &[_] = match target {
        "configs" => &["configs"],
        "docstrings" => &["python-calls", "scripts"],
        _ => &[],
    };
    for fixture in fixtures {
        seeds.extend(sh.read_dir(format!("fixtures/{fixture}"))?);
    }
    for file in seeds.iter().filter(|it| it.is_file()) {
        sh.copy_file(file, &corpus)?;
    }
    if target == "streams" {
        // Each file has several streams of one provider.
        for (number, file) in sh.read_dir("fixtures/streams")?.iter().enumerate() {
            let streams: Map<String, Value> = serde_json::from_str(&sh.read_file(file)?)?;
            for (name, events) in streams {
                sh.write_file(corpus.join(format!("{number}-{name}")), events.to_string())?;
            }
        }
    }
    Ok(())
}

fn start(program: &Path, target: &str, minutes: u32, scratch: &Path) -> std::io::Result<Child> {
    Command::new(program)
        .current_dir(folder(target))
        // An input can name any variable, and its value would be in the log.
        .env_clear()
        .envs([("HOME", scratch), ("TMPDIR", scratch)])
        .env("FUZZ_TARGET", target)
        .args(LIMITS)
        .arg(format!("-max_total_time={}", u64::from(minutes) * 60))
        .args(["-dict=dictionary", "-print_final_stats=1", "corpus"])
        .stderr(File::create(folder(target).join("log"))?)
        .spawn()
}

/// Waits for a target, and prints how far it got.
#[expect(clippy::print_stdout, reason = "the figures are the chore's output")]
fn finish(target: &str, mut child: Child) -> anyhow::Result<()> {
    let (status, path) = (child.wait()?, folder(target).join("log"));
    let log = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
    let after = |label: &str| log.rsplit_once(label)?.1.split_whitespace().next();
    let [executions, edges] = ["stat::number_of_executed_units:", " cov: "].map(after);
    let (executions, edges) = (executions.unwrap_or("?"), edges.unwrap_or("?"));
    println!("{target}: {executions} executions, {edges} edges covered");
    if status.success() {
        return Ok(());
    }
    let failure = format!("{target} failed ({status}), as {} tells", path.display());
    let input = after("Test unit written to ./").context(failure.clone())?;
    anyhow::bail!("{failure}, on {}", folder(target).join(input).display())
}
