//! Reads the values of a TOML table, and says in which line each problem is.

use std::path::Path;

use toml_edit::{Item, TableLike, Value};
use toolnexus_core::Notice;
use toolnexus_io::fields::{is_same, near_miss};

/// A file's name, and where each of its lines ends.
pub(super) struct Lines<'a> {
    path: &'a Path,
    ends: Vec<usize>,
}

/// A key and its value.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) key: &'a str,
    item: &'a Item,
    line: usize,
    lines: &'a Lines<'a>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(path: &'a Path, text: &str) -> Self {
        let ends = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { path, ends }
    }

    pub(super) fn at(&self, offset: usize) -> usize {
        self.ends.partition_point(|&end| end < offset) + 1
    }

    pub(super) fn problem(&self, line: usize, message: impl ToString) -> Notice {
        super::problem(self.path, message, Some(line))
    }
}

impl<'a> Field<'a> {
    pub(super) fn root(item: &'a Item, lines: &'a Lines<'a>) -> Self {
        Self {
            key: "",
            item,
            line: 1,
            lines,
        }
    }

    pub(super) fn problem(&self, message: impl ToString) -> Notice {
        self.lines.problem(self.line, message)
    }

    /// The fields of a table whose keys are names that the user chooses.
    pub(super) fn entries(self) -> Result<impl Iterator<Item = Self>, Notice> {
        let table: &dyn TableLike = self
            .item
            .as_table_like()
            .ok_or_else(|| self.not("a table"))?;
        Ok(table.iter().map(move |(key, item)| {
            let span = table.key(key).and_then(|key| key.span());
            Self {
                key,
                item,
                line: span.map_or(self.line, |span| self.lines.at(span.start)),
                lines: self.lines,
            }
        }))
    }

    /// The fields of a table with these keys, in any letter case. Any other key is refused, because
    /// a restriction that is misspelled would otherwise restrict nothing.
    pub(super) fn fields<const N: usize>(
        self,
        keys: [&str; N],
    ) -> Result<[Option<Self>; N], Notice> {
        let mut found = [None; N];
        for field in self.entries()? {
            let Some(at) = keys.iter().position(|key| is_same(key, field.key)) else {
                let advice = match near_miss(field.key, keys) {
                    Some(key) => format!("did you mean `{key}`?"),
                    None => format!("the keys here are `{}`", keys.join("`, `")),
                };
                return Err(field.problem(format!("`{}` is not known; {advice}", field.key)));
            };
            if found[at].replace(field).is_some() {
                return Err(field.problem(format!("`{}` is given twice", keys[at])));
            }
        }
        Ok(found)
    }

    /// A number is taken as text too.
    pub(super) fn text(self) -> Result<String, Notice> {
        let text = self.item.as_value().and_then(as_text);
        text.ok_or_else(|| self.not("text in quotes"))
    }

    /// A list of texts, or a single one. Each comes with its line.
    pub(super) fn texts(self) -> Result<Vec<(String, usize)>, Notice> {
        let read = |value: &Value| {
            let line = value.span().map(|span| self.lines.at(span.start));
            Some((as_text(value)?, line.unwrap_or(self.line)))
        };
        let texts = match self.item.as_value() {
            Some(Value::Array(values)) => values.iter().map(read).collect(),
            value => value.and_then(read).map(|text| vec![text]),
        };
        texts.ok_or_else(|| self.not("a list of texts"))
    }

    pub(super) fn flag(self) -> Result<bool, Notice> {
        let flag = self
            .text()
            .ok()
            .and_then(|it| it.to_lowercase().parse().ok());
        flag.ok_or_else(|| self.not("true or false"))
    }

    pub(super) fn number(self) -> Result<u32, Notice> {
        let number = self.text().ok().and_then(|it| it.trim().parse().ok());
        number.ok_or_else(|| self.not(&format!("a whole number from 0 to {}", u32::MAX)))
    }

    /// The value is not quoted, since it may be a secret.
    fn not(&self, expected: &str) -> Notice {
        self.problem(format!("`{}` must be {expected}", self.key))
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Boolean(flag) => Some(flag.value().to_string()),
        Value::Float(number) if number.value().fract() == 0.0 => Some(number.value().to_string()),
        _ => None,
    }
}
