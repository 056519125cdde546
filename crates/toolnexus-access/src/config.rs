use std::path::PathBuf;

use toolnexus_io::http::HttpOptions;

use crate::token::TokenHash;

/// The access file, and the settings that come from your program. A path converts into one.
///
/// ```
/// use toolnexus_access::AccessConfig;
///
/// let config = AccessConfig::new("access.toml").unrestricted_token("env:admin", "a-long-random-token");
/// ```
#[derive(Clone, Debug)]
pub struct AccessConfig {
    pub(crate) file: PathBuf,
    pub(crate) unrestricted: Vec<(String, TokenHash)>,
    pub(crate) http: HttpOptions,
    #[cfg(feature = "redis")]
    pub(crate) store: Option<crate::RedisStore>,
}

impl AccessConfig {
    /// Creates a config for this access file, whose path may start with `~`.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            file: toolnexus_io::home::expand(file.into()),
            unrestricted: Vec::new(),
            http: HttpOptions::default(),
            #[cfg(feature = "redis")]
            store: None,
        }
    }

    /// Accepts one more token, whose holder has every tool and no limits, and is called `caller`.
    ///
    /// Put a colon into the name, so that no token of the file can have it too.
    pub fn unrestricted_token(mut self, caller: impl Into<String>, token: &str) -> Self {
        toolnexus_io::secrets::remember("bearer_token", token);
        self.unrestricted
            .push((caller.into(), TokenHash::of(token)));
        self
    }

    /// Reaches the identity provider with a client of your own, such as one with a private CA.
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.http.client = Some(client);
        self
    }

    /// Counts calls in this store, so that a limit holds over all replicas that share it. While the
    /// store is down, each replica goes by its own count. By default there is only that count.
    #[cfg(feature = "redis")]
    pub fn store(mut self, store: crate::RedisStore) -> Self {
        self.store = Some(store);
        self
    }
}

impl<P: Into<PathBuf>> From<P> for AccessConfig {
    fn from(file: P) -> Self {
        Self::new(file)
    }
}
