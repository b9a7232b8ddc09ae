//! A table that has been found, and how it is opened.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use bayou_log::{Log, Version};
use bayou_spark::TimeTravel;
use bayou_spark::plan::Read;
use bayou_storage::Location;
use bayou_table::Table;
use bayou_table::folder::{Folder, FolderTable};
use bayou_types::{Name, same_name, schema};
use datafusion::catalog::TableProvider;
use itertools::Itertools;

use crate::catalog::{Files, Key, Notes, Storage};
use crate::commands::delta_only;
use crate::formats::{FileFormat, FileKind, Options, Selection};
use crate::report::Report;
use crate::scope::Scope;
use crate::settings::FUTURE_CHANGES;
use crate::{Error, Result, feed};

/// Options that change what Delta reads, and that we lack.
const LACKING: [&str; 4] =
    ["ignoreMissingFiles", "ignoreCorruptFiles", "datetimeRebaseMode", "int96RebaseMode"];

#[derive(Clone)]
pub(crate) struct Source {
    pub name: Name,
    pub origin: Origin,
    pub location: Location,
    pub storage: Storage,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    Managed(Key),
    External(Key),
    /// `CREATE TEMPORARY VIEW .. USING`
    Temporary,
    Path,
}

impl Storage {
    /// The storage that `USING format` names, with nothing yet known of its columns.
    pub fn of_format(format: &str) -> Result<Self> {
        let format = match format.trim().to_lowercase().as_str() {
            "delta" => return Ok(Self::Delta),
            "parquet" => FileKind::Parquet,
            "csv" => FileKind::Csv,
            "json" => FileKind::Json,
            "text" => FileKind::Text,
            "binaryfile" => FileKind::BinaryFile,
            other => {
                let message = format!(
                    "The format {other} is not supported. Use delta, parquet, csv, json, text or \
                     binaryFile."
                );
                return Err(Error::unsupported("DATA_SOURCE_NOT_FOUND", message));
            }
        };
        let (options, partition_columns, notes) = (Vec::new(), Vec::new(), Notes::default());
        Ok(Self::Files(Files { format, options, schema: None, partition_columns, notes }))
    }

    pub fn format_name(&self) -> &'static str {
        match self {
            Self::Delta => "delta",
            Self::Files(files) => files.format.name(),
        }
    }
}

impl Source {
    pub fn key(&self) -> Option<&Key> {
        match &self.origin {
            Origin::Managed(key) | Origin::External(key) => Some(key),
            Origin::Temporary | Origin::Path => None,
        }
    }

    /// A name that leads to it whatever the session's database and views.
    pub fn lasting_name(&self) -> Name {
        match &self.storage {
            Storage::Delta => Name(vec!["delta".to_owned(), self.location.to_string()]),
            Storage::Files(_) => self.key().map_or_else(|| self.name.clone(), Key::full_name),
        }
    }

    /// The table's rows, and the declarations of their columns.
    pub async fn provider(
        &self,
        travel: Option<TimeTravel>,
        options: &[(String, String)],
        scope: &Scope<'_>,
    ) -> Result<(Arc<dyn TableProvider>, Fields)> {
        let zone = scope.options.time_zone;
        let mut options = Options::new(self.storage.format_name(), options);
        if let Some(report) = options.choice(Read::REPORT, &Report::NAMES)? {
            return Ok((report.of(self, scope).await?, Fields::empty()));
        }
        let changes = feed::range(&mut options, travel.is_some(), scope)?;
        if let Storage::Files(files) = &self.storage {
            if changes.is_some() {
                return Err(delta_only("The change feed"));
            }
            let selection = Selection::take(&mut options, &files.options, scope)?;
            let options = files.format.without_foreign(&options.rest());
            let table = self.selected(&selection, files, &options, scope).await?;
            let is_external = matches!(self.origin, Origin::External(_));
            if is_external && table.folder.files.is_empty() && self.location.is_absent().await? {
                tracing::warn!("{} has no rows: there is nothing at {}.", self.name, self.location);
            }
            let declared = table.schema.fields().clone();
            return Ok((table.provider(zone)?, declared));
        }
        options.refuse_only(&LACKING)?;
        let log = scope.warehouse.log(&self.location);
        if let Some((start, end)) = changes {
            let declared = self.delta(scope).await?.snapshot.schema().fields().clone();
            let allows_future = scope.state.settings.is(FUTURE_CHANGES, "true");
            return Ok((
                bayou_table::changes(&log, start, end, allows_future, zone).await?,
                declared,
            ));
        }
        let snapshot = match travel {
            None => self.delta(scope).await?.snapshot,
            Some(travel) => log.snapshot_at(version(&log, travel).await?).await?,
        };
        let declared = snapshot.schema().fields().clone();
        Ok((Table::provider(snapshot, zone)?, declared))
    }

    /// The Delta table at this location, at the version that the statement sees.
    pub async fn delta(&self, scope: &Scope<'_>) -> Result<Table> {
        let log = scope.warehouse.log(&self.location);
        Ok(Table { snapshot: scope.snapshot(&log).await?, log, qualifier: self.name.0.clone() })
    }

    /// The table for an `operation` that only Delta has. Any other is refused with `class`.
    pub async fn require_delta(
        &self,
        class: &'static str,
        operation: &str,
        scope: &Scope<'_>,
    ) -> Result<Table> {
        if self.storage == Storage::Delta {
            return self.delta(scope).await;
        }
        let (name, format) = (self.name.quoted(), self.storage.format_name());
        let message = format!(
            "{operation} needs a Delta table, and {name} is a {format} table. Create it USING \
             delta, or run CONVERT TO DELTA on Parquet."
        );
        Err(Error::unsupported(class, message))
    }

    /// The files that are there now. `options` override those that the table was made with.
    pub async fn folder(
        &self,
        files: &Files,
        options: &[(String, String)],
        scope: &Scope<'_>,
    ) -> Result<FolderTable> {
        self.selected(&Selection::of_table(&files.options, scope)?, files, options, scope).await
    }

    pub async fn selected(
        &self,
        selection: &Selection,
        files: &Files,
        options: &[(String, String)],
        scope: &Scope<'_>,
    ) -> Result<FolderTable> {
        let format = FileFormat::new(files.format, &[&files.options, options].concat(), scope)?;
        let folder = selection.list(self).await?;
        let (schema, partition_columns) = match &files.schema {
            Some(json) => (Arc::new(schema::from_json(json)?), files.partition_columns.clone()),
            None => layout(&folder, &format, &selection.columns, &[], scope).await?,
        };
        Ok(FolderTable { folder, schema, partition_columns, format: format.into_format() })
    }

    /// A table in the catalog may be made before its folder is. Any other must have one.
    pub async fn list(&self) -> Result<Folder> {
        let folder = Folder::list(&self.location).await?;
        if folder.files.is_empty() && self.key().is_none() {
            self.check_exists().await?;
        }
        Ok(folder)
    }

    /// Reached with the endpoint and the credentials among `options`, if any.
    pub fn with_options(self, options: &[(String, String)]) -> Self {
        Self { location: self.location.with_options(options), ..self }
    }

    /// Whether a write would make a folder on the local disk, which a failure must take away.
    pub fn lacks_local_folder(&self) -> bool {
        self.location.local_path().is_some_and(|path| !path.exists())
    }

    pub async fn check_exists(&self) -> Result<()> {
        if self.location.is_absent().await? {
            // Scripts look for these words.
            let message = format!("Path does not exist: {}.", self.location);
            return Err(Error::not_found("PATH_NOT_FOUND", message));
        }
        Ok(())
    }
}

pub(crate) async fn version(log: &Log, travel: TimeTravel) -> Result<Version> {
    Ok(match travel {
        TimeTravel::Version(version) => Version(version),
        TimeTravel::Timestamp(micros) => log.version_at(micros.div_euclid(1000)).await?,
    })
}

/// Only a Delta table fills a column by itself.
pub(crate) fn check_unfilled(field: &Field) -> Result<()> {
    let fills = |key: &String| key == "CURRENT_DEFAULT" || key.starts_with("delta.");
    match schema::field_metadata(field).keys().any(fills) {
        true => Err(delta_only(&format!("DEFAULT or GENERATED, as on `{}`,", field.name()))),
        false => Ok(()),
    }
}

/// The schema and the partition columns of a folder: what was declared, and otherwise what the
/// files and the names of their folders show. Partition columns come last, as in Spark.
pub(crate) async fn layout(
    folder: &Folder,
    format: &FileFormat,
    declared: &[Field],
    partitioned_by: &[String],
    scope: &Scope<'_>,
) -> Result<(SchemaRef, Vec<String>)> {
    let columns = match declared {
        [] => format.infer(folder).await?.fields,
        declared => Fields::from(declared.to_vec()),
    };
    check_distinct(columns.iter().map(|field| field.name()))?;
    check_distinct(partitioned_by)?;
    declared.iter().try_for_each(check_unfilled)?;
    let find = |name: &str| columns.iter().find(|field| same_name(field.name(), name)).cloned();
    let partitions: Vec<FieldRef> = if partitioned_by.is_empty() {
        let found = folder.partition_fields(scope.options.time_zone)?.into_iter();
        let as_declared = |field: &Field| find(field.name()).filter(|_| !declared.is_empty());
        found.map(|field| as_declared(&field).unwrap_or_else(|| field.into())).collect()
    } else {
        let named = |name: &String| find(name).ok_or_else(|| undefined(name, &columns));
        partitioned_by.iter().map(named).collect::<Result<_>>()?
    };
    let is_data = |field: &&FieldRef| !partitions.iter().any(|p| same_name(p.name(), field.name()));
    let data: Vec<_> = columns.iter().filter(is_data).cloned().collect();
    check_partitioning(&data, &partitions)?;
    data.iter().filter(|_| !declared.is_empty()).try_for_each(|field| format.check_holds(field))?;
    let names = partitions.iter().map(|field| field.name().clone()).collect();
    Ok((Arc::new(Schema::new([data, partitions].concat())), names))
}

fn check_partitioning(data: &[FieldRef], partitions: &[FieldRef]) -> Result<()> {
    if let Some(field) = partitions.iter().find(|field| field.data_type().is_nested()) {
        let message =
            format!("`{}` is an array, map or struct, and cannot name a folder.", field.name());
        return Err(Error::invalid("INVALID_PARTITION_COLUMN_DATA_TYPE", message));
    }
    if data.is_empty() {
        let message = "Every column is a partition column. Leave at least one for the files.";
        return Err(Error::invalid("ALL_PARTITION_COLUMNS_NOT_ALLOWED", message));
    }
    Ok(())
}

fn undefined(name: &str, columns: &Fields) -> Error {
    let names = columns.iter().map(|field| field.name()).join("`, `");
    let message = format!("The partition column `{name}` is not one of `{names}`.");
    Error::invalid("COLUMN_NOT_DEFINED_IN_TABLE", message)
}

pub(crate) fn check_distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let Some(name) = names.into_iter().duplicates_by(|name| name.to_lowercase()).next() else {
        return Ok(());
    };
    let message = format!("There are two columns named `{name}`, if case is ignored. Rename one.");
    Err(Error::invalid("COLUMN_ALREADY_EXISTS", message))
}
