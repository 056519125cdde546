use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Counts of tokens, with the same meaning for every provider. What one does not report is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    input: u64,
    cached: u64,
    cache_write: u64,
    output: u64,
    reasoning: u64,
}

impl Usage {
    /// All the tokens that went in, and all that came out.
    pub fn new(input: u64, output: u64) -> Self {
        Self {
            input,
            output,
            ..Self::default()
        }
    }

    /// Sets how many of the input were read from the provider's cache, and how many written to it.
    pub fn with_cache(self, cached: u64, cache_write: u64) -> Self {
        Self {
            cached,
            cache_write,
            ..self
        }
    }

    /// Sets how many of the output were reasoning.
    pub fn with_reasoning(self, reasoning: u64) -> Self {
        Self { reasoning, ..self }
    }

    /// All that went in, cached or not.
    pub fn input_tokens(self) -> u64 {
        self.input
    }

    /// Of the input, those read from the cache.
    pub fn cached_tokens(self) -> u64 {
        self.cached
    }

    /// Of the input, those written to the cache.
    pub fn cache_write_tokens(self) -> u64 {
        self.cache_write
    }

    /// All that came out, reasoning included.
    pub fn output_tokens(self) -> u64 {
        self.output
    }

    /// Of the output, the reasoning.
    pub fn reasoning_tokens(self) -> u64 {
        self.reasoning
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
    }
}
