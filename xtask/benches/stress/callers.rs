//! Two callers, each with a credential of its own for one server.

use std::path::Path;

use anyhow::Result;
use toolnexus::access::{NewToken, add_token};

pub(crate) struct Caller {
    token: NewToken,
    /// The value of `${caller:KEY}` for this caller, and for the other one.
    pub(crate) key: &'static str,
    pub(crate) others_key: &'static str,
}

/// A longer credential would be hidden in results, where the run looks for it.
const KEYS: [&str; 2] = ["key-of-ada", "key-of-bob"];

impl Caller {
    pub(crate) fn token(&self) -> &str {
        self.token.secret()
    }
}

pub(crate) async fn write_access_file(file: &Path) -> Result<[Caller; 2]> {
    let [of_ada, of_bob] = KEYS;
    // Its limits are counted, and are reached only if a count leaks.
    let text = format!(
        "version = 1
        roles.all = {{ tools = ['*'], calls_per_minute = 10000000, calls_in_flight = 200 }}
        callers.ada.variables.KEY = '{of_ada}'
        callers.bob.variables.KEY = '{of_bob}'"
    );
    std::fs::write(file, text)?;
    let caller = async |name, key, others_key| {
        let token = add_token(file, name, ["all"]).await?;
        anyhow::Ok(Caller {
            token,
            key,
            others_key,
        })
    };
    Ok([
        caller("ada", of_ada, of_bob).await?,
        caller("bob", of_bob, of_ada).await?,
    ])
}
