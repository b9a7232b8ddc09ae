//! The plan that turns the rows of a scan, or of a join, into edits.

use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;

use super::{Action, Effect, Rewrite};
use crate::Result;
use crate::scan::FILE;
use crate::schema::expr::null;
use crate::schema::{Shape, column, column_name};
use crate::write::{Check, Rules, inputs};

const CLAUSE: &str = "clause";
const POSITION: &str = "position";

pub struct Planned {
    pub edits: LogicalPlan,
    pub(super) clauses: Vec<Action>,
    /// The table's columns whose values follow the file, position and clause.
    pub columns: Vec<usize>,
    /// What the boolean columns after those are for.
    pub checks: Vec<Check>,
}

impl Rewrite {
    pub(super) fn plan(
        &self,
        rows: LogicalPlanBuilder,
        shape: &Shape,
        rules: &Rules,
    ) -> Result<Planned> {
        let clauses: Vec<_> =
            self.clauses.iter().map(|(_, effect)| action(effect, rules)).try_collect()?;
        let writes = clauses.iter().any(|action| *action != Action::Delete);
        let (no_rules, inserts) = (Rules::default(), clauses.contains(&Action::Insert));
        let rules = if writes { rules } else { &no_rules };
        let (ruled, defaults) =
            (rules.columns(), rules.defaults.iter().filter(|_| inserts).map(|(column, _)| *column));
        let assigned = self.clauses.iter().flat_map(|(_, effect)| effect.columns());
        let columns =
            assigned.chain(defaults).chain(ruled.clone()).sorted_unstable().dedup().collect_vec();

        let choices = self
            .clauses
            .iter()
            .zip(0i32..)
            .map(|((condition, _), number)| (condition.clone().into(), lit(number).into()));
        let clause = Expr::Case(Case::new(None, choices.collect(), None)).alias(CLAUSE);
        let all =
            rows.schema().columns().into_iter().map(Expr::Column).chain([clause]).collect_vec();
        let needed = self.unique.iter().cloned().fold(ident(CLAUSE).is_not_null(), Expr::or);
        let mut edit = vec![ident(FILE), self.order.clone().alias(POSITION), ident(CLAUSE)];
        for &index in &columns {
            // A rule needs the value that the row will have, also where the clause leaves it alone.
            let old = if ruled.contains(&index) { Some(column(index)) } else { None };
            edit.push(self.value(index, old, shape, rules)?.alias(column_name(index)));
        }
        let edits = rows.project(all)?.filter(needed)?.project(edit)?;

        let computes = |generated| {
            let actions = self.clauses.iter().zip(&clauses);
            is_one_of(actions.map(|((_, effect), action)| {
                action.sets(generated) && !effect.columns().contains(&generated)
            }))
        };
        let (edits, checks) = rules.apply(
            edits,
            computes,
            &is_one_of(clauses.iter().map(|action| *action != Action::Delete)),
        )?;
        let order = [ident(FILE).sort(true, false), ident(POSITION).sort(true, false)];
        Ok(Planned { edits: edits.sort(order)?.build()?, clauses, columns, checks })
    }

    /// What the chosen clause gives a column. Where it leaves the column alone the value is `old`
    /// or, without that, anything.
    fn value(&self, index: usize, old: Option<Expr>, shape: &Shape, rules: &Rules) -> Result<Expr> {
        let null = null(shape.plain.field(index).data_type())?.expr;
        let mut choices = Vec::new();
        for ((_, effect), number) in self.clauses.iter().zip(0i32..) {
            match effect.values().iter().find(|(assigned, _)| *assigned == index) {
                Some((_, value)) => choices.push((number, value.clone())),
                None if matches!(effect, Effect::Insert(_)) => {
                    choices.push((number, rules.default_of(index).unwrap_or(&null).clone()))
                }
                None => {}
            }
        }
        let values = choices.iter().map(|(_, value)| value).chain(&old);
        if let Ok(only @ (Expr::Column(_) | Expr::Literal(..))) = values.clone().all_equal_value() {
            return Ok(only.clone());
        }
        let choices = choices
            .into_iter()
            .map(|(number, value)| (ident(CLAUSE).eq(lit(number)).into(), value.into()));
        Ok(Expr::Case(Case::new(None, choices.collect(), Some(old.unwrap_or(null).into()))))
    }
}

/// An update also sets each generated column that depends on what it assigns.
fn action(effect: &Effect, rules: &Rules) -> Result<Action> {
    let mut columns = effect.columns();
    match effect {
        Effect::Delete => Ok(Action::Delete),
        Effect::Insert(_) => rules.check_inserted(&columns).map(|()| Action::Insert),
        Effect::Update(_) => {
            rules.check_updated(&columns)?;
            let follows = rules
                .generated
                .iter()
                .filter(|g| inputs(&g.value).iter().any(|input| columns.contains(input)));
            columns.extend(follows.map(|generated| generated.column).collect_vec());
            Ok(Action::Update(columns))
        }
    }
}

/// Whether the row's clause is one for which `chosen` is true.
fn is_one_of(chosen: impl Iterator<Item = bool>) -> Expr {
    let numbers = chosen.zip(0i32..).filter(|(chosen, _)| *chosen);
    numbers.map(|(_, number)| ident(CLAUSE).eq(lit(number))).reduce(Expr::or).unwrap_or(lit(false))
}
