//! `table_changes` and `table_changes_by_path`, which are reads with the change feed's options.

use bayou_types::Name;
use datafusion::common::ScalarValue;

use super::cursor::Parser;
use super::lexer::Kind;
use crate::Result;
use crate::plan::{Expr, Read};

const BAD_ARGUMENT: &str = "DELTA_CDC_NON_CONSTANT_ARGUMENT";

impl Parser<'_> {
    pub fn table_changes(&mut self) -> Result<Option<Read>> {
        let functions = [("TABLE_CHANGES (", false), ("TABLE_CHANGES_BY_PATH (", true)];
        let (start, Some(by_path)) = (self.peek(), self.choose(&functions)) else {
            return Ok(None);
        };
        if self.peek().kind != Kind::String {
            let message = "The first argument is the table's name or path, as a string";
            return Err(self.error_at(self.peek(), BAD_ARGUMENT, message));
        }
        let table = self.string()?;
        let name = if by_path {
            Name(vec!["delta".into(), table])
        } else {
            super::parse(&table, Parser::name)?
        };
        let mut options = vec![("readChangeFeed".to_owned(), "true".to_owned())];
        for end in ["starting", "ending"] {
            options.extend(self.after(",", |parser| parser.change_bound(end))?);
        }
        if options.len() == 1 || !self.eat(")") {
            let message = "This function takes a table, a start, and perhaps an end";
            return Err(self.error_at(start, "INCORRECT_NUMBER_OF_ARGUMENTS", message));
        }
        Ok(Some(Read { name, as_of: None, options: options.into() }))
    }

    fn change_bound(&mut self, end: &str) -> Result<(String, String)> {
        let start = self.peek();
        let (unit, value) = match self.expr()? {
            Expr::Literal(ScalarValue::Utf8(Some(text))) => ("Timestamp", text),
            Expr::TypedLiteral { text, .. } => ("Timestamp", text),
            Expr::Literal(number) if number.data_type().is_integer() => {
                ("Version", number.to_string())
            }
            _ => {
                let message = "Changes start and end at a literal version or timestamp";
                return Err(self.error_at(start, BAD_ARGUMENT, message));
            }
        };
        Ok((format!("{end}{unit}"), value))
    }
}
