//! Reads how a document wants a parameter or a form field to be serialized.

use serde_json::Value;
use toolnexus_io::fields::Problem;

use crate::request::{Field, Style};

/// Reads the style of a parameter or a form field. `usual` is the default for its location. Another
/// style is allowed only if it agrees with `usual` on whether it writes `name=value` pairs.
pub(super) fn read_style(name: &str, rules: &Value, usual: Style) -> Result<Field, Problem> {
    let style = match rules["style"].as_str() {
        Some(style) => Style::parse(style)
            .filter(|style| style.has_pairs() == usual.has_pairs())
            .ok_or_else(|| format!("`{name}` cannot have the style `{style}` there"))?,
        None => usual,
    };
    let mut field = Field::new(name, style);
    field.explode = rules["explode"].as_bool().unwrap_or(field.explode);
    field.allow_reserved = rules["allowReserved"] == true;
    Ok(field)
}
