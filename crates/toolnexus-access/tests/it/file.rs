use toolnexus_access::Access;

use crate::{ABC, File, notices, tool};

fn clean() -> String {
    format!(
        r#"version = 1

[callers.ci]
token_sha256 = "{ABC}"
roles = ["reader"]
variables = {{ TOKEN = "${{UNSET_IN_TESTS:-of ci}}" }}

[roles.reader]
tools = ["mcp:github", "-github_get_secret*"]
read_only = true
calls_per_minute = 60
"#
    )
}

#[tokio::test]
async fn a_file_as_people_save_and_type_it_means_what_the_clean_one_does() {
    let clean = clean();
    let utf16 = format!("\u{FEFF}{clean}");
    let mut variants = vec![utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    let changes = [
        ("", ""),
        ("version", "\u{FEFF}# Who may call.\nversion"),
        ("\n", "\r\n"),
        ("\n", "  # a comment\n"),
        ("\"]", "\",]"),
        ("\" }", "\", }"),
        ("= 1\n", "= \"1\"\n"),
        ("= 1\n", "= 1.0\n"),
        ("= 60", "= \"60\""),
        ("true", "\"True\""),
        ("[\"reader\"]", "'reader'"),
        ("[callers.", "[Callers."),
        ("read_only", "readOnly"),
        ("read_only", "Read-Only"),
        ("token_sha256", "token_SHA256"),
        (ABC, &ABC.to_uppercase()),
        ("mcp:github", "+MCP:GitHub"),
        ("-github_get_secret", " -GitHub_Get_Secret"),
    ];
    variants.extend(changes.map(|(from, to)| clean.replace(from, to).into_bytes()));
    for text in variants {
        let (file, shown) = (File::new(&text), String::from_utf8_lossy(&text));
        let access = file.open().await;
        let ci = access.identify_token("abc").await.unwrap();
        let names = ["github_get_issue", "github_get_secrets", "github_push"];
        let allowed = names.map(|name| access.allows(&ci, &tool("mcp:github", name)));
        assert_eq!(allowed, [true, false, false], "{shown}");
        assert_eq!(ci.variable("TOKEN"), Some("of ci"));
        assert_eq!(notices(&access), "");
    }
}

#[tokio::test]
async fn a_wrong_file_is_refused_with_its_line_and_the_cause() {
    let twin = format!("[callers.twin]\ntoken_sha256 = '{ABC}'\n[roles");
    let jwt = |keys: &str| format!("[jwt]\n{keys}\n[callers");
    let issuer = "issuer = 'https://id.example.com'";
    for (from, to, expected) in [
        (
            "version = 1",
            "version =\u{A0}1",
            "1: there is the unusual space U+00A0",
        ),
        (
            "version = 1",
            "version\u{A0}= 1",
            "1: there is the unusual space U+00A0",
        ),
        (
            "read_only",
            "\u{3000}read_only",
            "10: there is the unusual space U+3000",
        ),
        ("version = 1", "", "1: it must begin with `version = 1`"),
        ("= 1\n", "= 2\nnew = 1\n", "1: version 2 needs a newer"),
        (
            "read_only",
            "read_onyl",
            "10: `read_onyl` is not known; did you mean `read_only`?",
        ),
        (
            "[roles.",
            "[role.",
            "8: `role` is not known; did you mean `roles`?",
        ),
        (
            "token_sha256",
            "token",
            "4: `token` is not known; the keys here are `token_sha256`",
        ),
        (
            "= true",
            "= true\nreadOnly = false",
            "11: `read_only` is given twice",
        ),
        (
            "= true",
            "= 'maybe'",
            "10: `read_only` must be true or false",
        ),
        (
            "= 60",
            "= -1",
            "11: `calls_per_minute` must be a whole number",
        ),
        (
            "= 60",
            "= 0.5",
            "11: `calls_per_minute` must be a whole number",
        ),
        (
            ABC,
            "the-token-itself",
            "4: `token_sha256` must be the token's SHA-256",
        ),
        (
            "[\"reader\"]",
            "[\"Reader\"]",
            "5: there is no role `Reader`. Did you mean `reader`?",
        ),
        (
            ":-of ci",
            "",
            "6: in `TOKEN`, the variable `UNSET_IN_TESTS` is not set",
        ),
        ("secret*", "[secret", "9: error parsing glob"),
        (
            "\"mcp:github\"",
            "\"bash, read\"",
            "9: \"bash, read\" is not one id or glob",
        ),
        (
            "\"mcp:github\"",
            "\"mcp:github,-push\"",
            "9: \"mcp:github,-push\" is not one id",
        ),
        (
            "\"mcp:github\"",
            "\"!push\"",
            "9: \"!push\" is not one id or glob",
        ),
        (
            "\"-github",
            "\"–github",
            "9: \"–github_get_secret*\" is not one id or glob",
        ),
        ("callers.ci", "callers.jwt:ci", "3: a name with a colon"),
        (
            "callers.ci",
            "callers.'jwt:ci'",
            "4: the name of a caller with a token cannot",
        ),
        (
            "[callers.ci]",
            "[[callers]]",
            "3: `callers` must be a table",
        ),
        ("[roles", &twin, "8: `twin` has the token of `ci`"),
        ("[callers", &jwt(issuer), "3: [jwt] needs an `audience`"),
        (
            "[callers",
            &jwt("issuer = 'http://id.example.com'"),
            "4: `issuer` must be an https",
        ),
        (
            "[callers",
            &jwt(&format!("{issuer}\naudience = 'a'\nalgorithms = ['HS256']")),
            "6: `algorithms` must be some of",
        ),
    ] {
        let file = File::new(clean().replace(from, to));
        let error = Access::open(file.path()).await.unwrap_err().to_string();
        assert!(
            error.contains(&format!("access.toml:{expected}")),
            "{to}: {error}"
        );
        assert!(!error.contains("the-token-itself"));
    }
}

#[tokio::test]
async fn a_file_that_is_missing_or_past_a_limit_is_refused() {
    let file = File::new(clean() + &"#".repeat(16 << 20));
    let refusal = async |path| Access::open(path).await.unwrap_err().to_string();
    assert!(refusal(file.path()).await.contains("limit of 16 MiB"));
    file.save(clean().replace("tools = [", &format!("tools = [{}", "'a',".repeat(10_000))));
    assert!(refusal(file.path()).await.contains("over 10000 `tools`"));
    assert!(
        refusal(file.0.path().join("none"))
            .await
            .contains("no such file")
    );
    assert!(
        refusal(file.0.path().to_owned())
            .await
            .contains("not a file")
    );
}

#[tokio::test]
async fn a_role_with_only_exclusions_is_warned_about() {
    let file = File::new("version = 1\n[roles.most]\ntools = ['-bash']");
    let access = file.open().await;
    assert!(notices(&access).contains(":2: the role `most` allows nothing"));
    assert!(!access.allows(&access.context("ada", ["most"]), &tool("builtin", "read")));
}
