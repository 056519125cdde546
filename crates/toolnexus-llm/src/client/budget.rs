use serde::{Deserialize, Serialize};

use super::Usage;

/// What one run may use in all, together with its sub-agents. By default nothing is limited.
///
/// Set it with [`LlmClient::budget`](super::LlmClient::budget). A run that has used it up ends with
/// [`Reason::Budget`](super::Reason::Budget), and [`Input::Continue`](super::Input::Continue) starts
/// another with the whole budget. A run that waits for an answer keeps its counts, also when
/// another process resumes it.
///
/// # Examples
///
/// ```
/// use toolnexus_llm::{Budget, LlmClient, Style};
///
/// let budget = Budget::new().tokens(2_000_000).tool_calls(500);
/// let client = LlmClient::new(Style::Anthropic, "claude-sonnet-5-6").max_turns(1000).budget(budget);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    tokens: Option<u64>,
    model_calls: Option<u64>,
    tool_calls: Option<u64>,
}

/// What a run and its sub-agents have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spent {
    pub(super) usage: Usage,
    pub(super) model_calls: u64,
    pub(super) tool_calls: u64,
}

impl Budget {
    /// Creates a budget with no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the sum of input and output tokens, cached ones included.
    ///
    /// It is checked before each request, so the last request goes beyond it. Where a provider
    /// reports no usage, an estimate counts.
    pub fn tokens(self, tokens: u64) -> Self {
        let tokens = Some(tokens);
        Self { tokens, ..self }
    }

    /// Limits the replies of models. Unlike [`max_turns`](super::LlmClient::max_turns), this counts
    /// summaries and the turns of sub-agents too.
    pub fn model_calls(self, calls: u64) -> Self {
        Self {
            model_calls: Some(calls),
            ..self
        }
    }

    /// Limits the tool calls. The run ends when the model makes one more, which does not run.
    pub fn tool_calls(self, calls: u64) -> Self {
        Self {
            tool_calls: Some(calls),
            ..self
        }
    }

    pub(super) fn counts_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    pub(super) fn allows_model_call(&self, spent: &Spent) -> bool {
        let usage = spent.usage;
        let tokens = usage.input_tokens().saturating_add(usage.output_tokens());
        is_below(tokens, self.tokens) && is_below(spent.model_calls, self.model_calls)
    }

    pub(super) fn allows_tool_call(&self, spent: &Spent) -> bool {
        is_below(spent.tool_calls, self.tool_calls)
    }
}

fn is_below(count: u64, limit: Option<u64>) -> bool {
    limit.is_none_or(|limit| count < limit)
}
