//! The invariants about what one module may know of another. They go by the text of the source.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};

/// The source files, by their paths from the root.
pub(crate) type Files = BTreeMap<String, String>;

const FACADE: &str = "crates/toolnexus/src/";
const WIRING: &str = "crates/toolnexus/src/wiring/";
const MCP: &str = "crates/toolnexus-mcp/src/";

/// The modules in each of these folders must not import each other in a ring.
const LAYERED: [(&str, &str); 2] = [
    ("crates/toolnexus-mcp/src/client/", "crate::client::"),
    ("crates/toolnexus-http/src/openapi/", "crate::openapi::"),
];

pub(crate) fn check(files: &Files) -> anyhow::Result<()> {
    let kinds = strings_of_constant(files, "wiring/mod.rs", "const KINDS")?;
    let mut tools = Vec::new();
    for constant in [
        "const DISCOVER_TOOLS",
        "const CALL_TOOL",
        "const CALL_READ_ONLY_TOOL",
        "const RUN_CODE",
    ] {
        tools.extend(strings_of_constant(
            files,
            "toolkit/discover/mod.rs",
            constant,
        )?);
    }
    for (path, text) in files {
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| is_code(line)) {
            if path.starts_with(FACADE) && !path.starts_with(WIRING) {
                ensure!(
                    !names_a_source(line, &kinds),
                    "{path}:{number} knows a kind of source, which only `wiring` may. Add a \
                     provided method to `ToolSource` instead"
                );
            }
            let is_facades = |text: &str| tools.iter().any(|tool| text.contains(tool));
            ensure!(
                !(path.starts_with(MCP) && strings(line).any(is_facades)),
                "{path}:{number} names a tool of the facade"
            );
        }
    }
    LAYERED
        .iter()
        .try_for_each(|(folder, prefix)| no_ring(files, folder, prefix))
}

fn is_code(line: &str) -> bool {
    !line.trim_start().starts_with("//")
}

/// The contents of the string literals on a line.
fn strings(line: &str) -> impl Iterator<Item = &str> {
    line.split('"').skip(1).step_by(2)
}

/// The strings in a constant of the facade, so that this check follows when one is added.
fn strings_of_constant<'a>(
    files: &'a Files,
    file: &str,
    start: &str,
) -> anyhow::Result<Vec<&'a str>> {
    let text = files.get(&format!("{FACADE}{file}"));
    let value = text.and_then(|text| text.split_once(start)?.1.split_once('=')?.1.split_once(';'));
    let found = Vec::from_iter(strings(value.unwrap_or_default().0));
    ensure!(!found.is_empty(), "{file} has no `{start}`");
    Ok(found)
}

/// Whether a line has a kind or an id as a string, or uses the crate of a kind of source.
fn names_a_source(line: &str, kinds: &[&str]) -> bool {
    let crates = [
        "a2a", "builtins", "code", "http", "mcp", "scripts", "skills",
    ];
    let is_used = |name| {
        [format!("toolnexus_{name}"), format!("crate::{name}::")]
            .iter()
            .any(|path| line.contains(path))
    };
    crates.into_iter().any(is_used)
        || strings(line).any(|text| kinds.contains(&text.split(':').next().unwrap_or(text)))
}

fn no_ring(files: &Files, folder: &str, prefix: &str) -> anyhow::Result<()> {
    let mut imports = imports(files, folder, prefix);
    ensure!(!imports.is_empty(), "{folder} has no modules");
    // A module that imports none of the others is in no ring. Taking those away leaves the rings.
    while !imports.is_empty() {
        let left = BTreeSet::from_iter(imports.keys().copied());
        imports.retain(|_, used| !used.is_disjoint(&left));
        if imports.len() == left.len() {
            bail!("in {folder}, a ring of imports is among these modules: {left:?}");
        }
    }
    Ok(())
}

/// For each module directly in `folder`, the others there that it imports. `prefix` is the
/// folder's path in its crate.
fn imports<'a>(
    files: &'a Files,
    folder: &str,
    prefix: &str,
) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let words = |text: &'a str| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|it| !it.is_empty())
    };
    let inside = Vec::from_iter(
        files
            .iter()
            .filter_map(|(path, text)| Some((path.strip_prefix(folder)?, text))),
    );
    let module = |path: &'a str| words(path).next().unwrap_or_default();

    // A name stands for a module if it is that module's own, or is re-exported from it.
    let mut modules =
        BTreeMap::from_iter(inside.iter().map(|(path, _)| (module(path), module(path))));
    let root = inside.iter().filter(|(path, _)| *path == "mod.rs");
    for export in root.flat_map(|(_, text)| text.split("use self::").skip(1)) {
        let export = export.split(';').next().unwrap_or_default();
        modules.extend(words(export).map(|name| (name, module(export))));
    }

    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, text) in inside.into_iter().filter(|(path, _)| *path != "mod.rs") {
        let depth = path.matches('/').count() + usize::from(!path.ends_with("mod.rs"));
        let starts = [
            "super::".repeat(depth),
            prefix.to_owned(),
            "crate::".to_owned(),
        ];
        let statements = text
            .split("\nuse ")
            .skip(1)
            .filter_map(|it| it.split(';').next());
        let paths =
            statements.filter_map(|it| starts.iter().find_map(|start| it.strip_prefix(start)));
        let names = paths.flat_map(|path| match path.strip_prefix('{') {
            Some(group) => Vec::from_iter(group.split(',').map(module)),
            None => vec![module(path)],
        });
        let used = names.filter_map(|name| modules.get(name).copied());
        let own = module(path);
        imports
            .entry(own)
            .or_default()
            .extend(used.filter(|used| *used != own));
    }
    imports
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the check says of a small, clean tree with these files added.
    fn verdict(added: &[(&str, &str)]) -> String {
        let clean = [
            (
                "toolnexus/src/wiring/mod.rs",
                r#"const KINDS: [&str; 2] = ["mcp", "skills"];"#,
            ),
            (
                "toolnexus/src/toolkit/discover/mod.rs",
                r#"const DISCOVER_TOOLS: &str = "discover_tools"; const CALL_TOOL: &str = "call_tool"; const CALL_READ_ONLY_TOOL: &str = "call_read_only_tool"; const RUN_CODE: &str = "run_code";"#,
            ),
            (
                "toolnexus/src/toolkit/view.rs",
                "// Such as \"skills\".\nlet text = \"an id, such as `mcp:github`\";",
            ),
            (
                "toolnexus-mcp/src/server/handler.rs",
                "async fn call_tool() {}",
            ),
            (
                "toolnexus-mcp/src/client/mod.rs",
                "pub use self::top::{Other, Top};",
            ),
            (
                "toolnexus-mcp/src/client/top.rs",
                "\nuse super::middle::Middle;",
            ),
            (
                "toolnexus-mcp/src/client/middle/mod.rs",
                "\nuse super::{bottom, side};",
            ),
            (
                "toolnexus-mcp/src/client/middle/inner.rs",
                "\nuse super::top;",
            ),
            ("toolnexus-mcp/src/client/bottom.rs", ""),
            ("toolnexus-http/src/openapi/a.rs", ""),
        ];
        let files = clean
            .iter()
            .chain(added)
            .map(|(path, text)| (format!("crates/{path}"), (*text).to_owned()));
        check(&files.collect()).map_or_else(|error| error.to_string(), |()| "clean".to_owned())
    }

    #[test]
    fn a_kind_an_id_or_a_sources_crate_outside_the_wiring_fails() {
        assert_eq!(verdict(&[]), "clean");
        for line in [
            r#"id.kind() == "mcp""#,
            r#"get("mcp:git")"#,
            "use toolnexus_skills::Skill;",
        ] {
            assert!(verdict(&[("toolnexus/src/a.rs", line)]).contains("a.rs:1 knows a kind"));
            assert_eq!(verdict(&[("toolnexus/src/wiring/a.rs", line)]), "clean");
        }
    }

    #[test]
    fn a_tool_of_the_facade_in_the_mcp_crate_fails() {
        let line = r#"if tool == "call_tool" {"#;
        assert!(verdict(&[("toolnexus-mcp/src/a.rs", line)]).contains("names a tool"));
    }

    #[test]
    fn a_ring_of_imports_fails_however_it_is_spelled() {
        for import in [
            "super::top::Top",
            "super::{Top, x}",
            "crate::client::top",
            "crate::Top",
        ] {
            let bottom = (
                "toolnexus-mcp/src/client/bottom.rs",
                &*format!("\nuse {import};"),
            );
            assert!(
                verdict(&[bottom]).ends_with(r#"{"bottom", "middle", "top"}"#),
                "{import}"
            );
        }
    }
}
