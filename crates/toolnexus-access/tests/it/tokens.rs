use toolnexus_access::add_token;

use crate::{ABC, File, tool};

#[tokio::test]
async fn a_token_works_and_the_file_keeps_its_layout_and_has_only_the_hash() {
    let before = "# The team.\r\nversion = 1\r\n\r\n[Roles.ops] # all\r\ntools = ['*']\r\n";
    let file = File::new(before);
    let token = add_token(file.path(), "ada@example.com", ["ops"])
        .await
        .unwrap();
    let text = file.text();
    assert!(
        text.starts_with(before) && !text.contains(token.secret()),
        "{text}"
    );
    assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
    assert!(token.notices().is_empty());

    let access = file.open().await;
    let ada = access.identify_token(token.secret()).await.unwrap();
    assert_eq!(ada.caller(), Some("ada@example.com"));
    assert!(access.allows(&ada, &tool("builtin", "bash")));
}

#[tokio::test]
async fn a_second_token_replaces_the_first_however_the_entry_is_written() {
    for entry in [
        format!("[callers.ada]\nToken_SHA256 = '{ABC}' # hers\nvariables.A = 'kept'"),
        format!("callers = {{ ada = {{ token_sha256 = '{ABC}', variables = {{ A = 'kept' }} }} }}"),
        format!("callers.ada.token_sha256 = '{ABC}'\ncallers.ada.variables.A = 'kept'"),
    ] {
        let file = File::new(format!("version = 1\nroles.ops.tools = ['*']\n{entry}"));
        let ada = add_token(file.path(), "ada", ["ops"]).await.unwrap();
        let bob = add_token(file.path(), "bob", ["ops"]).await.unwrap();
        assert!(ada.notices()[0].message().contains("is revoked"));
        assert_eq!(file.text().contains("# hers"), entry.contains("# hers"));

        let access = file.open().await;
        assert!(access.identify_token("abc").await.is_err());
        assert!(access.identify_token(bob.secret()).await.is_ok());
        let ada = access.identify_token(ada.secret()).await.unwrap();
        assert_eq!(ada.variable("A"), Some("kept"));
    }
}

#[tokio::test]
async fn a_missing_file_is_made_with_a_role_that_allows_nothing_yet() {
    let file = File::new("");
    std::fs::remove_file(file.path()).unwrap();
    let token = add_token(file.path(), "ada", ["ops"]).await.unwrap();
    assert!(
        token.notices()[0]
            .message()
            .contains("allows nothing until")
    );
    let access = file.open().await;
    let ada = access.identify_token(token.secret()).await.unwrap();
    assert!(!access.allows(&ada, &tool("builtin", "read")));
}

#[tokio::test]
async fn a_refused_token_leaves_the_file_alone() {
    let good = "version = 1\n[roles.reader]\ntools = ['*']\n";
    for (text, name, role, why) in [
        (good, "ada", "raeder", "Did you mean `reader`?"),
        (good, "jwt:ada", "reader", "cannot have a colon"),
        (good, "a\nb", "reader", "no control character"),
        ("version = 1\n[roles", "ada", "reader", "access.toml:2:"),
    ] {
        let file = File::new(text);
        let error = add_token(file.path(), name, [role]).await.unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
        assert_eq!(file.text(), text);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_that_are_made_at_once_are_all_stored() {
    let file = File::new("version = 1\n[roles.ops]\ntools = ['*']\n");
    let add = |n| tokio::spawn(add_token(file.path(), format!("user {n}"), ["ops"]));
    let mut tokens = Vec::new();
    for added in Vec::from_iter((0..12).map(add)) {
        tokens.push(added.await.unwrap().unwrap());
    }
    let access = file.open().await;
    for token in tokens {
        assert!(access.identify_token(token.secret()).await.is_ok());
    }
}
