use std::sync::Arc;

use toolnexus_core::{Arguments, FnTool, Tool, name};

use crate::{File, tool};

const TOOLS: [(&str, &str); 6] = [
    ("mcp:github", "github_get"),
    ("mcp:github", "github_delete_repo"),
    ("mcp:my notes", "notes_get"),
    ("skills", "skill"),
    ("builtin", "bash"),
    ("extra", "mail"),
];

/// The tools that a caller with all these roles has, and the sources that it has as a whole.
async fn allowed(roles: &[&str]) -> (String, String) {
    let tables = roles
        .iter()
        .zip(0..)
        .map(|(role, n)| format!("[roles.{n}]\n{role}\n"));
    let file = File::new(format!("version = 1\n{}", String::from_iter(tables)));
    let access = file.open().await;
    let cx = access.context("ada", (0..roles.len()).map(|n| n.to_string()));
    let tools = TOOLS
        .iter()
        .filter(|(source, name)| access.allows(&cx, &tool(source, name)));
    let is_whole = |id: &&str| {
        let listed = TOOLS
            .iter()
            .filter(|(source, _)| source == id)
            .map(|(source, name)| {
                let function = FnTool::new(*name, "", |_: Arguments| ());
                Arc::new(function.map_spec(|_| tool(source, name))) as Arc<dyn Tool>
            });
        access.allows_source(&cx, &(*id).into(), &Vec::from_iter(listed))
    };
    let sources = ["mcp:github", "mcp:docs", "skills"]
        .into_iter()
        .filter(is_whole);
    (
        Vec::from_iter(tools.map(|(_, name)| *name)).join(" "),
        Vec::from_iter(sources).join(" "),
    )
}

#[tokio::test]
async fn a_role_has_what_an_item_names_and_no_exclusion_does() {
    for (items, tools, sources) in [
        ("", "", ""),
        (
            "'mcp'",
            "github_get github_delete_repo notes_get",
            "mcp:github mcp:docs",
        ),
        (
            "'-github_delete_*', 'mcp:github', 'skills'",
            "github_get skill",
            "mcp:github skills",
        ),
        ("'mcp:my notes', 'bash'", "notes_get bash", ""),
        ("'mcp:git*'", "github_get github_delete_repo", "mcp:github"),
        ("'github_*'", "github_get github_delete_repo", ""),
        ("'{github,notes}_get'", "github_get notes_get", ""),
        ("'m*'", "mail", ""),
        ("'*', '-mcp', '-builtin'", "skill mail", "skills"),
        (
            "'*', '-github_*', '-skill'",
            "notes_get bash mail",
            "mcp:docs",
        ),
        ("'github_get', '-mcp:github'", "", ""),
    ] {
        let found = allowed(&[&format!("tools = [{items}]")]).await;
        assert_eq!((&*found.0, &*found.1), (tools, sources), "{items}");
    }
}

#[tokio::test]
async fn several_roles_add_up_and_each_restriction_stays_within_its_role() {
    let reader = "tools = ['*']\nread_only = true";
    assert_eq!(allowed(&[reader]).await.0, "github_get notes_get");
    let roles = [reader, "tools = ['bash', '-github_get']"];
    assert_eq!(allowed(&roles).await.0, "github_get notes_get bash");
}

#[tokio::test]
async fn a_name_that_was_too_long_is_matched_as_it_would_be_in_full() {
    let server = "company production database in eu-west-1, primary cluster";
    let exposed = name::expose(&[format!("{server}_drop_table")]).remove(0);
    let spec = tool(&format!("mcp:{server}"), "drop_table").with_name(&exposed);
    assert!(!exposed.contains("drop"));
    for (items, expected) in [
        ("'*', '-*_drop_*'".to_owned(), false),
        (format!("'*', '-{exposed}'"), false),
        ("'*_drop_table'".to_owned(), true),
    ] {
        let file = File::new(format!("version = 1\nroles.r.tools = [{items}]"));
        let access = file.open().await;
        assert_eq!(
            access.allows(&access.context("ada", ["r"]), &spec),
            expected
        );
    }
}
