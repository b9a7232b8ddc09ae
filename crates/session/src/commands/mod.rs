//! Every statement that is not a query, with a file for each topic.

mod alter;
mod cache;
mod copy;
pub(crate) mod create;
mod databases;
mod describe;
mod drop;
mod explain;
mod inventory;
mod maintain;
mod rename;
mod save;
mod secrets;
mod settings;
mod show;
mod template;
mod views;
mod write;

use arrow::array::RecordBatch;
use bayou_sources::delta::detail;
use bayou_spark::plan::Command;
use bayou_table::Vacuum;

use crate::scope::Scope;
use crate::{Error, Result, rows};

pub(crate) use self::create::{check_location, met_rival, split_location};
pub use self::inventory::{ColumnInfo, DatabaseInfo, TableInfo};
pub use self::show::matcher;

pub(crate) async fn run(scope: &Scope<'_>, command: &Command) -> Result<RecordBatch> {
    use Command as C;
    let done = |()| rows::nothing();
    secrets::check(command)?;
    match command {
        C::CreateDatabase(create) => databases::create(scope, create).await.map(done),
        C::DropDatabase { name, if_exists, cascade } => {
            databases::drop(scope, name, *if_exists, *cascade).await.map(done)
        }
        C::UseDatabase { name } => databases::make_current(scope, name).await.map(done),
        C::ShowDatabases { catalog, pattern } => {
            show::databases(scope, catalog.as_ref(), pattern.as_deref()).await
        }
        C::ShowCurrentDatabase => databases::current(scope),
        C::ShowCatalogs { pattern } => show::catalogs(scope, pattern.as_deref()),
        C::SetCatalog { name } => databases::make_catalog_current(scope, name).map(done),
        C::DescribeDatabase { name, extended } => databases::describe(scope, name, *extended).await,

        C::ShowTables { database, pattern } => {
            show::tables(scope, database.as_ref(), pattern.as_deref(), false).await
        }
        C::ShowTableExtended { database, pattern } => {
            show::tables_extended(scope, database.as_ref(), pattern).await
        }
        C::ShowViews { database, pattern } => {
            show::tables(scope, database.as_ref(), pattern.as_deref(), true).await
        }
        C::ShowFunctions { user, system, pattern } => {
            show::functions(scope, *user, *system, pattern.as_deref())
        }
        C::DescribeFunction { name } => show::function(scope, name),
        C::ShowPartitions { table, partition } => show::partitions(scope, table, partition).await,
        C::ShowCreateTable { .. } => {
            Err(Error::refused("SHOW CREATE TABLE", "Use DESCRIBE EXTENDED"))
        }
        C::ShowColumns { table } => describe::column_names(scope, table).await,
        C::ShowProperties { table, key } => describe::properties(scope, table, key.as_ref()).await,
        C::DescribeTable { table, column: Some(column), extended } => {
            describe::column(scope, table, column, *extended).await
        }
        C::DescribeTable { table, extended, .. } => describe::table(scope, table, *extended).await,
        C::DescribeQuery { query } => describe::query(scope, query).await,
        C::DescribeHistory { table, limit } => maintain::history(scope, table, *limit).await,
        C::DescribeDetail { table } => {
            detail(&scope.table(table, "DESCRIBE DETAIL").await?, scope.cx()).await
        }

        C::CreateTable(create) => create::table(scope, create).await,
        C::CreateView(create) => views::create(scope, create).await.map(done),
        C::CreateViewUsing(create) => views::create_using(scope, create).await.map(done),
        C::DropTable { name, if_exists, .. } => {
            drop::table(scope, name, *if_exists).await.map(done)
        }
        C::DropView { name, if_exists } => drop::view(scope, name, *if_exists).await.map(done),
        // Every statement looks for new commits and files, so there is nothing to refresh.
        C::RefreshTable { table } => cache::refresh(scope, table).await.map(|()| rows::nothing()),
        C::RefreshPath { path } => cache::refresh_path(scope, path).map(|()| rows::nothing()),
        C::Analyze { table, columns } => describe::analyze(scope, table, columns).await.map(done),
        C::Cache { table, view, is_lazy } => {
            cache::keep(scope, table, view.as_ref(), *is_lazy).await.map(done)
        }
        C::Uncache { table, if_exists } => cache::release(scope, table, *if_exists).await.map(done),
        C::ClearCache => {
            scope.session.clear_caches();
            Ok(rows::nothing())
        }
        C::CommentOnTable { table, comment } => {
            alter::comment(scope, table, comment.as_ref()).await.map(done)
        }
        C::Rename { from, to } => rename::rename(scope, from, to).await.map(done),
        C::Alter { name, view, change } => alter::alter(scope, name, *view, change).await.map(done),

        C::Set { key, value } => settings::set(scope, key, value),
        C::SetTimeZone { zone } => settings::set_time_zone(scope, zone.as_ref()),
        C::ShowSettings { key } => settings::show(scope, key.as_ref()),
        C::Reset { key } => Ok(settings::reset(scope, key.as_deref())),
        C::Explain { mode, statement } => explain::explain(scope, *mode, statement).await,

        C::Insert(insert) => write::insert(scope, insert).await.map(done),
        C::Save(request) => save::save(scope, request).await.map(done),
        C::CopyInto(copy) => copy::copy_into(scope, copy).await,
        C::Truncate { table, partition } => {
            write::truncate(scope, table, partition).await.map(done)
        }
        C::Update(update) => write::update(scope, update).await,
        C::Delete(delete) => write::delete(scope, delete).await,
        C::Merge(merge) => write::merge(scope, merge).await,

        C::Optimize { table, condition, zorder_by, full } => {
            maintain::optimize(scope, table, condition.as_ref(), zorder_by, *full).await
        }
        C::Vacuum { table, retain_hours, dry_run, lite } => {
            let (retain_hours, dry_run, lite) = (*retain_hours, *dry_run, *lite);
            maintain::vacuum(scope, table, Vacuum { retain_hours, dry_run, lite }).await
        }
        C::Restore { table, as_of } => maintain::restore(scope, table, as_of).await,
        C::Purge { table, condition } => maintain::purge(scope, table, condition.as_ref()).await,
        C::Generate { table, mode } => maintain::generate(scope, table, mode).await.map(done),
        C::ConvertToDelta { table, statistics, partitioned_by } => {
            maintain::convert(scope, table, *statistics, partitioned_by).await.map(done)
        }
    }
}
