//! Python functions, with a docstring and annotations.

mod annotation;
mod docstring;

use toolnexus_core::NoticeKind;

use self::docstring::Docstring;
use super::function::{Function, Parameter};
use super::syntax::Syntax;
use super::{LanguageSpec, Parsed};

pub(super) const SPEC: LanguageSpec = LanguageSpec {
    extension: "py",
    program: if cfg!(windows) { "python" } else { "python3" },
    environment: &[
        ("PYTHONIOENCODING", "utf-8"),
        ("PYTHONUNBUFFERED", "1"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
    ],
    driver: include_str!("driver.py"),
    grammar: || tree_sitter_python::LANGUAGE.into(),
    functions,
};

fn functions(root: Syntax<'_>, parsed: &mut Parsed) {
    let mut pending = Vec::from_iter(root.children().into_iter().rev().map(|node| (node, true)));
    while let Some((node, is_at_top)) = pending.pop() {
        let node = node.field("definition").unwrap_or(node);
        match docstring(node).filter(|docs| docs.is_tagged) {
            Some(docs) if is_at_top => {
                let function = function(node, docs, parsed);
                parsed.functions.extend(function);
            }
            Some(_) => parsed.problems.push((
                NoticeKind::Skipped,
                node.line(),
                "only a function at the top level of its file can be a tool".to_owned(),
            )),
            None => pending.extend(node.children().into_iter().rev().map(|node| (node, false))),
        }
    }
}

fn docstring(function: Syntax<'_>) -> Option<Docstring> {
    let body = function
        .field("body")
        .filter(|_| function.kind() == "function_definition")?;
    let first = body
        .children()
        .into_iter()
        .find(|node| node.kind() != "comment")?;
    let string = first
        .children()
        .into_iter()
        .chain([first])
        .find(|node| node.kind() == "string")
        .filter(|_| first.text().ends_with(['"', '\'']))?;
    let content = string
        .children()
        .into_iter()
        .find(|node| node.kind() == "string_content")?;
    Some(Docstring::read(content.text()))
}

fn function(definition: Syntax<'_>, mut docs: Docstring, parsed: &mut Parsed) -> Option<Function> {
    let mut function = Function {
        name: definition.field("name")?.text().to_owned(),
        description: docs.description,
        line: definition.line(),
        ..Function::default()
    };
    for node in definition.field("parameters")?.children() {
        let name = node
            .field("name")
            .or_else(|| {
                node.children()
                    .first()
                    .copied()
                    .filter(|_| node.kind() == "typed_parameter")
            })
            .unwrap_or(node);
        function.is_variadic |= name.kind() == "dictionary_splat_pattern";
        if name.kind() != "identifier" {
            continue;
        }
        let mut parameter = Parameter::new(name.text(), node.field("value").map(Syntax::text));
        parameter.description = docs.parameters.remove(name.text()).unwrap_or_default();
        if let Some(written) = node.field("type").map(Syntax::text) {
            match annotation::schema(written) {
                Some(schema) => parameter.schema = schema,
                None => {
                    parsed.unknown_type(node.line(), name.text(), written, annotation::KNOWN_TYPES)
                }
            }
        }
        function.parameters.push(parameter);
    }
    Some(function)
}
