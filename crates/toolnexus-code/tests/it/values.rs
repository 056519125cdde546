//! What a script gets from a call, and what the model gets from a script.

use serde_json::{Value, json};
use toolnexus_core::{Content, FnTool, ToolList, ToolResult};

use crate::{echo_and_fail, fails, output, plain, run};

fn giving(result: ToolResult) -> ToolList {
    plain([FnTool::new("get", "", move |_: Value| result.clone())])
}

fn image() -> Content {
    Content::image("aW1hZ2U=", "image/png")
}

#[tokio::test]
async fn a_result_is_its_structured_content_else_its_json_else_its_text() {
    let text = ToolResult::text;
    for (result, seen) in [
        (
            text("Two.").with_structured_content(json!({"n": 2})),
            r#"object {"n":2}"#,
        ),
        (text(r#" [1, {"é": null}] "#), r#"object [1,{"é":null}]"#),
        (text("42"), "number 42"),
        (text("1.10"), r#"string "1.10""#),
        (
            text("12345678901234567890123"),
            r#"string "12345678901234567890123""#,
        ),
        (text("007"), r#"string "007""#),
        (text("{not json\0😀"), r#"string "{not json\u0000😀""#),
        (ToolResult::new([]), r#"string """#),
        (
            text(r#"{"id": 1234567890123456789, "n": -9007199254740991}"#),
            r#"object {"id":"1234567890123456789","n":-9007199254740991}"#,
        ),
    ] {
        let code = "const it = await tools.get(); console.log(typeof it, JSON.stringify(it))";
        assert_eq!(output(&giving(result), code).await, seen);
    }
    let exact = "{ \"a\": 1.0 }\r\n";
    assert_eq!(
        output(&giving(text(exact)), "return tools.get.text()").await,
        exact
    );
}

#[tokio::test]
async fn the_result_is_what_is_logged_and_returned_with_nothing_around_it() {
    for (code, said) in [
        (r#"return 'a "text"'"#, r#"a "text""#),
        (
            "console.log('a', 1, {b: [2]}); console.error(null, undefined); return [true]",
            "a 1 {\"b\":[2]}\nnull undefined\n[true]",
        ),
        ("let x = 1", ""),
        ("return null", "null"),
        (
            "return {m: new Map([['a', new Set([1])]]), n: 2n ** 70n, e: new Error('x'), d: new Date(0)}",
            r#"{"m":{"a":[1]},"n":1180591620717411303424,"e":"Error: x","d":"1970-01-01T00:00:00.000Z"}"#,
        ),
        ("return '😀'.slice(0, 1)", "\u{FFFD}"),
        (
            "return Object.keys(tools).join() + ('echo' in tools) + ('gone' in tools)",
            "echo,failtruefalse",
        ),
        (
            "return tools.echo({a: undefined, big: 2n ** 60n}).then(it => it.big)",
            "1152921504606846976",
        ),
    ] {
        assert_eq!(output(&plain(echo_and_fail()), code).await, said);
    }
}

#[tokio::test]
async fn code_runs_in_the_forms_in_which_models_send_it() {
    for code in [
        "```js\nreturn `o${'k'}`\n```",
        "\n```JavaScript\r\nreturn 'ok';\r\n```\r\n",
        "````\nreturn '```ok'.slice(3)\n````",
        "```ts\nreturn 'ok'```",
        "```return 'ok'```",
        "\u{FEFF}return 'ok' // The end",
        "async () => { return (await tools.echo({a: 'ok'})).a };",
        "async function main() { return 'ok' }",
        "async function main() { console.log((await tools.echo({a: 'ok'})).a) }\nmain();",
        "['ok'].forEach(async a => console.log((await tools.echo({a})).a))",
        "// Echo it.\n(async () => { return (await tools.echo({a: 'ok'})).a })();",
        "() => 'ok'",
        "function main() { return 'ok' }",
        "```js\nreturn 'ok'\n```\nThis gives the word.",
        "undeclared = 'ok'; return undeclared",
    ] {
        assert_eq!(output(&plain(echo_and_fail()), code).await, "ok", "{code}");
    }
}

#[tokio::test]
async fn a_name_that_is_no_identifier_or_is_javascripts_own_can_be_called() {
    let named = |name: &'static str| FnTool::new(name, "", move |_: Value| name);
    let tools = plain(["get-sum", "get_sum", "constructor", "delete", "__proto__"].map(named));
    let code = "return Promise.all([tools['get-sum'](), tools.get_sum(), tools.constructor(), tools.delete(), tools.__proto__()])";
    assert_eq!(
        output(&tools, code).await,
        r#"["get-sum","get_sum","constructor","delete","__proto__"]"#
    );
}

#[tokio::test]
async fn an_image_reaches_the_model_only_if_the_script_passes_it_on() {
    let (text, alone) = (Content::text, ToolResult::new([image()]));
    let mixed = ToolResult::new([text("A cat."), image()]);
    let beside = mixed.clone().with_structured_content(json!({"cats": 1}));
    let within = alone
        .clone()
        .with_structured_content(json!({"content": [image()]}));
    for (result, code, content) in [
        (&alone, "return tools.get()", vec![image()]),
        (
            &alone,
            "console.log('Look:', await tools.get())",
            vec![text("Look:"), image()],
        ),
        (
            &alone,
            "return (await tools.get()).mimeType",
            vec![text("image/png")],
        ),
        (
            &mixed,
            "return tools.get()",
            vec![text(r#"["A cat.","[image]"]"#), image()],
        ),
        (&mixed, "return tools.get.text()", vec![text("A cat.")]),
        (
            &beside,
            "return {it: await tools.get()}",
            vec![text(r#"{"it":{"cats":1}}"#), image()],
        ),
        (&beside, "return (await tools.get()).cats", vec![text("1")]),
        (
            &within,
            "return tools.get()",
            vec![text(r#"{"content":["[image]"]}"#), image()],
        ),
    ] {
        assert_eq!(
            run(&giving(result.clone()), code).await.content(),
            content,
            "{code}"
        );
    }
}

#[tokio::test]
async fn a_script_has_nothing_of_its_host_and_nothing_of_an_earlier_script() {
    let tools = plain(echo_and_fail());
    output(
        &tools,
        "globalThis.left = 1; Array.prototype.map = null; tools = null",
    )
    .await;
    let code = "return [typeof left, typeof require, typeof process, typeof fetch, typeof std, typeof os].map(it => it)";
    assert_eq!(
        output(&tools, code).await,
        json!(vec!["undefined"; 6]).to_string()
    );
    for code in [
        "await import('os')",
        "import fs from 'fs'",
        "require('fs')",
        "await fetch('x')",
        "setTimeout(() => {}, 1)",
    ] {
        fails(&tools, code, &["has no imports"]).await;
    }
}

#[tokio::test]
async fn the_model_is_told_of_a_script_that_did_nothing_and_of_data_that_was_left_out() {
    let page = FnTool::new("page", "", |_: Value| {
        ToolResult::text("one [more]").with_partial(true)
    });
    let tools = plain(echo_and_fail().into_iter().chain([crate::read_only(page)]));
    assert_eq!(output(&tools, "await tools.echo()").await, "");
    assert!(
        output(&tools, "const main = () => tools.echo()")
            .await
            .contains("returned nothing")
    );
    let said = output(
        &tools,
        "return (await tools.page({n: 1})).length + (await tools.page()).length",
    )
    .await;
    assert!(
        said.starts_with(
            "20\nWarning: page {\"n\":1} gave only a part of its data, and so did 1 more"
        ),
        "{said}"
    );
}
