//! Five tasks, each by the best sequence of plain calls under `discover`, and by a script. We wrote
//! both: no model takes part.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use toolnexus::{Preset, ToolFilter, Toolkit};

use super::world::{self, COMMITS, CUSTOMERS, ORDERS, PACKAGES, World};
use crate::table::{note, report};

struct Task {
    name: &'static str,
    queries: &'static [&'static str],
    /// The calls of each turn.
    plain: Vec<Vec<(&'static str, Value)>>,
    /// What the results of those calls must hold, for a model to get the answer from them.
    evidence: Vec<String>,
    /// The script of each turn, and what the last must give.
    scripts: Vec<String>,
    answer: String,
    target: Option<f64>,
}

/// Counts what passes between a model and its tools. Each byte counts once, as with a perfect cache.
#[derive(Default)]
struct Meter {
    declared: HashSet<String>,
    to_model: usize,
    from_model: usize,
    turns: usize,
}

pub(crate) async fn tasks() -> Result<()> {
    let world = World::start().await?;
    let copy = world.root.join("copy.txt");
    for task in all(&world) {
        let search = vec![(
            "discover_tools",
            json!({"queries": task.queries, "limit": 3}),
        )];
        let names = Vec::from_iter(task.plain.iter().flatten().map(|(name, _)| *name));
        let load = vec![("discover_tools", json!({"load": names}))];
        let scripts = task
            .scripts
            .iter()
            .map(|code| vec![("run_code", json!({"code": code}))]);
        let by_calls = [search.clone(), load].into_iter().chain(task.plain.clone());

        let (plain, results) = play(&world.toolkit, Preset::Discover, by_calls).await?;
        ensure!(
            task.evidence
                .iter()
                .all(|it| results[2..].concat().contains(it)),
            "{}",
            task.name
        );
        let is_copied = || {
            std::fs::read_to_string(&copy).is_ok_and(|it| it == world::terms())
                && std::fs::remove_file(&copy).is_ok()
        };
        let copies = is_copied();
        let (script, results) = play(
            &world.toolkit,
            Preset::Code,
            [search].into_iter().chain(scripts),
        )
        .await?;
        ensure!(
            results.last() == Some(&task.answer) && is_copied() == copies,
            "{}: {results:?}",
            task.name
        );

        let [ours, theirs] = [&script, &plain].map(|it| {
            format!(
                "{} to it, {} from it, {} turns",
                it.to_model, it.from_model, it.turns
            )
        });
        let bytes = [script, plain].map(|it| it.to_model + it.from_model);
        report(
            &format!("{}: bytes of a model with scripts ({ours})", task.name),
            &format!("plain calls ({theirs})"),
            bytes,
            task.target,
        );
    }
    note("The scripts are ours, and not a model's");
    Ok(())
}

/// Returns the results of each turn too. The turn of the final answer is the same either way.
async fn play(
    toolkit: &Toolkit,
    preset: Preset,
    turns: impl Iterator<Item = Vec<(&str, Value)>>,
) -> Result<(Meter, Vec<String>)> {
    toolkit.set_preset(preset);
    let (view, mut meter, mut results) = (
        toolkit.view(ToolFilter::default()),
        Meter::default(),
        Vec::new(),
    );
    for calls in turns {
        for tool in view.tools() {
            let spec = tool.spec();
            let declared =
                json!([spec.name(), spec.description(), spec.input_schema()]).to_string();
            meter.to_model += if meter.declared.insert(spec.name().to_owned()) {
                declared.len()
            } else {
                0
            };
        }
        let mut all = String::new();
        for (name, arguments) in calls {
            meter.from_model += name.len() + arguments.to_string().len();
            let result = view.execute(name, arguments).await?;
            ensure!(!result.is_error(), "{name}: {result:?}");
            all += &result.output();
        }
        (meter.to_model, meter.turns) = (meter.to_model + all.len(), meter.turns + 1);
        results.push(all);
    }
    Ok((meter, results))
}

fn all(world: &World) -> [Task; 5] {
    let (root, packages) = (json!(world.root), json!(world.root.join("packages")));
    let [copy, incident] = ["copy.txt", "incident.md"].map(|it| json!(world.root.join(it)));
    let reverts = Vec::from_iter(
        (0..COMMITS)
            .rev()
            .filter(|it| world::is_revert(*it))
            .map(|it| format!("Revert the change to module {it}")),
    );
    let mut totals = BTreeMap::<_, u64>::new();
    for (number, order) in (0..ORDERS)
        .map(world::order)
        .enumerate()
        .filter(|(_, it)| it["status"] == "paid")
    {
        *totals
            .entry(world::country(number * 7 % CUSTOMERS))
            .or_default() += order["total"].as_u64().unwrap_or_default();
    }
    let manifests = Vec::from_iter(
        (0..PACKAGES).map(|it| world.root.join(format!("packages/package-{it}.json"))),
    );
    let mut users = Vec::from_iter(
        (0..PACKAGES)
            .filter(|it| world::uses_left_pad(*it))
            .map(|it| format!("package-{it}")),
    );
    users.sort();
    let customer = 411 * 7 % CUSTOMERS;
    let (name, home) = (
        format!("Customer {customer}"),
        format!("Lives in {}", world::country(customer)),
    );
    [
        Task {
            name: "Filter 500 commits",
            queries: &["git commit log"],
            plain: vec![vec![("git_log", json!({"repo_path": root, "max_count": COMMITS}))]],
            scripts: vec![format!("const log = await tools.git_log({{repo_path: {root}, max_count: 500}});\nreturn log.match(/Revert[\\w ]*/g);")],
            answer: json!(reverts).to_string(),
            evidence: reverts,
            target: Some(0.1),
        },
        Task {
            name: "Join 800 orders with 300 customers",
            queries: &["list orders", "read knowledge graph"],
            plain: vec![vec![("shop_list_orders", json!({"status": "paid"})), ("memory_read_graph", json!({}))]],
            evidence: vec!["2026-02-".to_owned(), "Lives in Kenya".to_owned()],
            scripts: vec![
                // A model would first look at what the observations are like.
                "return (await tools.memory_read_graph()).entities[0];".to_owned(),
                "const [orders, graph] = await Promise.all([tools.shop_list_orders({status: 'paid'}), tools.memory_read_graph()]);\n\
                 const country = new Map(graph.entities.map(it => [it.name, it.observations[0].slice(9)]));\n\
                 const totals = {};\n\
                 for (const {customer, total} of orders) totals[country.get(customer)] = (totals[country.get(customer)] ?? 0) + total;\n\
                 return Object.fromEntries(Object.entries(totals).sort());".to_owned(),
            ],
            answer: json!(totals).to_string(),
            target: Some(0.1),
        },
        Task {
            name: "Fan out over 60 manifests",
            queries: &["list directory", "read text file"],
            plain: vec![vec![("fs_list_directory", json!({"path": packages}))], vec![("fs_read_multiple_files", json!({"paths": manifests}))]],
            evidence: vec!["left-pad".to_owned(), "package-59\"".to_owned()],
            scripts: vec![format!(
                "const folder = {packages};\n\
                 const names = (await tools.fs_list_directory({{path: folder}})).content.match(/\\S+\\.json/g);\n\
                 const files = await Promise.all(names.map(name => tools.fs_read_text_file({{path: `${{folder}}/${{name}}`}})));\n\
                 return files.map(it => JSON.parse(it.content)).filter(it => it.dependencies['left-pad']).map(it => it.name).sort();"
            )],
            answer: json!(users).to_string(),
            target: Some(0.1),
        },
        Task {
            name: "Copy 50 KB from an API to a file",
            queries: &["terms of sale", "write file"],
            plain: vec![vec![("shop_get_terms", json!({}))], vec![("fs_write_file", json!({"path": copy, "content": world::terms()}))]],
            evidence: vec![world::terms()],
            scripts: vec![format!("await tools.fs_write_file({{path: {copy}, content: await tools.shop_get_terms.text()}});\nreturn 'Copied.';")],
            answer: "Copied.".to_owned(),
            target: Some(0.1),
        },
        // The first two results are prose, which the model must read before it knows the next call.
        Task {
            name: "Follow a commit to a report, an order and a customer",
            queries: &["git commit log", "read text file", "get one order", "open nodes by name"],
            plain: vec![
                vec![("git_log", json!({"repo_path": root, "max_count": 1}))],
                vec![("fs_read_text_file", json!({"path": incident}))],
                vec![("shop_get_order", json!({"number": 411}))],
                vec![("memory_open_nodes", json!({"names": [name]}))],
            ],
            evidence: vec!["four hundred and eleven".to_owned(), name.clone(), home.clone()],
            scripts: vec![
                format!("return tools.git_log({{repo_path: {root}, max_count: 1}});"),
                format!("return (await tools.fs_read_text_file({{path: {incident}}})).content;"),
                "const {customer} = await tools.shop_get_order({number: 411});\n\
                 return [customer, (await tools.memory_open_nodes({names: [customer]})).entities[0].observations];".to_owned(),
            ],
            answer: json!([name, [home, "Prefers mail to calls"]]).to_string(),
            target: None,
        },
    ]
}
