//! Every command, flag and argument of release 0.1.0 is still taken.

use serde_json::json;

use crate::Project;

/// Each command's usage line, followed by a command line for each of its flags, arguments and values.
const COMMANDS: &str = include_str!("../../../../fixtures/released/0.1.0/commands.txt");

/// What the command prints for `line`, or its refusal. It parses the words and runs nothing,
/// because it stops at the `--help` that follows them.
fn parse(project: &Project, line: &str) -> Result<String, String> {
    let mut words = Vec::from_iter(line.split(' ').skip(1));
    if !matches!(
        words.last(),
        Some(&("help" | "-h" | "--help" | "-V" | "--version"))
    ) {
        words.push("--help");
    }
    let run = project.run_with(&words, b"");
    match run.code {
        0 if run.stdout.contains("Usage:") || run.stdout.starts_with("toolnexus ") => {
            Ok(run.stdout)
        }
        _ => Err(format!("{line}: {}", run.stderr)),
    }
}

#[test]
fn every_released_command_line_is_taken() {
    let project = Project::new(json!({}));
    let lines = Vec::from_iter(
        COMMANDS
            .lines()
            .filter(|line| line.starts_with("toolnexus")),
    );
    let refused = Vec::from_iter(lines.iter().filter_map(|line| parse(&project, line).err()));
    assert_eq!(lines.len(), 407);
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

#[test]
fn no_command_requires_more_than_it_did() {
    let project = Project::new(json!({}));
    // A usage line has required values in angle brackets, and all else in square ones.
    let required = |usage: &str| {
        let flags = usage.split(' ').filter(|word| word.starts_with('-'));
        (
            usage.matches('<').count(),
            Vec::from_iter(flags.map(str::to_owned)),
        )
    };
    let usages = Vec::from_iter(
        COMMANDS
            .lines()
            .filter_map(|line| line.strip_prefix("Usage: ")),
    );
    assert_eq!(usages.len(), 15);
    for released in usages {
        let (command, _) = released.split_once(" [OPTIONS]").unwrap();
        let help = parse(&project, command).unwrap();
        let today = help
            .lines()
            .find(|line| line.starts_with("Usage: "))
            .unwrap();
        let ((values, flags), (old_values, old_flags)) = (required(today), required(released));
        assert!(
            values <= old_values && flags.iter().all(|flag| old_flags.contains(flag)),
            "`{released}` has become `{today}`"
        );
    }
}

#[test]
fn a_mistake_before_help_is_still_refused() {
    let project = Project::new(json!({}));
    for line in [
        "toolnexus no-such-command",
        "toolnexus tools --no-such-flag",
        "toolnexus tools --format",
        "toolnexus tools --format=no-such-format",
        "toolnexus tools --format=json --format=json",
        "toolnexus tools --lazy=x",
        "toolnexus tools enable x no-such-scope",
        "toolnexus logout x x",
    ] {
        assert!(parse(&project, line).is_err(), "{line}");
    }
}
