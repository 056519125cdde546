//! Checks that a program written for the release still compiles against the working tree.
//!
//! Each released library is checked with all features, with none, and with each one alone. No
//! released item needs two features, so this finds every item that has moved behind another one.
//! cargo-semver-checks compares the items that a crate defines. It does not follow a re-export
//! from another crate, so a generated program also imports every path that the release had.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};
use xtask::outside;

use crate::{peers, public_paths};

/// The commit of release 0.1.0.
const RELEASE: &str = "0f037c42b74b2fb6c3c9d554bf46978ee963e52f";
const SEMVER_CHECKS: &str = "0.51.0";

/// The release's consumers, each with the name, package and features of its one dependency on us.
const CONSUMERS: [(&str, &str, &str, &[&str]); 6] = [
    (
        "mcp_and_skills",
        "toolnexus",
        "toolnexus",
        &["mcp", "skills"],
    ),
    ("skills_only", "toolnexus", "toolnexus", &["skills"]),
    (
        "builtins_alone",
        "toolnexus-builtins",
        "toolnexus-builtins",
        &[],
    ),
    ("core_alone", "toolnexus-core", "toolnexus-core", &[]),
    ("macros", "ours", "toolnexus", &["macros"]),
    ("macros", "ours", "toolnexus-core", &["macros"]),
];

/// What the release's examples depend on beyond the crates that every outside program gets.
const EXAMPLE_DEPENDENCIES: [(&str, &str); 2] = [
    (
        "axum",
        r#"{ version = "0.8", default-features = false, features = ["http1", "json", "tokio"] }"#,
    ),
    (
        "rig",
        r#"{ version = "0.44", default-features = false, features = ["agent", "reqwest", "rustls"] }"#,
    ),
];

pub(crate) fn check(sh: &Shell) -> anyhow::Result<()> {
    peers::once(sh, "semver-checks", SEMVER_CHECKS, |folder| {
        Ok(cmd!(sh, "cargo install --quiet --locked --debug --root {folder} cargo-semver-checks --version {SEMVER_CHECKS}").run()?)
    })?;
    let release = Workspace::new("release", &unpack_release(sh)?)?;
    let tree = Workspace::new("tree", xtask::root())?;

    for package in tree.libraries.keys() {
        if !release.libraries.contains_key(package) {
            note(&format!(
                "{package} is skipped: the release did not have it"
            ));
        }
    }
    for package in release.libraries.keys() {
        ensure!(
            tree.libraries.contains_key(package),
            "the released crate {package} is gone"
        );
        for feature in release.features(package) {
            ensure!(
                tree.features(package).contains(&feature),
                "the released feature `{feature}` of {package} is gone"
            );
        }
    }
    for package in release.libraries.keys() {
        let (old, new) = (release.features(package), tree.features(package));
        let mut cases = Vec::new();
        if !new.is_empty() {
            cases.push(("all features".to_owned(), old.clone(), new));
        }
        cases.push(("no features".to_owned(), vec![], vec![]));
        cases.extend(
            old.iter()
                .map(|&it| (format!("`{it}`"), vec![it], vec![it])),
        );
        for (case, old, new) in cases {
            note(&format!("{package} with {case}"));
            check_library(&release, &tree, package, &old, &new)
                .with_context(|| format!("{package} with {case} fails against the release"))?;
        }
    }
    check_programs(&release, &tree)?;
    note("The tree is compatible with the release.");
    Ok(())
}

/// Gives the root of the released tree. Its JSON is kept beside it until the compiler changes.
fn unpack_release(sh: &Shell) -> anyhow::Result<PathBuf> {
    let folder = xtask::target("compat/release");
    let compiler = cmd!(sh, "rustdoc --version").quiet().read()?;
    peers::once_in(sh, &folder, &format!("{RELEASE} {compiler}"), |folder| {
        let (archive, source) = (folder.join("source.tar"), folder.join("source"));
        sh.create_dir(&source)?;
        cmd!(sh, "git archive --output {archive} {RELEASE}")
            .run()
            .context("this check needs the released commit, which a shallow clone lacks")?;
        cmd!(sh, "tar --extract --file {archive} --directory {source}").run()?;
        Ok(sh.remove_path(archive)?)
    })?;
    Ok(folder.join("source"))
}

/// Compares `package` of the release, with the features `old`, to that of the tree with `new`.
fn check_library(
    release: &Workspace,
    tree: &Workspace,
    package: &str,
    old: &[&str],
    new: &[&str],
) -> anyhow::Result<()> {
    let released_json = |library: &str| -> anyhow::Result<PathBuf> {
        let case = [&[package], old].concat().join("+");
        let file = release.folder.join(format!("json/{case}/{library}.json"));
        if !file.exists() {
            release.write_program(&release.dependency(package, package, old), "fn main() {}")?;
            release.document(library, &file)?;
        }
        Ok(file)
    };
    let library = package.replace('-', "_");
    let paths = public_paths::of(&library, |library| {
        Ok(serde_json::from_slice(&std::fs::read(released_json(
            library,
        )?)?)?)
    })?;
    let imports = String::from_iter(paths.iter().map(|path| format!("use {path} as _;\n")));
    tree.compile(
        &tree.dependency(package, package, new),
        &format!("#![allow(unused_imports)]\n{imports}fn main() {{}}\n"),
    )?;

    let (baseline, current) = (released_json(&library)?, tree.folder.join("current.json"));
    tree.document(&library, &current)?;
    let tool = xtask::peer("semver-checks/bin/cargo-semver-checks");
    let output = cmd!(tree.sh, "{tool} semver-checks --release-type minor --baseline-rustdoc {baseline} --current-rustdoc {current}")
        .quiet()
        .ignore_status()
        .output()?;
    ensure!(
        output.status.success(),
        "cargo-semver-checks says:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// Compiles the release's consumers and examples against the tree.
fn check_programs(release: &Workspace, tree: &Workspace) -> anyhow::Result<()> {
    let mut programs = Vec::from(CONSUMERS.map(|(name, key, package, features)| {
        let file = format!("xtask/consumers/{name}.rs");
        (file, tree.dependency(key, package, features))
    }));
    for target in items(&release.libraries["toolnexus"]["targets"]) {
        if let ("example", Some(name)) = (kind(target), target["name"].as_str()) {
            let required = items(&target["required-features"]).filter_map(Value::as_str);
            let file = format!("crates/toolnexus/examples/{name}.rs");
            let features = Vec::from_iter(required);
            programs.push((file, tree.dependency("toolnexus", "toolnexus", &features)));
        }
    }
    // This example is a crate of its own, so the facade's manifest does not list it. It goes
    // without the crate `third-party`, because rig may need other versions than ours.
    let rig = "crates/toolnexus/examples/rig/src/main.rs";
    let ours = outside::ours("toolnexus", &["mcp", "skills"]);
    programs.push((rig.to_owned(), format!("toolnexus = {ours}")));

    for (file, mut dependencies) in programs {
        note(&format!("the released {file}"));
        let source = release.sh.read_file(release.root.join(&file))?;
        for (name, dependency) in EXAMPLE_DEPENDENCIES {
            if source.contains(&format!("use {name}::")) {
                dependencies += &format!("\n{name} = {dependency}");
            }
        }
        tree.compile(&dependencies, &source)
            .with_context(|| format!("the released {file} does not compile"))?;
    }
    Ok(())
}

/// The release or the working tree, and a program outside it that depends on one of its crates.
///
/// Nothing is built inside the released workspace itself. Cargo would give its crates the same
/// file names in the target folder as the tree's, and take the one for the other.
struct Workspace {
    root: PathBuf,
    folder: PathBuf,
    /// Cargo's metadata of each published library, by the name of its package.
    libraries: BTreeMap<String, Value>,
    /// A shell in the program's folder.
    sh: Shell,
    name: &'static str,
}

impl Workspace {
    fn new(name: &'static str, root: &Path) -> anyhow::Result<Self> {
        let (sh, folder) = (Shell::new()?, xtask::target("compat").join(name));
        sh.change_dir(root);
        let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1")
            .quiet()
            .read()?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let libraries = items(&metadata["packages"])
            .filter(|package| package["publish"].is_null())
            .filter(|package| items(&package["targets"]).any(|target| kind(target) == "lib"))
            .filter_map(|package| Some((package["name"].as_str()?.to_owned(), package.clone())))
            .collect();
        let third_party = third_party_manifest(&sh)?;

        sh.change_dir(sh.create_dir(folder.join("program"))?);
        sh.write_file("third-party/Cargo.toml", third_party)?;
        sh.write_file("third-party/src/lib.rs", "")?;
        sh.set_var("CARGO_TARGET_DIR", xtask::target(""));
        Ok(Self {
            root: root.to_owned(),
            folder,
            libraries,
            sh,
            name,
        })
    }

    fn features(&self, package: &str) -> Vec<&str> {
        let features = self.libraries[package]["features"].as_object();
        Vec::from_iter(features.into_iter().flatten().map(|(name, _)| &**name))
    }

    /// The lines of a manifest that depend on `package` under the name `key`.
    fn dependency(&self, key: &str, package: &str, features: &[&str]) -> String {
        let ours = outside::in_tree(&self.root, package, features);
        format!("{key} = {ours}\nthird-party.path = \"third-party\"")
    }

    fn write_program(&self, dependencies: &str, main: &str) -> anyhow::Result<()> {
        outside::write(&self.sh, self.name, dependencies, main)?;
        Ok(self.sh.copy_file(self.root.join("Cargo.lock"), ".")?)
    }

    fn compile(&self, dependencies: &str, main: &str) -> anyhow::Result<()> {
        self.write_program(dependencies, main)?;
        Ok(cmd!(self.sh, "cargo check --quiet").quiet().run()?)
    }

    /// Writes the JSON of `library` to `file`, with the features that the program gives it.
    fn document(&self, library: &str, file: &Path) -> anyhow::Result<()> {
        let (sh, package) = (&self.sh, library.replace('_', "-"));
        // Cargo does not run rustdoc if it finds the pages of an ordinary `cargo doc` here.
        let pages = xtask::target("doc").join(library);
        sh.remove_path(&pages)?;
        cmd!(sh, "cargo doc --quiet --no-deps --package {package}")
            .env("RUSTDOC", xtask::root().join("xtask/peers/rustdoc-json.sh"))
            .quiet()
            .run()?;
        file.parent().map(|it| sh.create_dir(it)).transpose()?;
        Ok(std::fs::rename(pages.with_extension("json"), file)?)
    }
}

/// A crate that turns on every feature of other people's crates that any of ours uses.
///
/// The programs depend on it, so those crates are built once and not for each set of our features.
fn third_party_manifest(sh: &Shell) -> anyhow::Result<String> {
    let format = "{p} {f}";
    let tree = cmd!(sh, "cargo tree --quiet --package toolnexus --all-features --edges normal,no-proc-macro --prefix none --format {format}")
        .quiet()
        .read()?;
    let mut manifest = "package = { name = \"third-party\", edition = \"2024\" }\n".to_owned();
    // Only our own crates and repeated lines have a remark in parentheses.
    let lines = BTreeSet::from_iter(tree.lines().filter(|line| !line.contains('(')));
    for (index, line) in lines.into_iter().enumerate() {
        let (package, rest) = line.split_once(" v").context("a line has a version")?;
        let (version, features) = rest.split_once(' ').unwrap_or((rest, ""));
        let version = version.split('+').next().unwrap_or(version);
        let features = Vec::from_iter(features.split_terminator(','));
        manifest += &format!(
            "dependencies.d{index} = {{ package = {package:?}, version = \"={version}\", default-features = false, features = {features:?} }}\n"
        );
    }
    Ok(manifest)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn kind(target: &Value) -> &str {
    target["kind"][0].as_str().unwrap_or_default()
}

#[expect(clippy::print_stderr, reason = "a long chore shows how far it is")]
fn note(line: &str) {
    eprintln!("{line}");
}
