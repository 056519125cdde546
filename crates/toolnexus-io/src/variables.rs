//! Expands the variables in a config's strings, in the syntax of any MCP client.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::secrets::Secrets;
use crate::template::{self, Template};
use crate::{home, text};

const MAX_FILE: u64 = 1 << 20;
pub(crate) const NO_CALLER: &str = "`${caller:…}` has no value here. It works in the entry of an MCP \
    server, and in the `headers` and `auth` of an agent or an API";

/// The variables that every local server inherits. Programs need them in order to run, and they
/// hold no credentials.
#[rustfmt::skip]
pub const SAFE_ENV: &[&str] = &[
    "HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
    "NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE",
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
    // Windows.
    "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
];

/// What the variables of one config stand for.
#[derive(Clone, Default)]
pub struct Variables {
    /// The folder of the config, from which `${file:path}` starts.
    pub folder: PathBuf,
    /// The value of `${workspaceFolder}`.
    pub workspace: PathBuf,
    /// Values that come before the process's environment, and that also serve `${input:id}`.
    pub given: BTreeMap<String, String>,
    /// The default of each `${input:id}`.
    pub inputs: BTreeMap<String, String>,
}

impl Variables {
    /// Replaces each variable in `text`, and notes its value in `secrets`.
    ///
    /// Values are not expanded again. The error names a variable that has no value.
    pub fn expand(&self, text: &str, secrets: &mut Secrets) -> Result<String, String> {
        let template = self.template(text, secrets)?;
        Ok(template.fixed().ok_or(NO_CALLER)?.to_owned())
    }

    /// Like [`expand`](Self::expand), but leaves each `${caller:NAME}` to be filled in later.
    pub fn template(&self, text: &str, secrets: &mut Secrets) -> Result<Template, String> {
        let mut expanded = String::new();
        let mut rest = text;
        // No variable can close after the last `}`. Knowing where that is avoids searching the rest
        // of the text for each of many unclosed braces.
        let tail = text
            .rfind('}')
            .map_or(text.len(), |last| text.len() - last - 1);
        while let Some(start) = rest.find(['$', '{']) {
            let (before, from) = rest.split_at(start);
            expanded.push_str(before);
            // A caller's variables are also looked for in the text as it is written. So no other
            // variable's value may decide whether one of them is escaped.
            let starts_word = template::is_before_word(match template::is_at_start(&from[1..]) {
                true => &text[..text.len() - from.len()],
                false => &expanded,
            });
            if let Some(escaped) = from.strip_prefix("$$").filter(|after| {
                starts_word && after.starts_with(|c: char| c.is_ascii_uppercase() || c == '{')
            }) {
                expanded.extend(["$", &escaped[..1]]);
                rest = &escaped[1..];
                continue;
            }
            let (length, value) =
                self.leading_variable(from, from.len() > tail, starts_word, secrets)?;
            expanded.push_str(value.as_deref().unwrap_or(&from[..length]));
            rest = &from[length..];
        }
        Ok(Template(expanded + rest))
    }

    /// The value of an environment variable, noted in `secrets`.
    pub fn env(&self, name: &str, secrets: &mut Secrets) -> Option<String> {
        let value = self.given.get(name).cloned();
        let value = value.or_else(|| std::env::var(name).ok())?;
        // These variables appear in paths, which error messages need to show, so they are not
        // hidden.
        if !["HOME", "USERPROFILE", "PATH", "PWD", "TMPDIR", "USER"].contains(&name) {
            secrets.add(name, &value);
        }
        Some(value)
    }

    /// Returns the length and the value of the variable at the start of `text`. A value of `None`
    /// means that those bytes are plain text.
    fn leading_variable(
        &self,
        text: &str,
        may_close: bool,
        starts_word: bool,
        secrets: &mut Secrets,
    ) -> Result<(usize, Option<String>), String> {
        let is_braced = ["${", "{env:", "{file:"]
            .iter()
            .any(|open| text.starts_with(open));
        if is_braced
            && may_close
            && let Some((open, _)) = text.split_once('}')
        {
            let inner = open
                .trim_start_matches('$')
                .strip_prefix('{')
                .unwrap_or(open);
            return Ok((open.len() + 1, self.braced(inner, secrets)?));
        }
        if template::is_at_start(text) {
            return Err("a `${caller:` is not closed".to_owned());
        }
        // A bare `$` is common in passwords and scripts. So an unset variable is an error only if
        // it starts a word and has no lower-case letter, as in `$API_KEY`.
        let after = text.strip_prefix('$').unwrap_or_default();
        let name = after.split(|c| !is_name_char(c)).next().unwrap_or_default();
        if !is_name(name) {
            return Ok((1, None));
        }
        match self.env(name, secrets) {
            None if starts_word && !name.contains(char::is_lowercase) => Err(format!(
                "{}; for the text itself, write `$${name}`",
                unset(name)
            )),
            value => Ok((name.len() + 1, value)),
        }
    }

    fn braced(&self, inner: &str, secrets: &mut Secrets) -> Result<Option<String>, String> {
        if template::is_in(inner) {
            return Err("`${caller:…}` cannot stand inside another variable".to_owned());
        }
        let (name, default) = match inner.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inner, None),
        };
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        let value = match name.split_once(':').unwrap_or(("", name)) {
            ("", "workspaceFolder" | "workspaceRoot") => shown(&self.workspace),
            ("", "workspaceFolderBasename") => {
                shown(self.workspace.file_name().unwrap_or_default().as_ref())
            }
            ("", "userHome") => shown(&home::expand("~")),
            ("", "pathSeparator" | "/") => std::path::MAIN_SEPARATOR.to_string(),
            ("" | "env", name) if is_name(name) => match (self.env(name, secrets), default) {
                (Some(value), Some(default)) if value.is_empty() => default.to_owned(),
                (Some(value), _) => value,
                (None, default) => default.ok_or_else(|| unset(name))?.to_owned(),
            },
            (kind, name) if kind.eq_ignore_ascii_case("caller") => match is_name(name.trim()) {
                true => template::placeholder(name.trim(), default),
                false => return Err("`${caller:…}` needs a name of letters, digits and `_`".into()),
            },
            ("input", id) => self.input(id, secrets)?,
            ("literal", hex) => match unescape(hex) {
                Some(text) => text,
                None => return Ok(None),
            },
            ("file", path) => self.file(path, secrets)?,
            _ => return Ok(None),
        };
        Ok(Some(value))
    }

    /// Returns the value of `${input:id}`. VS Code would prompt for it. Here it comes from a
    /// variable, such as `API_KEY` for `api-key`, or else from the input's default.
    fn input(&self, id: &str, secrets: &mut Secrets) -> Result<String, String> {
        let name = input_variable(id);
        let value = self.env(id, secrets).or_else(|| self.env(&name, secrets));
        let value = value.or_else(|| self.inputs.get(id).cloned());
        value.ok_or_else(|| format!("the input `{id}` has no value; set the variable `{name}`"))
    }

    fn file(&self, path: &str, secrets: &mut Secrets) -> Result<String, String> {
        let file = self.folder.join(home::expand(path));
        let value = text::read_exact(&file, MAX_FILE)
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        secrets.add(&format!("file:{path}"), value.trim());
        Ok(value.trim().to_owned())
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.given.keys()).finish()
    }
}

/// The environment variable that stands in for `${input:id}`, such as `API_KEY` for `api-key`.
pub fn input_variable(id: &str) -> String {
    id.to_uppercase().replace(|c| !is_name_char(c), "_")
}

/// Undoes [`literal`](toolnexus_core::literal).
fn unescape(hex: &str) -> Option<String> {
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes = (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    String::from_utf8(bytes).ok()
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn unset(name: &str) -> String {
    format!("the variable `{name}` is not set")
}
