use std::process::Command;

use serde_json::json;

use crate::Project;

#[test]
fn bash_completes_commands_flags_and_their_values() {
    let script = Project::new(json!({})).run(&["completions", "bash"]).stdout;
    for (before, word, expected) in [
        ("", "ser", "serve"),
        ("serve", "--stat", "--stateless"),
        ("tools --format", "ant", "anthropic"),
    ] {
        let press_tab = format!(
            r#"COMP_WORDS=(toolnexus {before} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _toolnexus toolnexus {word} "${{COMP_WORDS[COMP_CWORD - 1]}}"; printf %s "${{COMPREPLY[*]}}""#
        );
        let bash = Command::new("bash")
            .arg("-c")
            .arg(format!("{script}\n{press_tab}"))
            .output();
        assert_eq!(String::from_utf8(bash.unwrap().stdout).unwrap(), expected);
    }
}
