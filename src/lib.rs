//! What two or more of lastcall's programs need.
//!
//! This crate is their private vocabulary. It has no stable Rust interface: the programs' flags,
//! the node conditions and the custom resources are the interface.
#![doc(hidden)]

pub mod api;
pub mod clock;
pub mod cloud;
pub mod drain;
pub mod duration;
pub mod endpoints;
pub mod fleet;
pub mod kubeconfig;
pub mod machine_api;
pub mod notice;
pub mod process;
pub mod resources;
pub mod rights;
