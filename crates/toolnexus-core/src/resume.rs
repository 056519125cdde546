//! Answers a question in another process than the one that asked it.
//!
//! A running call cannot be saved. But if nothing has happened before a question, the call can start
//! again, and be given the answer when it asks the same thing.

use std::time::SystemTime;

use parking_lot::Mutex;

use crate::{Answer, Request, RequestKind};

/// Which call could start again in order to ask a request a second time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Resumable {
    #[default]
    No,
    /// The tool that is about to ask says that its own call could.
    Declared,
    /// The call that was made from within this many running tools. Those tools are in the middle of
    /// their work, so their calls could not.
    AtDepth(usize),
}

/// It is not serialized, and a request equals its own copy from a file.
impl PartialEq for Resumable {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// What a person has answered to the questions of a call that now starts again.
pub(crate) struct EarlierAnswers {
    depth: usize,
    answers: Mutex<Vec<(Request, Answer)>>,
}

impl EarlierAnswers {
    pub(crate) fn new(depth: usize, mut answers: Vec<(Request, Answer)>) -> Self {
        let now = SystemTime::now();
        answers.retain(|(request, _)| request.expires_at().is_none_or(|end| end > now));
        let answers = Mutex::new(answers);
        Self { depth, answers }
    }

    /// Whether a person has decided on the call that is made at this depth.
    pub(crate) fn has_approval(&self, depth: usize) -> bool {
        let answers = self.answers.lock();
        depth == self.depth && answers.iter().any(|(it, _)| is_about_a_call(it))
    }

    /// Returns the answer to `request`, if the person has seen the very same one.
    pub(crate) fn answer(&self, request: &Request) -> Option<Answer> {
        if !request.is_resumable_at(self.depth) {
            return None;
        }
        let mut answers = self.answers.lock();
        let applies = |(earlier, answer): &(Request, Answer)| {
            // A call that was refused stays refused, whatever has changed since.
            let is_refusal = is_about_a_call(earlier) && !answer.is_accepted();
            earlier.says_the_same_as(request) || is_refusal && is_about_a_call(request)
        };
        let at = answers.iter().rposition(applies)?;
        // The guards of nested toolkits each ask for the same approval. Any other answer is used up,
        // or a tool that asks until it likes the answer would never end.
        let (_, answer) = match is_about_a_call(request) {
            true => answers[at].clone(),
            false => answers.remove(at),
        };
        Some(answer.for_request(request))
    }
}

/// Whether the request is that of an approval policy, and not a tool's own.
fn is_about_a_call(request: &Request) -> bool {
    let has = |key| request.data().is_some_and(|data| data.get(key).is_some());
    request.kind() == RequestKind::Approval && has("tool") && has("arguments")
}
