//! From the text of an access file to what it says. A variable may name a file, so this can block.

use std::collections::HashMap;
use std::path::Path;

use toml_edit::Document;
use toolnexus_core::{Notice, name};
use toolnexus_io::secrets::Secrets;
use toolnexus_io::variables::Variables;
use toolnexus_io::{document, http};

use super::table::{Field, Lines};
use super::{AccessFile, CallerEntry, FORMAT_VERSION, JWT_PREFIX};
use crate::jwt::{ALGORITHMS, JwtSettings, is_secure};
use crate::role::{Limits, Pattern, Role};
use crate::token::TokenHash;

const MAX_NAME: usize = 300;
/// Each pattern is tried on each tool of each list.
const MAX_PATTERNS: usize = 10_000;
const MAX_MISTAKES: usize = 100;

struct Parser<'a> {
    lines: &'a Lines<'a>,
    variables: Variables,
    patterns: usize,
    file: AccessFile,
}

pub(crate) fn parse(text: &str, path: &Path) -> Result<AccessFile, Notice> {
    let lines = Lines::new(path, text);
    let document = Document::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        let odd_space = document::odd_space(text, error.span());
        match odd_space.as_deref().unwrap_or(error.message()) {
            message if message.contains("unquoted key") => lines.problem(
                line,
                r#"a name with a colon, a space or an @ needs quotes, as in [callers."jwt:ada"]"#,
            ),
            message => lines.problem(line, message),
        }
    })?;
    let root = Field::root(document.as_item(), &lines);
    check_version(root)?;
    let [_, jwt, callers, roles] = root.fields(["version", "jwt", "callers", "roles"])?;

    let mut parser = Parser {
        lines: &lines,
        variables: Variables {
            folder: path.parent().unwrap_or(path).to_owned(),
            ..Variables::default()
        },
        patterns: 0,
        file: AccessFile::default(),
    };
    parser.file.jwt = jwt.map(|jwt| parser.jwt(jwt)).transpose()?;
    for role in roles.map(Field::entries).transpose()?.into_iter().flatten() {
        let role = parser.role(role)?;
        parser.file.roles.insert(role.name.clone(), role);
    }
    let mut owners = HashMap::new();
    let callers = callers.map(Field::entries).transpose()?;
    for caller in callers.into_iter().flatten() {
        let entry = parser.caller(caller)?;
        if let Some(other) = entry.token.and_then(|it| owners.insert(it, caller.key)) {
            return Err(caller.problem(format!("`{}` has the token of `{other}`", caller.key)));
        }
        parser.file.callers.insert(caller.key.to_owned(), entry);
    }
    Ok(parser.file)
}

/// It comes first, since a later version may have keys that this one would call unknown. It is also
/// what tells a file that an editor has only just emptied from one that has no callers.
fn check_version(root: Field<'_>) -> Result<(), Notice> {
    let mut fields = root.entries()?;
    match fields.find(|field| field.key.eq_ignore_ascii_case("version")) {
        None => Err(root.problem(format!("it must begin with `version = {FORMAT_VERSION}`"))),
        Some(field) => match field.number()? {
            FORMAT_VERSION => Ok(()),
            other => Err(field.problem(format!("version {other} needs a newer toolnexus"))),
        },
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_valid = !name.is_empty() && name.trim() == name && !name.contains(char::is_control);
    match is_valid && name.len() <= MAX_NAME {
        true => Ok(()),
        false => Err(format!(
            "a name must have 1 to {MAX_NAME} bytes, no control character and no space at its ends"
        )),
    }
}

pub(super) fn unknown_role(role: &str, file: &AccessFile) -> String {
    let mut known = Vec::from_iter(file.roles.keys().map(String::as_str));
    known.sort_unstable();
    let advice = name::did_you_mean(role, known)
        .unwrap_or_else(|| format!("Define it under [roles.{role}]."));
    format!("there is no role `{role}`. {advice}")
}

impl Parser<'_> {
    fn role(&mut self, role: Field<'_>) -> Result<Role, Notice> {
        check_name(role.key).map_err(|problem| role.problem(problem))?;
        let [tools, read_only, per_minute, in_flight] =
            role.fields(["tools", "read_only", "calls_per_minute", "calls_in_flight"])?;
        let tools = tools.map(Field::texts).transpose()?.unwrap_or_default();
        self.patterns += tools.len();
        if self.patterns > MAX_PATTERNS {
            let limit = format!("the roles have over {MAX_PATTERNS} `tools`, which is the limit");
            return Err(role.problem(limit));
        }
        let patterns = tools.iter().map(|(text, line)| {
            Pattern::parse(text, *line).map_err(|problem| self.lines.problem(*line, problem))
        });
        let patterns: Vec<Pattern> = patterns.collect::<Result<_, _>>()?;
        if patterns.iter().all(Pattern::is_exclusion) {
            let name = role.key;
            let message = format!(r#"the role `{name}` allows nothing; in `tools`, "*" is all"#);
            self.file.warnings.push(role.problem(message));
        }
        Ok(Role {
            name: role.key.to_owned(),
            patterns,
            is_read_only: read_only.map(Field::flag).transpose()?.unwrap_or_default(),
            limits: Limits {
                per_minute: per_minute.map(Field::number).transpose()?,
                in_flight: in_flight.map(Field::number).transpose()?,
            },
        })
    }

    fn caller(&mut self, caller: Field<'_>) -> Result<CallerEntry, Notice> {
        check_name(caller.key).map_err(|problem| caller.problem(problem))?;
        let [token, roles, variables] = caller.fields(["token_sha256", "roles", "variables"])?;
        let mut entry = CallerEntry::default();
        match token {
            Some(token) if caller.key.contains(':') => {
                return Err(token.problem("the name of a caller with a token cannot have a colon"));
            }
            Some(token) => {
                let expected = "`token_sha256` must be the token's SHA-256, as 64 hex digits";
                let hash = TokenHash::from_hex(token.text()?.trim());
                entry.token = Some(hash.ok_or_else(|| token.problem(expected))?);
            }
            None if self.file.jwt.is_some() && !caller.key.contains(':') => {
                let name = caller.key;
                self.file.warnings.push(caller.problem(format!(
                    r#"`{name}` has no token; make one, or for the subject of a JWT write [callers."{JWT_PREFIX}{name}"]"#
                )));
            }
            None => {}
        }
        if let Some(roles) = roles.map(Field::texts).transpose()? {
            for (role, line) in &roles {
                if !self.file.roles.contains_key(role) && self.has_room_for_mistake() {
                    let mistake = self.lines.problem(*line, unknown_role(role, &self.file));
                    self.file.mistakes.push(mistake);
                }
            }
            entry.roles = Some(roles.into_iter().map(|(role, _)| role).collect());
        }
        let variables = variables.map(Field::entries).transpose()?;
        for variable in variables.into_iter().flatten() {
            match self.expand(variable, &variable.text()?) {
                Ok(value) => drop(entry.variables.insert(variable.key.to_owned(), value)),
                Err(mistake) if self.has_room_for_mistake() => self.file.mistakes.push(mistake),
                Err(_) => {}
            }
        }
        Ok(entry)
    }

    fn jwt(&mut self, jwt: Field<'_>) -> Result<JwtSettings, Notice> {
        let [issuer, audience, roles_claim, algorithms, scopes, resource] = jwt.fields([
            "issuer",
            "audience",
            "roles_claim",
            "algorithms",
            "scopes",
            "resource",
        ])?;
        let issuer_field = issuer.ok_or_else(|| jwt.problem("[jwt] needs an `issuer`"))?;
        let issuer = self.expand(issuer_field, issuer_field.text()?.trim())?;
        if !http::parse_url(&issuer).is_some_and(|url| is_secure(&url)) {
            return Err(issuer_field.problem("`issuer` must be an https URL, or one on loopback"));
        }
        let audiences = self.words(audience)?;
        if audiences.is_empty() {
            return Err(jwt.problem("[jwt] needs an `audience`, such as this server's URL"));
        }
        let is_url = |text: &&String| http::parse_url(text).is_some();
        let named = self.words(resource)?;
        if let Some(resource) = resource.filter(|_| named.iter().find(is_url).is_none()) {
            return Err(resource.problem("`resource` must be the URL that clients use"));
        }
        let resource = named.iter().chain(&audiences).find(is_url).cloned();
        self.file.warnings.extend(resource.is_none().then(|| {
            jwt.problem(
                "clients cannot sign in by themselves until `resource` is this server's URL",
            )
        }));
        let roles_claim = roles_claim.map(Field::text).transpose()?;
        Ok(JwtSettings {
            issuer,
            audiences,
            resource,
            roles_claim: roles_claim.unwrap_or_else(|| "roles".to_owned()),
            scopes: self.words(scopes)?,
            algorithms: match algorithms {
                Some(field) => self.algorithms(field)?,
                None => ALGORITHMS.to_vec(),
            },
        })
    }

    fn algorithms(&self, field: Field<'_>) -> Result<Vec<jsonwebtoken::Algorithm>, Notice> {
        let find = |name: &String| {
            let mut all = ALGORITHMS.into_iter();
            all.find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
        };
        let found: Option<Vec<_>> = self.words(Some(field))?.iter().map(find).collect();
        found
            .filter(|found| !found.is_empty())
            .ok_or_else(|| field.problem(format!("`algorithms` must be some of {ALGORITHMS:?}")))
    }

    /// The items of a list, expanded. One item may hold several, with spaces between them.
    fn words(&self, field: Option<Field<'_>>) -> Result<Vec<String>, Notice> {
        let mut words = Vec::new();
        if let Some(field) = field {
            for (text, _) in field.texts()? {
                let expanded = self.expand(field, &text)?;
                words.extend(expanded.split_whitespace().map(str::to_owned));
            }
        }
        Ok(words)
    }

    fn expand(&self, field: Field<'_>, text: &str) -> Result<String, Notice> {
        let expanded = self.variables.expand(text, &mut Secrets::default());
        expanded.map_err(|problem| field.problem(format!("in `{}`, {problem}", field.key)))
    }

    fn has_room_for_mistake(&self) -> bool {
        self.file.mistakes.len() < MAX_MISTAKES
    }
}
