//! Changes JSON as a tree. Few changes of its bytes would get past the parser.

use fastrand::Rng;
use serde_json::{Value, json};

/// Returns `None` for an input whose bytes are to be changed instead.
pub(crate) fn json(input: &[u8], words: &[&str], seed: u32) -> Option<Vec<u8>> {
    let mut rng = Rng::with_seed(seed.into());
    if rng.u8(..4) == 0 || !matches!(input.first(), Some(b'{' | b'[')) {
        return None;
    }
    let mut root: Value = serde_json::from_slice(input).ok()?;
    let mut pointers = Vec::new();
    collect_pointers(&root, String::new(), &mut pointers);
    let (word, other) = (*rng.choice(words)?, rng.choice(&pointers)?);
    let new = match rng.u8(..10) {
        0..3 => root.pointer(other)?.clone(),
        3..5 => word.into(),
        5 => json!({"$ref": format!("#{other}")}),
        6 => json!({*rng.choice(words)?: root.pointer(other)?}),
        7 => json!([root.pointer(other)?]),
        _ => {
            let mut plain = json!([null, true, false, 0, 1, -1, 0.5, u64::MAX, "", [], {}]);
            rng.choice(plain.as_array_mut()?)?.take()
        }
    };
    match (root.pointer_mut(rng.choice(&pointers)?)?, rng.u8(..4)) {
        (Value::Object(fields), 0) => {
            let key = rng.choice(fields.keys())?.clone();
            fields.shift_remove(&key);
        }
        (Value::Object(fields), 1 | 2) => drop(fields.insert(word.to_owned(), new)),
        (Value::Array(items), 0) => drop(items.remove(rng.choice(0..items.len())?)),
        (Value::Array(items), 1 | 2) => items.insert(rng.usize(..=items.len()), new),
        (Value::String(text), 0) => text.push_str(word),
        (old, _) => *old = new,
    }
    serde_json::to_vec(&root).ok()
}

fn collect_pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        let key = key.replace('~', "~0").replace('/', "~1");
        collect_pointers(inner, format!("{pointer}/{key}"), all);
    }
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        collect_pointers(inner, format!("{pointer}/{index}"), all);
    }
    all.push(pointer);
}
