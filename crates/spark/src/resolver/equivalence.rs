//! When two expressions are the same grouping key, as `a + b` and `b + a` are in Spark.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};

/// Functions whose operands may be regrouped and put in any order.
const COMMUTATIVE: [&str; 7] = ["+", "*", "&", "|", "^", "greatest", "least"];

pub fn is_equivalent(a: &Expr, b: &Expr) -> bool {
    let is_alike = match (a, b) {
        (Expr::Column(_) | Expr::Literal(..), _) => false,
        (Expr::ScalarFunction(a), Expr::ScalarFunction(b)) => a.func == b.func,
        _ => std::mem::discriminant(a) == std::mem::discriminant(b),
    };
    a == b || (is_alike && canonical(a).is_some_and(|a| Some(a) == canonical(b)))
}

/// A form for comparing, which is never run.
fn canonical(expr: &Expr) -> Option<Expr> {
    expr.clone().transform_up(|node| Ok(Transformed::yes(in_order(node)))).ok().map(|it| it.data)
}

fn in_order(expr: Expr) -> Expr {
    use Operator::{And, Eq, Gt, GtEq, IsNotDistinctFrom, NotEq, Or};
    match expr {
        Expr::ScalarFunction(ScalarFunction { func, args })
            if COMMUTATIVE.contains(&func.name()) =>
        {
            let operands = args.into_iter().flat_map(|arg| match arg {
                Expr::ScalarFunction(inner) if inner.func == func => inner.args,
                other => vec![other],
            });
            Expr::ScalarFunction(ScalarFunction { args: sorted(operands.collect()), func })
        }
        Expr::BinaryExpr(BinaryExpr { op: op @ (And | Or), .. }) => {
            let operands = sorted(split_binary_owned(expr, op)).into_iter();
            operands.reduce(|left, right| binary_expr(left, op, right)).unwrap_or_default()
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if matches!(op, Gt | GtEq)
                || (matches!(op, Eq | NotEq | IsNotDistinctFrom)
                    && left.to_string() > right.to_string()) =>
        {
            binary_expr(*right, op.swap().unwrap_or(op), *left)
        }
        Expr::InList(mut test) => {
            test.list = sorted(test.list);
            Expr::InList(test)
        }
        other => other,
    }
}

fn sorted(mut operands: Vec<Expr>) -> Vec<Expr> {
    operands.sort_by_cached_key(Expr::to_string);
    operands
}
