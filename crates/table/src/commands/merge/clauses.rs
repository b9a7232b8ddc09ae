//! MERGE's first phase: the schema after evolution, and each clause resolved against it.

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use bayou_spark::Binding;
use bayou_spark::plan::{Assignment, Merge, MergeAction};
use bayou_spark::types::Typed;
use bayou_types::schema::find;
use bayou_types::{ColumnPath, same_name};
use datafusion::logical_expr::{Expr, ident};

use super::{Side, all_clauses};
use crate::job::Job;
use crate::rewrite::{Effect, MergeSource};
use crate::schema::{evolved_fields, quoted};
use crate::write::{Assigner, Missing, resolve_assignments, target_path};
use crate::{Error, InputRows, Result, Table};

pub struct Resolved {
    pub on: Expr,
    /// In the order of [`all_clauses`].
    pub clauses: Vec<(Side, Expr, Effect)>,
}

pub async fn resolve(
    merge: &Merge,
    rows: &InputRows,
    table: &Table,
    job: &mut Job<'_>,
) -> Result<Resolved> {
    check_reachable(merge)?;
    let cx = job.cx;
    let evolves = merge.schema_evolution || cx.options.auto_merge;
    // Taken before evolution: a new column's name goes on meaning the source's column.
    let target = job.shape.bindings(table);
    let source = MergeSource::bindings(rows);
    if evolves {
        let assigned = assigned_source_fields(merge, table, &source);
        let fields = evolved_fields(
            job.shape.declared.fields(),
            &assigned,
            job.metadata.properties()?.type_widening,
        );
        job.evolve(&Schema::new(fields), true, false)?;
    }
    let evolved = job.shape.bindings(table);
    let target: Vec<_> = evolved.into_iter().take(target.len()).collect();
    let both = [target.as_slice(), source.as_slice()].concat();
    let fields = job.shape.declared.fields();

    let on = deterministic(cx.condition(Some(&merge.condition), &both).await?, "search")?;
    let mut clauses = Vec::new();
    for (side, clause) in all_clauses(merge) {
        let scope = match side {
            Side::Both => &both,
            Side::SourceOnly => &source,
            Side::TargetOnly => &target,
        };
        let condition = cx.condition(clause.condition.as_ref(), scope).await?;
        let assigner = |missing| {
            Assigner::new(&job.shape, cx, if evolves { missing } else { Missing::Refuse })
        };
        let effect = match &clause.action {
            MergeAction::Delete => Effect::Delete,
            MergeAction::UpdateAll => {
                Effect::Update(assigner(Missing::Keep).update(&star(fields, &source, evolves)?)?)
            }
            MergeAction::InsertAll => {
                Effect::Insert(assigner(Missing::Null).insert(&star(fields, &source, evolves)?)?)
            }
            MergeAction::Update(assignments) => {
                let values =
                    resolve_assignments(assignments, table, fields, scope, false, cx).await?;
                Effect::Update(assigner(Missing::Null).update(&values)?)
            }
            MergeAction::Insert(assignments) => {
                let values =
                    resolve_assignments(assignments, table, fields, scope, true, cx).await?;
                Effect::Insert(assigner(Missing::Null).insert(&values)?)
            }
        };
        clauses.push((side, deterministic(condition, "WHEN")?, effect));
    }
    Ok(Resolved { on, clauses })
}

/// SQL's grammar sees to this, but a merge builder does not.
fn check_reachable(merge: &Merge) -> Result<()> {
    if all_clauses(merge).next().is_none() {
        let message = "A MERGE needs at least one WHEN clause.";
        return Err(Error::invalid("DELTA_MERGE_MISSING_WHEN", message));
    }
    let lists = [
        (&merge.matched, "DELTA_NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION"),
        (&merge.not_matched, "DELTA_NON_LAST_NOT_MATCHED_CLAUSE_OMIT_CONDITION"),
        (
            &merge.not_matched_by_source,
            "DELTA_NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION",
        ),
    ];
    for (clauses, class) in lists {
        if clauses.iter().rev().skip(1).any(|clause| clause.condition.is_none()) {
            let message = "Of a MERGE's clauses of one kind, only the last may lack a condition.";
            return Err(Error::invalid(class, message));
        }
    }
    Ok(())
}

fn deterministic(condition: Expr, place: &str) -> Result<Expr> {
    if condition.is_volatile() {
        let message = format!(
            "The {place} condition of a MERGE must be deterministic. Compute the value in the source."
        );
        return Err(Error::invalid("DELTA_NON_DETERMINISTIC_FUNCTION_NOT_SUPPORTED", message));
    }
    Ok(condition)
}

/// What `*` stands for: each target column takes the source column of its name. Only under schema
/// evolution may the source lack some.
fn star(fields: &Fields, source: &[Binding], evolves: bool) -> Result<Vec<(ColumnPath, Typed)>> {
    let mut values = Vec::new();
    for name in fields.iter().map(|field| field.name()) {
        let mut found = source.iter().filter(|binding| same_name(&binding.name, name));
        match (found.next(), found.next()) {
            (Some(Binding { column, data_type, .. }), None) => {
                let value = Typed::new(ident(column), data_type.clone());
                values.push((vec![name.clone()], value));
            }
            (Some(_), Some(_)) => {
                let message = format!("The source of the MERGE has two columns named `{name}`.");
                return Err(Error::invalid("AMBIGUOUS_REFERENCE", message));
            }
            (None, _) if evolves => {}
            (None, _) => {
                let message = format!(
                    "`*` needs the column `{name}` in the source, which has {}. List the columns \
                     to set, or use MERGE WITH SCHEMA EVOLUTION.",
                    quoted(&as_fields(source))
                );
                return Err(Error::invalid("DELTA_MERGE_UNRESOLVED_EXPRESSION", message));
            }
        }
    }
    Ok(values)
}

fn as_fields(source: &[Binding]) -> Fields {
    source
        .iter()
        .map(|binding| Field::new(&binding.name, binding.data_type.clone(), true))
        .collect()
}

/// The source's columns and fields that some clause assigns by name. These alone evolve the schema.
fn assigned_source_fields(merge: &Merge, table: &Table, source: &[Binding]) -> Fields {
    let fields = as_fields(source);
    let mut paths = Vec::new();
    for clause in merge.matched.iter().chain(&merge.not_matched) {
        match &clause.action {
            MergeAction::Delete => {}
            MergeAction::UpdateAll | MergeAction::InsertAll => return fields,
            MergeAction::Update(assignments) | MergeAction::Insert(assignments) => {
                let path =
                    |set: &Assignment| target_path(&set.column.0, &table.qualifier, &fields).ok();
                paths.extend(assignments.iter().filter_map(path));
            }
        }
    }
    keep_paths(&fields, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

fn keep_paths(fields: &Fields, paths: &[&[String]]) -> Fields {
    let keep = |(index, field): (usize, &FieldRef)| {
        let below = paths.iter().filter_map(|path| {
            let (name, rest) = path.split_first()?;
            (find(fields, name)?.0 == index).then_some(rest)
        });
        let below: Vec<_> = below.collect();
        match field.data_type() {
            _ if below.is_empty() => None,
            DataType::Struct(inner) if below.iter().all(|rest| !rest.is_empty()) => {
                Some(Field::new_struct(field.name(), keep_paths(inner, &below), true).into())
            }
            _ => Some(field.clone()),
        }
    };
    fields.iter().enumerate().filter_map(keep).collect()
}
