//! Puts our entry into a client's config, in place of the servers that we serve, and undoes that.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use toolnexus_io::fields::{Fields, Problem};

use crate::client::{Client, OUR_NAME};
use crate::client_config::{ALLOWED, ClientConfig, ClientFile, Server, runs_toolnexus};
use crate::document::{Document, Member};
use crate::entry::Entry;
use crate::gateway::{Gateway, Needs, withheld};
use crate::our_config::{OurConfig, variables_in};
use crate::places::Places;
use crate::report::{Action, Report};
use crate::store::{Record, Store, digest};

/// Says whether the server of this name loaded.
pub(crate) type HasLoaded<'a> = &'a dyn Fn(&str) -> bool;

/// With `has_loaded`, it also takes out the servers that the gateway serves.
pub(crate) fn install(
    client: Client,
    gateway: &Gateway,
    has_loaded: Option<HasLoaded<'_>>,
    places: &Places,
    store: &Store<'_>,
) -> Result<Report, Problem> {
    let mut report = Report::default();
    let (served, needs) = served(gateway, places)?;
    let mut config = ClientConfig::read(client, places)?;
    let is_served = |file: &&ClientFile| {
        let real = file.file.path.canonicalize().ok();
        real.is_some() && (gateway.configs.iter()).any(|it| it.canonicalize().ok() == real)
    };
    if let (Some(_), Some(own)) = (has_loaded, config.files.iter().find(is_served)) {
        return Err(format!(
            "toolnexus would read its servers from {}, so they cannot be taken out of it; run `toolnexus import {client}`, and serve your own config",
            own.file.path.display()
        ));
    }
    let records = config.files.iter().map(|it| Pending::new(it, store));
    let mut records: Vec<Pending> = records.collect::<Result<_, _>>()?;

    let main = places.main_config(client).path;
    let has_entry = |it: &ClientFile| it.file.document.get(it.keys).get(OUR_NAME).is_some();
    let at = config.files.iter().rposition(has_entry);
    let at = at.or(config.files.iter().position(|it| it.file.path == main));
    let at = at.ok_or("the client's config moved while it was read")?;
    let ClientFile { file, keys } = &mut config.files[at];
    let earlier = file.document.get(keys)[OUR_NAME].clone();
    if !earlier.is_null() && !is_ours(&earlier) {
        return Err(format!(
            "{} has another server that is called `{OUR_NAME}`; rename it first",
            file.path.display()
        ));
    }
    let entry = gateway.entry(client, places, &needs, &earlier)?;
    let mut action = Action::Present(OUR_NAME.to_owned());
    if entry != earlier {
        let old = file.document.remove(keys, &[OUR_NAME])?;
        // An entry that the user wrote comes back at `uninstall`.
        if records[at].earlier.is_none() {
            records[at].new.removed.extend(old);
        }
        file.document
            .insert(keys, &[Member::new(OUR_NAME, entry.clone())])?;
        file.must_be_private = gateway.has_secret();
        action = Action::Added;
        let now = flags(&entry);
        let mut dropped = flags(&earlier);
        dropped.retain(|flag| !now.contains(flag));
        if !dropped.is_empty() {
            let dropped = dropped.join(", ");
            report.notes.push(format!("the entry no longer has {dropped}; give every flag again to keep it, and `uninstall` puts back any server that it replaced"));
        }
    }
    report.add(client, OUR_NAME, action);
    let allowed = file
        .document
        .get(ALLOWED)
        .as_array()
        .filter(|_| client == Client::Gemini);
    if allowed.is_some_and(|names| !names.is_empty() && !names.contains(&json!(OUR_NAME))) {
        file.document.push(ALLOWED, &[json!(OUR_NAME)])?;
        records[at].new.is_allowed_by_us = true;
        report
            .notes
            .push(format!("`{OUR_NAME}` joins the list `mcp.allowed`"));
    }

    let is_off = config.is_switched_off(OUR_NAME)
        || entry
            .as_object()
            .is_some_and(|it| Fields(it).is_off() != Ok(false));
    let missing = withheld(client, &entry, &needs.variables);
    if is_off {
        report.notes.push(format!(
            "`{OUR_NAME}` is switched off in {client}; switch it on there"
        ));
    }
    if !missing.is_empty() {
        report.notes.push(format!("{client} passes on no variables, so the servers that need these fail there until you set them in `env` of its entry `{OUR_NAME}`: {}", missing.join(", ")));
    }
    if let Some(has_loaded) = has_loaded.filter(|_| !is_off) {
        let replacer = Replacer {
            client,
            places,
            served,
            missing,
            has_loaded,
        };
        let names = replacer.choose(config.servers(&places.home), &mut report);
        if !names.is_empty() {
            report.notes.push(format!("the tools have new names, so update any rule of {client} that allows, denies or switches off one of these servers or its tools. {client} gets every server of the config, those from other clients too"));
        }
        let names = Vec::from_iter(names.iter().map(String::as_str));
        for (ClientFile { file, keys }, record) in config.files.iter_mut().zip(&mut records) {
            let removed = file.document.remove(keys, &names)?;
            let names = HashSet::<&String>::from_iter(removed.iter().map(|it| &it.name));
            record.new.removed.retain(|it| !names.contains(&it.name));
            record.new.removed.extend(removed);
        }
    }

    // Our entry is in place before any other file loses a server.
    let mut changes = Vec::from_iter(config.files.iter().zip(records));
    changes.swap(0, at);
    for (ClientFile { file, .. }, mut record) in
        changes.into_iter().filter(|it| it.0.file.is_edited())
    {
        // The record comes first, so that no entry is ever in neither place.
        record.new.written = digest(&file.bytes());
        store.set_record(&file.path, Some(&record.new))?;
        if let Err(problem) = store.save(file, &mut report) {
            store.set_record(&file.path, record.earlier.as_ref())?;
            return Err(problem);
        }
    }
    Ok(report)
}

/// The names of the flags in our entry. Their values may be secrets.
fn flags(entry: &Value) -> Vec<&str> {
    let lists = ["command", "args"].map(|key| entry[key].as_array());
    let words = lists
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(Value::as_str);
    let flags = words.filter(|word| word.starts_with("--"));
    flags.filter_map(|flag| flag.split('=').next()).collect()
}

pub(crate) fn uninstall(
    client: Client,
    places: &Places,
    store: &Store<'_>,
) -> Result<Report, Problem> {
    let mut report = Report::default();
    let mut files = ClientConfig::read(client, places)?.files;
    // The servers are back before our entry goes.
    files.sort_by_key(|it| it.file.document.get(it.keys).get(OUR_NAME).is_some());
    for mut config in files {
        let record = store.record(&config.file.path)?.unwrap_or_default();
        let before = config.file.document.get(config.keys).clone();
        let restored = restore(&config, &record)?;
        let ClientFile { file, keys } = &mut config;
        if is_ours(&before[OUR_NAME]) {
            report.add(client, OUR_NAME, Action::Removed);
        }
        let after = restored.as_ref().map_or(&Value::Null, |it| it.get(keys));
        for Member { name, value, .. } in &record.removed {
            let action = match after[name] == *value {
                true => Action::Restored,
                false => Action::Skipped(
                    "another server has its name now; its old entry is in the backups".to_owned(),
                ),
            };
            report.add(client, name, action);
        }
        file.must_be_private = record.was_private && !record.removed.is_empty();
        match restored {
            Some(document) => {
                file.document = document;
                store.save(file, &mut report)?;
            }
            None if file.read.is_some() => store.delete(file, &mut report)?,
            None => {}
        }
        store.set_record(&file.path, None)?;
    }
    Ok(report)
}

/// Returns a client's file as it would be without our changes, or `None` if it would not be there.
fn restore(
    ClientFile { file, keys }: &ClientFile,
    record: &Record,
) -> Result<Option<Document>, Problem> {
    if file.read.as_deref().map(digest).as_ref() == Some(&record.written) {
        let parse = |text| Document::parse(&file.path, text);
        return record.original.clone().map(parse).transpose();
    }
    let mut document = file.document.clone();
    if is_ours(&document.get(keys)[OUR_NAME]) {
        document.remove(keys, &[OUR_NAME])?;
    }
    // An empty list would allow every server.
    if record.is_allowed_by_us
        && document
            .get(ALLOWED)
            .as_array()
            .is_some_and(|it| it.len() > 1)
    {
        document.remove(ALLOWED, &[OUR_NAME])?;
    }
    let mut missing = record.removed.clone();
    missing.retain(|it| document.get(keys).get(&it.name).is_none());
    // The text of an entry may not fit a file that has been laid out anew, but its value does.
    if document.insert(keys, &missing).is_err() {
        missing.iter_mut().for_each(|it| it.text = None);
        document.insert(keys, &missing)?;
    }
    Ok((file.read.is_some() || !missing.is_empty()).then_some(document))
}

/// Whether an entry under our name is one that starts us. The program may have been renamed.
fn is_ours(entry: &Value) -> bool {
    runs_toolnexus(entry) || entry["args"][0] == "serve" || entry["command"][1] == "serve"
}

/// The record that a file has, and the one that it is to get.
struct Pending {
    earlier: Option<Record>,
    new: Record,
}

impl Pending {
    fn new(config: &ClientFile, store: &Store<'_>) -> Result<Self, Problem> {
        let file = &config.file;
        let earlier = store.record(&file.path)?;
        let original = match &earlier {
            Some(record) => restore(config, record)?.map(|it| it.text().to_owned()),
            None => file.read.is_some().then(|| file.document.text().to_owned()),
        };
        let mut new = Record {
            original,
            ..earlier.clone().unwrap_or_default()
        };
        new.was_private |= !file.is_open_to_others();
        Ok(Self { earlier, new })
    }
}

/// The names of the gateway's servers, by their identity.
type Served = HashMap<String, Vec<String>>;

fn served(gateway: &Gateway, places: &Places) -> Result<(Served, Needs), Problem> {
    let (mut served, mut names) = (Served::new(), HashSet::new());
    let mut needs = Needs {
        variables: variables_in(&json!(gateway.args), places),
        call_timeout: 0,
    };
    for path in &gateway.configs {
        let config = OurConfig::read(path)?;
        needs.variables.extend(config.variables(places));
        // The first server of a name wins.
        let entries = config.entries(&places.home).into_iter();
        for (name, entry) in entries.filter(|(name, it)| !names.contains(name) && !it.is_disabled())
        {
            let seconds = entry.fields.get("tool_timeout_sec").and_then(Value::as_f64);
            needs.call_timeout = needs
                .call_timeout
                .max(seconds.unwrap_or_default().ceil() as u64);
            served.entry(entry.identity()).or_default().push(name);
        }
        names.extend(config.names().map(str::to_owned));
    }
    Ok((served, needs))
}

/// Chooses the servers that a client no longer needs.
struct Replacer<'a> {
    client: Client,
    places: &'a Places,
    served: Served,
    /// The variables that do not reach the gateway in this client.
    missing: Vec<&'a str>,
    has_loaded: HasLoaded<'a>,
}

impl Replacer<'_> {
    fn choose(&self, servers: Vec<Server>, report: &mut Report) -> Vec<String> {
        let mut chosen = Vec::new();
        for Server { name, entry } in servers.into_iter().filter(|it| it.name != OUR_NAME) {
            match entry.and_then(|entry| self.check(&entry).map_err(str::to_owned)) {
                Ok(()) => {
                    report.add(self.client, &name, Action::Removed);
                    chosen.push(name);
                }
                Err(reason) => report.add(self.client, &name, Action::Skipped(reason)),
            }
        }
        chosen
    }

    /// Fails with the reason for which the client must keep this server.
    fn check(&self, entry: &Entry) -> Result<(), &'static str> {
        let identity = entry.imported_identity().unwrap_or_default();
        let variables = variables_in(&json!(entry.fields), self.places);
        match self.served.get(&identity) {
            _ if entry.is_disabled() => Err("it is switched off"),
            None => Err("toolnexus serves no equal server"),
            Some(names) if !names.iter().any(|name| (self.has_loaded)(name)) => {
                Err("it did not load, or its tools are off")
            }
            _ if self.missing.iter().any(|&name| variables.contains(name)) => {
                Err("a variable that it needs would not reach toolnexus")
            }
            // Cursor does not say in which folder it starts the user's servers.
            _ if self.client == Client::Cursor && identity.contains("${workspaceFolder") => {
                Err("it follows the folder that is open in the editor")
            }
            _ => Ok(()),
        }
    }
}
