//! What a model is told of a script that fails.

use serde_json::Value;
use toolnexus_core::FnTool;

use crate::{echo_and_fail, fails, output, plain, read_only};

#[tokio::test]
async fn a_failure_throws_with_the_tools_words() {
    let code = "try { await tools.fail({words: 'No such city.'}) } catch (e) { return [e instanceof Error, e.message] }";
    assert_eq!(
        output(&plain(echo_and_fail()), code).await,
        r#"[true,"No such city."]"#
    );
    let code =
        "return (await Promise.allSettled([tools.fail(), tools.echo()])).map(it => it.status)";
    assert_eq!(
        output(&plain(echo_and_fail()), code).await,
        r#"["rejected","fulfilled"]"#
    );
}

#[tokio::test]
async fn an_error_names_its_line_and_the_calls_that_had_run() {
    let look = read_only(FnTool::new("look", "", async |_: Value| "seen"));
    let tools = plain(echo_and_fail().into_iter().chain([look]));
    let code = "```js\nawait tools.echo({n: 1});\nconsole.log(await tools.look(), await tools.look());\n  await tools.fail({words: 'Full.'});\nawait tools.echo({n: 2});\n```";
    let expected = "seen seen\n\
        The script failed at line 4: `fail` failed: Full.\n    await tools.fail({words: 'Full.'});\n\
        These calls have already run:\n\
        - echo {\"n\":1}: done\n- fail {\"words\":\"Full.\"}: failed\n- look, which only reads: 2";
    assert_eq!(fails(&tools, code, &[]).await, expected);

    for (code, words) in [
        (
            "\nconst a = await tools.echo();\nreturn a.b.c",
            &["line 3: TypeError", "- echo {}: done"][..],
        ),
        (
            "function f() {\n  throw new Error('Mine.')\n}\nf()",
            &["line 2: Error: Mine.", "No call has run."],
        ),
        (
            "await tools.echo();\nlet let = ;",
            &["line 2: SyntaxError", "No call has run."],
        ),
        ("if (true) {\n  return 1", &["line 2: SyntaxError"]),
        (
            "await tools.echo({text: 'x'.repeat(900), path: 'a'}); null.a",
            &[r#"xxx…","path":"a"}: done"#],
        ),
        (
            "await tools.echo({text: `${tools.echo()}`})",
            &["`await` it first", "No call has run."],
        ),
        (
            "await tools.echo({text: '😀'.slice(1)})",
            &["half of a character"],
        ),
        ("JSON.parse(await tools.echo())", &["parsed already"]),
        ("(await tools.echo()).split()", &["gives a plain value"]),
        ("await tools.get-sum({})", &["needs brackets"]),
        ("await echo()", &["a method of `tools`"]),
        ("throw {code: 7}", &[r#"{"code":7}"#]),
        (
            "\nawait tools.ecko()",
            &["line 2", "Did you mean `echo`", "No call has run."],
        ),
        ("await tools.echo(7)", &["expected a JSON object"]),
        ("await tools.run_code({code: ''})", &["cannot run another"]),
        ("return {a: tools.echo()}", &["`await` it first"]),
        (
            "\ntools.fail({words: 'Lost.'}); return 1",
            &["line 2: `fail` failed: Lost. (nothing awaited it)"],
        ),
    ] {
        fails(&tools, code, words).await;
    }
}

#[tokio::test]
async fn a_long_list_of_calls_says_where_the_script_stopped() {
    let code = "for (let n = 0; n < 500; n++) await tools.echo({n}); await tools.fail()";
    let words = [
        "- echo {\"n\":0}: done\n- … 498 more like these …\n- echo {\"n\":499}: done\n- fail {}: failed",
    ];
    assert!(fails(&plain(echo_and_fail()), code, &words).await.len() < 500);
}

#[tokio::test]
async fn typescript_gets_a_hint_and_other_mistakes_do_not() {
    for (code, is_typescript) in [
        ("const total: number = 1", true),
        ("const names = [].map((it: any) => it.name)", true),
        ("function f(a, b: string) {}", true),
        ("const f = async (): Promise<void> => {}", true),
        ("const it = (await tools.echo()) as Order", true),
        ("interface Order {\n  id: number\n}", true),
        ("type Id = string", true),
        ("const seen = new Map<string, number>()", true),
        ("return [{}][0]!.name", true),
        ("await tools.echo({a: 1 b: 2})", false),
        ("const a = b ? f(1) : 2 3", false),
        (r#"console.log("count: " + 1;"#, false),
        (r#"const s = "it is used as a key;"#, false),
        ("for x in range(3): print(x)", false),
    ] {
        let said = fails(&plain([]), code, &["line 1: SyntaxError"]).await;
        assert_eq!(said.contains("TypeScript"), is_typescript, "{said}");
    }
}
