//! Turns doc comments into the descriptions of a tool and its arguments.

use syn::{Attribute, Expr, ExprLit, Lit};

/// Sections that are written for Rust callers, and are of no use to a model.
const OMITTED_SECTIONS: [&str; 4] = ["example", "examples", "panics", "safety"];

#[derive(Default)]
pub(crate) struct Docs {
    pub(crate) description: String,
    /// The name and the description of each list item under `# Arguments`.
    pub(crate) arguments: Vec<(String, String)>,
}

impl Docs {
    pub(crate) fn read(attributes: &[Attribute]) -> Self {
        let text = Vec::from_iter(attributes.iter().filter_map(doc)).join("\n");
        let (mut docs, mut section, mut in_code) = (Self::default(), String::new(), false);
        for line in text.lines() {
            in_code ^= line.trim().starts_with("```");
            let heading = line.trim().strip_prefix("# ").filter(|_| !in_code);
            section = heading.map_or(section, str::to_lowercase);
            let in_arguments = ["arguments", "parameters"].contains(&&*section);
            if in_arguments && heading.is_some() || OMITTED_SECTIONS.contains(&&*section) {
                continue;
            }
            match (parse_argument_item(line), docs.arguments.last_mut()) {
                (Some(argument), _) if in_arguments => docs.arguments.push(argument),
                (None, Some((_, text))) if in_arguments && line.starts_with("  ") => {
                    *text = format!("{text} {}", line.trim())
                }
                _ => docs.description += &format!("{}\n", line.strip_prefix(' ').unwrap_or(line)),
            }
        }
        docs.description = docs.description.trim().to_owned();
        docs
    }
}

fn doc(attribute: &Attribute) -> Option<String> {
    match &attribute
        .meta
        .require_name_value()
        .ok()
        .filter(|pair| pair.path.is_ident("doc"))?
        .value
    {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        _ => None,
    }
}

/// Parses a list item of the form ``* `name` - text``.
fn parse_argument_item(line: &str) -> Option<(String, String)> {
    let rest = line
        .trim()
        .strip_prefix(['*', '-'])?
        .trim_start_matches([' ', '`']);
    let (name, text) = rest.split_once(['`', ':', ' '])?;
    Some((
        name.to_owned(),
        text.trim_start_matches([' ', ':', '-', '–', '—'])
            .to_owned(),
    ))
}
