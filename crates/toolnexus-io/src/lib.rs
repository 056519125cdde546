#![doc = include_str!("../README.md")]

#[cfg(feature = "config")]
pub mod document;
#[cfg(feature = "text")]
pub mod home;
#[cfg(feature = "process")]
pub mod process;
#[cfg(feature = "text")]
pub mod text;
#[cfg(feature = "config")]
pub mod variables;
