//! How a document says that a parameter or a form's field is written.

use serde_json::Value;
use toolnexus_io::fields::Problem;

use crate::request::{Field, Style};

/// The style of a parameter or of a form's field. Like the `usual` one for its place, it must
/// either write name-value pairs or not.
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
