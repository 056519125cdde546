//! An OpenAPI document as a source. It goes from `config` to `document`, then through `operation`
//! for each tool, with `schema` for its arguments and `access` for its server and credentials.

mod access;
mod body;
mod config;
mod document;
mod inputs;
mod keywords;
mod operation;
mod schema;
mod source;
mod style;
mod tools;

pub use self::config::OpenApiConfig;
pub use self::source::OpenApiSource;
