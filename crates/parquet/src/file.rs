//! Opens a Parquet file, and fetches the column chunks of a row group.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::Schema;
use bayou_storage::{Immutable, Location, pages, shown};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore};
use parquet::arrow::async_reader::MetadataFetch;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaDataOptions, ParquetMetaDataReader,
};

use super::footer::{Footer, dictionary_offset};
use super::{Chunks, Selection};
use crate::{Error, Result, limits};

#[derive(Debug)]
pub struct ParquetFile {
    store: Arc<dyn ObjectStore>,
    pub path: Path,
    pub(crate) size: u64,
    pub footer: Footer,
    /// All of a file that is no larger than a footer is taken to be.
    whole: Option<Bytes>,
}

/// The physical name for each field id.
pub type FieldNames = Arc<HashMap<String, String>>;

#[derive(Clone, Debug)]
pub struct Opening {
    /// The writer's zone, for legacy files that do not name it.
    pub time_zone: Tz,
    pub field_names: Option<FieldNames>,
    /// Whether to read the page index, to skip pages by or for copied chunks to take with them.
    pub page_index: bool,
    /// Lets a bucket keep the footer.
    pub immutable: Option<Immutable>,
}

impl Opening {
    /// For a look at the schema and the statistics alone.
    pub fn plain() -> Result<Self> {
        Ok(Self {
            time_zone: "+00:00".parse()?,
            field_names: None,
            page_index: false,
            immutable: None,
        })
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
        let mut object =
            Object { store: &store, path: &path, size, immutable: opening.immutable, whole: None };
        let (metadata, whole) = (reader.load_and_finish(&mut object, size).await, object.whole);
        let metadata = metadata.map_err(|error| match error {
            ParquetError::External(cause) => match cause.downcast::<object_store::Error>() {
                Ok(cause) => not_fetched(&path, *cause),
                Err(cause) => unreadable(&path, "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER", cause),
            },
            error => unreadable(&path, "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER", error),
        })?;
        let footer =
            Footer::new(metadata, &opening).map_err(|error| unreadable(&path, NO_HINT, error))?;
        let file = Self { store, path, size, footer, whole };
        // The decoder panics on offsets and counts that make no sense, so they are checked here.
        for group in file.footer.groups() {
            let inside = group.columns().iter().all(|chunk| file.range(chunk).is_some());
            if !inside || group.num_rows() < 0 || group.num_columns() != file.footer.leaves.len() {
                return Err(unreadable(&file.path, NO_HINT, "its footer is corrupt"));
            }
        }
        Ok(file)
    }

    pub(crate) fn range(&self, chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
        if chunk.dictionary_page_offset().is_some_and(i64::is_negative) {
            return None;
        }
        let start =
            u64::try_from(dictionary_offset(chunk).unwrap_or(chunk.data_page_offset())).ok()?;
        let end = start.checked_add(u64::try_from(chunk.compressed_size()).ok()?)?;
        (end <= self.size).then_some(start..end)
    }

    pub fn short(&self) -> Error {
        unreadable(&self.path, NO_HINT, "it does not have the rows that its footer counts")
    }

    pub(crate) fn rows_in(&self, group: usize) -> usize {
        self.footer.groups()[group].num_rows() as usize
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

    /// What [`Self::decode`] needs for these columns: all of a row group, or only `some` rows.
    pub async fn fetch(
        &self,
        group: usize,
        schema: &Schema,
        some: Option<Range<usize>>,
    ) -> Result<Chunks> {
        self.fetch_ranges(&self.ranges(group, schema, some)).await
    }

    pub(crate) fn ranges(
        &self,
        group: usize,
        schema: &Schema,
        some: Option<Range<usize>>,
    ) -> Vec<Range<u64>> {
        let some = some.map(|rows| Selection::Run(rows).among(self.rows_in(group)));
        let leaves = self.roots(schema).into_values().flat_map(|root| root.leaves);
        let ranges = leaves.flat_map(|leaf| {
            let whole = self.range(self.footer.groups()[group].column(leaf)).unwrap_or_default();
            some.as_ref()
                .and_then(|rows| self.footer.page_ranges(group, leaf, &whole, rows))
                .unwrap_or(vec![whole])
        });
        ranges.filter(|range| !range.is_empty()).sorted_by_key(|range| range.start).collect()
    }

    /// Every page that is decoded or copied comes by here, so this is where checksums are checked.
    pub(crate) async fn fetch_ranges(&self, ranges: &[Range<u64>]) -> Result<Chunks> {
        let bytes = match &self.whole {
            Some(whole) if ranges.iter().all(|range| range.end <= self.size) => ranges
                .iter()
                .map(|range| whole.slice(range.start as usize..range.end as usize))
                .collect(),
            _ => self
                .store
                .get_ranges(&self.path, ranges)
                .await
                .map_err(|error| not_fetched(&self.path, error))?,
        };
        for pages in &bytes {
            pages::verify(pages).map_err(|error| unreadable(&self.path, NO_HINT, error))?;
        }
        Ok(Chunks(ranges.iter().map(|range| range.start).zip(bytes).collect()))
    }
}

/// The footers of a folder's files, for their schemas and statistics.
pub async fn open_all(
    location: &Location,
    files: impl Iterator<Item = &ObjectMeta>,
) -> Result<Vec<ParquetFile>> {
    let opening = Opening::plain()?;
    let open = |file: &ObjectMeta| {
        ParquetFile::open(
            location.store().clone(),
            file.location.clone(),
            file.size,
            opening.clone(),
        )
    };
    stream::iter(files.map(open).collect_vec())
        .buffered(limits::CONCURRENT_REQUESTS.max(location.requests_ahead()))
        .try_collect()
        .await
}

pub(crate) const NO_HINT: &str = "FAILED_READ_FILE.NO_HINT";

pub(crate) fn unreadable(path: &Path, class: &'static str, cause: impl Display) -> Error {
    Error::corrupt(class, format!("Cannot read {} as Parquet: {cause}.", shown(path)))
}

fn not_fetched(path: &Path, error: object_store::Error) -> Error {
    let path = shown(path);
    if matches!(error, object_store::Error::NotFound { .. }) {
        let message =
            format!("{path} does not exist. VACUUM may have deleted the files of this version.");
        return Error::not_found("FAILED_READ_FILE.FILE_NOT_EXIST", message);
    }
    let cause = Error::from(error).message;
    Error::storage(NO_HINT, format!("Cannot read {path}: {cause}"))
}

struct Object<'a> {
    store: &'a Arc<dyn ObjectStore>,
    path: &'a Path,
    size: u64,
    immutable: Option<Immutable>,
    whole: Option<Bytes>,
}

impl MetadataFetch for &mut Object<'_> {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        async move {
            let mut options = GetOptions::new().with_range(Some(range.clone()));
            self.immutable.map(|mark| options.extensions.insert(mark));
            let bytes = self.store.get_opts(self.path, options).and_then(GetResult::bytes).await;
            let bytes = bytes.map_err(|error| ParquetError::External(error.into()))?;
            if bytes.len() as u64 != range.end.saturating_sub(range.start) {
                return Err(ParquetError::EOF("the file is shorter than the log says".into()));
            }
            if range == (0..self.size) {
                self.whole = Some(bytes.clone());
            }
            Ok(bytes)
        }
        .boxed()
    }
}
