//! Reads a Parquet file: fetches the column chunks of a row group, then decodes them in memory.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array, make_array, new_null_array,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use bayou_log::{Location, shown};
use bytes::{Buf, Bytes};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::arrow::async_reader::MetadataFetch;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use parquet::file::reader::{ChunkReader, Length};

use super::footer::{Footer, dictionary_offset};
use super::layout::leaves_of;
use super::{FlatEncoder, Indexed};
use crate::folder::FolderFile;
use crate::schema::{FieldNames, adapt, find, position, relabel};
use crate::{Error, Read, Result, limits};

#[derive(Debug)]
pub struct ParquetFile {
    store: Arc<dyn ObjectStore>,
    pub path: Path,
    size: u64,
    pub footer: Footer,
}

/// Some column chunks of a file, addressed by their offsets in it.
#[derive(Clone, Debug)]
pub struct Chunks(Arc<[(u64, Bytes)]>);

#[derive(Clone, Debug)]
pub struct Opening {
    /// The writer's zone, for legacy files that do not name it.
    pub time_zone: Tz,
    pub field_names: Option<FieldNames>,
    /// Whether to read the page index, to skip pages by or for copied chunks to take with them.
    pub page_index: bool,
}

impl Opening {
    /// For a look at the schema and the statistics alone.
    pub fn plain() -> Result<Self> {
        Ok(Self { time_zone: "+00:00".parse()?, field_names: None, page_index: false })
    }
}

impl ParquetFile {
    pub async fn open(
        store: Arc<dyn ObjectStore>,
        path: Path,
        size: u64,
        opening: Opening,
    ) -> Result<Self> {
        let policy =
            if opening.page_index { PageIndexPolicy::Optional } else { PageIndexPolicy::Skip };
        let reader = ParquetMetaDataReader::new()
            .with_page_index_policy(policy)
            .with_metadata_options(Some(
                ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false),
            ))
            .with_prefetch_hint(Some(limits::FOOTER_GUESS_BYTES));
        let metadata = reader.load_and_finish(Object(&store, &path), size).await;
        let metadata = metadata.map_err(|error| match error {
            ParquetError::External(cause) => match cause.downcast::<object_store::Error>() {
                Ok(cause) => not_fetched(&path, *cause),
                Err(cause) => unreadable(&path, "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER", cause),
            },
            error => unreadable(&path, "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER", error),
        })?;
        let footer =
            Footer::new(metadata, &opening).map_err(|error| unreadable(&path, NO_HINT, error))?;
        let file = Self { store, path, size, footer };
        // The decoder panics on offsets and counts that make no sense, so they are checked here.
        for group in file.footer.groups() {
            let inside = group.columns().iter().all(|chunk| file.range(chunk).is_some());
            if !inside || group.num_rows() < 0 || group.num_columns() != file.footer.leaves.len() {
                return Err(unreadable(&file.path, NO_HINT, "its footer is corrupt"));
            }
        }
        Ok(file)
    }

    fn range(&self, chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
        if chunk.dictionary_page_offset().is_some_and(i64::is_negative) {
            return None;
        }
        let start =
            u64::try_from(dictionary_offset(chunk).unwrap_or(chunk.data_page_offset())).ok()?;
        let end = start.checked_add(u64::try_from(chunk.compressed_size()).ok()?)?;
        (end <= self.size).then_some(start..end)
    }

    /// The rows of the file that each row group holds.
    pub fn group_rows(&self) -> Vec<Range<u64>> {
        let mut next = 0u64;
        let rows = |group: &parquet::file::metadata::RowGroupMetaData| {
            let start = next;
            next = next.saturating_add(group.num_rows() as u64);
            start..next
        };
        self.footer.groups().iter().map(rows).collect()
    }

    /// The file's top-level columns that `schema` asks for, in the file's order.
    fn roots(&self, schema: &Schema) -> Vec<usize> {
        let roots =
            schema.fields().iter().filter_map(|field| position(self.footer.fields(), field.name()));
        roots.sorted_unstable().dedup().collect()
    }

    /// What [`Self::decode`] needs for these columns: all of a row group, or only `some` rows.
    pub async fn fetch(
        &self,
        group: usize,
        schema: &Schema,
        some: Option<&RowSelection>,
    ) -> Result<Chunks> {
        let leaves =
            self.roots(schema).into_iter().flat_map(|root| leaves_of(&self.footer.leaves, root));
        let ranges = leaves.flat_map(|leaf| {
            let whole = self.range(self.footer.groups()[group].column(leaf)).unwrap_or_default();
            some.and_then(|rows| self.footer.page_ranges(group, leaf, &whole, rows))
                .unwrap_or(vec![whole])
        });
        let ranges = ranges
            .filter(|range| !range.is_empty())
            .sorted_by_key(|range| range.start)
            .collect_vec();
        let bytes = self
            .store
            .get_ranges(&self.path, &ranges)
            .await
            .map_err(|error| not_fetched(&self.path, error))?;
        Ok(Chunks(ranges.iter().map(|range| range.start).zip(bytes).collect()))
    }

    /// The rows of a row group, or those selected, as batches of the plain `schema`.
    pub fn decode(
        self: &Arc<Self>,
        chunks: &Chunks,
        group: usize,
        schema: SchemaRef,
        selection: Option<RowSelection>,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let is_whole = selection.is_none();
        let read = |field: &Arc<Field>| is_whole.then(|| self.indexed(chunks, group, field))?;
        let indexed: Vec<_> = schema.fields().iter().map(read).collect();
        let others = indexed.iter().positions(Option::is_none).collect_vec();
        let (file, roots, mut next) = (self.clone(), self.roots(&schema.project(&others)?), 0);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            chunks.clone(),
            self.footer.arrow.clone(),
        )
        .with_row_groups(vec![group])
        .with_projection(ProjectionMask::roots(self.footer.descriptor(), roots.iter().copied()))
        .with_batch_size(batch_rows);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }
        let batches = builder.build().map_err(|error| unreadable(&self.path, NO_HINT, error))?;
        let slot = |field: &Arc<Field>| {
            roots.binary_search(&position(self.footer.fields(), field.name())?).ok()
        };
        let slots: Vec<_> = schema.fields().iter().map(slot).collect();
        Ok(batches.map(move |batch| {
            let batch = batch.map_err(|error| unreadable(&file.path, NO_HINT, error))?;
            let rows = next..next + batch.num_rows();
            next = rows.end;
            let column =
                |(index, field): (usize, &Arc<Field>)| match (&indexed[index], slots[index]) {
                    (Some(indexed), _) => indexed
                        .gather(rows.clone())
                        .map_err(|error| unreadable(&file.path, NO_HINT, error)),
                    (None, Some(slot)) => file.convert(batch.column(slot), roots[slot], field),
                    (None, None) => Ok(new_null_array(field.data_type(), batch.num_rows())),
                };
            let columns = schema.fields().iter().enumerate().map(column).try_collect()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        }))
    }

    /// A chunk as a dictionary and its indices, if it is that, and needs no converting.
    pub fn indexed(&self, chunks: &Chunks, group: usize, field: &Field) -> Option<Indexed> {
        let (root, stored) = find(self.footer.fields(), field.name())?;
        let (leaf, group) =
            (leaves_of(&self.footer.leaves, root).start, &self.footer.groups()[group]);
        let is_as_wanted = stored.data_type() == field.data_type()
            && FlatEncoder::handles(field.data_type())
            && !self.footer.is_legacy(leaf);
        is_as_wanted.then(|| {
            Indexed::read(chunks, group.column(leaf), group.num_rows() as usize, field.data_type())
        })?
    }

    fn convert(&self, stored: &ArrayRef, root: usize, field: &Field) -> Result<ArrayRef> {
        let mut legacy =
            leaves_of(&self.footer.leaves, root).map(|leaf| self.footer.is_legacy(leaf));
        let mut stored = relabel(stored, self.footer.fields()[root].data_type())?;
        if legacy.clone().any(|legacy| legacy) {
            let class = "INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME";
            let rebased = self.footer.calendar.rebase(stored.to_data(), &mut legacy);
            stored =
                make_array(rebased.map_err(|error| unreadable(&self.path, class, cause(error)))?);
        }
        adapt(&stored, field.data_type()).map_err(|error| {
            let cause = format!("in the column `{}`, {}", field.name(), cause(error));
            unreadable(&self.path, "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH", cause)
        })
    }

    /// The row groups that start in the reader's share of the file and that may hold wanted rows.
    fn wanted_groups(&self, read: &Read) -> Result<Vec<(usize, Range<u64>)>> {
        let kept =
            read.pruner.as_ref().map(|pruner| self.footer.kept_groups(pruner)).transpose()?;
        let is_wanted = |(group, rows): &(usize, Range<u64>)| {
            let start =
                self.footer.groups()[*group].columns().first().and_then(|chunk| self.range(chunk));
            !rows.is_empty()
                && read.share.contains(
                    &start.map_or(0, |range| range.start.min(self.size.saturating_sub(1))),
                )
                && kept.as_ref().is_none_or(|kept| kept.value(*group))
        };
        Ok(self.group_rows().into_iter().enumerate().filter(is_wanted).collect())
    }
}

pub async fn scan(read: Read) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let opening = Opening {
        time_zone: read.time_zone,
        field_names: read.field_names.clone(),
        page_index: read.pruner.is_some(),
    };
    let file = ParquetFile::open(read.store.clone(), read.path.clone(), read.size, opening).await?;
    let (file, schema) = (Arc::new(file), Arc::new(read.schema.project(&read.projection)?));
    let groups = stream::iter(file.wanted_groups(&read)?).then(move |(group, rows)| {
        let (file, schema, pruner, count) =
            (file.clone(), schema.clone(), read.pruner.clone(), rows.end - rows.start);
        async move {
            let kept =
                pruner.map_or(Ok(0..count), |pruner| file.footer.kept_rows(group, &pruner))?;
            if kept.is_empty() {
                return Ok(stream::empty().boxed());
            }
            let (mut next, part) =
                (rows.start + kept.start, kept.start as usize..kept.end as usize);
            let selection = (kept != (0..count))
                .then(|| RowSelection::from_consecutive_ranges([part].into_iter(), count as usize));
            let chunks = file.fetch(group, &schema, selection.as_ref()).await?;
            let batches = file.decode(&chunks, group, schema, selection, read.batch_rows)?;
            let number =
                move |batch| if read.positions { with_positions(batch?, &mut next) } else { batch };
            Ok::<_, Error>(stream::iter(batches.map(number)).boxed())
        }
    });
    Ok(groups.try_flatten().boxed())
}

fn with_positions(batch: RecordBatch, next: &mut u64) -> Result<RecordBatch> {
    let rows = *next..*next + batch.num_rows() as u64;
    *next = rows.end;
    let (schema, mut columns, _) = batch.into_parts();
    columns.push(Arc::new(UInt64Array::from_iter_values(rows)));
    let fields =
        schema.fields().iter().cloned().chain([Arc::new(Field::new("", DataType::UInt64, false))]);
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect_vec())), columns)?)
}

/// The footers of a folder's files, for their schemas and statistics.
pub async fn open_all(location: &Location, files: &[FolderFile]) -> Result<Vec<ParquetFile>> {
    let opening = Opening::plain()?;
    let open = |file: &FolderFile| {
        ParquetFile::open(
            location.store().clone(),
            file.meta.location.clone(),
            file.meta.size,
            opening.clone(),
        )
    };
    stream::iter(files.iter().map(open).collect_vec())
        .buffered(limits::CONCURRENT_REQUESTS)
        .try_collect()
        .await
}

const NO_HINT: &str = "FAILED_READ_FILE.NO_HINT";

fn unreadable(path: &Path, class: &'static str, cause: impl Display) -> Error {
    bayou_log::Error::corrupt(class, format!("Cannot read {} as Parquet: {cause}.", shown(path)))
        .into()
}

fn cause(error: ArrowError) -> String {
    match error {
        ArrowError::CastError(text) | ArrowError::ComputeError(text) => text,
        other => other.to_string(),
    }
}

fn not_fetched(path: &Path, error: object_store::Error) -> Error {
    let path = shown(path);
    if matches!(error, object_store::Error::NotFound { .. }) {
        let message =
            format!("{path} does not exist. VACUUM may have deleted the files of this version.");
        return bayou_log::Error::not_found("FAILED_READ_FILE.FILE_NOT_EXIST", message).into();
    }
    let cause = bayou_log::Error::from(error).message;
    bayou_log::Error::storage(NO_HINT, format!("Cannot read {path}: {cause}")).into()
}

struct Object<'a>(&'a Arc<dyn ObjectStore>, &'a Path);

impl MetadataFetch for Object<'_> {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        async move {
            let bytes = self
                .0
                .get_range(self.1, range.clone())
                .await
                .map_err(|error| ParquetError::External(error.into()))?;
            if bytes.len() as u64 != range.end.saturating_sub(range.start) {
                return Err(ParquetError::EOF("the file is shorter than the log says".into()));
            }
            Ok(bytes)
        }
        .boxed()
    }
}

impl Chunks {
    pub fn whole(bytes: Bytes) -> Self {
        Self(Arc::new([(0, bytes)]))
    }
    /// The rest of the chunk that holds offset `start`.
    fn from(&self, start: u64) -> parquet::errors::Result<Bytes> {
        let chunk = self
            .0
            .partition_point(|(offset, _)| *offset <= start)
            .checked_sub(1)
            .map(|index| &self.0[index]);
        let rest = chunk.and_then(|(offset, bytes)| {
            let skip = usize::try_from(start - offset).ok().filter(|&skip| skip <= bytes.len())?;
            Some(bytes.slice(skip..))
        });
        rest.ok_or_else(|| ParquetError::EOF(format!("no column chunk holds offset {start}")))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let rest = self.from(start)?;
        if length > rest.len() {
            return Err(ParquetError::EOF(format!(
                "the page at offset {start} runs past its column chunk"
            )));
        }
        Ok(rest.slice(..length))
    }
}
