//! Which fields of the structs that it reads a plan looks at.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use bayou_types::ColumnPath;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use itertools::Itertools;

use crate::function::field_path;
use crate::nodes::unaliased;

/// For each struct of which only some fields are used: its place, and the paths to those.
pub type UsedFields = Vec<(usize, Vec<ColumnPath>)>;

/// The paths that are used of each column, by its name. An empty path is all of it.
type Uses = HashMap<String, Vec<ColumnPath>>;

/// The scans from the top down and from left to right, except those of recursive queries.
pub fn scans_with_fields(plan: &LogicalPlan) -> Vec<(&TableScan, UsedFields)> {
    let (mut scans, mut waiting) = (Vec::new(), vec![(plan, whole(plan))]);
    while let Some((plan, uses)) = waiting.pop() {
        match plan {
            LogicalPlan::TableScan(scan) => scans.push((scan, partly_used(scan, &uses))),
            LogicalPlan::RecursiveQuery(_) => {}
            _ => {
                let (inputs, below) = (plan.inputs(), uses_below(plan, uses));
                let uses = |input| below.clone().unwrap_or_else(|| whole(input));
                waiting.extend(inputs.into_iter().rev().map(|input| (input, uses(input))));
            }
        }
    }
    scans
}

fn structs(plan: &LogicalPlan) -> impl Iterator<Item = &String> {
    let fields = plan.schema().fields().iter();
    fields.filter(|field| matches!(field.data_type(), DataType::Struct(_))).map(|it| it.name())
}

fn whole(plan: &LogicalPlan) -> Uses {
    structs(plan).map(|name| (name.clone(), vec![ColumnPath::new()])).collect()
}

/// What a node and those above it use of its inputs. `None` if that may be everything.
fn uses_below(plan: &LogicalPlan, above: Uses) -> Option<Uses> {
    plan.inputs().into_iter().flat_map(structs).next()?;
    let mut uses = match plan {
        LogicalPlan::Projection(projection) => {
            let (mut uses, all) = (Uses::new(), vec![ColumnPath::new()]);
            for (item, field) in projection.expr.iter().zip(projection.schema.fields()) {
                let Some((column, path)) = field_path(unaliased(item)) else {
                    note(item, &mut uses);
                    continue;
                };
                let within = above.get(field.name()).unwrap_or(&all).iter();
                let paths = within.map(|rest| [path.as_slice(), rest].concat());
                uses.entry(column.name.clone()).or_default().extend(paths);
            }
            return Some(uses);
        }
        LogicalPlan::Aggregate(_) => Uses::new(),
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Window(_) => above,
        _ => return None,
    };
    plan.expressions().iter().for_each(|expr| note(expr, &mut uses));
    Some(uses)
}

fn note(expr: &Expr, uses: &mut Uses) {
    // The walk fails only if the visitor does.
    let _ = expr.apply(|part| {
        let Some((column, path)) = field_path(part) else { return Ok(TreeNodeRecursion::Continue) };
        uses.entry(column.name.clone()).or_default().push(path);
        Ok(TreeNodeRecursion::Jump)
    });
}

fn partly_used(scan: &TableScan, uses: &Uses) -> UsedFields {
    let fields = scan.projected_schema.fields().iter().enumerate();
    let used = fields.filter_map(|(place, field)| Some((place, uses.get(field.name())?)));
    let partly = used.filter(|(_, paths)| paths.iter().all(|path| !path.is_empty()));
    partly.map(|(place, paths)| (place, paths.iter().unique().cloned().collect())).collect()
}
