//! The frame of the workspace: its layers, its one table of errors, and the seams by which a
//! program outside it adds a source, a catalog or a committer.

#![cfg(test)]

mod catalog;
mod rules;
mod seams;
mod source;
