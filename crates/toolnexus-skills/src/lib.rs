#![doc = include_str!("../README.md")]

mod config;
mod discovery;
mod files;
mod front_matter;
mod inventory;
mod markup;
mod prompts;
mod skill;
mod skill_file;
mod source;
mod stamps;
mod tool;

pub use crate::config::SkillsConfig;
pub use crate::inventory::{Inventory, SkipReason, Skipped};
pub use crate::skill::Skill;
pub use crate::source::SkillsSource;
