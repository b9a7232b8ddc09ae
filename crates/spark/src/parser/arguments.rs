//! Parameter markers and DataFrames in a statement's text. Their values go into the plan whole,
//! and are never read as SQL.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_types::same_name;

use super::cursor::Parser;
use crate::Result;
use crate::plan::{Expr, Node, Query};

#[derive(Default)]
pub struct Arguments {
    /// For `:name`.
    pub named: Vec<(String, Expr)>,
    /// For each `?` in turn.
    pub positional: Vec<Expr>,
    /// Queries that the text reads by name, as if they were views.
    pub tables: Vec<(String, Arc<Query>)>,
    /// Whether calls such as `rand()` get [seeds](crate::plan::Call::with_seed).
    pub fixes_draws: bool,
}

pub(super) static NO_ARGUMENTS: Arguments =
    Arguments { named: Vec::new(), positional: Vec::new(), tables: Vec::new(), fixes_draws: false };

impl Parser<'_> {
    pub(super) fn parameter(&mut self) -> Result<Expr> {
        let position = self.count_behind("?");
        let marker = self.advance();
        let value = if marker.is("?") {
            self.arguments.positional.get(position).cloned()
        } else {
            let name = self.identifier()?;
            let value = self.arguments.named.iter().find(|(known, _)| *known == name);
            value.map(|(_, value)| match is_secret(&name, value) {
                true => Expr::Secret(Box::new(value.clone())),
                false => value.clone(),
            })
        };
        value.ok_or_else(|| {
            let message = "This parameter has no value; pass one in args, or write a literal";
            self.error_at(marker, "UNBOUND_SQL_PARAMETER", message)
        })
    }

    pub(super) fn read_or_argument(&mut self) -> Result<Query> {
        let read = self.read()?;
        let is_bare =
            read.name.0.len() == 1 && read.as_of.is_none() && read.options == Default::default();
        let mut tables = self.arguments.tables.iter();
        Ok(match tables.find(|(name, _)| is_bare && same_name(name, read.name.last())) {
            Some((name, query)) => {
                Node::Alias { input: Arc::clone(query), name: name.clone(), columns: Vec::new() }
            }
            None => Node::Read(read),
        }
        .into())
    }
}

fn is_secret(name: &str, value: &Expr) -> bool {
    const WORDS: [&str; 7] = ["credential", "key", "pass", "pwd", "salt", "secret", "token"];
    matches!(value, Expr::Literal(it) if matches!(it.data_type(), DataType::Utf8 | DataType::Binary))
        && WORDS.iter().any(|word| name.to_lowercase().contains(word))
}
