use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Token counts, which have the same meaning for every provider.
///
/// A count that the provider does not report is zero. Use `+=` to sum several turns or runs.
///
/// # Examples
///
/// ```
/// use toolnexus_llm::Usage;
///
/// let mut total = Usage::new(1000, 50);
/// total += Usage::new(1200, 30).with_cache(1000, 0);
///
/// assert_eq!(total.input_tokens(), 2200);
/// assert_eq!(total.cached_tokens(), 1000);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    input: u64,
    cached: u64,
    cache_write: u64,
    output: u64,
    reasoning: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_estimate: bool,
}

impl Usage {
    /// Creates a usage from the total numbers of input and output tokens.
    pub fn new(input: u64, output: u64) -> Self {
        Self {
            input,
            output,
            ..Self::default()
        }
    }

    /// Sets how many of the input tokens were read from the provider's prompt cache, and how many
    /// were written to it. The input total does not change.
    pub fn with_cache(self, cached: u64, cache_write: u64) -> Self {
        Self {
            cached,
            cache_write,
            ..self
        }
    }

    /// Sets how many of the output tokens were reasoning. The output total does not change.
    pub fn with_reasoning(self, reasoning: u64) -> Self {
        Self { reasoning, ..self }
    }

    /// Returns the number of input tokens, including cached ones.
    pub fn input_tokens(self) -> u64 {
        self.input
    }

    /// Returns how many of the input tokens were read from the cache.
    pub fn cached_tokens(self) -> u64 {
        self.cached
    }

    /// Returns how many of the input tokens were written to the cache.
    pub fn cache_write_tokens(self) -> u64 {
        self.cache_write
    }

    /// Returns the number of output tokens, including reasoning.
    pub fn output_tokens(self) -> u64 {
        self.output
    }

    /// Returns how many of the output tokens were reasoning.
    pub fn reasoning_tokens(self) -> u64 {
        self.reasoning
    }

    /// Returns whether some of the tokens are our estimate, and not the provider's count.
    ///
    /// That is so for a request that was cancelled or broke off. With a budget of tokens or with
    /// compaction, it is also so for a reply in which the provider has reported no usage at all.
    pub fn is_estimate(self) -> bool {
        self.is_estimate
    }

    pub(super) fn estimate(input: u64, output: u64) -> Self {
        Self {
            is_estimate: true,
            ..Self::new(input, output)
        }
    }

    pub(super) fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// Returns what has been added to a sum since it was `earlier`.
    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            cached: self.cached.saturating_sub(earlier.cached),
            cache_write: self.cache_write.saturating_sub(earlier.cache_write),
            output: self.output.saturating_sub(earlier.output),
            reasoning: self.reasoning.saturating_sub(earlier.reasoning),
            is_estimate: self.is_estimate && self != earlier,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
        self.is_estimate = self.is_estimate || other.is_estimate;
    }
}
