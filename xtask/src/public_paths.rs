//! The paths that a user can import from a crate, read from rustdoc's JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Context;
use serde_json::Value;

/// Every public path of `library`, including those that it re-exports from our other crates.
///
/// `load` gives the JSON of one of our libraries, such as `toolnexus_core`.
pub(crate) fn of(
    library: &str,
    load: impl Fn(&str) -> anyhow::Result<Value>,
) -> anyhow::Result<BTreeSet<String>> {
    let mut walk = Walk {
        load,
        loaded: BTreeMap::new(),
        paths: BTreeSet::from([library.to_owned()]),
    };
    let docs = walk.docs(library)?;
    walk.module(&docs, &docs["root"], library)?;
    Ok(walk.paths)
}

struct Walk<F> {
    load: F,
    loaded: BTreeMap<String, Rc<Value>>,
    paths: BTreeSet<String>,
}

impl<F: Fn(&str) -> anyhow::Result<Value>> Walk<F> {
    fn docs(&mut self, library: &str) -> anyhow::Result<Rc<Value>> {
        if !self.loaded.contains_key(library) {
            let docs = Rc::new((self.load)(library)?);
            self.loaded.insert(library.to_owned(), docs);
        }
        Ok(Rc::clone(&self.loaded[library]))
    }

    /// Adds what the module `id` exports, as seen under the path `prefix`.
    fn module(&mut self, docs: &Rc<Value>, id: &Value, prefix: &str) -> anyhow::Result<()> {
        let members = item(docs, id)["inner"]["module"]["items"].as_array();
        for id in members.with_context(|| format!("{prefix} is not a module"))? {
            let member = item(docs, id);
            if member["visibility"] != "public" || is_hidden(member) {
                continue;
            }
            let import = &member["inner"]["use"];
            let (name, id) = match import {
                Value::Null => (&member["name"], id),
                _ => (&import["name"], &import["id"]),
            };
            let definition = self.definition(docs, id)?;
            if import["is_glob"] == true {
                let (docs, id) = definition.with_context(|| format!("cannot expand {import}"))?;
                self.module(&docs, &id, prefix)?;
                continue;
            }
            let path = format!("{prefix}::{}", name.as_str().context("an item has a name")?);
            if let Some((docs, id)) = definition {
                if is_hidden(item(&docs, &id)) {
                    continue;
                }
                if item(&docs, &id)["inner"]["module"].is_object() {
                    self.module(&docs, &id, &path)?;
                }
            }
            self.paths.insert(path);
        }
        Ok(())
    }

    /// Finds where an item is defined, if it is in this crate or is a module of another of ours.
    fn definition(
        &mut self,
        docs: &Rc<Value>,
        id: &Value,
    ) -> anyhow::Result<Option<(Rc<Value>, Value)>> {
        if !item(docs, id).is_null() {
            return Ok(Some((Rc::clone(docs), id.clone())));
        }
        let summary = &docs["paths"][id.to_string()];
        let library = summary["path"][0].as_str().unwrap_or_default();
        if summary["kind"] != "module" || !library.starts_with("toolnexus") {
            return Ok(None);
        }
        // Each crate numbers its items by itself, so only the path is the same in both.
        let docs = self.docs(library)?;
        let mut summaries = docs["paths"].as_object().into_iter().flatten();
        let (id, _) = summaries
            .find(|(_, it)| it["kind"] == "module" && it["path"] == summary["path"])
            .with_context(|| format!("{library} has no module {}", summary["path"]))?;
        Ok(Some((Rc::clone(&docs), id.parse()?)))
    }
}

fn item<'a>(docs: &'a Value, id: &Value) -> &'a Value {
    &docs["index"][id.to_string()]
}

fn is_hidden(item: &Value) -> bool {
    let mut attributes = item["attrs"].as_array().into_iter().flatten();
    attributes.any(|attribute| attribute["other"] == "#[doc(hidden)]")
}
