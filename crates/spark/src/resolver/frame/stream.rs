//! Steps that mean something else over a stream, where they must remember earlier batches.

use bayou_engine::nodes;
use bayou_types::{Name, same_name};
use itertools::Itertools;

use super::rows;
use crate::resolver::scope::Relation;
use crate::resolver::sort::comparable;
use crate::stream::{Marker, is_stream, span_micros};
use crate::{Error, Result, types};

pub fn watermark(Relation { plan, scope }: Relation, name: &str, delay: &str) -> Result<Relation> {
    let delay_micros = span_micros(delay)?;
    let name = Name::simple(name);
    let column = scope.find(&name)?.ok_or_else(|| scope.unresolved(&name))?.column;
    let window = types::structure([("start", types::timestamp()), ("end", types::timestamp())]);
    if ![types::timestamp(), window].contains(&column.data_type) {
        let found = types::sql_name(&column.data_type);
        let message = format!("The event time {} is {found}. Cast it to TIMESTAMP.", name.quoted());
        return Err(Error::new("EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE", message));
    }
    if !is_stream(&plan)? {
        return Ok(Relation { plan, scope });
    }
    let plan = Marker::Watermark { id: column.id.clone(), delay_micros }.over(plan)?;
    Ok(Relation { plan, scope })
}

pub fn deduplicate(input: Relation, names: &[String], within_watermark: bool) -> Result<Relation> {
    if !is_stream(&input.plan)? {
        if within_watermark {
            let message = "dropDuplicatesWithinWatermark is not supported with batch \
                           DataFrames/DataSets. Use dropDuplicates.";
            return Err(Error::new("UNSUPPORTED_STREAMING_OPERATION", message));
        }
        return rows::deduplicate(input, names);
    }
    let Relation { plan, scope } = input;
    let mut columns = Vec::new();
    for name in names {
        let before = columns.len();
        columns.extend(scope.visible().filter(|column| same_name(&column.name, name)));
        if columns.len() == before {
            let message = scope.unresolved(&Name::simple(name)).message;
            return Err(Error::new("UNRESOLVED_COLUMN_AMONG_FIELD_NAMES", message));
        }
    }
    if within_watermark && names.is_empty() {
        columns.extend(scope.visible());
    }
    let (mut added, mut keys) = (Vec::new(), Vec::new());
    for column in columns.into_iter().unique_by(|column| &column.id) {
        let key = comparable(column.typed(), "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE")?;
        keys.extend(nodes::as_column(key.expr, &mut added).try_as_col().map(|it| it.name.clone()));
    }
    let plan = Marker::FirstOf { keys, within_watermark }.over(nodes::extend(plan, added)?)?;
    Ok(Relation::new(plan, scope.columns))
}
