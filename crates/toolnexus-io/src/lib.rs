#![doc = include_str!("../README.md")]

#[cfg(feature = "config")]
pub mod document;
#[cfg(feature = "text")]
pub mod home;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "private-file")]
pub mod private_file;
#[cfg(feature = "process")]
pub mod process;
pub mod secrets;
#[cfg(feature = "text")]
pub mod text;
#[cfg(feature = "config")]
pub mod variables;
