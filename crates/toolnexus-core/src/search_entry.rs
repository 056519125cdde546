/// Something other than a tool that a search can find, such as a skill.
///
/// A model opens it by giving its name to one of the source's tools. A search shows the entry only
/// while that tool is not switched off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchEntry {
    name: String,
    description: String,
    tool: String,
}

impl SearchEntry {
    /// Creates an entry that a model opens by passing `name` to the tool called `tool`.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        tool: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            tool: tool.into(),
        }
    }

    /// Returns the name that the tool takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the entry is for.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Returns the name of the tool that opens the entry.
    pub fn tool(&self) -> &str {
        &self.tool
    }
}
