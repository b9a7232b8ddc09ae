//! CONVERT TO DELTA: writes a log that lists a folder's Parquet files, and leaves them as they are.

use std::collections::BTreeMap;

use arrow::datatypes::{Field, Schema};
use bayou_log::{Action, Add, Log, Metadata, partition, stats};
use bayou_parquet::{merged_schema, open_all};
use bayou_types::same_name;
use bayou_types::schema::position;
use serde_json::json;

use crate::folder::{Folder, FolderFile, finish_writes};
use crate::job::Job;
use crate::schema::evolved_fields;
use crate::{CommandContext, Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Convert {
    pub partitioned_by: Vec<Field>,
    /// The columns that a catalog has for the table, if any. The files may add to them.
    pub columns: Vec<Field>,
    pub statistics: bool,
    pub properties: BTreeMap<String, String>,
    pub comment: Option<String>,
}

/// Does nothing if the folder is a Delta table already.
pub async fn convert(log: &Log, convert: Convert, cx: CommandContext<'_>) -> Result<()> {
    if log.exists().await? {
        return Ok(());
    }
    let location = log.location();
    finish_writes(location).await?;
    let folder = Folder::list(location).await?;
    folder.check_plain()?;
    if folder.files.iter().any(|file| {
        !file.meta.location.prefix_matches(location.root())
            || file.meta.location == *location.root()
    }) {
        let message =
            format!("{location} is not a folder. CONVERT TO DELTA takes the table's folder.");
        return Err(Error::invalid("DELTA_CONVERT_NON_PARQUET_TABLE", message));
    }
    if folder.files.is_empty() && convert.columns.is_empty() {
        let message = format!("There is no Parquet file in {location}.");
        return Err(Error::invalid("DELTA_EMPTY_DIRECTORY", message));
    }
    let values = folder.files.iter().map(|file| partition_values(file, &convert, cx));
    let values = values.collect::<Result<Vec<_>>>()?;
    let footers = open_all(location, folder.files.iter().map(|file| &file.meta)).await?;

    let partitioned_by = arrow::datatypes::Fields::from(convert.partitioned_by.clone());
    let fields =
        evolved_fields(&convert.columns.clone().into(), merged_schema(&footers)?.fields(), false);
    let data = fields.iter().filter(|field| position(&partitioned_by, field.name()).is_none());
    let schema = Schema::new(data.chain(&partitioned_by).cloned().collect::<Vec<_>>());
    let names: Vec<_> = partitioned_by.iter().map(|field| field.name().clone()).collect();
    let metadata = Metadata::new(&schema, names.clone(), convert.properties, log.now());
    let metadata = Metadata { description: convert.comment, ..metadata };
    let job = Job::redefine(log, None, metadata, cx)?;
    if job.metadata.mapping() != bayou_log::Mapping::None {
        let message = "Files cannot be converted under column mapping. Set delta.columnMapping.mode afterwards.";
        return Err(Error::invalid("DELTA_CONVERSION_UNSUPPORTED_COLUMN_MAPPING", message));
    }
    let indexed = job.metadata.indexed_columns()?;

    let mut adds = Vec::new();
    for ((file, parquet), partition_values) in folder.files.iter().zip(&footers).zip(values) {
        let statistics = || {
            stats::to_json(
                parquet.footer.num_rows(),
                &parquet.footer.statistics(&job.shape.plain, &indexed),
            )
        };
        adds.push(Action::Add(Add {
            path: location.logged_path(&file.meta.location),
            partition_values,
            size: file.meta.size as i64,
            modification_time: file.meta.last_modified.timestamp_millis(),
            data_change: true,
            stats: convert.statistics.then(statistics),
            ..Add::default()
        }));
    }
    let parameters = vec![
        ("numFiles", adds.len().into()),
        ("partitionedBy", json!(names).to_string().into()),
        ("collectStats", convert.statistics.into()),
        ("sourceFormat", "parquet".into()),
    ];
    job.commit("CONVERT", parameters, vec![("numConvertedFiles", adds.len() as i64)], adds).await
}

/// The values that the file's folders spell, in the form that the log keeps.
fn partition_values(
    file: &FolderFile,
    convert: &Convert,
    cx: CommandContext<'_>,
) -> Result<BTreeMap<String, Option<String>>> {
    let expected: Vec<_> =
        convert.partitioned_by.iter().map(|field| field.name().as_str()).collect();
    let found: Vec<_> = file.partition.iter().map(|(name, _)| name.as_str()).collect();
    let mismatch = |class| {
        let message = format!(
            "Expecting {} partition column(s), as PARTITIONED BY has [{}], but the folders of {} \
             name [{}].",
            expected.len(),
            expected.join(", "),
            bayou_storage::shown(&file.meta.location),
            found.join(", ")
        );
        Err(Error::invalid(class, message))
    };
    if found.len() != expected.len() {
        return mismatch("DELTA_UNEXPECTED_NUM_PARTITION_COLUMNS_FROM_FILE_NAME");
    }
    if !found.iter().zip(&expected).all(|(a, b)| same_name(a, b)) {
        return mismatch("DELTA_UNEXPECTED_PARTITION_COLUMN_FROM_FILE_NAME");
    }
    let logged = |(field, (_, text)): (&Field, &(String, Option<String>))| {
        let value = partition::parse(&[text.as_deref()], field.data_type(), cx.options.time_zone)?;
        Ok((field.name().clone(), partition::format(&value, 0)?))
    };
    convert.partitioned_by.iter().zip(&file.partition).map(logged).collect()
}
