//! Function calls: the ordinary form, the forms with keywords inside, and windows.

use std::sync::Arc;

use datafusion::common::ScalarValue;

use super::cursor::Parser;
use super::lexer::Kind;
use crate::Result;
use crate::plan::{Call, Expr, Frame, FrameBound, FrameUnits, Window, WindowSpec};

const TIMESTAMP_UNITS: &[&str] = &[
    "YEAR",
    "QUARTER",
    "MONTH",
    "WEEK",
    "DAY",
    "DAYOFYEAR",
    "HOUR",
    "MINUTE",
    "SECOND",
    "MILLISECOND",
    "MICROSECOND",
];

impl Parser<'_> {
    pub fn call(&mut self) -> Result<Expr> {
        if self.at("IDENTIFIER") {
            return Err(self.refusal("The IDENTIFIER clause"));
        }
        let name = self.identifier()?.to_lowercase();
        if name == "exists" && self.at_bracketed_query() {
            return Ok(Expr::Exists(Arc::new(self.bracketed(Self::query)?)));
        }
        let has_unit = self.ahead(1).is_any(TIMESTAMP_UNITS)
            && self.ahead(2).is(",")
            && self.has_three_arguments();
        match name.as_str() {
            "cast" | "try_cast" => self.bracketed(|parser| parser.cast(name == "try_cast")),
            "extract" if self.ahead(2).is("FROM") => self.bracketed(Self::extract),
            "substring" | "substr" => self.bracketed(|parser| parser.substring(&name)),
            "trim" => self.bracketed(Self::trim),
            "position" => self.bracketed(Self::position),
            "overlay" => self.bracketed(Self::overlay),
            "timestampadd" | "dateadd" | "date_add" if has_unit => self.with_unit("timestampadd"),
            "timestampdiff" | "datediff" | "date_diff" | "timediff" if has_unit => {
                self.with_unit("timestampdiff")
            }
            _ => Ok(Expr::Call(Box::new(self.ordinary_call(name)?))),
        }
    }

    /// The arguments of `name`, and whatever follows them.
    pub fn ordinary_call(&mut self, name: String) -> Result<Call> {
        let mut call = Call { name, ..Call::default() };
        self.expect("(")?;
        if !self.ahead(1).is_any(&[")", ","]) {
            call.distinct = self.choose(&[("DISTINCT", true), ("ALL", false)]).unwrap_or(false);
        }
        if !self.at(")") {
            let argument = if call.name == "struct" { Self::named_expr } else { Self::argument };
            call.args = self.list(argument)?;
        }
        call.ignore_nulls = self.null_treatment();
        self.expect(")")?;
        if self.eat("WITHIN GROUP ( ORDER BY") {
            call.order_by = self.list(Self::sort_key)?;
            self.expect(")")?;
        }
        if self.eat("FILTER ( WHERE") {
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        call.ignore_nulls = call.ignore_nulls.or_else(|| self.null_treatment());
        call.over = self.after("OVER", Self::window)?;
        Ok(if self.arguments.fixes_draws { call.with_seed() } else { call })
    }

    pub fn argument(&mut self) -> Result<Expr> {
        if self.ahead(1).is("=>") {
            return Err(self.refusal("Passing an argument by name"));
        }
        self.expr()
    }

    fn null_treatment(&mut self) -> Option<bool> {
        self.choose(&[("IGNORE NULLS", true), ("RESPECT NULLS", false)])
    }

    /// Tells `datediff(day, a, b)`, which has a unit, from `datediff(day, a)`, which has a column.
    fn has_three_arguments(&self) -> bool {
        let mut distance = 3;
        loop {
            let token = self.ahead(distance);
            if token.is_any(&[",", ")"]) || token.kind == Kind::End {
                return token.is(",");
            }
            distance = if token.is("(") { self.past_brackets(distance) } else { distance + 1 };
        }
    }

    fn with_unit(&mut self, function: &str) -> Result<Expr> {
        self.bracketed(|parser| {
            let mut args = vec![Expr::string(parser.identifier()?)];
            parser.more_arguments(&mut args)?;
            Ok(Expr::call(function, args))
        })
    }

    fn more_arguments(&mut self, args: &mut Vec<Expr>) -> Result<()> {
        while self.eat(",") {
            args.push(self.expr()?);
        }
        Ok(())
    }

    fn cast(&mut self, or_null: bool) -> Result<Expr> {
        let expr = self.expr()?;
        self.expect("AS")?;
        self.cast_to(expr, or_null)
    }

    fn extract(&mut self) -> Result<Expr> {
        let field =
            if self.peek().kind == Kind::String { self.string()? } else { self.identifier()? };
        self.expect("FROM")?;
        Ok(Expr::call("extract", vec![Expr::string(field), self.expr()?]))
    }

    fn substring(&mut self, function: &str) -> Result<Expr> {
        let mut args = vec![self.expr()?];
        args.extend(self.after("FROM", Self::expr)?);
        args.extend(self.after("FOR", Self::expr)?);
        self.more_arguments(&mut args)?;
        Ok(Expr::call(function, args))
    }

    /// The functions take the characters to trim before the text.
    fn trim(&mut self) -> Result<Expr> {
        let sides = [("BOTH", "trim"), ("LEADING", "ltrim"), ("TRAILING", "rtrim")];
        let side = if self.ahead(1).is_any(&[")", ","]) { None } else { self.choose(&sides) };
        let mut args = if self.at("FROM") { Vec::new() } else { vec![self.expr()?] };
        if side.is_some() || self.at("FROM") {
            self.expect("FROM")?;
            args.push(self.expr()?);
        }
        self.more_arguments(&mut args)?;
        Ok(Expr::call(side.unwrap_or("trim"), args))
    }

    fn position(&mut self) -> Result<Expr> {
        let mut args = vec![self.nested(Self::value)?];
        if self.eat("IN") {
            args.push(self.expr()?);
            return Ok(Expr::call("locate", args));
        }
        self.more_arguments(&mut args)?;
        Ok(Expr::call("position", args))
    }

    fn overlay(&mut self) -> Result<Expr> {
        let mut args = vec![self.expr()?];
        if self.eat("PLACING") {
            args.push(self.expr()?);
            self.expect("FROM")?;
            args.push(self.expr()?);
            args.push(
                self.after("FOR", Self::expr)?.unwrap_or(Expr::Literal(ScalarValue::from(-1))),
            );
        }
        self.more_arguments(&mut args)?;
        Ok(Expr::call("overlay", args))
    }

    pub fn window(&mut self) -> Result<Window> {
        if !self.at("(") {
            return self.identifier().map(Window::Named);
        }
        if self.ahead(1).is_identifier() && self.ahead(2).is(")") {
            return self.bracketed(Self::identifier).map(Window::Named);
        }
        self.bracketed(Self::window_spec).map(|spec| Window::Spec(Box::new(spec)))
    }

    fn window_spec(&mut self) -> Result<WindowSpec> {
        let mut spec = WindowSpec::default();
        if self.eat_any(&["PARTITION BY", "DISTRIBUTE BY", "CLUSTER BY"]) {
            spec.partition_by = self.list(Self::expr)?;
        }
        if self.eat_any(&["ORDER BY", "SORT BY"]) {
            spec.order_by = self.list(Self::sort_key)?;
        }
        if let Some(units) =
            self.choose(&[("ROWS", FrameUnits::Rows), ("RANGE", FrameUnits::Range)])
        {
            let between = self.eat("BETWEEN");
            let start = self.frame_bound()?;
            let mut end = FrameBound::CurrentRow;
            if between {
                self.expect("AND")?;
                end = self.frame_bound()?;
            }
            spec.frame = Some(Frame { units, start, end });
        }
        Ok(spec)
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        let fixed = [
            ("UNBOUNDED PRECEDING", FrameBound::UnboundedPreceding),
            ("UNBOUNDED FOLLOWING", FrameBound::UnboundedFollowing),
            ("CURRENT ROW", FrameBound::CurrentRow),
        ];
        if let Some(bound) = self.choose(&fixed) {
            return Ok(bound);
        }
        let offset = self.expr()?;
        if self.eat("PRECEDING") {
            Ok(FrameBound::Preceding(offset))
        } else if self.eat("FOLLOWING") {
            Ok(FrameBound::Following(offset))
        } else {
            Err(self.expected("PRECEDING or FOLLOWING"))
        }
    }
}
