//! CREATE VIEW, temporary or not.

use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use bayou_catalog::{Entry, Key, ViewColumn, ViewEntry, already_exists, checked_name};
use bayou_engine::python::{Runner, Udf, UdfUse};
use bayou_sources::files::check_distinct;
use bayou_sources::{Origin, SourceTable};
use bayou_spark::plan::{
    CreateMode, CreateView, CreateViewUsing, GLOBAL_DATABASE, Query, ReadOptions,
};
use bayou_spark::{Found, Lookup, Pinned, Resolver, TimeTravel};
use bayou_table::Notes;
use bayou_types::Name;
use itertools::Itertools;
use parking_lot::Mutex;

use super::create::split_location;
use super::secrets;
use crate::lookup::Object;
use crate::scope::{Scope, result_schema};
use crate::view::{View, global_name, is_temporary, type_text};
use crate::{Error, Result};

pub async fn create(scope: &Scope<'_>, create: &CreateView) -> Result<()> {
    let key = scope.key(&create.name)?;
    let name = if create.temporary { temporary_name(&create.name)? } else { key.full_name() };
    let noting = Noting { scope, used: Mutex::default() };
    let entry = ViewEntry {
        text: create.text.clone(),
        database: scope.state.database.clone(),
        columns: columns(&noting, create).await?,
        notes: Notes::new(create.comment.as_ref(), &create.properties),
    };
    let Used { views: used, credential } = noting.used.into_inner();
    let is_shared = !create.temporary || global_name(&name).is_some();
    if let Some(key) = credential.filter(|_| is_shared) {
        return Err(secrets::shared(&key, "a view that is global or in the catalog"));
    }

    // A DataFrame has no text. Its view, like a global one, must not follow this session's views.
    let is_fixed = create.text.is_empty() || global_name(&name).is_some();
    let pinned = if is_fixed { pinned_views(scope, &create.query)? } else { Pinned::default() };
    let is_pinned = pinned.iter().any(|(view, _)| *view == name);
    if create.mode == CreateMode::OrReplace && used.contains(&name) && !is_pinned {
        let message = format!("The view {} would be defined by itself.", name.quoted());
        return Err(Error::invalid("RECURSIVE_VIEW", message));
    }
    let temporary = used.iter().filter(|view| view.0.len() == 1);
    let temporary_views: Vec<_> = temporary.map(|view| view.last().to_owned()).collect();
    if create.temporary {
        let query = Arc::new(create.query.clone());
        let view = View { name: name.clone(), query, entry, temporary_views, pinned, cache: None };
        return keep(scope, &name, Object::View(view), create.mode == CreateMode::OrReplace);
    }
    if let Some(view) = used.iter().find(|view| is_temporary(view)) {
        let message =
            format!("{key} would outlive `{view}`, which it uses. Make it TEMPORARY too.");
        return Err(Error::invalid("INVALID_TEMP_OBJ_REFERENCE", message));
    }
    scope.session.python.refuse_in_view(&create.query)?;
    // A stored view is its text, which lacks the values of parameters.
    let is_unbound = |error: Error| error.class == "UNBOUND_SQL_PARAMETER";
    if !create.text.is_empty() && bayou_spark::parse_query(&create.text).is_err_and(is_unbound) {
        let class = "UNSUPPORTED_FEATURE.PARAMETER_MARKER_IN_UNEXPECTED_STATEMENT";
        let message = "A permanent view cannot have parameters. Write literals, or add TEMPORARY.";
        return Err(Error::unsupported(class, message));
    }
    checked_name(&key.name)?;
    let edit = |old| replacement(old, &key, &entry, create.mode);
    scope.catalog(&key.catalog)?.update(&key, &edit).await.map(drop)
}

fn pinned_views(scope: &Scope, query: &Query) -> Result<Pinned> {
    let names = query.uses().reads.into_iter().map(|read| &read.name).unique();
    let views = names.filter_map(|name| match scope.temporary(name)? {
        Object::View(view) => Some(view),
        Object::Table(_) => None,
    });
    views.map(|view| Ok((view.name.clone(), view.found()?))).collect()
}

fn replacement(
    old: Option<Entry>,
    key: &Key,
    view: &ViewEntry,
    mode: CreateMode,
) -> Result<Option<Entry>> {
    match (old, mode) {
        (Some(_), CreateMode::IfNotExists) => return Ok(None),
        (Some(_), CreateMode::Create) => return Err(already_exists(key)),
        (Some(Entry::Table(_)), _) => {
            let message = format!("{key} is a table. Drop it to use its name for a view.");
            return Err(Error::invalid("EXPECT_VIEW_NOT_TABLE.NO_ALTERNATIVE", message));
        }
        _ => {}
    }
    Ok(Some(Entry::View(view.clone())))
}

async fn columns(noting: &Noting<'_>, create: &CreateView) -> Result<Vec<ViewColumn>> {
    let (schema, declared) = match create.query.analyzed.as_ref().and_then(|it| it.fields()) {
        Some(fields) => (Arc::new(Schema::new(fields)), Vec::new()),
        None => Resolver::new(noting, &noting.scope.language)
            .query(&create.query)
            .await
            .map(|it| (result_schema(&it), it.declared))?,
    };
    let (named, found) = (create.columns.len(), schema.fields().len());
    if named != 0 && named != found {
        let class = match named > found {
            true => "CREATE_VIEW_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS",
            false => "CREATE_VIEW_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS",
        };
        let message = format!("The view names {named} columns, and its query has {found}.");
        return Err(Error::invalid(class, message));
    }
    let columns = schema.fields().iter().enumerate().map(|(position, field)| {
        let source = field.name().clone();
        let (name, comment) =
            create.columns.get(position).cloned().unwrap_or((source.clone(), None));
        let declared = declared.get(position).and_then(Option::as_deref);
        let lengths = declared.and_then(bayou_spark::types::type_with_lengths);
        let data_type = lengths.unwrap_or_else(|| type_text(field.data_type()));
        ViewColumn { name, source, data_type, comment }
    });
    let columns: Vec<_> = columns.collect();
    if !create.text.is_empty() {
        check_distinct(columns.iter().map(|column| &column.name))?;
    }
    Ok(columns)
}

/// `CREATE TEMPORARY VIEW .. USING`. Its columns are settled now, and its files on each use.
pub async fn create_using(scope: &Scope<'_>, create: &CreateViewUsing) -> Result<()> {
    let name = temporary_name(&create.name)?;
    let (location, mut options) = split_location(scope, None, &create.options)?;
    let source = scope.source(Some(&create.format))?;
    if location.is_none() && source.needs_path() {
        let message = "The view has no files. Add OPTIONS (path '...').";
        return Err(Error::invalid("UNABLE_TO_INFER_SCHEMA", message));
    }
    if let Some(key) = secrets::credential_in(&options).filter(|_| global_name(&name).is_some()) {
        return Err(secrets::shared(key, "a global view"));
    }
    options.retain(|(key, _)| bayou_storage::storage_setting(key).is_none());
    let mut table = SourceTable {
        name: name.clone(),
        origin: Origin::Temporary,
        ..SourceTable::at(source, location)
    };
    table.definition.options = options;
    table.definition = table.source.infer(&table, &create.columns, scope.cx()).await?;
    keep(scope, &name, Object::Table(table), create.replace)
}

fn temporary_name(name: &Name) -> Result<Name> {
    if let [only] = name.0.as_slice() {
        return Ok(Name::simple(only.to_lowercase()));
    }
    if let Some(view) = global_name(name) {
        return Ok(Name(vec![GLOBAL_DATABASE.to_owned(), view]));
    }
    let message = format!("A temporary view is in no database. Shorten {}.", name.quoted());
    Err(Error::invalid("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS", message))
}

fn keep(scope: &Scope, name: &Name, view: Object, replace: bool) -> Result<()> {
    scope.change_temporary(name, |views| {
        if !replace && views.contains_key(name.last()) {
            let message = format!("The temporary view {} exists. Add OR REPLACE.", name.quoted());
            return Err(Error::invalid("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", message));
        }
        views.insert(name.last().to_owned(), view);
        Ok(())
    })
}

/// Finds names as its scope does, and notes what a view would come to depend on.
struct Noting<'a> {
    scope: &'a Scope<'a>,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    /// By their full names. A temporary one's has one part.
    views: Vec<Name>,
    /// The name of a credential among the options of a read.
    credential: Option<String>,
}

#[async_trait]
impl Lookup for Noting<'_> {
    async fn find(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &ReadOptions,
    ) -> Result<Found> {
        let found = self.scope.find(name, travel, options).await?;
        let mut used = self.used.lock();
        used.views.extend(match &found {
            Found::View { qualifier, .. } => Some(Name(qualifier.clone())),
            Found::Table { .. } => self.scope.temporary(name).map(|it| it.name().clone()),
        });
        used.credential =
            used.credential.take().or(secrets::credential_in(&options.given).cloned());
        Ok(found)
    }

    fn registered(&self, name: &str) -> Option<Arc<Udf>> {
        self.scope.registered(name)
    }

    fn runner(&self, used: &UdfUse) -> Result<Arc<dyn Runner>> {
        self.scope.runner(used)
    }
}
