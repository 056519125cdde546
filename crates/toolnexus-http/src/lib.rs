#![doc = include_str!("../README.md")]

mod builder;
mod openapi;
mod request;
mod response;
mod tool;

pub use crate::builder::{Body, HttpToolBuilder};
pub use crate::openapi::{OpenApiConfig, OpenApiSource};
pub use crate::response::Output;
pub use crate::tool::HttpTool;
