//! Expressions as text, in two styles: SQL, and the name that Spark gives an unaliased column.
//! A name has no quotes and no qualifiers, and spells out defaults.

use std::fmt;

use bayou_engine::python::UdfUse;
use bayou_types::{backticked, quote_if_needed, same_name};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::spelling::{implied_frame, is_cast, is_infix, respell};
use super::*;
use crate::limits::MAX_REPEATED_TEXT;
use crate::types::{self, CastMode, Zone};

/// What naming needs to know of the query around an expression.
pub(crate) trait Surroundings {
    /// The parts of a column reference that follow its qualifier.
    fn unqualified(&self, name: &Name) -> Vec<String>;
    /// Whether the value is known to be a struct, or an array of them.
    fn has_fields(&self, value: &Expr) -> bool;
    fn window(&self, name: &str) -> Option<&WindowSpec>;
    fn timestamp(&self, data_type: &arrow::datatypes::DataType, text: &str) -> Option<String>;
    fn star(&self, star: &Expr) -> Vec<String>;
}

pub(crate) fn output_name(expr: &Expr, surroundings: &dyn Surroundings) -> String {
    let printer = Printer { naming: Some(surroundings), variables: &[], redacts: false };
    match expr {
        Expr::Alias { names, .. } => names.join(", "),
        Expr::Column { name, .. } => match surroundings.unqualified(name).as_slice() {
            [.., last] => last.clone(),
            [] => name.last().to_owned(),
        },

        Expr::Cast { expr: inner, .. } => match inner.as_ref() {
            Expr::Column { name, .. } if surroundings.unqualified(name).len() == 1 => {
                printer.expr(inner)
            }
            Expr::Alias { names, .. } => names.join(", "),
            _ => printer.expr(expr),
        },
        _ => printer.expr(expr),
    }
}

/// SQL text that parses back to the same meaning, except that a subquery is only indicated.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer { naming: None, variables: &[], redacts: false }.expr(self))
    }
}

const REDACTED: &str = "'*********(redacted)'";

impl Expr {
    /// The SQL text without keys and secret parameters, for a table's history.
    pub fn redacted(&self) -> String {
        Printer { naming: None, variables: &[], redacts: true }.expr(self)
    }
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    redacts: bool,
    naming: Option<&'a dyn Surroundings>,
    variables: &'a [String],
}

const LAMBDA_VARIABLE: &str = "namedlambdavariable()";

impl Printer<'_> {
    fn expr(self, expr: &Expr) -> String {
        match expr {
            Expr::Literal(value) => self.literal(value),
            Expr::TypedLiteral { data_type, text } => {
                let canonical = self.naming.and_then(|around| around.timestamp(data_type, text));
                let keyword = types::sql_name(data_type).replace("(6)", "");
                format!("{keyword} {}", quoted(canonical.as_ref().unwrap_or(text)))
            }
            Expr::Interval { value, units } => units.text(match value {
                ScalarValue::IntervalYearMonth(Some(months)) => i64::from(*months),
                ScalarValue::DurationMicrosecond(Some(micros)) => *micros,
                _ => 0,
            }),
            Expr::Column { name, .. } => self.column(name),
            Expr::Star { qualifier, except } => match self.naming {
                Some(around) => around.star(expr).join(", "),
                None => star(qualifier, except),
            },
            Expr::Alias { expr, names } => {
                format!("{} AS {}", self.expr(expr), names.iter().map(|n| self.word(n)).join(", "))
            }
            Expr::Columns(Selection::Of(_)) => "*".to_owned(),
            Expr::Columns(Selection::Matching { pattern, .. }) => backticked(pattern),
            Expr::Secret(_) if self.redacts => REDACTED.to_owned(),
            Expr::Annotated { expr, .. } | Expr::Secret(expr) => self.expr(expr),
            Expr::UpdateField { value, new, .. } => {
                let change = new.as_ref().map(|new| format!("WithField({})", self.expr(new)));
                let change = change.unwrap_or_else(|| "dropfield()".to_owned());
                format!("update_fields({}, {change})", self.expr(value))
            }
            Expr::Call(call) => self.call(call),
            Expr::Cast { expr, data_type, .. }
                if self.naming.is_some()
                    && data_type.is_nested()
                    && !types::is_variant(data_type) =>
            {
                self.expr(expr)
            }
            Expr::Cast { expr, data_type, units, or_null } => {
                let function = if *or_null { "TRY_CAST" } else { "CAST" };
                let interval = units.map(|units| format!("INTERVAL {}", units.name()));
                let target = interval.unwrap_or_else(|| types::sql_name(data_type));
                format!("{function}({} AS {target})", self.expr(expr))
            }
            Expr::Field { value, name } => format!("{}.{}", self.expr(value), self.word(name)),
            Expr::Index { value, key }
                if matches!(**key, Expr::Literal(ScalarValue::Utf8(_)))
                    && self.naming.is_some_and(|around| around.has_fields(value)) =>
            {
                format!("{}.{}", self.expr(value), self.expr(key))
            }
            Expr::Index { value, key } => format!("{}[{}]", self.expr(value), self.expr(key)),
            Expr::Lambda { parameters, body } => self.lambda(parameters, body),
            Expr::ScalarSubquery(_) => "scalarsubquery()".to_owned(),
            Expr::Exists(_) => "exists()".to_owned(),
            Expr::InSubquery { values, .. } => match values.as_slice() {
                [value] => format!("({} IN (listquery()))", self.expr(value)),
                _ => format!("(({}) IN (listquery()))", self.each(values).join(", ")),
            },
            Expr::Default => "DEFAULT".to_owned(),
        }
    }

    fn each(self, exprs: &[Expr]) -> Vec<String> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn word(self, word: &str) -> String {
        if self.naming.is_some() { word.to_owned() } else { quote_if_needed(word) }
    }

    fn column(self, name: &Name) -> String {
        let Some(around) = self.naming else { return name.to_string() };
        match name.0.split_first() {
            Some((first, fields)) if self.variables.iter().any(|v| same_name(v, first)) => {
                std::iter::once(LAMBDA_VARIABLE).chain(fields.iter().map(String::as_str)).join(".")
            }
            _ => around.unqualified(name).join("."),
        }
    }

    fn literal(self, value: &ScalarValue) -> String {
        let suffix = match value {
            _ if value.is_null() => return "NULL".to_owned(),
            ScalarValue::Utf8(Some(text)) if self.naming.is_none() => return quoted(text),
            ScalarValue::Binary(Some(bytes)) => {
                return format!("X'{:02X}'", bytes.iter().format(""));
            }
            ScalarValue::Date32(_)
            | ScalarValue::Time64Nanosecond(_)
            | ScalarValue::TimestampMicrosecond(..) => {
                return self.expr(&as_typed_literal(value));
            }
            _ if self.naming.is_some() => "",
            ScalarValue::Int8(_) => "Y",
            ScalarValue::Int16(_) => "S",
            ScalarValue::Int64(_) => "L",
            ScalarValue::Float32(_) => "F",
            ScalarValue::Float64(_) => "D",
            ScalarValue::Decimal128(_, _, 0) => "BD",
            _ => "",
        };
        format!("{}{suffix}", value_text(value, Zone::UTC).unwrap_or_else(|| value.to_string()))
    }

    fn lambda(self, parameters: &[String], body: &Expr) -> String {
        if self.naming.is_none() {
            let parameters = parameters.iter().map(|name| self.word(name)).join(", ");
            return format!("({parameters}) -> {}", self.expr(body));
        }
        let variables = &[self.variables, parameters].concat();
        let body = Printer { variables, ..self }.expr(body);
        format!("lambdafunction({body}, {})", parameters.iter().map(|_| LAMBDA_VARIABLE).join(", "))
    }

    fn call(self, call: &Call) -> String {
        let mut args = match call.args.as_slice() {
            [Expr::Star { .. }] if call.name == "count" && !call.distinct => vec!["1".to_owned()],
            args => self.each(args),
        };
        let takes_key = self.redacts && call.name.trim_start_matches("try_").starts_with("aes_");
        if let Some(key) = args.get_mut(1).filter(|_| takes_key) {
            *key = REDACTED.to_owned();
        }
        if let Some(text) = self.operator(&call.name, &args) {
            return text;
        }
        let name = match &call.udf {
            Some(UdfUse { udf, keywords }) => {
                for (arg, keyword) in args.iter_mut().rev().zip(keywords.iter().rev()) {
                    *arg = format!("{keyword} => {arg}");
                }
                udf.name.clone()
            }
            None if self.naming.is_some() => respell(&call.name, &mut args),
            None => call.name.clone(),
        };
        let distinct = if call.distinct { "DISTINCT " } else { "" };
        let mut text = format!("{name}({distinct}{})", args.join(", "));
        if !call.order_by.is_empty() {
            text += &format!(" WITHIN GROUP (ORDER BY {})", self.group_order(call));
        }
        if let Some(filter) = &call.filter {
            text += &format!(" FILTER (WHERE {})", self.expr(filter));
        }
        if call.ignore_nulls == Some(true) && self.naming.is_none() {
            text += " IGNORE NULLS";
        }
        match &call.over {
            Some(window) => format!("{text} OVER {}", self.window(window, &call.name, &args)),
            None => text,
        }
    }

    fn operator(self, name: &str, args: &[String]) -> Option<String> {
        let is_name = self.naming.is_some();
        Some(match (name, args) {
            (_, [a, b]) if is_infix(name) => format!("({a} {name} {b})"),
            ("!=", [a, b]) => format!("(NOT ({a} = {b}))"),
            ("and" | "or", [first, rest @ ..]) => {
                let word = name.to_uppercase();
                let tail = rest.iter().map(|operand| format!(" {word} {operand})")).join("");
                format!("{}{first}{tail}", "(".repeat(rest.len()))
            }
            ("not", [a]) => format!("(NOT {a})"),
            ("-", [a]) => format!("(- {a})"),
            ("positive", [a]) => format!("(+ {a})"),
            ("~", [a]) => format!("~{a}"),
            ("||", [a, b]) => format!("concat({a}, {b})"),
            ("isnull", [a]) => format!("({a} IS NULL)"),
            ("isnotnull", [a]) => format!("({a} IS NOT NULL)"),
            ("in", [value, items @ ..]) => format!("({value} IN ({}))", items.join(", ")),
            ("like", [a, b]) if is_name => format!("{a} LIKE {b}"),
            ("like", [a, b, escape]) if is_name => format!("{a} LIKE {b} ESCAPE '{escape}'"),
            ("like", [a, b]) => format!("({a} LIKE {b})"),
            ("between", [a, low, high]) if !is_name => format!("({a} BETWEEN {low} AND {high})"),
            ("if", [_, _, _]) => format!("(IF({}))", args.join(", ")),
            ("when", _) => case(None, args),
            ("case", [operand, rest @ ..]) => case(Some(operand), rest),
            ("extract", [field, value]) => format!("extract({field} FROM {value})"),
            ("trim", [characters, text]) => format!("TRIM(BOTH {characters} FROM {text})"),
            ("ltrim", [characters, text]) => format!("TRIM(LEADING {characters} FROM {text})"),
            ("rtrim", [characters, text]) => format!("TRIM(TRAILING {characters} FROM {text})"),
            ("mode", [value, lowest]) if is_name && lowest == "true" => {
                format!("mode() WITHIN GROUP (ORDER BY {value} DESC)")
            }
            ("from_json", [_, schema, ..])
                if is_name && schema.to_lowercase().starts_with("map<") =>
            {
                "entries".to_owned()
            }
            ("window" | "session_window", _) if is_name => name.to_owned(),
            (_, [value]) if is_name && is_cast(name) => value.clone(),
            _ => return None,
        })
    }

    fn group_order(self, call: &Call) -> String {
        // Spark shows the order of `mode` reversed.
        let is_reversed = call.name == "mode" && self.naming.is_some();
        if !call.name.starts_with("percentile") && !is_reversed {
            return self.sort_keys(&call.order_by);
        }
        let key = |key: &SortKey| {
            self.expr(&key.expr) + if key.ascending != is_reversed { "" } else { " DESC" }
        };
        call.order_by.iter().map(key).join(", ")
    }

    fn sort_keys(self, keys: &[SortKey]) -> String {
        let text = |key: &SortKey| {
            let direction = if key.ascending { "ASC" } else { "DESC" };
            let nulls = if key.nulls_first { "FIRST" } else { "LAST" };
            format!("{} {direction} NULLS {nulls}", self.expr(&key.expr))
        };
        keys.iter().map(text).join(", ")
    }

    fn window(self, window: &Window, function: &str, args: &[String]) -> String {
        let spec = match window {
            Window::Spec(spec) => spec,
            Window::Named(name) => match self.naming.and_then(|around| around.window(name)) {
                Some(spec) => spec,
                None => return self.word(name),
            },
        };
        let mut clauses = Vec::new();
        if !spec.partition_by.is_empty() {
            clauses.push(format!("PARTITION BY {}", self.each(&spec.partition_by).join(", ")));
        }
        if !spec.order_by.is_empty() {
            clauses.push(format!("ORDER BY {}", self.sort_keys(&spec.order_by)));
        }
        if let Some(Frame { units, start, end }) = &spec.frame {
            let units = if *units == FrameUnits::Rows { "ROWS" } else { "RANGE" };
            clauses.push(format!("{units} BETWEEN {} AND {}", self.bound(start), self.bound(end)));
        } else if self.naming.is_some() {
            clauses.push(implied_frame(function, args, !spec.order_by.is_empty()));
        }
        format!("({})", clauses.join(" "))
    }

    fn bound(self, bound: &FrameBound) -> String {
        match bound {
            FrameBound::UnboundedPreceding => "UNBOUNDED PRECEDING".to_owned(),
            FrameBound::Preceding(offset) => format!("{} PRECEDING", self.expr(offset)),
            FrameBound::CurrentRow => "CURRENT ROW".to_owned(),
            FrameBound::Following(offset) => format!("{} FOLLOWING", self.expr(offset)),
            FrameBound::UnboundedFollowing => "UNBOUNDED FOLLOWING".to_owned(),
        }
    }
}

fn as_typed_literal(moment: &ScalarValue) -> Expr {
    let zone = if moment.data_type() == types::timestamp() { "Z" } else { "" };
    let text = value_text(moment, Zone::UTC).unwrap_or_default() + zone;
    Expr::TypedLiteral { data_type: moment.data_type(), text }
}

/// A value as a cast to STRING gives it.
pub(crate) fn value_text(value: &ScalarValue, zone: Zone) -> Option<String> {
    let utf8 = &arrow::datatypes::DataType::Utf8;
    let text = types::cast_array(&value.to_array().ok()?, utf8, CastMode::Ansi, zone).ok()?;
    Some(ScalarValue::try_from_array(&text, 0).ok()?.try_as_str()??.to_owned())
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn star(qualifier: &Name, except: &[Name]) -> String {
    let star = if qualifier.0.is_empty() { "*".to_owned() } else { format!("{qualifier}.*") };
    if except.is_empty() { star } else { format!("{star} EXCEPT ({})", except.iter().join(", ")) }
}

/// Spark repeats the operand in each branch, which would double a nested one at each level.
fn case(operand: Option<&String>, branches: &[String]) -> String {
    if let Some(long) = operand.filter(|operand| operand.len() > MAX_REPEATED_TEXT) {
        return case(None, branches).replacen("CASE", &format!("CASE {long}"), 1);
    }
    let branch = |branch: &[String]| match (operand, branch) {
        (Some(operand), [test, value]) => format!("WHEN ({operand} = {test}) THEN {value}"),
        (None, [test, value]) => format!("WHEN {test} THEN {value}"),
        _ => format!("ELSE {}", branch.concat()),
    };
    format!("CASE {} END", branches.chunks(2).map(branch).join(" "))
}
