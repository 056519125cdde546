//! Three replicas behind nginx, with Valkey, oidc-provider and both SDKs' clients.

mod deployment;

use std::process::Command;
use std::time::Duration;

use fixture_servers::{Listening, wait_until};
use futures_util::future::join_all;
use serde_json::{Value, json};

use self::deployment::Deployment;
use crate::browser::{Browser, Caller};
use crate::python;

fn printed(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// Has the TypeScript SDK sign in as this person, and gives the token and the tools that it got.
fn sign_in(team: &Deployment, user: &str) -> (String, Vec<String>) {
    let mut node = Command::new(xtask::peer("conda/bin/node"));
    node.arg(xtask::peer("node/signing-in-client.mjs"));
    serde_json::from_value(printed(node.args([&team.balancer.url("/mcp"), user]))).unwrap()
}

fn caller(at: &Listening, token: &str) -> Caller {
    let (url, token) = (at.url("/mcp"), token.to_owned());
    Caller { url, token }
}

async fn call(at: &Listening, token: &str, tool: &str, args: Value) -> String {
    let result = caller(at, token).call(tool, args).await;
    result.unwrap_or_else(|failure| failure)
}

async fn is_accepted(at: &Listening, token: &str) -> bool {
    let request = reqwest::Client::new().get(at.url("/status"));
    let status = request.bearer_auth(token).send().await.unwrap().status();
    assert!(status == 200 || status == 401, "{status}");
    status == 200
}

async fn time(at: &Listening, token: &str) -> String {
    call(
        at,
        token,
        "time_get_current_time",
        json!({"timezone": "UTC"}),
    )
    .await
}

/// How many of so many calls run. Each of the others must say when to try again.
async fn allowed(at: &Listening, token: &str, calls: usize) -> usize {
    let mut allowed = 0;
    for _ in 0..calls {
        let answer = time(at, token).await;
        assert!(
            answer.contains("datetime") || answer.contains("Try again in"),
            "{answer}"
        );
        allowed += usize::from(answer.contains("datetime"));
    }
    allowed
}

async fn eventually(what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !has_happened().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(60), wait).await;
    assert!(waited.is_ok(), "still waiting until {what}");
}

/// The steps share one deployment, since it has a dozen processes to start.
#[tokio::test(flavor = "multi_thread")]
async fn the_deployment_of_the_guide_does_what_it_says() {
    let mut team = Deployment::start().await;
    let (ada, bob) = each_has_its_own_tools_and_credentials(&team).await;
    a_sign_in_begun_on_one_replica_ends_on_another(&team, &ada).await;
    limits_hold_across_replicas(&team, &bob).await;
    a_store_that_hangs_keeps_no_call_in_flight(&team).await;
    a_store_that_is_down_loses_nothing(&mut team, &ada).await;
    keys_rotate_and_tokens_are_revoked(&team, &ada).await;
}

async fn each_has_its_own_tools_and_credentials(team: &Deployment) -> (String, String) {
    let ((ada, of_ada), (bob, of_bob)) = (sign_in(team, "ada"), sign_in(team, "bob"));
    for tool in ["time_convert_time", "github_get-env", "wiki_sign_in"] {
        assert!(of_ada.iter().any(|it| it == tool), "{of_ada:?}");
    }
    // Bob is a reader, and has no token for GitHub.
    assert_eq!(of_bob, ["time_get_current_time", "time_convert_time"]);
    let mut client = python("signing_in_client.py");
    assert_eq!(
        printed(client.args([&team.balancer.url("/mcp"), "bob"])),
        json!(of_bob)
    );

    for (token, own, other) in [
        (&ada, "gh-of-ada", "gh-of-ci"),
        (&team.ci, "gh-of-ci", "gh-of-ada"),
    ] {
        let environment = call(&team.replicas[0], token, "github_get-env", json!({})).await;
        assert!(environment.contains(own), "{environment}");
        assert!(
            ![other, token, deployment::STORE_KEY]
                .iter()
                .any(|it| environment.contains(it))
        );
    }
    let status = team.run("toolnexus status", &[("TOOLNEXUS_TOKEN", &team.ci)]);
    let table = String::from_utf8_lossy(&status.stdout);
    assert!(
        table.contains("mcp:time") && !table.contains("wiki"),
        "{status:?}"
    );
    let audit = std::fs::read_to_string(team.path("calls.jsonl")).unwrap();
    assert!(audit.contains(r#""caller":"jwt:ada""#) && audit.contains(r#""caller":"ci""#));
    (ada, bob)
}

async fn a_sign_in_begun_on_one_replica_ends_on_another(team: &Deployment, ada: &str) {
    let [first, second, third] = &team.replicas[..] else {
        unreachable!()
    };
    let link = caller(first, ada).link("wiki").await;
    let mut browser = Browser::of("ada");
    let callback = browser.authorize(&link).await;
    assert!(callback.as_str().starts_with(&team.balancer.url("/")));
    let page = browser.come_back(&callback, &second.url("")).await;
    let code = page.code();
    let done = caller(third, ada).enter("wiki", code).await.unwrap();
    assert!(done.contains("is signed in"), "{done}");
    for replica in &team.replicas {
        assert_eq!(call(replica, ada, "wiki_whoami", json!({})).await, "ada");
    }

    // All that Valkey has been sent is in its log.
    let log = std::fs::read(team.path("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    let log = String::from_utf8_lossy(&log);
    assert!(
        log.contains("toolnexus:value:") && !log.contains("access_token") && !log.contains(code)
    );
    assert!(!team.path("toolnexus/tokens").exists());
    let other_key = deployment::STORE_KEY.to_uppercase();
    let refused = team.run("toolnexus serve", &[("TOOLNEXUS_STORE_KEY", &other_key)]);
    assert!(String::from_utf8_lossy(&refused.stderr).contains("is not this store's key"));
}

async fn limits_hold_across_replicas(team: &Deployment, bob: &str) {
    let callers = (0..4).map(|_| allowed(&team.balancer, bob, 25));
    assert_eq!(join_all(callers).await.iter().sum::<usize>(), 60);

    let tool = "github_trigger-long-running-operation";
    for replica in &team.replicas {
        caller(replica, &team.ci).tools().await;
    }
    let slow = |n: usize| {
        call(
            &team.replicas[n % 3],
            &team.ci,
            tool,
            json!({"duration": 5, "steps": 1}),
        )
    };
    let answers = join_all((0..9).map(slow)).await;
    let refused = answers.iter().filter(|it| it.contains("4 calls in flight"));
    assert_eq!(refused.count(), 5, "{answers:?}");
    assert_eq!(allowed(&team.balancer, &team.ci, 6).await, 6);
}

async fn a_store_that_hangs_keeps_no_call_in_flight(team: &Deployment) {
    let signal = |name: &str| {
        let pid = team.valkey.as_ref().unwrap().pid().to_string();
        assert!(
            Command::new("kill")
                .args([name, &pid])
                .status()
                .unwrap()
                .success()
        );
    };
    team.ask_valkey("config resetstat");
    signal("-STOP");
    assert_eq!(allowed(&team.replicas[0], &team.ci, 3).await, 3);
    signal("-CONT");
    wait_until("the call is released", || {
        team.ask_valkey("info commandstats")
            .contains("cmdstat_zrem:")
    })
    .await;
    assert_eq!(team.ask_valkey("keys '*:calls:*:holders'").trim(), "");
}

async fn a_store_that_is_down_loses_nothing(team: &mut Deployment, ada: &str) {
    team.valkey = None;
    let (carol, _) = sign_in(team, "carol");
    assert_eq!(allowed(&team.replicas[0], &carol, 65).await, 60);
    assert_eq!(allowed(&team.replicas[1], &carol, 5).await, 5);

    // Her access token at the wiki expires, and the refresh token is in the store.
    reqwest::get(team.wiki.url("/expire")).await.unwrap();
    let failed = call(&team.replicas[0], ada, "wiki_whoami", json!({})).await;
    assert!(
        failed.contains("is down") && !failed.contains("/auth"),
        "{failed}"
    );

    team.start_valkey().await;
    let is_back = async |replica| call(replica, ada, "wiki_whoami", json!({})).await == "ada";
    eventually("each replica has the token again", async || {
        join_all(team.replicas.iter().map(is_back)).await == [true; 3]
    })
    .await;
    let state = reqwest::get(team.wiki.url("/state")).await.unwrap();
    let state: Value = state.json().await.unwrap();
    assert_eq!(
        (&state["refreshed"], &state["refused"]),
        (&json!(1), &json!(0))
    );

    let counts = || team.ask_valkey("keys 'toolnexus:calls:*'").lines().count();
    for replica in &team.replicas {
        let (fresh, _) = sign_in(team, &format!("user{}", replica.port()));
        let before = counts();
        eventually("it counts in the store again", async || {
            time(replica, &fresh).await;
            counts() > before
        })
        .await;
    }
}

async fn keys_rotate_and_tokens_are_revoked(team: &Deployment, ada: &str) {
    reqwest::get(team.provider.url("/rotate")).await.unwrap();
    let (bob, _) = sign_in(team, "bob");
    for replica in &team.replicas {
        assert!(is_accepted(replica, &bob).await && !is_accepted(replica, ada).await);
    }

    let form = "grant_type=client_credentials&scope=tools&resource=https://other.example.com";
    let request = reqwest::Client::new()
        .post(team.provider.url("/token"))
        .body(form);
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let reply = request
        .basic_auth("job", Some("secret"))
        .send()
        .await
        .unwrap();
    let reply: Value = reply.json().await.unwrap();
    let for_another = reply["access_token"].as_str().unwrap();
    assert!(!is_accepted(&team.balancer, for_another).await);

    team.edit("token_sha256", "# token_sha256");
    for replica in &team.replicas {
        eventually("it is revoked", async || {
            !is_accepted(replica, &team.ci).await
        })
        .await;
    }
    wait_until("nothing is left in flight", || {
        team.ask_valkey("keys '*:holders'").trim().is_empty()
    })
    .await;
}
