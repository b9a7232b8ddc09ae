//! The plan that turns the rows of a scan, or of a join, into edits.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use bayou_engine::places::projection;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident, lit};
use datafusion::logical_expr::{cast, when};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Action, Effect, Rewrite, SOURCE_ROW};
use crate::Result;
use crate::scan::{FILE, ROW};
use crate::schema::expr::null;
use crate::schema::{Shape, column, column_name};
use crate::write::{Check, Rules};

const CLAUSE: &str = "clause";
pub const PLACE: &str = "place";

/// An edit's place is its file's id, then this many bits for its position.
pub const ROW_BITS: u32 = 40;
/// Rows to insert come after those of every file, in the order of the source.
pub const INSERTED: u64 = 1 << 63;

/// Where the new values of a column are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Values {
    /// In this column of the edits.
    Carried(usize),
    /// In a `column` of the source, at the `rows` that a column of the edits names.
    InSource { column: usize, rows: usize },
}

/// The place of a row of a scan that has positions.
pub fn place() -> Expr {
    cast(ident(FILE), DataType::UInt64) * lit(1u64 << ROW_BITS) + ident(ROW)
}

pub struct Planned {
    /// In no order yet.
    pub edits: LogicalPlanBuilder,
    pub(super) clauses: Vec<Action>,
    /// By the table's column.
    pub columns: BTreeMap<usize, Values>,
    /// What the last columns of the edits, which are boolean, are for.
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
        let mut place = place();
        if self.source.is_some() {
            place =
                when(ident(FILE).is_null(), ident(SOURCE_ROW) + lit(INSERTED)).otherwise(place)?;
        }
        let mut edit = vec![place.alias(PLACE), ident(CLAUSE)];
        let source = self.source.as_ref().filter(|source| source.is_in_memory());
        edit.extend(source.map(|_| ident(SOURCE_ROW)));
        let (source_rows, mut values) = (edit.len() - 1, BTreeMap::new());
        for index in columns {
            // A rule needs the value that the row will have, also where the clause leaves it alone.
            let old = if ruled.contains(&index) { Some(column(index)) } else { None };
            let value = self.value(index, old, shape, rules)?;
            match value.try_as_col().and_then(|column| source?.column(&column.name)) {
                Some(column) => {
                    values.insert(index, Values::InSource { column, rows: source_rows })
                }
                None => {
                    edit.push(value.alias(column_name(index)));
                    values.insert(index, Values::Carried(edit.len() - 1))
                }
            };
        }
        let changed =
            LogicalPlanBuilder::from(projection(all, rows.build()?.into())?).filter(needed)?;
        let edits = LogicalPlanBuilder::from(projection(edit, changed.build()?.into())?);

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
        Ok(Planned { edits, clauses, columns: values, checks })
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

/// As in Delta, an update computes every generated column again: one may depend on the time zone.
fn action(effect: &Effect, rules: &Rules) -> Result<Action> {
    let mut columns = effect.columns();
    match effect {
        Effect::Delete => Ok(Action::Delete),
        Effect::Insert(_) => rules.check_inserted(&columns).map(|()| Action::Insert),
        Effect::Update(_) => {
            rules.check_updated(&columns)?;
            columns.extend(rules.generated.iter().map(|generated| generated.column));
            Ok(Action::Update(columns))
        }
    }
}

/// Whether the row's clause is one for which `chosen` is true.
fn is_one_of(chosen: impl Iterator<Item = bool>) -> Expr {
    let numbers = chosen.zip(0i32..).filter(|(chosen, _)| *chosen);
    numbers.map(|(_, number)| ident(CLAUSE).eq(lit(number))).reduce(Expr::or).unwrap_or(lit(false))
}
