//! Resource URIs: marking one with its source, and matching one against a template.

use toolnexus_core::SourceId;

const MARK: &str = "#toolnexus-source=";

/// Returns another URI for a resource whose own belongs to another source. It keeps the scheme,
/// which clients go by, and works for a template too.
pub(in crate::toolkit) fn marked(uri: &str, source: &SourceId) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
    match source.as_str().bytes().all(is_plain) {
        true => format!("{uri}{MARK}{source}"),
        false => format!(
            "{uri}{MARK}{}",
            String::from_iter(source.as_str().bytes().map(|byte| format!("{byte:02x}")))
        ),
    }
}

/// Returns the source's own URI, if `uri` is [`marked`] for it.
pub(super) fn unmarked<'a>(uri: &'a str, source: &SourceId) -> Option<&'a str> {
    uri.contains(MARK)
        .then(|| uri.strip_suffix(&marked("", source)))?
}

/// A template without the names of its variables, which make no difference to its URIs.
pub(super) fn shape(template: &str) -> String {
    literals(template).join("{}")
}

/// The text of an RFC 6570 template around its expressions.
fn literals(template: &str) -> Vec<&str> {
    let mut parts = template.split('{');
    let first = parts.next();
    let later = parts.map(|part| part.split_once('}').map_or("", |(_, after)| after));
    first.into_iter().chain(later).collect()
}

/// Returns how well `uri` fits a template, if it does. A greater value is a better fit.
///
/// A variable cannot hold a slash unless its expression allows that. Some servers take one
/// regardless, so such a URI still fits, though worse than any that keeps the rule.
pub(super) fn fit(template: &str, uri: &str) -> Option<(bool, usize)> {
    let literals = literals(template);
    let (first, rest) = literals.split_first()?;
    let mut left = uri.strip_prefix(first)?;
    match rest.split_last() {
        Some((last, middle)) => {
            left = left.strip_suffix(last)?;
            for literal in middle {
                left = left.split_once(literal)?.1;
            }
        }
        None => left.is_empty().then_some(())?,
    }
    let fixed = literals.concat();
    let allows_slashes = ["{+", "{#", "{/", "*}"]
        .iter()
        .any(|it| template.contains(it));
    let keeps_rule = allows_slashes || fixed.matches('/').count() == uri.matches('/').count();
    Some((keeps_rule, fixed.len()))
}
