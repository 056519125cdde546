//! What a long session needs: approvals that are quick to give, and a conversation that outlives
//! the process and the model's context. Each chat is in a pseudo-terminal.

use fixture_servers::{Sent, wait_until};
use rexpect::process::Signal;
use serde_json::{Value, json};

use crate::Project;
use crate::chat::{after, start};
use crate::run::{calls, last_message, provider, run, says};

fn read(project: &Project, file: &str) -> String {
    std::fs::read_to_string(project.0.path().join(file)).unwrap_or_default()
}

fn write(path: &str) -> Sent {
    calls("write", json!({"path": path, "content": "x"}))
}

#[test]
fn a_long_diff_is_cut_to_the_screen_and_can_be_seen_whole() {
    let content = String::from_iter((1..=200).map(|n| format!("line {n}\n")));
    let command = format!(": {} the-end", "long ".repeat(1000));
    let model = provider([
        calls("write", json!({"path": "a", "content": content})),
        calls(
            "write",
            json!({"path": "b", "content": "wide ".repeat(2000)}),
        ),
        calls("bash", json!({"command": command})),
        says("Ok."),
    ]);
    let project = Project::new(json!({}));
    let terminal = &mut start(&project, &model, &["Go."]);
    after(terminal, "Allow `write` to make this change?", "");
    let shown = terminal.exp_string("[y/N]").unwrap();
    assert!(
        shown.lines().count() < 24 && shown.contains("+line 1\r\n"),
        "{shown}"
    );
    assert!(shown.contains("more lines; `v` shows all") && !shown.contains("line 200"));
    after(terminal, "", "v\r");
    after(terminal, "+line 200", "");
    after(terminal, "[y/N]", "y\r");

    after(terminal, "Allow `write` to make this change?", "");
    assert!(terminal.exp_string("[y/N]").unwrap().len() < 24 * 80);
    after(terminal, "", "n\r");
    after(terminal, "Allow `bash`", "");
    after(terminal, "the-end", "");
    after(terminal, "[y/N]", "n\r");
    after(terminal, "Ok.", "");
    assert_eq!(read(&project, "a"), content);
}

#[test]
fn always_allows_that_tool_and_no_other_until_the_chat_ends() {
    let bash = calls("bash", json!({"command": "touch c"}));
    let model = provider([
        write("a"),
        says("One."),
        write("b"),
        bash,
        says("Two."),
        write("d"),
    ]);
    let project = Project::new(json!({}));
    let terminal = &mut start(&project, &model, &["--session", "s.json"]);
    after(terminal, "> ", "Go.\r");
    after(terminal, "always allow `write`", "always\r");
    after(terminal, "One.", "");
    after(terminal, "> ", "More.\r");
    after(terminal, "always allow `bash`", "n\r");
    after(terminal, "Two.", "");
    after(terminal, "> ", "/exit\r");
    terminal.exp_eof().unwrap();

    let terminal = &mut start(&project, &model, &["Again.", "--session", "s.json"]);
    after(terminal, "always allow `write`", "\x03");
    terminal.exp_eof().unwrap();
    let exists = |file| project.0.path().join(file).exists();
    assert_eq!(["a", "b", "c", "d"].map(exists), [true, true, false, false]);
}

#[test]
fn allow_takes_a_tool_a_source_or_a_kind_and_warns_of_a_slip() {
    for (ids, is_allowed) in [
        ("write", true),
        ("bash,builtin", true),
        ("bash", false),
        ("wirte", false),
    ] {
        let (project, model) = (Project::new(json!({})), provider([write("a"), says("Ok.")]));
        let run = run(&project, &model, &["Go.", "--allow", ids]);
        assert_eq!(read(&project, "a") == "x", is_allowed, "{ids}: {run:?}");
        assert_eq!(
            run.stderr
                .contains("matches no tool or source. Did you mean `write`"),
            ids == "wirte",
            "{run:?}"
        );
    }
}

#[test]
fn with_no_system_prompt_the_model_is_told_the_folder_and_the_date() {
    let project = Project::new(json!({}));
    std::fs::create_dir(project.0.path().join("src")).unwrap();
    let first = |flags: &[&str]| {
        let model = provider([says("Ok.")]);
        run(&project, &model, &[&["Go."], flags].concat());
        model.received()[0].json()["messages"][0]["content"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let today = || {
        format!(
            "{:.10}",
            humantime::format_rfc3339(std::time::SystemTime::now()).to_string()
        )
    };
    let (before, told, folder) = (
        today(),
        first(&[]),
        project.0.path().canonicalize().unwrap(),
    );
    assert!(told.contains(&format!("{}.", folder.display())), "{told}");
    assert!(told.contains(&before) || told.contains(&today()), "{told}");
    assert!(first(&["--root", "src"]).contains(&format!("{}/src.", folder.display())));
    assert_eq!(first(&["--system", ""]), "Go.");
}

#[test]
fn usage_compact_and_clear() {
    let usage = json!({"prompt_tokens": 1200, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 1000}});
    let counted = Sent::events([
        &json!({"choices": [{"delta": {"content": "Old news."}, "finish_reason": "stop"}], "usage": usage}),
    ]);
    let summary = Sent::json(&json!({"choices": [{"message": {"content": "A summary."}}]}));
    let model = provider([
        counted,
        says("Recent."),
        summary,
        says("Third."),
        says("Fresh."),
    ]);
    let project = Project::new(json!({}));
    let terminal = &mut start(&project, &model, &["--session", "s.json"]);
    let mut say = |line: &str, shown: &str| {
        after(terminal, "> ", &format!("{line}\r"));
        after(terminal, shown, "");
    };
    say("/compact", "nothing to compact");
    say("The task.", "Old news.");
    say(
        "/usage",
        "1200 tokens in (1000 from the cache), 30 out (0 of reasoning).\r\n",
    );
    say("Two.", "Recent.");
    say("/compact", "the old turns are summarized");
    say("/usage", "Some of that is an estimate.");
    say("Three.", "Third.");
    let sent = model.received()[3].json().to_string();
    assert!(
        ["The task.", "A summary.", "Recent."]
            .iter()
            .all(|it| sent.contains(it))
    );
    assert!(!sent.contains("Old news.") && read(&project, "s.json").contains("Old news."));

    say("/clear the table", "takes no more words");
    say("/clear", "cleared");
    assert_eq!(
        serde_json::from_str::<Value>(&read(&project, "s.json")).unwrap()["messages"],
        json!([])
    );
    say("Anew.", "Fresh.");
    assert_eq!(
        model.received()[4].json()["messages"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn resuming_shows_the_last_exchange_and_recalls_what_was_typed() {
    let (project, model) = (
        Project::new(json!({})),
        provider(["One.", "Two.", "Three."].map(says)),
    );
    let terminal = &mut start(&project, &model, &["--session", "s.json"]);
    for (line, shown) in [("First.\r", "One."), (" A secret.\r", "Two.")] {
        after(terminal, "> ", line);
        after(terminal, shown, "");
    }
    after(terminal, "> ", "/exit\r");
    terminal.exp_eof().unwrap();

    let terminal = &mut start(&project, &model, &["--session", "s.json"]);
    after(terminal, "You: A secret.\r\nModel: Two.", "");
    after(terminal, "> ", "\x1b[A\r");
    after(terminal, "Three.", "");
    assert_eq!(last_message(&model), "First.");
}

#[test]
fn a_full_context_is_compacted_unless_that_is_turned_off() {
    let too_long = json!({"error": {"code": "context_length_exceeded", "message": "Too long."}});
    for (flags, code) in [(&["Go."][..], 0), (&["Go.", "--no-compaction"], 2)] {
        let look = || calls("glob", json!({"pattern": "*"}));
        let full = Sent::new(400, "application/json", too_long.to_string());
        let model = provider([look(), look(), full, says("A summary."), says("Done.")]);
        let run = run(&Project::new(json!({})), &model, flags);
        assert_eq!(
            (run.code, run.stdout == "Done.\n"),
            (code, code == 0),
            "{run:?}"
        );
        assert_eq!(run.stderr.contains("Compacted from about"), code == 0);
    }
}

/// One reply has three commands, and each needs an approval. Each notes that it has begun, and the
/// second then waits. The process is killed at each step, in a short session and in one that is long
/// enough for a journal.
#[tokio::test]
async fn a_run_that_is_killed_at_any_step_goes_on_and_runs_nothing_twice() {
    let commands = [
        "echo 1 >> ran",
        "echo 2 >> ran; until [ -e go ] || [ ! -e ran ]; do sleep 0.05; done",
        "echo 3 >> ran",
    ];
    let call = |(index, command)| json!({"index": index, "id": format!("c{index}"), "function": {"name": "bash", "arguments": json!({"command": command}).to_string()}});
    let three = Vec::from_iter(commands.iter().enumerate().map(call));
    let reply = |text: &str| {
        Sent::events([
            &json!({"choices": [{"delta": {"content": text, "tool_calls": three}, "finish_reason": "tool_calls"}]}),
        ])
    };
    let steps = [
        "first approval",
        "second approval",
        "second call",
        "third approval",
        "next turn",
    ];

    for (step, text) in steps
        .iter()
        .flat_map(|it| [(*it, String::new()), (*it, "Well. ".repeat(6000))])
    {
        let (project, model) = (
            Project::new(json!({})),
            provider([reply(&text), Sent::events([]).stalled()]),
        );
        let go = || std::fs::write(project.0.path().join("go"), "").unwrap();
        let mut terminal = start(&project, &model, &["Go.", "--session", "s.json"]);
        for reached in steps {
            match reached {
                "second call" => wait_until("it runs", || read(&project, "ran") == "1\n2\n").await,
                "next turn" => wait_until("it asks", || model.received().len() == 2).await,
                _ => after(&mut terminal, "[y/N]", ""),
            }
            match reached {
                _ if reached == step => break,
                "second call" => go(),
                _ => after(&mut terminal, "", "y\r"),
            }
        }
        terminal.process_mut().kill(Signal::SIGKILL).unwrap();
        go();
        let has_journal = project.0.path().join("s.json.journal").exists();
        assert_eq!(
            has_journal,
            !text.is_empty() && !step.ends_with("approval"),
            "{step}"
        );

        let model = provider([says("Done.")]);
        let terminal = &mut start(&project, &model, &["/continue", "--session", "s.json"]);
        while terminal.exp_regex(r"\[y/N\]|Done\.").unwrap().1 != "Done." {
            after(terminal, "", "y\r");
            after(terminal, " bash: ", "");
        }
        terminal.exp_eof().unwrap();
        let (ran, told) = (
            read(&project, "ran"),
            model.received()[0].json().to_string(),
        );
        let is_mid_call = step == "second call";
        assert_eq!(
            ran,
            if is_mid_call { "1\n2\n" } else { "1\n2\n3\n" },
            "{step}"
        );
        assert_eq!(
            told.contains("may or may not have had its effect"),
            is_mid_call,
            "{step}"
        );
        assert!(!project.0.path().join("s.json.journal").exists());
    }
}

#[test]
fn a_chat_that_is_resumed_asks_its_open_approval_first() {
    let (project, model) = (
        Project::new(json!({})),
        provider([write("a"), says("Done.")]),
    );
    let mut terminal = start(&project, &model, &["Go.", "--session", "s.json"]);
    after(&mut terminal, "[y/N]", "");
    terminal.process_mut().kill(Signal::SIGHUP).unwrap();
    let unattended = run(&project, &model, &["/continue", "--session", "s.json"]);
    assert!(
        unattended.code == 1 && unattended.stderr.contains("still waits"),
        "{unattended:?}"
    );

    let terminal = &mut start(&project, &model, &["--session", "s.json"]);
    after(terminal, "[y/N]", "\x04");
    after(terminal, "still waits", "");
    after(terminal, "> ", "/continue\r");
    after(terminal, "+x", "");
    after(terminal, "[y/N]", "y\r");
    after(terminal, "Done.", "");
    assert_eq!(read(&project, "a"), "x");
}
