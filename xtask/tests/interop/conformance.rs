//! The official conformance suite.

use crate::node;

/// Extensions for a program that signs in without a person, which we do not offer. There, put a
/// token into `headers`.
const NOT_APPLICABLE: [&str; 3] = [
    "auth/client-credentials-jwt",
    "auth/client-credentials-basic",
    "auth/cross-app-access-complete-flow",
];

fn scenarios(side: &str) -> Vec<String> {
    let list = String::from_utf8(
        node("conformance")
            .args(["list", side])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    list.lines()
        .filter_map(|line| {
            Some(
                line.trim()
                    .strip_prefix("- ")?
                    .split(' ')
                    .next()?
                    .to_owned(),
            )
        })
        .collect()
}

#[test]
fn every_client_scenario_passes() {
    let scenarios = scenarios("--client");
    assert_eq!(scenarios.len(), 26);
    let mut failures = Vec::new();
    for scenario in scenarios
        .iter()
        .filter(|scenario| !NOT_APPLICABLE.contains(&scenario.as_str()))
    {
        let mut suite = node("conformance");
        suite.args([
            "client",
            "--scenario",
            scenario,
            "--command",
            "./conformance-client",
        ]);
        let run = suite
            .current_dir(xtask::target("debug/examples"))
            .output()
            .unwrap();
        if !run.status.success() {
            failures.push(format!(
                "{scenario}\n{}",
                String::from_utf8_lossy(&run.stderr)
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
