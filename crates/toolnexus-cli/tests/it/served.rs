//! A client of `toolnexus serve` on stdio.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use fixture_servers::FaultServer;
use serde_json::{Value, json};

use crate::Project;

/// A test fails after this long, in place of hanging.
const PATIENCE: Duration = Duration::from_secs(30);
/// A delay in milliseconds that no test outlasts.
pub(crate) const FOREVER: u64 = 600_000;

pub(crate) struct Served {
    pub(crate) child: Child,
    /// The result of the handshake.
    pub(crate) info: Value,
    messages: mpsc::Receiver<String>,
    /// The messages that have come, and that nobody has asked for yet.
    unread: Vec<Value>,
    stderr: Arc<Mutex<Vec<u8>>>,
    last_id: u64,
}

impl Served {
    pub(crate) fn start(project: &Project, args: &[&str]) -> Self {
        Self::spawn(&mut command(project, args)).greet(hello())
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|it| sender.send(it))
        });

        let (mut pipe, stderr) = (
            child.stderr.take().unwrap(),
            Arc::<Mutex<Vec<u8>>>::default(),
        );
        let (text, mut buffer) = (Arc::clone(&stderr), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                text.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            child,
            info: Value::Null,
            messages,
            unread: Vec::new(),
            stderr,
            last_id: 0,
        }
    }

    /// Does the handshake with these parameters.
    pub(crate) fn greet(mut self, params: Value) -> Self {
        self.info = self.request("initialize", params);
        self.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self
    }

    pub(crate) fn write(&self, line: impl std::fmt::Display) {
        let mut stdin = self.child.stdin.as_ref().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and returns its id.
    pub(crate) fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    /// Takes the first message that has this value under `key`. Each line of stdout must be a message.
    #[track_caller]
    pub(crate) fn receive(&mut self, key: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        loop {
            if let Some(at) = self.unread.iter().position(|it| it[key] == value) {
                return self.unread.remove(at);
            }
            let Ok(line) = self.messages.recv_timeout(PATIENCE) else {
                panic!("no message has the {key} {value}\n{}", self.stderr());
            };
            self.unread.push(serde_json::from_str(&line).unwrap());
        }
    }

    /// Returns the result of a request, or else its error.
    #[track_caller]
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let reply = self.receive("id", id);
        reply.get("result").unwrap_or(&reply["error"]).clone()
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, args: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": args}))
    }

    /// The first text of a call's result.
    #[track_caller]
    pub(crate) fn text(&mut self, tool: &str, args: Value) -> String {
        let result = self.call(tool, args);
        let text = result["content"][0]["text"].as_str();
        text.unwrap_or_else(|| panic!("{result}")).to_owned()
    }

    /// One field of each item of a list, with spaces between them.
    #[track_caller]
    pub(crate) fn listed(&mut self, method: &str, field: &str) -> String {
        let list = self.request(method, json!({}));
        let items = list.as_object().unwrap().values().find_map(Value::as_array);
        let items = items.unwrap_or_else(|| panic!("{list}")).iter();
        Vec::from_iter(items.map(|item| item[field].as_str().unwrap())).join(" ")
    }

    #[track_caller]
    pub(crate) fn names(&mut self) -> String {
        self.listed("tools/list", "name")
    }

    /// Waits for announcements of a change, until the list of `what` has these values.
    #[track_caller]
    pub(crate) fn is_told_of(&mut self, what: &str, field: &str, values: &str) {
        loop {
            self.receive("method", format!("notifications/{what}/list_changed"));
            if self.listed(&format!("{what}/list"), field) == values {
                return;
            }
        }
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub(crate) fn says(&self, part: &str) {
        let has_said = eventually(|| self.stderr().contains(part));
        assert!(has_said, "`{part}` is not in: {}", self.stderr());
    }

    /// Closes stdin, and returns the exit code.
    pub(crate) fn end(&mut self) -> Option<i32> {
        self.child.stdin = None;
        self.child.wait().unwrap().code()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.end();
    }
}

pub(crate) fn command(project: &Project, args: &[&str]) -> Command {
    project.command(&[&["serve", "--config", "mcp.json"], args].concat())
}

pub(crate) fn hello() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
}

/// Returns whether something that sends no event happens in time.
pub(crate) fn eventually(mut has_happened: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !has_happened() {
        if began.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

#[track_caller]
pub(crate) fn wait_for(server: &FaultServer, method: &str, count: usize) {
    let has_come = eventually(|| server.received(method).len() >= count);
    assert!(
        has_come,
        "the server has not received `{method}` {count} times"
    );
}

/// A server that has the tools `echo` and `reply`, and answers these methods with these results.
pub(crate) fn answering(results: Value) -> FaultServer {
    FaultServer::new(script(results))
}

/// The script of [`answering`].
pub(crate) fn script(results: Value) -> Value {
    let results = results.as_object().unwrap().iter();
    let replies = results.map(|(method, result)| (method.clone(), json!({"result": result})));
    json!({
        "capabilities": {"tools": {}, "prompts": {}, "resources": {}, "completions": {}},
        "tools": [{"name": "echo"}, {"name": "reply"}],
        "replies": Value::from_iter(replies),
    })
}
