//! The access file, as an operator writes it and as callers meet it.
#![cfg(test)]

mod file;
mod following;
mod jwt;
mod limits;
mod roles;
mod tokens;

use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use toolnexus_access::Access;
use toolnexus_core::{Hints, Origin, ToolSpec};

/// The SHA-256 of `abc` and of `hello`.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const HELLO: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";

struct File(TempDir);

impl File {
    fn new(text: impl AsRef<[u8]>) -> Self {
        let file = Self(TempDir::new().unwrap());
        file.save(text);
        file
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("access.toml")
    }

    fn text(&self) -> String {
        std::fs::read_to_string(self.path()).unwrap()
    }

    fn save(&self, text: impl AsRef<[u8]>) {
        let next = self.0.path().join("next");
        std::fs::write(&next, text).unwrap();
        std::fs::rename(next, self.path()).unwrap();
    }

    async fn open(&self) -> Access {
        Access::open(self.path()).await.unwrap()
    }

    /// Replaces a part of the text, and waits until `access` has taken the change.
    async fn change(&self, access: &Access, from: &str, to: &str) {
        let (mut changes, text) = (access.changes(), self.text());
        assert!(text.contains(from));
        self.save(text.replace(from, to));
        let changed = tokio::time::timeout(Duration::from_secs(30), changes.changed());
        assert!(changed.await.unwrap());
    }
}

/// A tool of this source. It is read-only if its name has `get`.
fn tool(source: &str, name: &str) -> ToolSpec {
    ToolSpec::new(name, "Does it.")
        .with_origin(Origin::new(source.into(), name))
        .with_hints(Hints::new().read_only(name.contains("get")))
}

fn notices(access: &Access) -> String {
    Vec::from_iter(access.notices().iter().map(ToString::to_string)).join("\n")
}

async fn until_noticed(access: &Access, part: &str) {
    let noticed = async {
        while !notices(access).contains(part) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let noticed = tokio::time::timeout(Duration::from_secs(30), noticed).await;
    assert!(noticed.is_ok(), "`{part}` is not in: {}", notices(access));
}
