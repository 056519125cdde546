use serde_json::json;
use toolnexus_core::{Answer, Context, ErrorKind, RequestKind, Step, ToolResult, ToolSourceExt};

use crate::Project;

#[tokio::test]
async fn a_question_goes_to_the_person_and_the_answer_to_the_model() {
    let args = json!({"questions": [{"question": "Which?", "options": ["a", "b"]}]});
    let mut handler = Project::new().tools.handler("question").await.unwrap();
    let Step::Ask(request) = handler.start(args.clone()).await.unwrap() else {
        panic!()
    };
    assert_eq!(
        (request.kind(), request.prompt()),
        (RequestKind::Question, "Which?")
    );
    assert_eq!(request.data(), Some(&args));

    let answer = Answer::accept(request.id()).with_data(json!({"answers": ["b"]}));
    let Step::Done(result) = handler.answer(answer).await.unwrap() else {
        panic!()
    };
    assert_eq!(result.output(), r#"{"answers":["b"]}"#);
}

#[tokio::test]
async fn a_question_that_nobody_answers_fails() {
    let (project, args) = (Project::new(), json!({"questions": [{"question": "Why?"}]}));
    let alone = project.tools.execute("question", args.clone()).await;
    assert_eq!(alone.unwrap_err().kind(), ErrorKind::CannotAsk);

    let cx = Context::new().with_wait_for(|request| async move { Answer::decline(request.id()) });
    let declined = project
        .tools
        .execute_with("question", args, cx)
        .await
        .unwrap();
    assert_eq!(
        declined,
        ToolResult::error("the user did not answer: declined")
    );
}

#[tokio::test]
async fn todowrite_gives_a_line_for_each_task() {
    let todos = json!([
        {"id": "1", "text": "done", "completed": true},
        {"id": "2", "text": "open", "completed": false},
    ]);
    assert_eq!(
        Project::new()
            .ok("todowrite", json!({"todos": todos}))
            .await,
        "[x] done\n[ ] open"
    );
}
