use toolnexus_io::fields::Problem;

/// A URL with `{placeholders}` in its path or its query.
pub(crate) struct UrlTemplate(Vec<UrlPart>);

enum UrlPart {
    Text(String),
    Placeholder(String),
}

impl UrlTemplate {
    /// `expand` gets each run of text between the placeholders. Braces that belong to a variable,
    /// as in `${HOST}` or `{env:HOST}`, are text.
    pub(crate) fn parse(
        url: &str,
        mut expand: impl FnMut(&str) -> Result<String, Problem>,
    ) -> Result<Self, Problem> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        for run in url.split_inclusive('}') {
            match run.strip_suffix('}').and_then(|run| run.rsplit_once('{')) {
                Some((before, name)) if !before.ends_with('$') && !name.contains(':') => {
                    parts.push(UrlPart::Text(expand(
                        &(std::mem::take(&mut text) + before),
                    )?));
                    parts.push(UrlPart::Placeholder(name.to_owned()));
                }
                _ => text += run,
            }
        }
        parts.push(UrlPart::Text(expand(&text)?));
        let template = Self(parts);
        let is_past_host = template
            .texts()
            .next()
            .and_then(|start| start.split_once("://"))
            .is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?']));
        if let Some(name) = template.placeholders().next().filter(|_| !is_past_host) {
            return Err(format!(
                "`{{{name}}}` could change the host; a placeholder belongs after a `/` or a `?`"
            ));
        }
        Ok(template)
    }

    /// Returns the URL with its placeholders removed.
    pub(crate) fn without_placeholders(&self) -> String {
        self.texts().collect()
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            UrlPart::Text(text) => Some(&**text),
            UrlPart::Placeholder(_) => None,
        })
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            UrlPart::Placeholder(name) => Some(&**name),
            UrlPart::Text(_) => None,
        })
    }

    /// Fills in the placeholders. The values must be percent-encoded already.
    pub(super) fn fill(&self, values: &[(&str, String)]) -> Result<String, Problem> {
        let (mut url, mut in_path) = (String::new(), Vec::new());
        for part in &self.0 {
            url += match part {
                UrlPart::Text(text) => text,
                UrlPart::Placeholder(name) => {
                    in_path.extend(
                        (!url.contains(['?', '#']))
                            .then(|| (name, url.rfind('/').map_or(0, |slash| slash + 1))),
                    );
                    let value = values.iter().find(|(known, _)| known == name);
                    &value.ok_or_else(|| format!("`{name}` is missing"))?.1
                }
            };
        }
        for (name, start) in in_path {
            let segment = url[start..]
                .split(['/', '?', '#'])
                .next()
                .unwrap_or_default();
            // Some proxies decode an encoded slash before they resolve `..`, so look for `..`
            // between those too.
            let climbs = segment
                .replace("%5C", "%2F")
                .split("%2F")
                .any(|step| step == "..");
            if climbs || matches!(segment, "" | ".") {
                return Err(format!(
                    "`{name}` is a part of the path, so it cannot be empty, be `.` or climb with `..`"
                ));
            }
        }
        Ok(url)
    }
}
