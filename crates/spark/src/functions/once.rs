//! Computes each argument of a function once, however often its builder copies it.
//!
//! `nullif(a, b)` is built as `CASE WHEN a = b THEN NULL ELSE a END`. A random `a` would be drawn
//! twice, and nested calls would double in size at each level. So a costly argument wears a mark
//! while the call is built. If the mark then occurs twice, the argument is bound to a variable:
//! `let(a, x -> CASE WHEN x = b THEN NULL ELSE x END)`. A cheap one is left for the optimizer to see.

use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;

use super::{Lambda, lambda_udf, lambda_variable};
use crate::Result;
use crate::limits::MAX_COPIED_TERMS;
use crate::types::Typed;

const MARK: &str = "#argument";

/// An argument that is bound is computed for every row, so `build` must not copy one that only some
/// rows need.
pub fn once(
    mut args: Vec<Typed>,
    build: impl FnOnce(Vec<Typed>) -> Result<Typed>,
) -> Result<Typed> {
    let mut kinds = Vec::new();
    for arg in args.iter_mut().filter(|arg| is_costly(&arg.expr)) {
        let mark = format!("{MARK}{}", kinds.len());
        let alias = datafusion::logical_expr::expr::Alias::new(
            std::mem::take(&mut arg.expr),
            None::<&str>,
            mark,
        );
        arg.expr = Expr::Alias(alias);
        kinds.push(arg.data_type.clone());
    }
    let built = build(args)?;
    if kinds.is_empty() {
        return Ok(built);
    }
    let mut uses = vec![0; kinds.len()];
    built.expr.apply(|part| {
        let Some(count) = mark_of(part).and_then(|at| uses.get_mut(at)) else {
            return Ok(TreeNodeRecursion::Continue);
        };
        *count += 1;
        Ok(TreeNodeRecursion::Jump)
    })?;
    let mut bound: Vec<Option<(String, Typed)>> = vec![None; kinds.len()];
    let body = built.expr.transform_down(|part| {
        let (Some(at), Expr::Alias(_)) = (mark_of(&part).filter(|at| *at < kinds.len()), &part)
        else {
            return Ok(Transformed::no(part));
        };
        let mut value = part.unalias();
        if uses[at] > 1 {
            let named = || (variable(at, &value), Typed::new(value, kinds[at].clone()));
            value = lambda_variable(&bound[at].get_or_insert_with(named).0, kinds[at].clone()).expr;
        }
        Ok(Transformed::new(value, true, TreeNodeRecursion::Jump))
    })?;
    let body = Typed { expr: body.data, ..built };
    let (parameters, values): (Vec<_>, Vec<_>) = bound.into_iter().flatten().unzip();
    Ok(if values.is_empty() { body } else { lambda_udf::bind(values, Lambda { parameters, body }) })
}

/// Whether a copy of the expression could give another value, or would make much work.
pub fn is_costly(expr: &Expr) -> bool {
    let mut terms = 0;
    let has_too_many = expr.exists(|_| {
        terms += 1;
        Ok(terms > MAX_COPIED_TERMS)
    });
    has_too_many.unwrap_or(true) || expr.is_volatile()
}

fn mark_of(expr: &Expr) -> Option<usize> {
    let Expr::Alias(alias) = expr else { return None };
    alias.name.strip_prefix(MARK)?.parse().ok()
}

/// Named after its value, so that a call in GROUP BY equals its copy in SELECT, and so that a
/// variable bound inside this one's reach has another name.
fn variable(at: usize, value: &Expr) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("#value{at}:{:x}", hasher.finish())
}
