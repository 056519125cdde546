use toolnexus_core::{Notice, NoticeKind, ToolSource};

use super::Kind;
use crate::toolkit::Member;

/// The sources that the wiring makes, none of which has started.
#[derive(Default)]
pub(crate) struct Wired {
    pub(crate) members: Vec<Member>,
    pub(crate) notices: Vec<Notice>,
    /// The keys of the MCP configs that are about other sources.
    #[cfg(any(
        feature = "a2a",
        feature = "builtins",
        feature = "http",
        feature = "mcp"
    ))]
    pub(super) sections: Vec<toolnexus_io::section::Section>,
}

impl Wired {
    /// The first source of an id wins. See [`Member::version`].
    pub(crate) fn add(
        &mut self,
        source: impl ToolSource + 'static,
        kind: Kind,
        version: Option<String>,
    ) {
        if self
            .members
            .iter()
            .any(|member| member.source.id() == source.id())
        {
            let message = format!("an earlier source is called `{}` too", source.id());
            return self
                .notices
                .push(Notice::new(NoticeKind::Shadowed, message));
        }
        let mut member = Member::new(source, kind);
        member.version = version;
        self.members.push(member);
    }

    /// Reads each named entry under `key`, in every config.
    #[cfg(any(feature = "a2a", feature = "http"))]
    pub(super) fn entries<T>(
        &mut self,
        key: &str,
        read: impl Fn(
            &str,
            &serde_json::Value,
            &std::sync::Arc<toolnexus_io::variables::Variables>,
        ) -> T,
    ) -> Vec<T> {
        let mut all = Vec::new();
        for section in self.sections.iter().filter(|section| section.key == key) {
            match section.entries() {
                Ok(entries) => {
                    all.extend(entries.map(|(name, entry)| read(name, entry, &section.variables)))
                }
                Err(problem) => self.notices.push(Notice::new(NoticeKind::Skipped, problem)),
            }
        }
        all
    }
}
