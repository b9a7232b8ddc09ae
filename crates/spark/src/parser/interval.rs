//! Interval literals and types.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::cursor::Parser;
use super::lexer::Kind;
use crate::plan::Expr;
use crate::types::interval::{from_fields, from_words, part, total, unit};
use crate::types::{self, Unit, Units};
use crate::{Error, Result};

impl Parser<'_> {
    pub fn at_interval(&self) -> bool {
        self.at("INTERVAL") && (self.ahead(1).kind == Kind::String || self.at_amount(1))
    }

    /// Whether the type of an interval with fields comes next.
    pub fn at_interval_fields(&self) -> bool {
        self.at("INTERVAL") && unit(self.ahead(1).text).is_some()
    }

    fn at_amount(&self, distance: usize) -> bool {
        let value = distance + usize::from(self.ahead(distance).is_any(&["+", "-"]));
        matches!(self.ahead(value).kind, Kind::Number | Kind::String)
            && unit(self.ahead(value + 1).text).is_some()
    }

    pub fn interval(&mut self) -> Result<Expr> {
        let start = self.advance();
        let parsed = if self.at_amount(0) { self.amounts()? } else { from_words(&self.string()?) };
        let invalid = |message| self.error_at(start, "INVALID_INTERVAL_FORMAT", message);
        let (amount, units) = parsed.ok_or_else(|| {
            invalid(
                "Write an interval as in INTERVAL 1 DAY 2 HOURS, or INTERVAL '1 02' DAY TO HOUR",
            )
        })?;
        let value = match (units.first <= Unit::Month, units.last <= Unit::Month) {
            (true, true) => i32::try_from(amount).map(|n| ScalarValue::IntervalYearMonth(Some(n))),
            (true, false) => return Err(invalid("Years and months cannot mix with smaller units")),
            _ => i64::try_from(amount).map(|n| ScalarValue::DurationMicrosecond(Some(n))),
        };
        Ok(Expr::Interval {
            value: value.map_err(|_| invalid("This interval is too long"))?,
            units,
        })
    }

    /// `1 DAY 2 HOURS`, or `'1 02' DAY TO HOUR`.
    fn amounts(&mut self) -> Result<Option<(i128, Units)>> {
        let mut parts = Vec::new();
        while self.at_amount(0) {
            let sign = self.choose(&[("-", -1), ("+", 1)]).unwrap_or(1);
            let is_string = self.peek().kind == Kind::String;
            let text =
                if is_string { self.single_string() } else { self.advance().text.to_owned() };
            if parts.is_empty() && is_string && self.ahead(1).is("TO") {
                let units = self.units()?;
                return Ok(from_fields(text.trim(), units).map(|amount| (sign * amount, units)));
            }
            parts.push(part(text.trim(), self.advance().text).map(|(n, unit)| (sign * n, unit)));
        }
        Ok(total(parts))
    }

    pub fn units(&mut self) -> Result<Units> {
        let field = |parser: &mut Self| {
            let (field, _) = unit(parser.peek().text).ok_or_else(|| parser.expected("a unit"))?;
            parser.advance();
            Ok::<_, Error>(field)
        };
        let start = self.peek();
        let first = field(self)?;
        let Some(last) = self.after("TO", field)? else { return Ok(Units { first, last: first }) };
        if first >= last || (first <= Unit::Month) != (last <= Unit::Month) {
            let message = "An interval's fields go from YEAR to MONTH, or within DAY to SECOND";
            return Err(self.error_at(start, "INVALID_INTERVAL_FORMAT", message));
        }
        Ok(Units { first, last })
    }

    /// What follows `INTERVAL` in a schema or a nested type. Such a type has every field, so one
    /// that would drop the smaller fields of a value is refused.
    pub fn interval_type(&mut self) -> Result<DataType> {
        if unit(self.peek().text).is_none() {
            return Ok(types::CALENDAR);
        }
        let units = self.units()?;
        match units.last {
            Unit::Month => Ok(types::YEAR_MONTH),
            Unit::Second => Ok(types::DAY_TIME),
            _ => Err(self.refusal(&format!("The type INTERVAL {}", units.name()))),
        }
    }
}
