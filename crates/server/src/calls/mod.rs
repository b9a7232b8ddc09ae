//! The answer to each kind of request, given the client that sent it.

pub mod analyze;
pub mod classic;
pub mod config;
pub mod execute;
pub mod upload;
