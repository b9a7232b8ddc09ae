//! Joins.

use bayou_engine::logical::dependent;
use bayou_engine::logical::subqueries::flatten;
use bayou_engine::nodes;
use bayou_types::{Name, same_name};
use datafusion::logical_expr::{Expr as Lowered, JoinType};
use itertools::Itertools;

use super::Lowering;
use super::context::{Clause, Context, Environment};
use super::generate::{as_view, is_generator};
use super::scope::{Column, Relation, Scope};
use crate::plan::{Generate, Join, JoinCriteria, JoinKind, Node};
use crate::{Error, Result};

/// A column that a join matches by name: the left side's, and the right side's.
type Shared<'a> = (&'a Column, &'a Column);

impl Lowering<'_> {
    pub fn join(&mut self, join: &Join, environment: Environment) -> Result<Relation> {
        let left = self.query(&join.left, environment)?;
        if let Some(view) = as_lateral_view(join) {
            return self.generate(left, &view, environment);
        }
        let left = padded(left, matches!(join.kind, JoinKind::Right | JoinKind::Full));
        let beside = Context::new(&left.scope, Clause::Other, environment);
        let right = self.query(
            &join.right,
            if join.lateral { beside.around_subquery() } else { environment },
        )?;
        let right = padded(right, matches!(join.kind, JoinKind::Left | JoinKind::Full));
        let both = Scope::new([left.scope.columns.clone(), right.scope.columns.clone()].concat());
        let shared = shared_columns(&join.criteria, &left.scope, &right.scope)?;
        let conditions =
            self.join_conditions(join, &shared, Context::new(&both, Clause::Other, environment))?;
        let plan = match (join.lateral, join_type(join.kind)) {
            (false, kind) => nodes::join(left.plan, right.plan, kind, conditions)?,
            (true, JoinType::Inner) => {
                nodes::filter(dependent::apply(left.plan, flatten(right.plan)?)?, conditions)?
            }
            (true, JoinType::Left) => {
                dependent::join(left.plan, flatten(right.plan)?, JoinType::Left, conditions)?
            }
            (true, _) => {
                let message = "LATERAL goes only with an inner, cross or left outer join.";
                return Err(Error::new("INVALID_LATERAL_JOIN_TYPE", message));
            }
        };
        let keeps_right = !matches!(join.kind, JoinKind::Semi | JoinKind::Anti);
        let columns = if keeps_right { both.columns } else { left.scope.columns.clone() };
        let (columns, added) = self.merge_shared(join.kind, columns, &shared)?;
        Ok(Relation::new(nodes::extend(plan, added)?, columns))
    }

    fn join_conditions(
        &mut self,
        join: &Join,
        shared: &[Shared],
        context: Context,
    ) -> Result<Vec<Lowered>> {
        let JoinCriteria::On(written) = &join.criteria else {
            let equal = |(left, right): &Shared| {
                Ok(self.function("=", vec![left.typed(), right.typed()])?.expr)
            };
            return shared.iter().map(equal).collect();
        };
        let condition = self.condition(written, "JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE", context)?;
        if condition.is_volatile() {
            let message =
                "A join's condition cannot be random. Compute the value as a column first.";
            return Err(Error::new("INVALID_NON_DETERMINISTIC_EXPRESSIONS", message));
        }
        Ok(vec![condition])
    }

    /// Shared columns come first and once. A side's own copy is hidden unless it is that one.
    fn merge_shared(
        &self,
        kind: JoinKind,
        columns: Vec<Column>,
        shared: &[Shared],
    ) -> Result<(Vec<Column>, Vec<Lowered>)> {
        let (mut merged, mut added) = (Vec::new(), Vec::new());
        for &(left, right) in shared {
            merged.push(match kind {
                JoinKind::Right => right.clone(),
                JoinKind::Full => {
                    let either = self.function("coalesce", vec![left.typed(), right.typed()])?;
                    let column = Column::holding(&left.name, &either);
                    added.push(either.expr.alias(&column.id));
                    column
                }
                _ => left.clone(),
            });
        }
        let is_shared =
            |column: &Column| shared.iter().any(|(l, r)| l.id == column.id || r.id == column.id);
        let (copies, others): (Vec<_>, Vec<_>) = columns.into_iter().partition(is_shared);
        let copies =
            copies.into_iter().filter(|copy| merged.iter().all(|column| column.id != copy.id));
        let copies = copies.map(|copy| Column { hidden: true, ..copy }).collect_vec();
        Ok(([merged, copies, others].concat(), added))
    }
}

/// One side of a join, whose columns are NULL in unmatched rows if `is_optional`.
fn padded(side: Relation, is_optional: bool) -> Relation {
    if !is_optional {
        return side;
    }
    Relation::new(
        side.plan,
        side.scope.columns.into_iter().map(|it| it.with_nullable(true)).collect(),
    )
}

fn join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
    }
}

/// `LATERAL explode(..)` with no condition needs no join.
fn as_lateral_view(join: &Join) -> Option<Generate> {
    let (node, qualifier, columns) = match &join.right.node {
        Node::Alias { input, name, columns } => (&input.node, Some(name.clone()), columns.clone()),
        other => (other, None, Vec::new()),
    };
    let Node::TableFunction { name, args } = node else { return None };
    let is_plain = join.criteria == JoinCriteria::None
        && matches!(join.kind, JoinKind::Inner | JoinKind::Left);
    let outer = join.kind == JoinKind::Left;
    (join.lateral && is_plain && is_generator(name)).then(|| Generate {
        outer,
        qualifier,
        columns,
        ..as_view(name, args)
    })
}

fn shared_columns<'a>(
    criteria: &JoinCriteria,
    left: &'a Scope,
    right: &'a Scope,
) -> Result<Vec<Shared<'a>>> {
    let names = match criteria {
        JoinCriteria::Using(names) => names.iter().collect_vec(),
        JoinCriteria::Natural => {
            let is_shared =
                |name: &&String| right.visible().any(|other| same_name(&other.name, name));
            left.visible().map(|column| &column.name).filter(is_shared).collect()
        }
        JoinCriteria::None | JoinCriteria::On(_) => Vec::new(),
    };
    let find = |scope: &'a Scope, side: &str, name: &String| {
        scope.find(&Name::simple(name))?;
        scope.visible().find(|column| same_name(&column.name, name)).ok_or_else(|| {
            let known = scope.visible().map(|column| &column.name).join("`, `");
            let message = format!("USING names `{name}`, but the {side} side has only `{known}`.");
            Error::new("UNRESOLVED_USING_COLUMN_FOR_JOIN", message)
        })
    };
    names
        .into_iter()
        .map(|name| Ok((find(left, "left", name)?, find(right, "right", name)?)))
        .collect()
}
