//! Bounds the time of a check, and tells which checks are too long for the runtime's thread.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jsonschema::paths::Location;
use jsonschema::{Keyword, PatternOptions, ValidationError, ValidationOptions, Validator};
use serde_json::{Map, Value, json};

pub(super) const MAX_TIME: Duration = Duration::from_secs(5);

/// The most values in a schema that is compiled on the runtime's thread.
const MAX_QUICK_COMPILE: usize = 200;
/// The validator visits each pair of a subschema and a value about once. This many pairs take
/// under a millisecond.
const MAX_QUICK_PAIRS: usize = 50_000;
/// A text counts as one value for each this many bytes.
const BYTES_PER_VALUE: usize = 256;
/// The most steps back that one match of a pattern may take.
const MAX_BACKTRACKS: usize = 100_000;

thread_local! {
    /// The validator gives a custom keyword no state of the call, so the deadline is kept here.
    static CURRENT: Cell<Option<Deadline>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(super) struct Deadline(Instant);

impl Deadline {
    pub(super) fn start() -> Self {
        Self(Instant::now() + MAX_TIME)
    }

    pub(super) fn has_passed(self) -> bool {
        Instant::now() > self.0
    }

    /// Runs a check whose patterns stop matching at this deadline. A result that came later may be
    /// wrong for that reason, and is `None`.
    pub(super) fn limit<T>(self, check: impl FnOnce() -> T) -> Option<T> {
        CURRENT.set(Some(self));
        let result = (!self.has_passed()).then(check);
        CURRENT.set(None);
        result.filter(|_| !self.has_passed())
    }
}

/// How much work a schema can cause.
#[derive(Debug)]
pub(super) struct Weight {
    values: usize,
    has_patterns: bool,
    /// Whether the time of a check can grow faster than the size of the arguments.
    is_superlinear: bool,
}

impl Weight {
    pub(super) fn of(schema: &Value) -> Self {
        let mut weight = Self {
            values: 0,
            has_patterns: false,
            is_superlinear: false,
        };
        let mut left = vec![schema];
        while let Some(value) = left.pop() {
            weight.values += 1;
            left.extend(value.as_array().into_iter().flatten());
            for (key, inner) in value.as_object().into_iter().flatten() {
                let pattern = inner.as_str().filter(|_| key == "pattern");
                weight.has_patterns |= pattern.is_some();
                weight.is_superlinear |= pattern.is_some_and(may_backtrack)
                    || key == "patternProperties"
                    || key.starts_with("unevaluated");
                left.push(inner);
            }
        }
        weight
    }

    pub(super) fn is_quick(&self, args: &Value, is_compiled: bool) -> bool {
        let compiles_quickly = self.values <= MAX_QUICK_COMPILE && !self.has_patterns;
        (is_compiled || compiles_quickly)
            && !self.is_superlinear
            && fits(args, &mut (MAX_QUICK_PAIRS / self.values))
    }
}

/// Takes the size of `value` from `left`, and returns whether that was enough.
fn fits(value: &Value, left: &mut usize) -> bool {
    let size = 1 + value.as_str().map_or(0, str::len) / BYTES_PER_VALUE;
    let Some(rest) = left.checked_sub(size) else {
        return false;
    };
    *left = rest;
    match value {
        Value::Array(items) => items.iter().all(|item| fits(item, left)),
        Value::Object(fields) => fields.values().all(|field| fits(field, left)),
        _ => true,
    }
}

/// Whether a pattern has a look-around or a back-reference. Any other matches in linear time.
fn may_backtrack(pattern: &str) -> bool {
    let is_special =
        |escape: &str| escape.starts_with(|c| matches!(c, '1'..='9' | 'k' | 'b' | 'B'));
    pattern
        .split("(?")
        .skip(1)
        .any(|group| !group.starts_with(':'))
        || pattern.split('\\').skip(1).any(is_special)
}

pub(super) fn options() -> ValidationOptions<'static> {
    // `offline` holds even when another crate turns on jsonschema's fetching features.
    // Formats are left to the tool, which often accepts more than the standard does.
    jsonschema::options()
        .offline()
        .should_validate_formats(false)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
}

pub(super) fn compile(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    options()
        .with_keyword("pattern", TimedPattern::compile)
        .build(schema)
}

/// The keyword `pattern`, which fails at once when the deadline of the check has passed.
struct TimedPattern(Validator);

impl TimedPattern {
    fn compile<'a>(
        _: &'a Map<String, Value>,
        pattern: &'a Value,
        _: Location,
    ) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'a>> {
        Ok(Box::new(Self(
            options().build(&json!({"pattern": pattern}))?,
        )))
    }
}

impl<'i> Keyword<'i> for TimedPattern {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.0.validate(instance)
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        !CURRENT.get().is_some_and(Deadline::has_passed) && self.0.is_valid(instance)
    }
}
