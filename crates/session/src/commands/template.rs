//! The table that CREATE TABLE .. LIKE and CLONE start from.

use std::sync::Arc;

use bayou_log::Snapshot;
use bayou_sources::delta::version;
use bayou_spark::plan::{AsOf, CreateTable, Template};
use bayou_table::Definition;
use bayou_types::Name;

use crate::Result;
use crate::lookup::Object;
use crate::scope::{Scope, result_schema};

/// The statement, with what its template says and it does not.
pub async fn filled_in(scope: &Scope<'_>, create: &CreateTable) -> Result<CreateTable> {
    let mut create = create.clone();
    match create.template.clone() {
        Some(Template::Like(source)) => copy_definition(scope, &source, &mut create).await?,
        Some(Template::Clone { .. }) => create.format = Some("delta".into()),
        None => {}
    }
    Ok(create)
}

async fn copy_definition(scope: &Scope<'_>, name: &Name, create: &mut CreateTable) -> Result<()> {
    let Object::Table(source) = scope.object(name).await? else {
        let view = bayou_spark::parse_query(&format!("TABLE {}", name.quoted()))?;
        let schema = result_schema(&scope.resolve(&view).await?);
        create.columns = schema.fields.iter().map(|field| field.as_ref().clone()).collect();
        return Ok(());
    };
    let format = source.source.name();
    let is_same_format = create.format.get_or_insert_with(|| format.into()) == format;
    if !source.is_delta() {
        let definition = source.source.infer(&source, &[], scope.cx()).await?;
        let schema = bayou_types::schema::from_json(&definition.schema.unwrap_or_default())?;
        create.columns = schema.fields.iter().map(|field| field.as_ref().clone()).collect();
        create.partitioned_by = definition.partition_columns;
        create.options = if is_same_format { definition.options } else { Vec::new() };
        return Ok(());
    }
    let snapshot = source.delta(scope.cx()).await?.snapshot;
    let Definition { columns, properties } = Definition::of(&snapshot)?;
    create.columns = columns;
    create.partitioned_by = snapshot.metadata().partition_columns.clone();
    if is_same_format {
        let clustered_by = snapshot.clustering_columns()?.unwrap_or_default();
        create.clustered_by = clustered_by.into_iter().map(Name).collect();
        create.comment = snapshot.metadata().description.clone();
        let is_given =
            |key: &str| create.properties.iter().any(|own| own.0.eq_ignore_ascii_case(key));
        let inherited: Vec<_> = properties.into_iter().filter(|(key, _)| !is_given(key)).collect();
        create.properties.extend(inherited);
    }
    Ok(())
}

/// The version that a CLONE copies.
pub async fn snapshot(
    scope: &Scope<'_>,
    name: &Name,
    as_of: Option<&AsOf>,
) -> Result<Arc<Snapshot>> {
    let source = scope.table(name, "CLONE").await?;
    let table = source.require_delta("DELTA_CLONE_UNSUPPORTED_SOURCE", "CLONE", scope.cx()).await?;
    let Some(as_of) = as_of else { return Ok(table.snapshot) };
    let version = version(&table.log, scope.cx().resolver().travel(as_of)?).await?;
    table.log.snapshot_at(version).await
}
