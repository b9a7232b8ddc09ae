//! Classic Spark knows a column by where it was first made. So `df.select(filtered["a"])` works,
//! though `filtered` is no part of `df`, as long as its `a` came from `df` unchanged.

use std::collections::HashSet;

use bayou_types::{Name, same_name};

use super::{Edit, Expr, Node, PlanId, Query, Step};

impl Query {
    /// Its own references to columns of DataFrames that are no part of it.
    pub fn strangers(&self) -> Vec<(PlanId, &Name)> {
        let uses = self.uses();
        let is_far = |id: &PlanId| uses.analyzed.iter().all(|input| input.id != Some(*id));
        let mut far: Vec<_> = (uses.frame_columns.iter())
            .filter_map(|reference| match reference {
                Expr::Column { name, plan_id: Some(id) } if is_far(id) => Some((*id, name)),
                _ => None,
            })
            .collect();
        if !far.is_empty() {
            let parts = self.parts();
            far.retain(|(id, _)| !parts.contains(id));
        }
        far
    }

    /// The nearest DataFrame under this one that is a part of `other` too, and from which it has
    /// the column `name` unchanged.
    pub fn source_within(&self, other: &Self, name: &Name) -> Option<PlanId> {
        let (parts, column) = (other.parts(), name.0.first()?);
        let mut query = self;
        while !query.id.is_some_and(|id| parts.contains(&id)) {
            query = query.node.inputs().pop().filter(|_| query.node.passes(column))?;
        }
        query.id
    }

    fn parts(&self) -> HashSet<PlanId> {
        let (mut pending, mut parts) = (vec![self], HashSet::new());
        while let Some(query) = pending.pop() {
            if query.id.is_none_or(|id| parts.insert(id)) {
                pending.extend(query.node.inputs());
            }
        }
        parts
    }
}

impl Node {
    /// Whether its column of that name is the one that its only input has.
    fn passes(&self, column: &str) -> bool {
        let is_it = |name: &String| same_name(name, column);
        let makes =
            |item: &Expr| matches!(item, Expr::Alias { names, .. } if names.iter().any(is_it));
        let hands_on = |item: &Expr| match item {
            Expr::Column { name, .. } => matches!(name.0.as_slice(), [name] if is_it(name)),
            Expr::Star { qualifier, .. } => qualifier.0.is_empty(),
            _ => false,
        };
        let lists = |items: &[Expr]| items.iter().any(hands_on) && !items.iter().any(makes);
        match self {
            Self::Project { items, .. } => lists(items),
            Self::Aggregate(aggregate) => lists(&aggregate.items),
            Self::Edit { edit: Edit::Set(items), .. } => !items.iter().any(makes),
            Self::Edit { edit: Edit::Rename(pairs), .. } => {
                !pairs.iter().any(|(_, new)| is_it(new))
            }
            Self::Step { step, .. } => {
                matches!(**step, Step::Deduplicate(_) | Step::DropMissing { .. } | Step::Sample(_))
            }
            Self::Alias { columns, .. } => columns.is_empty(),
            Self::Edit { edit: Edit::Drop { .. }, .. }
            | Self::Filter { .. }
            | Self::Distinct(_)
            | Self::Sort { .. }
            | Self::Distribute { .. }
            | Self::Limit { .. } => true,
            _ => false,
        }
    }
}
