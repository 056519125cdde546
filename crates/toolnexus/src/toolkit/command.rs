//! The `/tools` command, which a host can offer in its chat.

use toolnexus_core::{Error, ErrorKind, Status};

use super::{Availability, Toolkit, discover};
use crate::availability::{Scope, State};

const USAGE: &str = "use `/tools`, `/tools enable|disable|reset ID [global|project|session]`, `/tools preset NAME` or `/tools reload`";

impl Toolkit {
    /// Runs what a user typed after `/tools`, and gives the text to show.
    ///
    /// | Line | Does |
    /// |---|---|
    /// | (nothing) | Shows each tool's id, state, scope, reason and estimated tokens |
    /// | `enable ID [SCOPE]`, `disable …`, `reset …` | [Switches](Self::switch) an id, in the project scope by default |
    /// | `preset NAME` | Changes the preset |
    /// | `reload` | [Reloads](Self::reload) |
    ///
    /// # Errors
    ///
    /// If the line is not one of these commands, if it has an invalid id, scope or preset, or if
    /// the switch or the reload fails.
    pub async fn command(&self, line: &str) -> Result<String, Error> {
        let line = line.trim().trim_start_matches("/tools").trim_start();
        let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (verb.to_ascii_lowercase().as_str(), rest.trim()) {
            ("", _) => Ok(self.table()),
            ("enable", rest) if !rest.is_empty() => self.switch_and_tell(rest, Some(true)).await,
            ("disable", rest) if !rest.is_empty() => self.switch_and_tell(rest, Some(false)).await,
            ("reset", rest) if !rest.is_empty() => self.switch_and_tell(rest, None).await,
            ("preset", name) if !name.is_empty() => {
                self.set_preset(name.parse()?);
                Ok(self.summary())
            }
            ("reload", "") => {
                self.reload().await?;
                let notices = self
                    .report()
                    .notices()
                    .iter()
                    .map(|notice| format!("{notice}\n"))
                    .collect::<String>();
                Ok(notices + &self.summary())
            }
            _ => Err(Error::new(ErrorKind::InvalidArguments, USAGE)),
        }
    }

    async fn switch_and_tell(&self, rest: &str, on: Option<bool>) -> Result<String, Error> {
        let (id, scope) = match rest.rsplit_once(char::is_whitespace) {
            // A server's name may contain a space, so the last word is not always a scope.
            Some(_) if self.source_ids().iter().any(|id| id.as_str() == rest) => {
                (rest, Scope::Project)
            }
            Some((id, scope)) => (id.trim_end(), scope.parse()?),
            None => (rest, Scope::Project),
        };
        self.switch(id, on, scope).await?;

        let word = on.map_or("not mentioned", |on| if on { "on" } else { "off" });
        let mut lines = vec![format!("`{id}` is {word} in the {scope} scope.")];
        lines.extend(
            self.unknown_ids()
                .into_iter()
                .filter(|(unknown, _)| unknown == id)
                .map(|(_, notice)| notice.to_string()),
        );
        let is_meant = |row: &Availability| {
            [row.name(), row.source().as_str(), row.source().kind()].contains(&id)
        };
        let is_overruled =
            |row: &Availability| on.is_some_and(|on| on == (row.state() == State::Off));
        if let Some(row) = self
            .availability()
            .iter()
            .find(|row| is_meant(row) && is_overruled(row))
        {
            lines.push(format!(
                "`{}` is still {}: {}.",
                row.name(),
                row.state(),
                row.reason()
            ));
        }
        let is_disabled = self
            .report()
            .source(id)
            .is_some_and(|source| *source.status() == Status::Disabled);
        lines.extend(
            (is_disabled && on == Some(true))
                .then(|| "Its config disables it, and no switch changes that.".to_owned()),
        );
        lines.extend(
            (id == discover::DISCOVER_TOOLS)
                .then(|| "Only the preset decides on this tool.".to_owned()),
        );
        Ok(lines.join("\n"))
    }

    fn table(&self) -> String {
        let rows = self.availability();
        let width = rows
            .iter()
            .map(|row| row.name().len())
            .max()
            .unwrap_or_default()
            .max(2);
        let line = |[id, state, scope, tokens, reason]: [&str; 5]| {
            format!("{id:width$}  {state:12}  {scope:7}  {tokens:>6}  {reason}\n")
        };
        let lines = rows.iter().map(|row| {
            let scope = row
                .scope()
                .map_or("-".to_owned(), |scope| scope.to_string());
            line([
                row.name(),
                &row.state().to_string(),
                &scope,
                &row.tokens().to_string(),
                row.reason(),
            ])
        });
        line(["ID", "STATE", "SCOPE", "TOKENS", "REASON"])
            + &lines.collect::<String>()
            + &self.summary()
    }

    fn summary(&self) -> String {
        let rows = self.availability();
        let loaded: Vec<usize> = rows
            .iter()
            .filter(|row| row.state() == State::Loaded)
            .map(Availability::tokens)
            .collect();
        let (preset, tokens) = (self.preset(), loaded.iter().sum::<usize>());
        format!(
            "Preset `{preset}`: {} of {} tools are loaded, at about {tokens} tokens.",
            loaded.len(),
            rows.len()
        )
    }
}
