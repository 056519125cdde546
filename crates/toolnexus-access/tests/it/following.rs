use toolnexus_access::AccessConfig;
use toolnexus_core::{Context, ErrorKind};

use crate::{ABC, Access, File, HELLO, notices, tool, until_noticed};

fn two_callers() -> File {
    File::new(format!(
        "version = 1
        [callers.ada]
        token_sha256 = '{ABC}'
        roles = ['ops']
        variables = {{ KEY = 'first' }}
        [callers.bob]
        token_sha256 = '{HELLO}'
        roles = [\"ops\"]
        [roles.ops]
        tools = ['deploy']"
    ))
}

async fn both(access: &Access) -> [Context; 2] {
    let (ada, bob) = tokio::join!(access.identify_token("abc"), access.identify_token("hello"));
    [ada.unwrap(), bob.unwrap()]
}

fn may_deploy(access: &Access, cx: &Context) -> bool {
    access.allows(cx, &tool("extra", "deploy"))
}

#[tokio::test]
async fn a_revoked_token_ends_the_contexts_that_it_has_given_and_no_others() {
    let file = two_callers();
    let access = file.open().await;
    let [ada, bob] = both(&access).await;
    file.change(&access, ABC, &"0".repeat(64)).await;

    let refused = access.identify_token("abc").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unauthorized);
    assert!(ada.is_cancelled() && !may_deploy(&access, &ada));
    assert!(!may_deploy(&access, &Context::new().with_identity(&ada)));
    assert!(!bob.is_cancelled() && may_deploy(&access, &bob));
}

#[tokio::test]
async fn a_changed_role_applies_to_contexts_from_before() {
    let file = two_callers();
    let access = file.open().await;
    let [ada, bob] = both(&access).await;
    file.change(&access, "['ops']", "[]").await;
    assert!(!may_deploy(&access, &ada) && !ada.is_cancelled() && may_deploy(&access, &bob));

    // Bob still names the role, which at the start would be an error.
    file.change(&access, "roles.ops", "roles.other").await;
    assert!(!may_deploy(&access, &bob));
    until_noticed(&access, ":8: there is no role `ops`").await;
}

#[tokio::test]
async fn a_change_that_keeps_the_size_and_the_time_of_the_file_is_noticed() {
    let file = two_callers();
    let access = file.open().await;
    let (mut changes, time) = (access.changes(), file.path().metadata().unwrap().modified());
    let mut handle = std::fs::File::options()
        .write(true)
        .open(file.path())
        .unwrap();
    std::io::Write::write_all(
        &mut handle,
        file.text().replace("deploy", "status").as_bytes(),
    )
    .unwrap();
    handle.set_modified(time.unwrap()).unwrap();
    changes.changed().await;
    assert!(!may_deploy(&access, &both(&access).await[0]));
}

#[tokio::test]
async fn a_changed_variable_ends_the_contexts_that_have_the_old_value() {
    let file = two_callers();
    let access = file.open().await;
    let [old, _] = both(&access).await;
    file.change(&access, "first", "second").await;
    let [new, _] = both(&access).await;
    assert!(old.is_cancelled() && !new.is_cancelled());
    assert_eq!(new.variable("KEY"), Some("second"));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_a_variable_names_is_followed_too() {
    let file = two_callers();
    let secret = file.0.path().join("secret");
    std::fs::write(&secret, "first\n").unwrap();
    file.save(file.text().replace("first", "${file:secret}"));
    let access = file.open().await;
    let mut changes = access.changes();

    std::fs::write(&secret, "second\n").unwrap();
    changes.changed().await;
    assert_eq!(both(&access).await[0].variable("KEY"), Some("second"));
    std::fs::remove_file(&secret).unwrap();
    changes.changed().await;
    assert_eq!(both(&access).await[0].variable("KEY"), None);
    assert!(notices(&access).contains(":5: in `KEY`, cannot read"));
}

#[tokio::test]
async fn a_broken_emptied_or_missing_file_keeps_the_last_good_one() {
    let file = two_callers();
    let (access, good) = (file.open().await, file.text());
    file.save(good.replace("[roles.ops]", "[roles.ops"));
    until_noticed(&access, "access.toml:9: ").await;
    file.save("");
    until_noticed(&access, "`version = 1`; the last good file still applies").await;
    std::fs::remove_file(file.path()).unwrap();
    until_noticed(&access, "no such file").await;
    assert!(both(&access).await.iter().all(|it| may_deploy(&access, it)));

    let mut changes = access.changes();
    file.save(good);
    changes.changed().await;
    assert_eq!(notices(&access), "");
}

#[tokio::test]
async fn only_one_bearer_header_with_a_known_token_names_a_caller() {
    let file = two_callers();
    let config = AccessConfig::new(file.path()).unrestricted_token("env:admin", "the-admin");
    let access = Access::open(config).await.unwrap();
    let identify = async |values: &[&str]| {
        let name = reqwest::header::AUTHORIZATION;
        let headers = values.iter().map(|it| (name.clone(), it.parse().unwrap()));
        access.identify(&headers.collect()).await.ok()
    };
    assert_eq!(
        identify(&["bearer  abc "]).await.unwrap().caller(),
        Some("ada")
    );
    let hash = format!("Bearer {ABC}");
    for values in [
        &[][..],
        &["abc"],
        &["Basic abc"],
        &["Bearer "],
        &[&*hash],
        &["Bearer abc"; 2],
    ] {
        assert!(identify(values).await.is_none(), "{values:?}");
    }
    let admin = identify(&["Bearer the-admin"]).await.unwrap();
    assert!(access.allows(&admin, &tool("builtin", "bash")));
    assert!(!may_deploy(&access, &Context::new().with_caller("ada")));
}
