/// Something that a search can find and that is no tool, such as a skill.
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
    /// An entry that the tool called `tool` opens.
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

    /// The name that the tool takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the entry is for.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The name of the tool that opens it.
    pub fn tool(&self) -> &str {
        &self.tool
    }
}
