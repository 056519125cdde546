#![doc = include_str!("../README.md")]
//!
//! # Where to start
//!
//! [`Access`] follows the access file. It [identifies](Access::identify) the sender of a request,
//! says which tools that caller [may use](Access::allows), and [guards](Access::guard) each call
//! with the limits of the caller's role.

mod access;
mod callers;
mod config;
mod file;
mod follow;
mod jwt;
mod limits;
#[cfg(feature = "redis")]
mod redis;
mod role;
mod token;

pub use crate::access::Access;
pub use crate::config::AccessConfig;
pub use crate::file::{NewToken, add_token};
#[cfg(feature = "redis")]
pub use crate::redis::{RedisLock, RedisStore};
