//! Four real servers, over data that is the same in each run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fixture_servers::Listening;
use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus::Toolkit;
use toolnexus::http::OpenApiConfig;

pub(super) const COMMITS: usize = 500;
pub(super) const CUSTOMERS: usize = 300;
pub(super) const ORDERS: usize = 1000;
pub(super) const PACKAGES: usize = 60;
const COUNTRIES: [&str; 4] = ["Chile", "Japan", "Kenya", "Norway"];

pub(super) struct World {
    pub(super) toolkit: Toolkit,
    pub(super) root: PathBuf,
    _shop: Listening,
    _folder: TempDir,
}

impl World {
    pub(super) async fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let root = folder.path().canonicalize()?;
        write_files(&root)?;
        write_history(&root)?;
        let mut shop = Command::new(xtask::peer("python/bin/python"));
        let shop = Listening::start(
            shop.arg("-B")
                .arg(xtask::root().join("xtask/peers/python/shop_app.py"))
                .arg(&root),
        );
        let servers = json!({
            "git": {"command": "mcp-server-git", "prefix": ""},
            "fs": {"command": ["mcp-server-filesystem", root]},
            "memory": {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": root.join("memory.jsonl")}},
        });
        let api = OpenApiConfig::new(shop.url("/openapi.json")).name("shop");
        let toolkit = Toolkit::builder()
            .builtins(false)
            .mcp_config(servers)
            .openapi(api);
        Ok(Self {
            toolkit: toolkit.build().await?,
            root,
            _shop: shop,
            _folder: folder,
        })
    }
}

pub(super) fn order(number: usize) -> Value {
    let status = if number.is_multiple_of(5) {
        "open"
    } else {
        "paid"
    };
    let (customer, day) = (
        format!("Customer {}", number * 7 % CUSTOMERS),
        number % 28 + 1,
    );
    json!({"id": number, "customer": customer, "status": status, "placed": format!("2026-02-{day:02}"), "total": 20 + number * 37 % 400})
}

pub(super) fn country(customer: usize) -> &'static str {
    COUNTRIES[customer % COUNTRIES.len()]
}

pub(super) fn is_revert(commit: usize) -> bool {
    commit % 97 == 5
}

pub(super) fn uses_left_pad(package: usize) -> bool {
    package % 17 == 3
}

/// About 50 KB, which is under the limit on one result.
pub(super) fn terms() -> String {
    let clause =
        |n| format!("{n}. The buyer may return the goods within {n} days, if they are unused.\n");
    (1..=700).map(clause).collect()
}

fn write_files(root: &Path) -> Result<()> {
    std::fs::write(
        root.join("orders.json"),
        Value::from_iter((0..ORDERS).map(order)).to_string(),
    )?;
    std::fs::write(root.join("terms.txt"), terms())?;
    let customer = |n| {
        let observations = [
            format!("Lives in {}", country(n)),
            "Prefers mail to calls".to_owned(),
        ];
        format!(
            "{}\n",
            json!({"type": "entity", "name": format!("Customer {n}"), "entityType": "customer", "observations": observations})
        )
    };
    std::fs::write(
        root.join("memory.jsonl"),
        String::from_iter((0..CUSTOMERS).map(customer)),
    )?;
    std::fs::create_dir(root.join("packages"))?;
    for n in 0..PACKAGES {
        let others = (0..40).map(|it| format!("@shop/library-{}", (n + it * 3) % 200));
        let all = others.chain(uses_left_pad(n).then(|| "left-pad".to_owned()));
        let manifest = json!({"name": format!("package-{n}"), "version": "1.4.2", "dependencies": Value::from_iter(all.map(|it| (it, "^2.11.0")))});
        std::fs::write(
            root.join(format!("packages/package-{n}.json")),
            format!("{manifest:#}"),
        )?;
    }
    let report = "A buyer was charged twice for order number four hundred and eleven. Whom do we write to, and where?";
    Ok(std::fs::write(root.join("incident.md"), report)?)
}

fn write_history(root: &Path) -> Result<()> {
    let git = |args: &[&str]| {
        Command::new("git")
            .args(args)
            .current_dir(root)
            .stdin(Stdio::piped())
            .spawn()
    };
    ensure!(
        git(&["init", "--quiet", "--initial-branch=main"])?
            .wait()?
            .success()
    );
    let mut import = git(&["fast-import", "--quiet"])?;
    let mut commits = import.stdin.take().context("no pipe")?;
    for n in 0..COMMITS {
        let message = match n {
            _ if n == COMMITS - 1 => {
                "Write up yesterday's incident, in a Markdown file of that name".to_owned()
            }
            _ if is_revert(n) => format!("Revert the change to module {n}"),
            _ => format!("Handle an empty cart in module {n}"),
        };
        let (time, length) = (1_770_000_000 + n * 3600, message.len());
        writeln!(
            commits,
            "commit refs/heads/main\ncommitter Ada <ada@example.com> {time} +0000\ndata {length}\n{message}"
        )?;
    }
    drop(commits);
    ensure!(import.wait()?.success());
    Ok(())
}
