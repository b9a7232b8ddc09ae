//! Expressions, from the loosest operator to the tightest.

use std::sync::Arc;

use bayou_types::Name;

use super::cursor::Parser;
use super::lexer::Kind;
use crate::Result;
use crate::plan::{Expr, SortKey};

/// Each binary operator's tokens, its precedence, and its function.
const OPERATORS: &[(&str, u8, &str)] = &[
    ("*", 7, "*"),
    ("/", 7, "/"),
    ("%", 7, "%"),
    ("DIV", 7, "div"),
    ("+", 6, "+"),
    ("-", 6, "-"),
    ("||", 6, "||"),
    ("<<", 5, "<<"),
    ("> > >", 5, ">>>"),
    ("> >", 5, ">>"),
    ("&", 4, "&"),
    ("^", 3, "^"),
    ("|", 2, "|"),
    ("=", 1, "="),
    ("==", 1, "="),
    ("<=>", 1, "<=>"),
    ("<>", 1, "!="),
    ("!=", 1, "!="),
    ("<", 1, "<"),
    ("<=", 1, "<="),
    ("!>", 1, "<="),
    (">", 1, ">"),
    (">=", 1, ">="),
    ("!<", 1, ">="),
];

/// Words that start the next clause, and so are not taken for an alias without `AS`.
pub(super) const CLAUSE_WORDS: &[&str] = &[
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "WINDOW",
    "ORDER",
    "SORT",
    "CLUSTER",
    "DISTRIBUTE",
    "LIMIT",
    "OFFSET",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "MINUS",
    "LATERAL",
    "SELECT",
    "QUALIFY",
];

/// Words that show the word before them to be a column, whatever else it could be.
pub(super) const AFTER_COLUMN: &[&str] =
    &["AS", "AND", "OR", "IS", "IN", "NOT", "LIKE", "BETWEEN", "ASC", "DESC"];

fn not(expr: Expr) -> Expr {
    Expr::call("not", vec![expr])
}

/// `(a).b` is the name `a.b`.
fn field(value: Expr, name: String) -> Expr {
    match value {
        Expr::Column { name: Name(parts), .. } => Expr::column(Name([parts, vec![name]].concat())),
        other => Expr::Field { value: Box::new(other), name },
    }
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.chain("or", |parser| parser.chain("and", Self::negation)))
    }

    /// An expression that may have an alias.
    pub fn named_expr(&mut self) -> Result<Expr> {
        let expr = self.expr()?;
        let (token, next) = (self.peek(), self.ahead(1));
        let starts_clause = token.is_any(CLAUSE_WORDS)
            && !next.is_any(&[",", "FROM"])
            && (token.is("FROM") || !next.is_any(&[")", ""]));
        let is_star = matches!(expr, Expr::Star { .. });
        if is_star || (!self.eat("AS") && (!token.is_identifier() || starts_clause)) {
            return Ok(expr);
        }
        let names = if self.at("(") {
            self.bracketed_list(Self::identifier)?
        } else {
            vec![self.identifier()?]
        };
        Ok(Expr::Alias { expr: Box::new(expr), names })
    }

    pub fn sort_key(&mut self) -> Result<SortKey> {
        let expr = self.expr()?;
        let ascending = self.choose(&[("ASC", true), ("DESC", false)]).unwrap_or(true);
        let nulls_first = self.choose(&[("NULLS FIRST", true), ("NULLS LAST", false)]);
        Ok(SortKey { expr, ascending, nulls_first: nulls_first.unwrap_or(ascending) })
    }

    /// Operands joined by `AND` or by `OR`, as one flat call.
    fn chain(&mut self, word: &str, operand: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let first = operand(self)?;
        if !self.at(word) {
            return Ok(first);
        }
        let mut operands = vec![first];
        while self.eat(word) {
            operands.push(self.beside(operand)?);
        }
        Ok(Expr::call(word, operands))
    }

    fn negation(&mut self) -> Result<Expr> {
        if self.eat_any(&["NOT", "!"]) {
            return self.nested(Self::negation).map(not);
        }
        let value = self.value()?;
        if self.peek().kind == Kind::Word { self.predicate(value) } else { Ok(value) }
    }

    fn predicate(&mut self, value: Expr) -> Result<Expr> {
        if self.eat("IS") {
            return self.is_test(value);
        }
        let keywords = ["BETWEEN", "IN", "LIKE", "ILIKE", "RLIKE", "REGEXP"];
        let negated = self.ahead(1).is_any(&keywords) && self.eat("NOT");
        let test = if self.eat("BETWEEN") {
            let low = self.value()?;
            self.expect("AND")?;
            Expr::call("between", vec![value, low, self.value()?])
        } else if self.eat("IN") {
            self.in_test(value)?
        } else if self.eat_any(&["RLIKE", "REGEXP"]) {
            Expr::call("rlike", vec![value, self.value()?])
        } else if let Some(function) = self.choose(&[("LIKE", "like"), ("ILIKE", "ilike")]) {
            return self.like_test(function, value, negated);
        } else {
            return Ok(value);
        };
        Ok(if negated { not(test) } else { test })
    }

    fn is_test(&mut self, value: Expr) -> Result<Expr> {
        let negated = self.eat("NOT");
        if self.eat_any(&["NULL", "UNKNOWN"]) {
            return Ok(Expr::call(if negated { "isnotnull" } else { "isnull" }, vec![value]));
        }
        let (other, equal) = match self.choose(&[("TRUE", true), ("FALSE", false)]) {
            Some(truth) => (Expr::Literal(truth.into()), !negated),
            None if self.eat("DISTINCT FROM") => (self.value()?, negated),
            None => return Err(self.expected("NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM")),
        };
        let same = Expr::call("<=>", vec![value, other]);
        Ok(if equal { same } else { not(same) })
    }

    fn in_test(&mut self, value: Expr) -> Result<Expr> {
        // As in Spark, `IN ((SELECT ..))` is a list of one scalar subquery.
        let is_one_value = self.ahead(1).is("(") && self.ahead(self.past_brackets(1)).is(")");
        if is_one_value || !self.at_bracketed_query() {
            let items = self.bracketed_list(Self::expr)?;
            return Ok(Expr::call("in", std::iter::once(value).chain(items).collect()));
        }
        let values = match value {
            Expr::Call(call) if call.name == "struct" => call.args,
            single => vec![single],
        };
        Ok(Expr::InSubquery { values, query: Arc::new(self.bracketed(Self::query)?) })
    }

    /// With `ANY` or `ALL`, `NOT` applies to each pattern and not to the whole.
    fn like_test(&mut self, function: &str, value: Expr, negated: bool) -> Result<Expr> {
        let quantifiers = [("ANY (", "any"), ("SOME (", "any"), ("ALL (", "all")];
        if let Some(quantifier) = self.choose(&quantifiers) {
            let args = std::iter::once(value).chain(self.list(Self::expr)?).collect();
            self.expect(")")?;
            let not = if negated { "not" } else { "" };
            return Ok(Expr::call(&format!("{not}{function}{quantifier}"), args));
        }
        let mut args = vec![value, self.value()?];
        args.extend(self.after("ESCAPE", Self::string)?.map(Expr::string));
        let test = Expr::call(function, args);
        Ok(if negated { not(test) } else { test })
    }

    /// An expression with no predicate or logical operator at its top.
    pub fn value(&mut self) -> Result<Expr> {
        self.binary(1)
    }

    fn binary(&mut self, weakest: u8) -> Result<Expr> {
        let mut left = self.unary()?;
        while !self.peek().is_any(&[",", ")"])
            && let Some((tokens, precedence, function)) = OPERATORS.iter().find(|o| self.at(o.0))
            && *precedence >= weakest
        {
            self.eat(tokens);
            if self.peek().is_any(&["ANY", "SOME", "ALL"]) && self.ahead(2).is("SELECT") {
                return Err(self.expected("a value; compare with a subquery by IN or EXISTS"));
            }
            let right = self.beside(|parser| parser.binary(precedence + 1))?;
            left = Expr::call(function, vec![left, right]);
            self.grow()?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        if let Some(literal) = self.literal()? {
            return self.suffixes(literal);
        }
        if let Some(function) = self.choose(&[("-", "-"), ("+", "positive"), ("~", "~")]) {
            return Ok(Expr::call(function, vec![self.nested(Self::unary)?]));
        }
        let primary = self.primary()?;
        self.suffixes(primary)
    }

    fn suffixes(&mut self, mut expr: Expr) -> Result<Expr> {
        loop {
            expr = if self.eat("[") {
                let key = Box::new(self.expr()?);
                self.expect("]")?;
                Expr::Index { value: Box::new(expr), key }
            } else if self.eat(".") {
                field(expr, self.identifier()?)
            } else if self.eat("::") {
                self.cast_to(expr, false)?
            } else if self.eat(":") {
                self.variant_path(expr)?
            } else {
                self.refuse("", &["COLLATE"])?;
                return Ok(expr);
            };
            self.grow()?;
        }
    }

    /// What follows the colon in `v:a.b['c d'][0]`. The result is named for the last key.
    fn variant_path(&mut self, variant: Expr) -> Result<Expr> {
        let (mut path, mut name) = ("$".to_owned(), None);
        while path == "$" || self.at("[") || self.eat(".") {
            if self.at("[") && self.ahead(1).kind == Kind::Number {
                self.advance();
                path += &format!("[{}]", self.unsigned::<u32>()?);
                self.expect("]")?;
                continue;
            }
            let key =
                self.after("[", |p| p.string().and_then(|key| p.expect("]").map(|()| key)))?;
            let key = key.map_or_else(|| self.identifier(), Ok)?;
            path += &if key.contains('\'') { format!("[\"{key}\"]") } else { format!("['{key}']") };
            name = Some(key);
        }
        let value = Expr::call("variant_get", vec![variant, Expr::string(path)]);
        Ok(name.into_iter().fold(value, Expr::alias))
    }

    pub fn cast_to(&mut self, expr: Expr, or_null: bool) -> Result<Expr> {
        let (data_type, units) = self.cast_type()?;
        Ok(Expr::Cast { expr: Box::new(expr), data_type, units, or_null })
    }

    fn primary(&mut self) -> Result<Expr> {
        let (token, next) = (self.peek(), self.ahead(1));
        if self.at_lambda() {
            self.lambda()
        } else if token.is("(") {
            self.in_brackets()
        } else if self.eat("*") {
            self.star(Name::default())
        } else if token.is("?") || (token.is(":") && next.is_identifier()) {
            self.parameter()
        } else if !token.is_identifier() || self.at_clause_instead_of_column() {
            Err(self.expected("an expression"))
        } else if token.is("CASE") && !next.is_any(&[",", ")", ".", "=", "FROM", "AS", ""]) {
            self.case()
        } else if next.is("(") {
            self.call()
        } else {
            self.column()
        }
    }

    /// Tells `SELECT a, FROM t` from `SELECT a, from FROM t`.
    fn at_clause_instead_of_column(&self) -> bool {
        let next = self.ahead(1);
        self.peek().is_any(&["FROM", "SELECT", "WHERE"])
            && (next.is_identifier() || next.kind == Kind::Number)
            && !next.is_any(AFTER_COLUMN)
            && !next.is_any(CLAUSE_WORDS)
    }

    fn column(&mut self) -> Result<Expr> {
        let mut parts = vec![self.identifier()?];
        while self.eat(".") {
            if self.eat("*") {
                return self.star(Name(parts));
            }
            parts.push(self.identifier()?);
            self.grow()?;
        }
        if self.at("(") {
            return Err(self.refusal(&format!("Calling {} by a qualified name", Name(parts))));
        }
        Ok(Expr::column(Name(parts)))
    }

    fn star(&mut self, qualifier: Name) -> Result<Expr> {
        let mut except = Vec::new();
        if self.at("EXCEPT (") && !self.is_bracketed_query(1) {
            self.advance();
            except = self.bracketed_list(Self::name)?;
        }
        Ok(Expr::Star { qualifier, except })
    }

    /// A subquery, a row of several values, or an expression in brackets.
    fn in_brackets(&mut self) -> Result<Expr> {
        if self.at_bracketed_query() {
            return Ok(Expr::ScalarSubquery(Arc::new(self.bracketed(Self::query)?)));
        }
        Ok(match <[Expr; 1]>::try_from(self.bracketed_list(Self::named_expr)?) {
            Ok([aliased @ Expr::Alias { .. }]) => Expr::call("struct", vec![aliased]),
            Ok([single]) => single,
            Err(several) => Expr::call("struct", several),
        })
    }

    fn at_lambda(&self) -> bool {
        if !self.at("(") {
            return self.ahead(1).is("->");
        }
        let mut distance = 1;
        while self.ahead(distance).is_identifier() && self.ahead(distance + 1).is(",") {
            distance += 2;
        }
        self.ahead(distance + 1).is(")") && self.ahead(distance + 2).is("->")
    }

    fn lambda(&mut self) -> Result<Expr> {
        let parameters = if self.at("(") {
            self.bracketed_list(Self::identifier)?
        } else {
            vec![self.identifier()?]
        };
        self.expect("->")?;
        Ok(Expr::Lambda { parameters, body: Box::new(self.expr()?) })
    }

    /// `when(condition, value, .., [else])`, or `case(operand, match, value, .., [else])`.
    fn case(&mut self) -> Result<Expr> {
        self.expect("CASE")?;
        let (function, mut args) =
            if self.at("WHEN") { ("when", Vec::new()) } else { ("case", vec![self.expr()?]) };
        self.expect("WHEN")?;
        loop {
            args.push(self.expr()?);
            self.expect("THEN")?;
            args.push(self.expr()?);
            if !self.eat("WHEN") {
                break;
            }
        }
        args.extend(self.after("ELSE", Self::expr)?);
        self.expect("END")?;
        Ok(Expr::call(function, args))
    }
}
