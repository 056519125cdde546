//! Turns a request to a person into an MCP elicitation, and its result into an answer.

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability};
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;
use toolnexus_core::{Answer, Request, RequestKind};

/// A request that waits for a client's answer. Dropping it cancels the request.
pub(super) struct Question {
    request: Request,
    reply: oneshot::Sender<Answer>,
}

impl Question {
    pub(super) fn new(request: Request) -> (Self, impl Future<Output = Answer>) {
        let (reply, answer) = oneshot::channel();
        let unanswered = Answer::cancel(request.id(), "the client did not answer");
        (Self { request, reply }, async {
            answer.await.unwrap_or(unanswered)
        })
    }

    /// Waits until the call no longer wants the answer.
    pub(super) async fn withdrawn(&mut self) {
        self.reply.closed().await;
    }

    /// Returns the parameters of the elicitation, or `None` if this client cannot show it.
    pub(super) fn params(&self, client: &ElicitationCapability) -> Option<ElicitRequestParams> {
        let (request, data) = (&self.request, self.request.data().unwrap_or(&Value::Null));
        let form = |message: &str, schema: &Value| json!({"mode": "form", "message": message, "requestedSchema": schema});
        let no_fields = json!({"type": "object", "properties": {}});
        let params = match (request.url(), request.kind()) {
            (Some(url), _) if client.supports_url() => {
                json!({"mode": "url", "message": request.prompt(), "url": url, "elicitationId": request.id()})
            }
            _ if !client.supports_form() => return None,
            (Some(url), _) => form(&format!("{}\n{url}", request.prompt()), &no_fields),
            (_, RequestKind::Question) => {
                form(request.prompt(), &questionnaire(&data["questions"]))
            }
            _ => form(request.prompt(), data.get("schema").unwrap_or(&no_fields)),
        };
        serde_json::from_value(params).ok()
    }

    pub(super) fn answer(self, result: ElicitResult) {
        let id = self.request.id();
        let answer = match (result.action, result.content) {
            (ElicitationAction::Accept, Some(content)) => Answer::accept(id).with_data(content),
            (ElicitationAction::Accept, None) => Answer::accept(id),
            (ElicitationAction::Decline, _) => Answer::decline(id),
            _ => Answer::cancel(id, "cancelled"),
        };
        drop(self.reply.send(answer));
    }
}

/// The questions of the `question` tool, as a form with one field for each.
fn questionnaire(questions: &Value) -> Value {
    let field = |(index, question): (usize, &Value)| {
        let choice = match question["options"]
            .as_array()
            .filter(|options| !options.is_empty())
        {
            Some(options) => json!({"type": "string", "enum": options}),
            None => json!({"type": "string"}),
        };
        let mut field = match question["multiple"] == true && choice.get("enum").is_some() {
            true => json!({"type": "array", "items": choice}),
            false => choice,
        };
        field["title"] = question["question"].clone();
        (format!("answer_{}", index + 1), field)
    };
    let fields: Map<String, Value> = questions
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(field)
        .collect();
    json!({"type": "object", "required": Vec::from_iter(fields.keys()), "properties": fields})
}
