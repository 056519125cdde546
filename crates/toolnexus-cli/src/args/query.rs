//! The commands that need only a toolkit, and so can be sent to a shared gateway.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use toolnexus::llm::Style;

use super::HELP;
use crate::arguments::Given;

#[derive(Debug, Subcommand, Serialize, Deserialize)]
pub(crate) enum Query {
    /// List the loaded tools, or switch tools on and off
    #[command(help_template = HELP, before_help = "toolnexus tools mcp:memory")]
    Tools {
        #[command(subcommand)]
        action: Option<ToolsAction>,
        /// Only the tools of this source, such as `mcp:github`, or of this kind, such as `mcp`
        source: Option<String>,
        /// A table, MCP tool objects, or what a provider takes
        #[arg(long, default_value = "table", value_parser = formats())]
        format: String,
    },
    /// Find tools and skills from a few words
    #[command(help_template = HELP, before_help = "toolnexus search create an issue")]
    Search {
        /// What you want to do
        #[arg(required = true)]
        query: Vec<String>,
        /// The most matches to give
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
        /// Print the tools as MCP tool objects, best first
        #[arg(long)]
        json: bool,
    },
    /// Show what a tool does and takes, with an example call
    #[command(help_template = HELP, before_help = "toolnexus describe git_git_log")]
    Describe {
        /// The tool, as `tools` lists it
        name: String,
        /// Print the MCP tool object
        #[arg(long)]
        json: bool,
    },
    /// Call one tool
    #[command(help_template = HELP, before_help = "toolnexus call git_git_log repo_path=. max_count=5")]
    Call {
        /// The tool, as `tools` lists it
        name: String,
        /// Each argument as key=value or key=@FILE, or one JSON object, or `-` to read one from stdin
        arguments: Vec<String>,
        #[arg(skip)]
        given: Given,
        #[command(flatten)]
        form: Form,
    },
    /// List the resources of the servers and skills, or read one
    #[command(help_template = HELP, before_help = "toolnexus resources file:///notes/plan.md")]
    Resources {
        /// The resource to read
        uri: Option<String>,
        #[command(flatten)]
        form: Form,
    },
    /// List the prompts of the servers and skills, or fill one in
    #[command(help_template = HELP, before_help = "toolnexus prompts github_review number=12")]
    Prompts {
        /// The prompt to fill in
        name: Option<String>,
        /// Each argument as key=value or key=@FILE
        arguments: Vec<String>,
        #[arg(skip)]
        given: Given,
        #[command(flatten)]
        form: Form,
    },
    /// Show how each source is doing, or all that is known of one
    #[command(help_template = HELP, before_help = "toolnexus status github")]
    Status {
        /// A server's name, or an id such as `mcp:github` or `skills`
        source: Option<String>,
        /// Ask the gateway that is serving at this URL, with the bearer token in TOOLNEXUS_TOKEN
        #[arg(long, value_name = "URL")]
        url: Option<String>,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
}

/// How content is given out.
#[derive(Debug, Args, Serialize, Deserialize)]
pub(crate) struct Form {
    /// Print all of it, as the JSON of MCP
    #[arg(long)]
    pub(crate) json: bool,
    /// Save each image, sound and file in this folder, and print its path
    #[arg(long, value_name = "DIR")]
    pub(crate) save: Option<PathBuf>,
}

#[derive(Debug, Subcommand, Serialize, Deserialize)]
pub(crate) enum ToolsAction {
    /// Show every tool's state, scope, reason and estimated tokens
    #[command(help_template = HELP, before_help = "toolnexus tools states --preset discover")]
    States,
    /// Switch an id on
    #[command(help_template = HELP, before_help = "toolnexus tools enable mcp:github")]
    Enable(Switch),
    /// Switch an id off
    #[command(help_template = HELP, before_help = "toolnexus tools disable bash global")]
    Disable(Switch),
    /// Leave an id to the weaker scopes
    #[command(help_template = HELP, before_help = "toolnexus tools reset mcp:github")]
    Reset(Switch),
}

#[derive(Debug, Args, Serialize, Deserialize)]
pub(crate) struct Switch {
    /// A tool's name, a source such as `mcp:github`, or a kind such as `mcp`
    pub(crate) id: String,
    /// Where to keep it. `session` is the file that TOOLNEXUS_SESSION names
    #[arg(default_value = "project", value_parser = ["global", "project", "session"])]
    pub(crate) scope: String,
}

fn formats() -> PossibleValuesParser {
    let styles = Style::ALL.iter().map(|style| style.as_str());
    PossibleValuesParser::new(["table", "json"].into_iter().chain(styles))
}
