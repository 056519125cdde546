#![doc = include_str!("../README.md")]

mod embeddings;
mod index;
mod lexical;
mod words;

pub use crate::embeddings::Embeddings;
pub use crate::index::{Document, Index, Ranking};
