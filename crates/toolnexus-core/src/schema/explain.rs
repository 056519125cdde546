//! Turns validation errors into text from which a model can correct its call.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use crate::error::shorten;

const MAX_PROBLEMS: usize = 8;

pub(super) fn problems<'a>(
    schema: &Value,
    errors: impl Iterator<Item = ValidationError<'a>>,
) -> String {
    let problems = errors.take(MAX_PROBLEMS).map(|e| problem(schema, &e));
    problems.collect::<Vec<_>>().join("; ")
}

fn problem(schema: &Value, error: &ValidationError<'_>) -> String {
    let path = error.instance_path().as_str();
    let text = match error.kind() {
        Kind::Required { property } => {
            let name = property.as_str().unwrap_or_default();
            let expected = expected_type(schema, error, name).unwrap_or("a value".to_owned());
            return format!("{path}/{name}: is required, expected {expected}");
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let firsts = context.iter().filter_map(|branch| branch.first());
            let reasons: Vec<_> = firsts
                .take(MAX_PROBLEMS)
                .map(|e| problem(schema, e))
                .collect();
            let reasons = reasons.join(", or ");
            format!(
                "fits none of the allowed forms ({})",
                shorten(&reasons, 600)
            )
        }
        Kind::Enum { options } => {
            let options = options.to_string();
            format!("{} is not one of {}", shown(error), shorten(&options, 600))
        }
        _ => shorten(&error.masked_with(shown(error)).to_string(), 600).into_owned(),
    };
    match path {
        "" => text,
        _ => format!("{path}: {text}"),
    }
}

fn shown(error: &ValidationError<'_>) -> String {
    shorten(&error.instance().to_string(), 60).into_owned()
}

/// Returns the `type` of the missing property `name`, from the schema whose `required` failed.
fn expected_type(schema: &Value, error: &ValidationError<'_>, name: &str) -> Option<String> {
    let object = error.schema_path().as_str().strip_suffix("/required")?;
    match &schema.pointer(object)?["properties"][name]["type"] {
        Value::String(one) => Some(one.clone()),
        Value::Array(several) => {
            let several: Vec<_> = several.iter().filter_map(Value::as_str).collect();
            Some(several.join(" or "))
        }
        _ => None,
    }
}
