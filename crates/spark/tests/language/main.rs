//! What SQL cases cannot say: the syntax of commands, the places of errors, sizes and limits, and
//! the calls that the other crates make.

#![allow(clippy::unwrap_used, clippy::panic)]

mod commands;
mod fixture;
mod resolving;
mod scripts;
mod sizes;
