//! Where each column of a plan comes from. No id is used twice, so one table serves a whole plan.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use crate::Result;

#[derive(Default)]
pub struct Lineage {
    /// The columns that a watermark bounds, with its delay in microseconds.
    event_times: HashMap<String, i64>,
    /// Those that hold a row of overlapping windows, whose only field is such a column.
    exploded: HashMap<String, i64>,
    /// The columns of tables, and the time windows, that went into each column.
    origins: HashMap<String, BTreeSet<String>>,
}

impl Lineage {
    pub fn mark(&mut self, id: &str, delay_micros: i64) {
        self.event_times.insert(id.to_owned(), delay_micros);
    }

    /// Takes in the columns that `node` defines. Its inputs must have been taken in.
    pub fn note(&mut self, node: &LogicalPlan) -> Result<()> {
        let exprs = match node {
            LogicalPlan::Projection(projection) => &projection.expr,
            LogicalPlan::Aggregate(aggregate) => &aggregate.aggr_expr,
            _ => return Ok(()),
        };
        for expr in exprs {
            let Expr::Alias(alias) = expr else { continue };
            let origins = self.origins(&alias.expr)?;
            self.origins.entry(alias.name.clone()).or_default().extend(origins);
            if let Some(delay) = self.delay(&alias.expr) {
                self.mark(&alias.name, delay);
            } else if let Expr::ScalarFunction(call) = &*alias.expr
                && let ("explode", [windows]) = (call.name(), call.args.as_slice())
            {
                self.exploded.extend(self.delay(windows).map(|it| (alias.name.clone(), it)));
            }
        }
        Ok(())
    }

    /// The delay of the watermark that bounds `expr`, if one does.
    pub fn delay(&self, expr: &Expr) -> Option<i64> {
        match expr {
            Expr::Column(column) => self.event_times.get(&column.name).copied(),
            Expr::Alias(alias) => self.delay(&alias.expr),
            Expr::ScalarFunction(call) if matches!(call.name(), "window" | "window_time") => {
                self.delay(call.args.first()?)
            }
            Expr::ScalarFunction(field) => {
                self.exploded.get(&field.args.first()?.try_as_col()?.name).copied()
            }
            _ => None,
        }
    }

    /// Text that a new name for a column leaves as it is, and another column does not.
    pub fn describe(&self, expr: &Expr) -> Result<String> {
        Ok(self.origins(expr)?.iter().join(" "))
    }

    fn origins(&self, expr: &Expr) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        expr.apply(|part| {
            match part {
                Expr::Column(column) if column.relation.is_some() => found
                    .extend((!column.name.starts_with('#')).then(|| column.name.to_lowercase())),
                Expr::Column(column) => {
                    found.extend(self.origins.get(&column.name).into_iter().flatten().cloned())
                }
                Expr::ScalarFunction(call) if call.name() == "window" => {
                    let sizes = call.args.iter().skip(1).filter_map(Expr::as_literal).join(" ");
                    found.insert(format!("window({sizes})"));
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(found)
    }
}
