//! Rewrites a server's entry from the dialect of its client into one form, which our config reads
//! with the same meaning, and in which two entries can be compared.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use toolnexus_io::config::ENDPOINT_FIELDS;
use toolnexus_io::fields::{Fields, Problem, as_list, as_text, is_same};
use toolnexus_io::section::is_comment;

use crate::client::Client;
use crate::variables::{self, Piece, Syntax, escape};

/// The folder in which the client was started, as our config writes it.
const WORKSPACE: &str = "${workspaceFolder}";

/// The fields that are carried over, or that mean nothing without the client.
const READ: &str = "type transportType transport source command args cwd env environment envFile \
    env_vars inheritEnv url httpUrl serverUrl headers http_headers env_http_headers bearer_token \
    bearer_token_env_var oauth auth scopes oauth_resource enabled disabled timeout startupTimeout \
    startup_timeout_sec startup_timeout_ms toolTimeout tool_timeout_sec includeTools enabledTools \
    excludeTools disabledTools tools authProviderType";
/// Fields without which a server would run with other rights, or in another place.
const UNSUPPORTED: &str =
    "headersHelper http_headers_helper sandboxEnabled experimental_environment tcp";

/// What an entry's meaning depends on, beside its own fields.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    /// `None` for our own config.
    pub(crate) client: Option<Client>,
    /// The folder of the config.
    pub(crate) folder: &'a Path,
    pub(crate) home: &'a Path,
    /// The default of each of VS Code's inputs.
    pub(crate) inputs: &'a BTreeMap<String, String>,
}

/// An entry in our form.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) fields: Map<String, Value>,
    /// What was left out or had to be decided. No note quotes a value that could be a secret.
    pub(crate) notes: Vec<String>,
}

impl Entry {
    pub(crate) fn translate(written: &Value, origin: Origin<'_>) -> Result<Self, Problem> {
        let from = Fields(written.as_object().ok_or("its entry is not an object")?);
        let entry = Self {
            fields: Map::new(),
            notes: Vec::new(),
        };
        let mut translator = Translator {
            from,
            origin,
            entry,
        };
        translator.translate()?;
        Ok(translator.entry)
    }

    /// Returns the identity that a client's entry has once it stands in our config. That may differ
    /// from its own: a program's name with a space in it is read there as a command line.
    pub(crate) fn imported_identity(&self) -> Result<String, Problem> {
        // Its paths are whole, and its inputs have become variables.
        let origin = Origin {
            client: None,
            folder: Path::new(""),
            home: Path::new(""),
            inputs: &BTreeMap::new(),
        };
        Ok(Self::translate(&self.fields.clone().into(), origin)?.identity())
    }

    pub(crate) fn is_disabled(&self) -> bool {
        self.fields.contains_key("disabled")
    }

    /// Returns a text that is the same for entries that describe the same server. Whether it is
    /// switched on, and whether it inherits variables that it does not name, make no difference.
    pub(crate) fn identity(&self) -> String {
        let mut fields = self.fields.clone();
        fields.retain(|key, _| !["disabled", "inheritEnv"].contains(&key.as_str()));
        let passed = fields.remove("env_vars").as_ref().and_then(as_list);
        let mut fields = Value::Object(fields);
        for name in passed.unwrap_or_default() {
            fields["env"][&name] = format!("${{{name}}}").into();
        }
        if let Some(Value::Object(headers)) = fields.get_mut("headers") {
            let written = std::mem::take(headers).into_iter();
            headers.extend(written.map(|(name, value)| (name.to_lowercase(), value)));
        }
        fields.sort_all_objects();
        fields.to_string()
    }
}

struct Translator<'a> {
    from: Fields<'a>,
    origin: Origin<'a>,
    entry: Entry,
}

impl Translator<'_> {
    fn translate(&mut self) -> Result<(), Problem> {
        self.check_fields()?;
        self.endpoint()?;
        let mut env = self.from.pairs(&["environment", "env"])?;
        if let Ok(Some(command)) = self.from.object(&["command"]) {
            env.extend(command.pairs(&["env"])?);
        }
        let env = self.pairs(env)?;
        self.set("env", env);
        if let Some(file) = self.from.text(&["envFile"])? {
            let file = self.path("envFile", &file, None)?;
            self.set("envFile", file);
        }
        self.timeouts()?;
        self.tool_lists()?;
        self.set("disabled", self.from.is_off()?.then_some(true));
        Ok(())
    }

    fn check_fields(&mut self) -> Result<(), Problem> {
        let mut left_out = Vec::new();
        for (key, value) in self.from.0 {
            let is_in = |names: &str| names.split_whitespace().any(|name| is_same(key, name));
            let is_unsupported = match key.as_str() {
                "authProviderType" => value != "dynamic_discovery",
                "auth" => value.is_string() && value != "oauth",
                "environment_id" => value != "local",
                _ => is_in(UNSUPPORTED),
            };
            if is_empty(value) || value == false || is_comment(key, value) {
                continue;
            } else if is_unsupported {
                return Err(format!("toolnexus has nothing like its `{key}`"));
            } else if !is_in(READ) || key == "tools" && !is_filter(value) {
                left_out.push(format!("`{key}`"));
            }
        }
        if !left_out.is_empty() {
            self.note(format!("left out {}", left_out.join(", ")));
        }
        Ok(())
    }

    fn endpoint(&mut self) -> Result<(), Problem> {
        let kinds = ["stdio", "local", "http", "streamableHttp", "remote", "sse"];
        let names = ["type", "transportType", "transport"];
        let kind = self.from.get(&names, "`stdio`, `http` or `sse`", |kind| {
            let kind = kind.get("type").unwrap_or(kind).as_str()?;
            kinds.into_iter().find(|known| is_same(kind, known))
        })?;
        let url = self.from.text(&ENDPOINT_FIELDS[1..])?;
        let command = self.from.find(&["command"]).map(|(_, command)| command);
        match (
            kind,
            command.filter(|it| !is_empty(it)),
            url.filter(|it| !it.is_empty()),
        ) {
            (None, Some(_), Some(_)) => Err("it has a `command` and a `url`, and no `type`".into()),
            (None | Some("stdio" | "local"), Some(command), _) => self.local(command),
            (_, _, Some(url)) => {
                self.set("type", kind.filter(|&kind| kind == "sse"));
                self.remote(&url)
            }
            _ if self.origin.client == Some(Client::Zed) => {
                Err("an extension of Zed runs it".into())
            }
            _ => Err("it has no `command` or `url`".into()),
        }
    }

    fn local(&mut self, command: &Value) -> Result<(), Problem> {
        let words = match command {
            Value::String(line) => Some(self.words(line)),
            Value::Object(_) => {
                let args = command.get("args").map_or(Some(Vec::new()), as_list);
                (as_text(&command["path"]).zip(args))
                    .map(|(path, args)| [vec![path], args].concat())
            }
            _ => as_list(command),
        };
        let mut words = words.into_iter().flatten();
        let program = words.next().ok_or("its `command` names no program")?;
        let args = words.chain(self.from.list(&["args"])?.into_iter().flatten());
        let cwd = self.from.text(&["cwd"])?.filter(|cwd| !cwd.is_empty());
        let cwd = cwd.map(|cwd| self.path("cwd", &cwd, None)).transpose()?;
        // An argument can be anything, so it counts as a path only if it leads to something.
        let argument = |arg: String| {
            let may_be_path = self.origin.client.is_some() && arg.contains(std::path::is_separator);
            match may_be_path && self.existing(&arg, cwd.as_deref()).is_some() {
                true => self.path("args", &arg, None),
                false => self.text(&arg),
            }
        };
        let args: Vec<_> = args.map(argument).collect::<Result<_, _>>()?;
        let program = match program.contains(std::path::is_separator) {
            true => self.path("command", &program, cwd.as_deref())?,
            false => self.text(&program)?,
        };
        self.set("command", program);
        self.set("args", args);
        self.set("cwd", cwd);

        // Codex also takes `{name, source}` here.
        let passed = self.from.get(&["env_vars"], "a list of names", |names| {
            let names = names.as_array()?.iter();
            let names = names.map(|it| as_text(it.get("name").unwrap_or(it)));
            names.collect::<Option<Vec<_>>>()
        })?;
        self.set("env_vars", passed);
        let inherits = self.origin.client.is_some_and(Client::passes_environment);
        let inherits = self.from.flag(&["inheritEnv"])?.unwrap_or(inherits);
        self.set("inheritEnv", inherits.then_some(true));
        Ok(())
    }

    /// Splits a command line such as `npx -y server`. A path with a space in it stays whole.
    fn words(&self, line: &str) -> Vec<String> {
        let first = line.split_whitespace().next().unwrap_or_default();
        let is_line = !first.contains(std::path::is_separator) && !first.contains(['$', '{'])
            || line.starts_with('.') && self.existing(line, None).is_none();
        let words = (is_line && !line.contains('\\')).then(|| shlex::split(line));
        words.flatten().unwrap_or_else(|| vec![line.to_owned()])
    }

    fn remote(&mut self, url: &str) -> Result<(), Problem> {
        let url = self.text(url)?;
        self.set("url", url);
        let mut headers = self.from.pairs(&["headers", "http_headers"])?;
        let token = self.from.text(&["bearer_token"])?;
        headers.extend(token.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        let mut headers = self.pairs(headers)?;
        if let Some(name) = self.from.text(&["bearer_token_env_var"])? {
            headers.insert("Authorization".into(), format!("Bearer ${{{name}}}").into());
        }
        self.set("headers", headers);
        self.set(
            "env_http_headers",
            Value::from_iter(self.from.pairs(&["env_http_headers"])?),
        );
        for names in [&["oauth", "auth"][..], &["scopes"], &["oauth_resource"]] {
            if let Some((_, value)) = self.from.find(names).filter(|(_, it)| *it != "oauth") {
                let value = self.value(value)?;
                self.set(names[0], value);
            }
        }
        Ok(())
    }

    /// Writes them under names that have a unit, since that of `timeout` differs among clients.
    fn timeouts(&mut self) -> Result<(), Problem> {
        let (start, call) = match self.origin.client {
            Some(Client::Codex) => (None, None),
            Some(Client::ClaudeCode) => (
                None,
                self.number("timeout")?
                    .map(|ms| ms / 1000.0)
                    .filter(|&it| it >= 1.0),
            ),
            Some(Client::Gemini | Client::Opencode) => {
                let both = self.number("timeout")?.map(|ms| ms / 1000.0);
                (both, both)
            }
            Some(Client::Zed) => (None, self.number("timeout")?),
            _ => {
                let both = self.from.time(&["timeout"])?.map(|it| it.as_secs_f64());
                (both, both)
            }
        };
        let own_start = [
            "startup_timeout_sec",
            "startup_timeout_ms",
            "startupTimeout",
        ];
        for (names, general) in [
            (&own_start[..], start),
            (&["tool_timeout_sec", "toolTimeout"], call),
        ] {
            let own = self.from.time(names)?.map(|it| it.as_secs_f64());
            let rounded = own
                .or(general)
                .map(|it| (it * 1000.0).round().max(1.0) / 1000.0);
            self.set(
                names[0],
                rounded.map(|it| {
                    if it.fract() == 0.0 {
                        json!(it as u64)
                    } else {
                        json!(it)
                    }
                }),
            );
        }
        Ok(())
    }

    fn number(&self, name: &str) -> Result<Option<f64>, Problem> {
        Ok(self
            .from
            .millis(&[name])?
            .map(|it| it.as_secs_f64() * 1000.0))
    }

    fn tool_lists(&mut self) -> Result<(), Problem> {
        if let Some(mut names) = self.from.list(&["includeTools", "enabledTools"])? {
            // Gemini CLI reads `name(arguments)` as the name.
            if self.origin.client == Some(Client::Gemini) {
                names
                    .iter_mut()
                    .for_each(|it| it.truncate(it.find('(').unwrap_or(it.len())));
            }
            names.sort();
            // Even an empty list counts: it keeps no tool.
            self.entry
                .fields
                .insert("includeTools".into(), names.into());
        }
        let mut dropped = self.from.list(&["excludeTools"])?.unwrap_or_default();
        dropped.extend(self.from.list(&["disabledTools"])?.into_iter().flatten());
        dropped.sort();
        self.set("excludeTools", dropped);
        self.set(
            "tools",
            self.from.0.get("tools").filter(|it| is_filter(it)).cloned(),
        );
        Ok(())
    }

    /// Makes a path whole. `cwd` is the entry's own, in our form.
    fn path(&mut self, field: &str, path: &str, cwd: Option<&str>) -> Result<String, Problem> {
        let pieces = variables::split(path, self.syntax());
        let is_relative = matches!(pieces.first(), Some(Piece::Text(start)) if is_relative(start));
        let written = self.text(path)?;
        if !is_relative {
            return Ok(written);
        }
        let (base, shown) = match (self.existing(path, cwd), cwd) {
            (Some(base), _) => (escape(&base.to_string_lossy()), base.display().to_string()),
            (None, Some(cwd)) => (cwd.to_owned(), "its `cwd`".to_owned()),
            (None, None) => (
                WORKSPACE.to_owned(),
                "the folder that the client runs in".to_owned(),
            ),
        };
        self.note(format!("its relative `{field}` is taken from {shown}"));
        let whole = PathBuf::from_iter(Path::new(&base).join(written).components());
        Ok(whole.to_string_lossy().into_owned())
    }

    /// Returns the folder from which a relative path leads to something. A client starts such a
    /// path at the folder that it runs in, but one in the user's config usually means a fixed place.
    fn existing(&self, path: &str, cwd: Option<&str>) -> Option<PathBuf> {
        let Origin {
            client,
            folder,
            home,
            ..
        } = self.origin;
        let mut parts = Path::new(path).components();
        let has_name = parts.any(|it| matches!(it, std::path::Component::Normal(_)));
        match (cwd, client) {
            (Some(_), _) => None,
            (None, None) => Some(folder.to_owned()),
            // `.` exists everywhere, so it says nothing about the place.
            (None, Some(_)) => [folder, home]
                .into_iter()
                .find(|it| has_name && it.join(path).exists())
                .map(Path::to_owned),
        }
    }

    fn text(&mut self, text: &str) -> Result<String, Problem> {
        let pieces = variables::split(text, self.syntax());
        for piece in &pieces {
            if let Piece::Input(id) = *piece {
                let name = variables::input_variable(id);
                self.note(format!(
                    "its input `{id}` now comes from the variable `{name}`"
                ));
            }
        }
        variables::join(&pieces, self.origin.inputs, |path| {
            match is_relative(path) {
                true => PathBuf::from_iter(self.origin.folder.join(path).components())
                    .display()
                    .to_string(),
                false => path.to_owned(),
            }
        })
    }

    fn value(&mut self, value: &Value) -> Result<Value, Problem> {
        Ok(match value {
            Value::String(text) => self.text(text)?.into(),
            Value::Array(items) => items
                .iter()
                .map(|it| self.value(it))
                .collect::<Result<_, _>>()?,
            Value::Object(fields) => (fields.iter())
                .map(|(key, value)| Ok::<_, Problem>((key.clone(), self.value(value)?)))
                .collect::<Result<_, _>>()?,
            other => other.clone(),
        })
    }

    fn pairs(&mut self, pairs: Vec<(String, String)>) -> Result<Map<String, Value>, Problem> {
        let translate = |(name, text): (_, String)| Ok((name, self.text(&text)?.into()));
        pairs.into_iter().map(translate).collect()
    }

    fn syntax(&self) -> &'static [Syntax] {
        self.origin.client.map_or(Syntax::ALL, Client::syntax)
    }

    /// An empty value is the same as none, and is left out.
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        if !is_empty(&value) {
            self.entry.fields.insert(key.to_owned(), value);
        }
    }

    fn note(&mut self, note: String) {
        if !self.entry.notes.contains(&note) {
            self.entry.notes.push(note);
        }
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => value.is_null() || value == "",
    }
}

/// Whether a `tools` field chooses tools. In Codex it holds a table of settings for each.
fn is_filter(tools: &Value) -> bool {
    !(tools.as_object()).is_some_and(|tools| tools.values().any(Value::is_object))
}

fn is_relative(path: &str) -> bool {
    let has_drive = path.as_bytes().get(1) == Some(&b':');
    !path.starts_with(['/', '\\', '~']) && !has_drive
}
