//! Reads a share of one file, and adds the columns that the file does not hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt64Type};
use bayou_engine::scans::Offer;
use bayou_parquet::{ReadAhead, adapt, relabel};
use bayou_types::batch::batch_of;
use bayou_types::schema::with_type;
use bayou_types::{ColumnPath, same_name};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::exec::Share;
use super::filters::{Condition, Filters, Runtime};
use super::selection::RowMask;
use super::{DataFile, Fact, Pruner, Scan};
use crate::portable::fields;
use crate::{Error, FileRead, Result, limits};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ScanReader {
    pub scan: Scan,
    #[serde(with = "fields::schema")]
    pub schema: SchemaRef,
    pub columns: Vec<Origin>,
    /// The files' columns, whose structs may lack the fields that nothing looks at.
    #[serde(with = "fields::schema")]
    pub stored: SchemaRef,
    /// Those to ask the format for.
    pub projection: Vec<usize>,
    pub pruner: Option<Arc<Pruner>>,
    /// A scan that has any is not sent to another process.
    #[serde(skip)]
    pub filters: Filters,
}

/// Where an output column comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Origin {
    Read(usize),
    Partition(usize),
    File,
    Row,
    Fact(Fact),
}

impl ScanReader {
    pub fn new(scan: Scan, wanted: &[usize], pruner: Option<Arc<Pruner>>) -> Result<Self> {
        let (shape, mut projection) = (&scan.shape, Vec::new());
        let origin = |index: &usize| {
            if let Ok(data) = shape.data.binary_search(index) {
                projection.push(data);
                return Origin::Read(projection.len() - 1);
            }
            match shape.partition.iter().position(|column| column == index) {
                Some(slot) => Origin::Partition(slot),
                None if let Some(fact) = scan.facts.get(index - shape.plain.fields().len()) => {
                    Origin::Fact(*fact)
                }
                None if *index == shape.plain.fields().len() => Origin::File,
                None => Origin::Row,
            }
        };
        let columns = wanted.iter().map(origin).collect();
        let (schema, stored) = (Arc::new(scan.schema.project(wanted)?), shape.data_schema.clone());
        Ok(Self { scan, schema, columns, stored, projection, pruner, filters: Filters::default() })
    }

    /// The table's column that an output column is, if statistics hold for it.
    pub fn stored_column(&self, place: usize) -> Option<usize> {
        let shape = &self.scan.shape;
        let column = match *self.columns.get(place)? {
            Origin::Read(read) => shape.data[self.projection[read]],
            Origin::Partition(slot) => shape.partition[slot],
            _ => return None,
        };
        shape.is_stored(column).then_some(column)
    }

    pub fn taking(&self, offer: &Offer) -> Option<Self> {
        let (mut reader, is_columnar) = (self.clone(), self.scan.format.is_columnar());
        match offer {
            Offer::Fields(used) if is_columnar => reader.stored = self.with_fields(used)?,
            Offer::Filter(test) if is_columnar && self.filters.condition.is_none() => {
                reader.filters.condition =
                    Some(Condition::new(test.clone(), &self.schema).ok()?.into());
            }
            // A MERGE has brought its own. Equal floats can differ in their bits.
            Offer::Keys(column, keys) if self.scan.keys.is_empty() => {
                let data_type = self.schema.fields().get(*column)?.data_type();
                let is_plain =
                    !data_type.is_floating() && !data_type.is_nested() && !data_type.is_null();
                let helps = is_columnar || matches!(self.columns[*column], Origin::Partition(_));
                (is_plain && helps).then(|| reader.filters.joins.push((*column, keys.clone())))?;
            }
            _ => return None,
        }
        Some(reader)
    }

    fn with_fields(&self, used: &[(usize, Vec<ColumnPath>)]) -> Option<SchemaRef> {
        let (shape, mut fields) = (&self.scan.shape, self.stored.fields().to_vec());
        for (place, paths) in used {
            let Origin::Read(read) = *self.columns.get(*place)? else { continue };
            let data = self.projection[read];
            let name = std::slice::from_ref(shape.plain.field(shape.data[data]).name());
            let paths = paths.iter().map(|path| Some(shape.locate(&[name, path].concat())?.0));
            let paths = paths.collect::<Option<Vec<_>>>()?;
            fields[data] = narrowed(&fields[data], &paths.iter().map(Vec::as_slice).collect_vec())?;
        }
        Some(Arc::new(Schema::new(fields)))
    }

    pub fn needs_positions(&self) -> bool {
        self.columns.contains(&Origin::Row)
            || self.columns.contains(&Origin::Fact(Fact::RowIndex))
            || self.scan.shape.row_id.is_some()
    }

    pub async fn open(
        self: Arc<Self>,
        share: Share,
        batch_rows: usize,
        runtime: Arc<Runtime>,
        ahead: Option<Arc<ReadAhead>>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        // Few bytes can hold very many rows, so only the first batch is decoded ahead.
        let is_fetched_ahead = ahead.is_some() && self.scan.format.is_columnar();
        let is_small = share.file.size < limits::SMALL_FILE_BYTES && !is_fetched_ahead;
        let mut batches = self.read(share, batch_rows, runtime, ahead).await?;
        let first = if is_small { batches.next().await } else { return Ok(batches) };
        Ok(match first {
            Some(first) => stream::iter([first]).chain(batches).boxed(),
            None => stream::empty().boxed(),
        })
    }

    async fn read(
        self: Arc<Self>,
        Share { file, bytes }: Share,
        batch_rows: usize,
        runtime: Arc<Runtime>,
        ahead: Option<Arc<ReadAhead>>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let live = RowMask::of(&file, &self.scan.location).await?;
        let read = FileRead {
            location: self.scan.location.clone(),
            path: file.path.clone(),
            url: self.scan.location.url_of(&file.path),
            size: file.size,
            modified_millis: file.modified_millis,
            schema: self.stored.clone(),
            projection: self.projection.clone(),
            share: bytes,
            batch_rows,
            time_zone: self.scan.time_zone,
            pruner: runtime.pruner.clone(),
            filters: Some(self.clone().row_filters(file.clone(), live, runtime)),
            field_names: self.scan.shape.field_names.clone(),
            positions: self.needs_positions(),
            ahead,
            immutable: file.immutable(),
        };
        let batches = self.scan.format.read(read).await?;
        Ok(batches.map(move |batch| self.complete(&batch?, &file)).boxed())
    }

    fn complete(&self, batch: &RecordBatch, file: &DataFile) -> Result<RecordBatch> {
        let (read, rows) = (batch.columns(), batch.num_rows());
        let column = |place| self.column(place, |at| read.get(at), read.last(), file, rows);
        batch_of(self.schema.clone(), (0..self.columns.len()).map(column).try_collect()?, rows)
    }

    /// An output column, from those that have been `read` and from the rows' `positions`.
    pub fn column<'a>(
        &self,
        place: usize,
        read: impl Fn(usize) -> Option<&'a ArrayRef>,
        positions: Option<&ArrayRef>,
        file: &DataFile,
        rows: usize,
    ) -> Result<ArrayRef> {
        let (shape, lacking) =
            (&self.scan.shape, || Error::internal("a file format left out a column"));
        Ok(match self.columns[place] {
            Origin::Read(index) => {
                let (stored, data) = (read(index).ok_or_else(lacking)?, self.projection[index]);
                let (column, whole) = (shape.data[data], &shape.data_schema.fields()[data]);
                let is_whole = *whole == self.stored.fields()[data];
                let data_type = shape.plain.field(column).data_type();
                match shape.row_id.and_then(|first| column.checked_sub(first)) {
                    None if is_whole => relabel(stored, data_type)?,
                    None => relabel(&adapt(stored, whole.data_type())?, data_type)?,
                    Some(0) => {
                        let positions = positions.ok_or_else(lacking)?.as_primitive::<UInt64Type>();
                        file.row_ids(stored, positions.values().iter().copied())
                    }
                    Some(_) => file.row_versions(stored),
                }
            }
            Origin::Row => positions.ok_or_else(lacking)?.clone(),
            Origin::Fact(fact) => fact.column(file, &self.scan.location, positions, rows)?,
            Origin::Partition(slot) => file.partition[slot].to_array_of_size(rows)?,
            Origin::File => Arc::new(UInt32Array::from_value(file.id, rows)),
        })
    }
}

/// What `paths` reach of a field, if any starts with its name.
fn narrowed(field: &Field, paths: &[&[String]]) -> Option<FieldRef> {
    let own = paths.iter().filter_map(|path| path.split_first());
    let within =
        own.filter(|(name, _)| same_name(name, field.name())).map(|(_, rest)| rest).collect_vec();
    Some(match field.data_type() {
        _ if within.is_empty() => return None,
        DataType::Struct(fields) if within.iter().all(|path| !path.is_empty()) => {
            let fields = fields.iter().filter_map(|field| narrowed(field, &within));
            with_type(field, DataType::Struct(fields.collect()))
        }
        _ => Arc::new(field.clone()),
    })
}
