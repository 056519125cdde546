//! Repairs arguments that a model has quoted, such as `"[1, 2]"` for `[1, 2]`, or `"3"` for `3`.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

/// How many layers of JSON inside a string inside JSON are unwrapped.
const MAX_LAYERS: usize = 4;

/// A JSON pointer into the arguments, and the value to put there.
type Repair = (String, Value);

/// Parses the strings that the schema rejects. Returns whether the arguments are valid now.
pub(super) fn parse_quoted_json(validator: &Validator, args: &mut Value) -> bool {
    for _ in 0..MAX_LAYERS {
        let errors = validator.iter_errors(args);
        let repairs: Vec<Repair> = errors.filter_map(|e| repairs_for(&e)).flatten().collect();
        if repairs.is_empty() {
            return false;
        }
        for (pointer, parsed) in repairs {
            if let Some(quoted) = args.pointer_mut(&pointer) {
                *quoted = parsed;
            }
        }
        if validator.is_valid(args) {
            return true;
        }
    }
    false
}

fn repairs_for(error: &ValidationError<'_>) -> Option<Vec<Repair>> {
    match error.kind() {
        Kind::Type { .. } | Kind::Enum { .. } | Kind::Constant { .. } => {
            let parsed: Value = serde_json::from_str(error.instance().as_str()?).ok()?;
            (!parsed.is_string()).then(|| vec![(error.instance_path().to_string(), parsed)])
        }
        // Take the repairs of one branch only, since a mix from several might satisfy none.
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            context.iter().find_map(|branch| {
                let repairs: Option<Vec<_>> = branch.iter().map(repairs_for).collect();
                repairs.map(|repairs| repairs.concat())
            })
        }
        _ => None,
    }
}
