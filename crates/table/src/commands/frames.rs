//! Which side of an UPDATE, DELETE or MERGE a reference such as `source["id"]` belongs to.

use std::sync::Arc;

use bayou_spark::FrameColumn;
use bayou_spark::plan::{
    Assignment, Expr, Join, JoinCriteria, JoinKind, Merge, MergeAction, Node, Query, Read, Target,
};

use crate::Result;
use crate::context::CommandContext;
use crate::rewrite::source_column;
use crate::schema::column_name;
use crate::table::Table;

/// The column of the command's plan that each reference in `clauses` leads to.
pub async fn locate(
    (target, table): (&Target, &Table),
    source: Option<&Query>,
    clauses: Vec<&Expr>,
    cx: CommandContext<'_>,
) -> Result<Vec<FrameColumn<String>>> {
    let read = || Node::Read(Read::from(target.name.clone())).into();
    let join = Join {
        left: Arc::new(target.frame.clone().unwrap_or_else(read)),
        right: Arc::new(source.cloned().unwrap_or_else(|| Node::OneRow.into())),
        kind: JoinKind::Inner,
        criteria: JoinCriteria::None,
        lateral: false,
    };
    let located = cx.resolver().locate(&Node::Join(Box::new(join)).into(), &clauses).await?;
    cx.versions.forget_queries();
    let width = table.snapshot.schema().fields().len();
    let named = located.into_iter().map(|FrameColumn { id, name, fields, column: at }| {
        let column = at.checked_sub(width).map_or_else(|| column_name(at), source_column);
        FrameColumn { id, name, fields, column }
    });
    Ok(named.collect())
}

pub fn clauses_of<'a>(condition: &'a Option<Expr>, values: &'a [Assignment]) -> Vec<&'a Expr> {
    condition.iter().chain(values.iter().map(|assignment| &assignment.value)).collect()
}

pub fn clauses_of_merge(merge: &Merge) -> Vec<&Expr> {
    let all = merge.matched.iter().chain(&merge.not_matched).chain(&merge.not_matched_by_source);
    let clauses = all.flat_map(|clause| match &clause.action {
        MergeAction::Update(values) | MergeAction::Insert(values) => {
            clauses_of(&clause.condition, values)
        }
        _ => clauses_of(&clause.condition, &[]),
    });
    clauses.chain([&merge.condition]).collect()
}
