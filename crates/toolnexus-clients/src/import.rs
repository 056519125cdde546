//! Copies the clients' servers and folders of skills into the user's config.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;
use toolnexus_io::fields::Problem;

use crate::client::Client;
use crate::client_config::{ClientConfig, Server};
use crate::document::Member;
use crate::our_config::OurConfig;
use crate::places::Places;
use crate::report::{Action, Report};
use crate::variables::escape;

/// How many of Claude Code's projects a note names.
const MAX_NAMED: usize = 5;

pub(crate) fn import(
    clients: &[Client],
    places: &Places,
    config: &mut OurConfig,
    report: &mut Report,
) -> Result<(), Problem> {
    let mut servers = Servers::of(config, &places.home);
    for &client in clients {
        match ClientConfig::read(client, places) {
            Ok(found) => {
                for server in found.servers(&places.home) {
                    let name = server.name.clone();
                    let action = servers.add(client, server, &mut report.notes);
                    report.add(client, &name, action);
                }
                report.notes.extend(projects_note(&found));
            }
            Err(problem) => report.problems.push(problem),
        }
    }
    config.add_servers(&servers.new)?;

    let (mut seen, mut new) = (HashSet::new(), Vec::new());
    for &client in clients {
        for folder in places.skills(client) {
            if !holds_something(&folder) || !seen.insert(folder.canonicalize().ok()) {
                continue;
            }
            let action = match folder.to_str() {
                _ if config.has_skills(&folder) => Action::Present("skills".to_owned()),
                Some(path) => {
                    new.push(Value::from(escape(path)));
                    Action::Added
                }
                None => Action::Skipped("its path is not UTF-8".to_owned()),
            };
            report.add(client, &folder.to_string_lossy(), action);
        }
    }
    config.add_skills(&new)
}

/// The servers of the user's config, and those that it is to get.
struct Servers {
    /// The name of each, by its identity, and its place in `new` if it is there.
    known: HashMap<String, (String, Option<usize>)>,
    names: HashSet<String>,
    new: Vec<Member>,
}

impl Servers {
    fn of(config: &OurConfig, home: &Path) -> Self {
        // Of equal ones, the first is named.
        let entries = config.entries(home).into_iter().rev();
        Self {
            known: entries
                .map(|(name, it)| (it.identity(), (name, None)))
                .collect(),
            names: config.names().map(str::to_owned).collect(),
            new: Vec::new(),
        }
    }

    fn add(&mut self, client: Client, server: Server, notes: &mut Vec<String>) -> Action {
        let (own_name, entry) = match server.entry {
            Ok(entry) => (server.name, entry),
            Err(reason) => return Action::Skipped(reason),
        };
        let identity = match entry.imported_identity() {
            Ok(identity) => identity,
            Err(reason) => return Action::Skipped(reason),
        };
        if let Some((name, place)) = self.known.get(&identity) {
            // One entry now stands for both, so it is on, and inherits, if either does.
            if let Some(Value::Object(first)) = place.map(|at| &mut self.new[at].value) {
                first.retain(|key, _| key != "disabled" || entry.is_disabled());
                let inherits = entry.fields.get_key_value("inheritEnv");
                first.extend(inherits.map(|(key, value)| (key.clone(), value.clone())));
            }
            return Action::Present(name.clone());
        }
        let mut name = own_name.clone();
        for attempt in 1.. {
            if self.names.insert(name.clone()) {
                break;
            }
            name = match attempt {
                1 => format!("{own_name}-{client}"),
                _ => format!("{own_name}-{client}-{attempt}"),
            };
        }
        notes.extend(entry.notes.iter().map(|note| format!("{name}: {note}")));
        self.known
            .insert(identity, (name.clone(), Some(self.new.len())));
        self.new.push(Member::new(&name, entry.fields));
        if name == own_name {
            Action::Added
        } else {
            Action::AddedAs(name)
        }
    }
}

fn projects_note(config: &ClientConfig) -> Option<String> {
    let projects = config.projects_with_servers();
    let mut named = projects[..projects.len().min(MAX_NAMED)].join(", ");
    if projects.len() > MAX_NAMED {
        named.push_str(&format!(" and {} more", projects.len() - MAX_NAMED));
    }
    (!projects.is_empty()).then(|| format!("Claude Code's servers for single projects stay with it, since yours here load in every folder: {named}"))
}

/// Hidden entries do not count: Codex keeps the skills that come with it in one.
fn holds_something(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
}
