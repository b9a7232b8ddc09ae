//! `GROUP BY`, with `ROLLUP`, `CUBE` and `GROUPING SETS` expanded to plain sets of keys.

use itertools::Itertools;

use super::cursor::Parser;
use super::expr::CLAUSE_WORDS;
use crate::Result;
use crate::limits::MAX_GROUPING_SETS;
use crate::plan::{Expr, Grouping};

/// Each set lists positions among the keys of the whole clause.
type Sets = Vec<Vec<usize>>;

impl Parser<'_> {
    pub fn grouping(&mut self) -> Result<Grouping> {
        let next = self.ahead(1);
        if (next.is_any(&[")", ""]) || next.is_any(CLAUSE_WORDS)) && self.eat("ALL") {
            return Ok(Grouping::All);
        }
        let mut keys = Vec::new();
        let mut is_plain = true;
        let elements = self.list(|parser| match parser.analytics(&mut keys)? {
            Some(sets) => {
                is_plain = false;
                Ok(sets)
            }
            None if parser.eat("( )") => Ok(vec![Vec::new()]),
            None => Ok(vec![vec![parser.key(&mut keys)?]]),
        })?;
        let singles = (0..keys.len()).map(|key| vec![key]).collect();
        let sets = if !is_plain {
            self.product(elements)?
        } else if self.eat("WITH ROLLUP") {
            rollup(singles)
        } else if self.eat("WITH CUBE") {
            self.cube(singles)?
        } else if let Some(sets) = self.analytics(&mut keys)? {
            sets
        } else {
            return Ok(Grouping::Keys(keys));
        };
        Ok(Grouping::Sets { keys, sets })
    }

    fn key(&mut self, keys: &mut Vec<Expr>) -> Result<usize> {
        let key = self.expr()?;
        Ok(keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            keys.push(key);
            keys.len() - 1
        }))
    }

    fn key_set(&mut self, keys: &mut Vec<Expr>) -> Result<Vec<usize>> {
        if self.at("(") && self.ahead(self.past_brackets(0)).is_any(&[",", ")"]) {
            self.arguments(|parser| parser.key(keys))
        } else {
            Ok(vec![self.key(keys)?])
        }
    }

    fn analytics(&mut self, keys: &mut Vec<Expr>) -> Result<Option<Sets>> {
        if self.at("ROLLUP (") || self.at("CUBE (") {
            let is_cube = self.advance().is("CUBE");
            let parts = self.bracketed_list(|parser| parser.key_set(keys))?;
            return Ok(Some(if is_cube { self.cube(parts)? } else { rollup(parts) }));
        }
        if !self.eat("GROUPING SETS") {
            return Ok(None);
        }
        let elements = self.bracketed_list(|parser| {
            match parser.nested(|parser| parser.analytics(keys))? {
                Some(sets) => Ok(sets),
                None => Ok(vec![parser.key_set(keys)?]),
            }
        })?;
        self.within_limit(elements.into_iter().flatten()).map(Some)
    }

    fn cube(&self, parts: Sets) -> Result<Sets> {
        self.product(parts.into_iter().map(|part| vec![part, Vec::new()]).collect())
    }

    /// Every way to take one set from each element.
    fn product(&self, elements: Vec<Sets>) -> Result<Sets> {
        elements.into_iter().try_fold(vec![Vec::new()], |sets: Sets, element| {
            let pairs = sets.iter().cartesian_product(&element);
            self.within_limit(pairs.map(|(a, b)| [a.as_slice(), b].concat()))
        })
    }

    fn within_limit(&self, sets: impl Iterator<Item = Vec<usize>>) -> Result<Sets> {
        let sets: Sets = sets.take(MAX_GROUPING_SETS + 1).collect();
        if sets.len() > MAX_GROUPING_SETS {
            let message = format!("GROUP BY expands to more than {MAX_GROUPING_SETS} sets");
            return Err(self.error_at(self.peek(), "GROUPING_SIZE_LIMIT_EXCEEDED", &message));
        }
        Ok(sets)
    }
}

fn rollup(parts: Sets) -> Sets {
    let prefix = |length| parts.iter().take(length).flatten().copied().collect();
    (0..=parts.len()).rev().map(prefix).collect()
}
