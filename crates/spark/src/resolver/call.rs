//! Function calls. Most go straight to `functions`; those here depend on how they were written.

use bayou_engine::nodes;
use bayou_types::same_name;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr as Lowered, SortExpr};
use itertools::Itertools;

use super::Lowering;
use super::context::{self, Chain, Clause, Context};
use super::time_window::is_time_window;
use crate::functions::{self, Kind, Lambda, Modifiers};
use crate::limits::MAX_COPIED_EXPRESSION;
use crate::plan::{Call, Expr};
use crate::types::Typed;
use crate::types::declared::uncollated;
use crate::{Error, Result};

/// A value that is used twice where no variable can hold it. Nesting would double it at each level.
pub fn copied(value: &Typed) -> Result<Typed> {
    if nodes::size(&value.expr) > MAX_COPIED_EXPRESSION {
        let message = format!(
            "An operand expands to more than {MAX_COPIED_EXPRESSION} terms. Make it a column."
        );
        return Err(Error::new("FAILED_TO_PARSE_TOO_COMPLEX", message));
    }
    Ok(value.clone())
}

impl Lowering<'_> {
    pub fn has_aggregate(&self, expr: &Expr) -> bool {
        expr.any(&|part| {
            matches!(part, Expr::Call(call)
                if call.over.is_none() && self.kind(call) == Some(Kind::Aggregate))
        })
    }

    pub fn call(&mut self, call: &Call, context: Context) -> Result<Typed> {
        let name = call.name.as_str();
        match self.kind(call) {
            Some(Kind::Aggregate | Kind::Window) if call.over.is_some() => {
                self.window_call(call, context)
            }
            Some(Kind::Aggregate) => self.aggregate_call(call, context),
            Some(Kind::Window) => {
                let message = format!("{name} is a window function, and needs an OVER clause.");
                Err(Error::new("WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", message))
            }
            Some(Kind::Generator) => Err(misplaced_generator(name, context.clause)),
            _ if let Some(used) = self.udf(call) => self.udf_scalar(used, call, context),
            kind => {
                let value = self.scalar_call(call, kind.is_some(), context)?;
                refuse_modifiers(call).map(|()| value)
            }
        }
    }

    fn scalar_call(&mut self, call: &Call, is_known: bool, context: Context) -> Result<Typed> {
        if let Some(value) = self.by_place(call, context)? {
            return Ok(value);
        }
        let name = call.name.as_str();
        match name {
            "between" | "case" => self.comparisons(call, context),
            "struct" => self.struct_call(&call.args, context),
            "grouping" | "grouping_id" => self.grouping_call(call, context),
            "arrays_zip" => {
                let members = self.members_of(&call.args, context)?;
                let (names, args) = members.into_iter().unzip();
                functions::zip_named(args, names, self.settings)
            }
            _ if name.ends_with("likeany") || name.ends_with("likeall") => {
                self.like_each(call, context)
            }
            _ if !is_known => Err(functions::unknown(name)),
            _ if matches!(call.args.last(), Some(Expr::Lambda { .. })) => {
                self.higher_order(call, context)
            }
            _ => {
                let args = self.arguments(&call.args, context)?;
                self.function(name, args)
            }
        }
    }

    pub fn arguments(&mut self, args: &[Expr], context: Context) -> Result<Vec<Typed>> {
        let mut values = Vec::with_capacity(args.len());
        for arg in args {
            match self.several(arg, context)? {
                Some(items) => values.extend(items.into_iter().map(|item| item.value)),
                None => values.push(self.expr(arg, context)?),
            }
        }
        Ok(values)
    }

    /// `BETWEEN` and `CASE operand WHEN`, which compare their first operand several times.
    fn comparisons(&mut self, call: &Call, context: Context) -> Result<Typed> {
        functions::once(self.exprs(&call.args, context)?, |args| self.compared(&call.name, args))
    }

    fn compared(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let compare = |operator, value: &Typed, other: &Typed| {
            self.function(operator, vec![value.clone(), other.clone()])
        };
        match (name, args.as_slice()) {
            ("between", [value, low, high]) => {
                // Spark pads no CHAR to match here.
                let [value, low, high] =
                    [value, low, high].map(|it| uncollated(it.clone(), "BETWEEN"));
                let (value, low, high) = (&value?, &low?, &high?);
                self.function("and", vec![compare(">=", value, low)?, compare("<=", value, high)?])
            }
            ("case", [operand, branches @ ..]) => {
                let branch = |branch: &[Typed]| match branch {
                    [test, value] => Ok(vec![compare("=", operand, test)?, value.clone()]),
                    otherwise => Ok(otherwise.to_vec()),
                };
                self.function(
                    "when",
                    branches.chunks(2).map(branch).flatten_ok().collect::<Result<_>>()?,
                )
            }
            (name, _) => Err(Error::new(
                "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                format!("{name} cannot take {} arguments.", args.len()),
            )),
        }
    }

    /// `[not][i]like{any,all}(value, patterns..)`
    fn like_each(&mut self, call: &Call, context: Context) -> Result<Typed> {
        functions::once(self.exprs(&call.args, context)?, |args| self.liked(call, args))
    }

    fn liked(&self, call: &Call, args: Vec<Typed>) -> Result<Typed> {
        let Some((value, patterns)) = args.split_first() else {
            return Err(functions::unknown(&call.name));
        };
        let function = if call.name.contains("ilike") { "ilike" } else { "like" };
        let tests = patterns.iter().map(|pattern| {
            let test = self.function(function, vec![value.clone(), pattern.clone()])?;
            if call.name.starts_with("not") { self.function("not", vec![test]) } else { Ok(test) }
        });
        let operator = if call.name.ends_with("any") { "or" } else { "and" };
        <[Typed; 1]>::try_from(tests.collect::<Result<Vec<_>>>()?)
            .map_or_else(|several| self.function(operator, several), |[only]| Ok(only))
    }

    /// A field takes its argument's own name, or else `col` and its position.
    fn struct_call(&mut self, args: &[Expr], context: Context) -> Result<Typed> {
        let named = |((name, value), at): ((Option<String>, _), usize)| {
            (name.unwrap_or_else(|| format!("col{at}")), value)
        };
        let members = self.members_of(args, context)?.into_iter().zip(1..).map(named).collect();
        self.structure(members)
    }

    /// Each argument, with its name if it is a column, a field or an alias.
    fn members_of(
        &mut self,
        args: &[Expr],
        context: Context,
    ) -> Result<Vec<(Option<String>, Typed)>> {
        let mut members = Vec::new();
        for arg in args {
            if let Some(items) = self.several(arg, context)? {
                members.extend(items.into_iter().map(|item| (Some(item.column.name), item.value)));
                continue;
            }
            let name = match arg {
                Expr::Field { name, .. } => Some(name.clone()),
                Expr::Index { key, .. }
                    if let Expr::Literal(ScalarValue::Utf8(Some(name))) = key.as_ref() =>
                {
                    Some(name.clone())
                }
                Expr::Alias { .. } | Expr::Column { .. } => {
                    Some(context.output_name(arg, self.settings))
                }
                Expr::Call(call) if is_time_window(call) => Some(call.name.clone()),
                _ => None,
            };
            members.push((name, self.expr(arg, context)?));
        }
        Ok(members)
    }

    fn higher_order(&mut self, call: &Call, context: Context) -> Result<Typed> {
        let (mut values, mut lambdas) = (Vec::new(), Vec::new());
        for arg in &call.args {
            let Expr::Lambda { parameters, body } = arg else {
                values.push(self.expr(arg, context)?);
                continue;
            };
            if parameters.iter().array_combinations().any(|[a, b]| same_name(a, b)) {
                let class = "INVALID_LAMBDA_FUNCTION_CALL.DUPLICATE_ARG_NAMES";
                return Err(Error::new(
                    class,
                    format!("The parameters of {arg} need distinct names."),
                ));
            }
            let types =
                functions::lambda_parameters(&call.name, &values, lambdas.len(), parameters.len())?;
            // Ids follow the nesting, so that a lambda in GROUP BY equals its copy in SELECT.
            let depth = context::items(context.variables).count();
            let ids = (0..parameters.len())
                .map(|position| format!("#lambda{depth}:{position}"))
                .collect_vec();
            let variables = ids.iter().zip(types).map(|(id, t)| functions::lambda_variable(id, t));
            let item = parameters.iter().cloned().zip(variables).collect();
            let link = Chain { item, rest: context.variables };
            let body = self.expr(body, Context { variables: Some(&link), ..context })?;
            lambdas.push(Lambda { parameters: ids, body });
        }
        functions::higher_order(&call.name, values, lambdas, self.settings)
    }

    fn aggregate_call(&mut self, call: &Call, context: Context) -> Result<Typed> {
        if !matches!(context.clause, Clause::Select | Clause::Having) {
            return Err(misplaced_aggregate(&call.name, context.clause));
        }
        let clause = Clause::AggregateArgument;
        let inside = Context { preferred: None, aliases: None, clause, ..context };
        let (args, modifiers) = self.aggregate_parts(call, inside)?;
        let (outer, local) = (Lowered::contains_outer, Lowered::any_column_refs);
        if args.iter().any(|arg| outer(&arg.expr)) && !args.iter().any(|arg| local(&arg.expr)) {
            let class = "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.CORRELATED_REFERENCE";
            let message =
                format!("{} in a subquery cannot aggregate the outer query's rows.", call.name);
            return Err(Error::new(class, message));
        }
        self.aggregated(call, args, modifiers)
    }

    /// The arguments and modifiers of an aggregate or window function, but for its window.
    pub fn aggregate_parts(
        &mut self,
        call: &Call,
        context: Context,
    ) -> Result<(Vec<Typed>, Modifiers)> {
        let mut args = match call.args.as_slice() {
            [star @ Expr::Star { .. }] if call.name == "count" && !call.distinct => {
                if *star != Expr::star() {
                    let message =
                        format!("count({star}) is ambiguous. Write count(*), or name the columns.");
                    return Err(Error::new(
                        "INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT",
                        message,
                    ));
                }
                vec![Typed::literal(ScalarValue::from(1))]
            }
            args => self.arguments(args, context)?,
        };
        let mut order_by = Vec::new();
        for key in &call.order_by {
            let value = self.expr(&key.expr, context)?;
            order_by.push(SortExpr::new(value.expr.clone(), key.ascending, key.nulls_first));
            args.push(value);
        }
        let class = "INVALID_AGGREGATE_FILTER.NOT_BOOLEAN";
        let filter = call.filter.as_ref().map(|f| self.condition(f, class, context)).transpose()?;
        let ignore_nulls = call.ignore_nulls.unwrap_or(false);
        Ok((
            args,
            Modifiers { distinct: call.distinct, filter, ignore_nulls, order_by, over: None },
        ))
    }
}

pub fn refuse_modifiers(call: &Call) -> Result<()> {
    let modifiers = [
        (call.distinct, "DISTINCT"),
        (call.filter.is_some(), "FILTER"),
        (call.ignore_nulls == Some(true), "IGNORE NULLS"),
        (!call.order_by.is_empty(), "WITHIN GROUP"),
        (call.over.is_some(), "OVER"),
    ];
    let Some((_, syntax)) = modifiers.into_iter().find(|(given, _)| *given) else { return Ok(()) };
    let class = match syntax {
        "OVER" => "UNSUPPORTED_EXPR_FOR_WINDOW",
        _ => "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
    };
    Err(Error::new(class, format!("{} is no aggregate, so it cannot have {syntax}.", call.name)))
}

pub fn misplaced_aggregate(name: &str, clause: Clause) -> Error {
    let (class, place) = match clause {
        Clause::Where => ("INVALID_WHERE_CONDITION", "in WHERE"),
        Clause::Having => ("UNSUPPORTED_EXPR_FOR_OPERATOR", "in HAVING"),
        Clause::GroupBy => ("GROUP_BY_AGGREGATE", "in GROUP BY"),
        Clause::AggregateArgument => ("NESTED_AGGREGATE_FUNCTION", "inside an aggregate function"),
        Clause::Select | Clause::Other => ("UNSUPPORTED_EXPR_FOR_OPERATOR", "here"),
    };
    Error::new(class, format!("{name} cannot be used {place}. Compute it in a subquery first."))
}

fn misplaced_generator(name: &str, clause: Clause) -> Error {
    let class = match clause {
        Clause::Select | Clause::AggregateArgument => "UNSUPPORTED_GENERATOR.NESTED_IN_EXPRESSIONS",
        _ => "UNSUPPORTED_GENERATOR.OUTSIDE_SELECT",
    };
    Error::new(
        class,
        format!("{name} makes rows, so it must be a whole item of SELECT, or in FROM."),
    )
}
