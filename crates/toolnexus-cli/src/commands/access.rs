//! The `token` command, and the access file and the store that the flags and the environment name.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use toolnexus::access::{Access, AccessConfig, RedisStore};
use toolnexus::builtins::BuiltinsSource;
use toolnexus::mcp::SignIns;
use toolnexus::{ErrorKind, ToolSource, Toolkit};

use super::Outcome;
use crate::args::Sources;
use crate::console::Console;
use crate::output;

pub(super) async fn token(
    name: String,
    roles: Vec<String>,
    file: PathBuf,
) -> anyhow::Result<Outcome> {
    let token = toolnexus::access::add_token(&file, &name, roles).await?;
    Console::local().result(token.secret())?;
    for notice in token.notices() {
        output::note(format_args!("note: {notice}"));
    }
    output::note(format_args!(
        "This is the token of `{name}`. It cannot be shown again, since {} has only its hash.",
        file.display()
    ));
    Ok(Outcome::Done)
}

/// Opens the access file. `TOOLNEXUS_TOKEN` still gives its holder everything.
pub(super) async fn open(file: &Path, sources: &Sources) -> anyhow::Result<Access> {
    let stores = sources.opened_store.iter().cloned();
    let mut config = stores.fold(AccessConfig::new(file), AccessConfig::store);
    if let Some(token) = std::env::var_os("TOOLNEXUS_TOKEN") {
        let token = token.to_str().map(str::trim).unwrap_or_default();
        anyhow::ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "TOOLNEXUS_TOKEN must be visible ASCII characters, with no space"
        );
        config = config.unrestricted_token("env:TOOLNEXUS_TOKEN", token);
    }
    Ok(Access::open(config).await?)
}

/// The built-ins run as the gateway does, and so can read what it keeps for each caller.
pub(super) async fn warn_of_builtins(toolkit: &Toolkit, sources: &Sources) {
    let is_confined = sources.root.is_some() || sources.is_sandboxed();
    let Some(builtins) = toolkit.source::<BuiltinsSource>("builtin") else {
        return;
    };
    if !is_confined && builtins.tools().await.is_ok_and(|it| !it.is_empty()) {
        output::note(
            "warning: a caller with the built-in tools, even read-only ones, can read the other \
             callers' credentials on this machine. Confine them with --root, and leave out bash.",
        );
    }
}

/// Browsers reach a gateway where its clients do, if the access file says where that is.
pub(super) fn sign_ins_at_resource(access: &Access) -> Option<SignIns> {
    let metadata = access.resource_metadata()?;
    let resource = metadata["resource"].as_str()?.trim_end_matches('/');
    SignIns::at(resource.strip_suffix("/mcp").unwrap_or(resource)).ok()
}

/// A store that is down does not stop a command, since it may come back. One with another key does.
pub(super) async fn open_store(sources: &Sources) -> anyhow::Result<Option<RedisStore>> {
    let from_env = std::env::var("TOOLNEXUS_STORE").ok();
    let Some(url) = sources
        .store
        .clone()
        .or(from_env.filter(|it| !it.is_empty()))
    else {
        return Ok(None);
    };
    anyhow::ensure!(
        !sources.shared,
        "--shared keeps its tokens in files, so unset TOOLNEXUS_STORE for it"
    );
    let key = std::env::var("TOOLNEXUS_STORE_KEY").ok().context(
        "a store needs TOOLNEXUS_STORE_KEY, the secret that encrypts its tokens; \
         `openssl rand -hex 32` makes one",
    )?;
    let store = RedisStore::new(&url, &key)?;
    match store.check().await {
        Err(error) if error.kind() == ErrorKind::Unreachable => {
            output::note(format_args!("warning: {error}"));
        }
        checked => checked.context("TOOLNEXUS_STORE_KEY is not this store's key")?,
    }
    Ok(Some(store))
}
