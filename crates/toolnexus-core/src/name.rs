//! Tool names that every provider accepts: `[A-Za-z_][A-Za-z0-9_-]{0,63}`.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;

use fnv::FnvHasher;

const MAX_LEN: usize = 64;
/// An underscore and eight hex digits.
const HASH_LEN: usize = 9;

/// Returns whether `name` can be shown to a model unchanged.
pub fn is_valid(name: &str) -> bool {
    name.len() <= MAX_LEN && name.starts_with(may_start) && name.chars().all(may_follow)
}

/// Replaces each character that a name cannot have with `_`, and puts `_` before a name that cannot
/// start as it does. It does not shorten the name.
pub fn sanitize(name: &str) -> String {
    let replace = |c| if may_follow(c) { c } else { '_' };
    let name: String = name.chars().map(replace).collect();
    match name.starts_with(may_start) {
        true => name,
        false => format!("_{name}"),
    }
}

/// Returns a valid name for each of one source's names, in the same order. Names that differ stay
/// different.
///
/// A name ends in a hash of the original if it is too long, if it loses characters outside ASCII,
/// or if it would collapse into another. A name that is valid already never changes.
///
/// ```
/// use toolnexus_core::name::expose;
///
/// assert_eq!(expose(&["git.log", "1up"]), ["git_log", "_1up"]);
///
/// let names = expose(&["repo.list", "repo_list"]);
/// assert!(names[0].starts_with("repo_list_"));
/// assert_eq!(names[1], "repo_list");
/// ```
pub fn expose(names: &[impl AsRef<str>]) -> Vec<String> {
    let mut distinct: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    distinct.sort_unstable();
    distinct.dedup();

    let mut claims: HashMap<String, usize> = HashMap::new();
    for name in &distinct {
        *claims.entry(sanitize(name)).or_default() += 1;
    }
    let mut taken: HashSet<String> = claims.keys().cloned().collect();
    let mut exposed: HashMap<&str, String> = HashMap::new();
    for name in distinct {
        let plain = sanitize(name);
        let plain_will_do = name.is_ascii() && plain.len() <= MAX_LEN && claims[&plain] == 1;
        let chosen = if is_valid(name) || plain_will_do {
            plain
        } else {
            let mut candidates = (0..).map(|attempt| hashed(&plain, name, attempt, MAX_LEN));
            candidates
                .find(|c| taken.insert(c.clone()))
                .unwrap_or(plain.clone())
        };
        exposed.insert(name, chosen);
    }
    names
        .iter()
        .map(|name| exposed[name.as_ref()].clone())
        .collect()
}

/// Shortens a name to `max_len` bytes. A name that is cut ends in a stable hash of the original.
pub fn shorten(name: &str, max_len: usize) -> String {
    match name.len() <= max_len {
        true => name.to_owned(),
        false => hashed(name, name, 0, max_len),
    }
}

/// Returns a "Did you mean …?" sentence with up to three of the `known` names, or `None` if none is
/// close to `wrong`.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let wrong: String = wrong
        .chars()
        .take(4 * MAX_LEN)
        .collect::<String>()
        .to_lowercase();
    let without_prefix = format!("_{wrong}");
    let similarity = |name: &str| match name.to_lowercase() {
        name if name.ends_with(&without_prefix) => 0.9,
        name if wrong.len() > 2 && name.contains(&wrong) && name != wrong => {
            strsim::normalized_damerau_levenshtein(&wrong, &name).max(0.6)
        }
        name => strsim::normalized_damerau_levenshtein(&wrong, &name),
    };
    let mut near: Vec<(f64, &str)> = known
        .into_iter()
        .map(|name| (similarity(name), name))
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let cutoff = (near.first()?.0 - 0.15).max(0.6);
    let near = near
        .iter()
        .take(3)
        .filter(|(similarity, _)| *similarity >= cutoff);
    let near: Vec<String> = near.map(|(_, name)| format!("`{name}`")).collect();
    (!near.is_empty()).then(|| format!("Did you mean {}?", near.join(" or ")))
}

fn may_start(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

fn may_follow(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Appends a hash of `original` to `plain`, within `max_len`. Users write these names into configs,
/// so the hash must never change.
fn hashed(plain: &str, original: &str, attempt: u32, max_len: usize) -> String {
    let mut hasher = FnvHasher::default();
    hasher.write(original.as_bytes());
    hasher.write(&attempt.to_le_bytes());
    let hash = hasher.finish();
    let stem: String = plain
        .chars()
        .take(max_len.saturating_sub(HASH_LEN))
        .collect();
    format!("{stem}_{:08x}", (hash >> 32) as u32 ^ hash as u32)
}
