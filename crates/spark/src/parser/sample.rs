//! `TABLESAMPLE`.

use std::sync::Arc;

use super::cursor::Parser;
use crate::Result;
use crate::plan::{Node, Query, Sample, Step};

impl Parser<'_> {
    /// `(n ROWS)`, `(n PERCENT)` or `(BUCKET n OUT OF m)`, and perhaps `REPEATABLE (seed)`.
    pub fn sample(&mut self, input: Query) -> Result<Query> {
        let (input, start) = (Arc::new(input), self.peek());
        self.expect("(")?;
        let fraction = if self.eat("BUCKET") {
            let part: f64 = self.unsigned()?;
            self.expect("OUT OF")?;
            let whole: f64 = self.unsigned()?;
            self.refuse("TABLESAMPLE of buckets with", &["ON"])?;
            part / whole
        } else if self.ahead(1).is("PERCENT") {
            let percent: f64 = self.unsigned()?;
            self.advance();
            percent / 100.0
        } else {
            let limit = Some(self.expr()?);
            self.expect("ROWS )")?;
            self.after("REPEATABLE", |parser| parser.bracketed(Self::unsigned::<i64>))?;
            return Ok(Node::Limit { input, limit, offset: None }.into());
        };
        self.expect(")")?;
        if !(0.0..=1.0).contains(&fraction) {
            return Err(self.error_at(
                start,
                "INVALID_FRACTION",
                "A sample takes 0 to 100 percent",
            ));
        }
        let seed = self.after("REPEATABLE", |parser| parser.bracketed(Self::unsigned))?;
        let seed = seed.unwrap_or_else(rand::random);
        let sample =
            Sample { from: 0.0, to: fraction, seed, with_replacement: false, is_split: false };
        Ok(Node::Step { input, step: Box::new(Step::Sample(sample)) }.into())
    }
}
