//! What a step or a source remembers between batches: a map in memory, with a copy in the checkpoint.
//!
//! The copy is a list of Arrow files, in which a later row replaces an earlier one of the same key.
//! A batch adds a file of what it changed. When the files are many, or mostly out of date, it
//! writes the whole map instead. An evicted entry needs no row, since its expiry shows it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::row::{RowConverter, SortField};
use bayou_parquet::limits::BATCH_ROWS;
use bayou_storage::Location;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};

use super::damaged;
use crate::limits::MAX_STATE_FILES;
use crate::{Error, Result};

/// What an entry takes beside its key and value.
const ENTRY_BYTES: usize = 96;

/// The name of the store of a landing folder.
pub(crate) const FILES: &str = "files";

pub type Bytes = Box<[u8]>;

#[derive(Clone, PartialEq)]
pub struct StateLayout {
    /// Spark's name for the step.
    pub name: &'static str,
    /// A store is loaded only for a step that means the same as the one that saved it.
    pub meaning: String,
    pub keys: Vec<DataType>,
    pub values: Vec<DataType>,
    /// For each value in a file from before version 3, whether it is one of `values`.
    pub former_values: Vec<bool>,
}

/// A store as a batch left it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub meaning: String,
    /// Oldest first.
    pub files: Vec<String>,
    /// How many rows they have in all.
    rows: usize,
    /// The entries that expire at this time or before are gone.
    pub evicted_to: Option<i64>,
}

pub struct Entry {
    value: Bytes,
    pub expires: Option<i64>,
}

/// Of the latest batch.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub updated: usize,
    pub removed: usize,
    pub late: usize,
}

pub struct StateStore {
    pub layout: StateLayout,
    pub keys: RowCodec,
    pub values: RowCodec,
    pub saved: Saved,
    pub counts: Counts,
    /// Of its files: the keys, the values and the expiry.
    schema: SchemaRef,
    entries: IndexMap<Bytes, Entry>,
    changed: IndexSet<Bytes>,
    bytes: usize,
    memory: MemoryReservation,
}

impl StateStore {
    /// Where in a checkpoint its files are.
    pub const FOLDER: &str = "state";

    pub fn new(layout: StateLayout, pool: &Arc<dyn MemoryPool>) -> Result<Self> {
        Ok(Self {
            keys: RowCodec::new(&layout.keys)?,
            values: RowCodec::new(&layout.values)?,
            saved: Saved { meaning: layout.meaning.clone(), ..Saved::default() },
            counts: Counts::default(),
            schema: file_schema(&layout.keys, &layout.values),
            entries: IndexMap::new(),
            changed: IndexSet::new(),
            bytes: 0,
            memory: MemoryConsumer::new("the state of a stream").register(pool),
            layout,
        })
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.entries.get(key).map(|entry| &*entry.value)
    }

    pub fn expiry(&self, key: &[u8]) -> Option<i64> {
        self.entries.get(key)?.expires
    }

    pub fn put(&mut self, key: Bytes, value: Bytes, expires: Option<i64>) {
        self.counts.updated += usize::from(self.changed.insert(key.clone()));
        self.insert(key, Entry { value, expires });
    }

    fn insert(&mut self, key: Bytes, entry: Entry) {
        let fixed = ENTRY_BYTES + key.len();
        self.bytes += fixed + entry.value.len();
        self.bytes -= self.entries.insert(key, entry).map_or(0, |old| fixed + old.value.len());
    }

    /// Holds the entries to the memory limit.
    pub fn reserve(&mut self) -> Result<()> {
        Ok(self.memory.try_resize(self.bytes)?)
    }

    /// How many entries it has, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        (self.entries.len(), self.bytes)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Bytes, &Entry)> {
        self.entries.iter()
    }

    /// Those that were put since the last save.
    pub fn changed(&self) -> impl Iterator<Item = (&Bytes, &Entry)> {
        self.changed.iter().filter_map(|key| self.entries.get_key_value(key))
    }

    /// Their keys and then their values.
    pub fn columns(&self, entries: &[(&Bytes, &Entry)]) -> Result<Vec<ArrayRef>> {
        let mut columns = self.keys.decode(entries.iter().map(|(key, _)| &***key))?;
        columns.extend(self.values.decode(entries.iter().map(|(_, entry)| &*entry.value))?);
        Ok(columns)
    }

    pub fn evict(&mut self, time: i64) {
        if self.saved.evicted_to >= Some(time) {
            return;
        }
        let Self { entries, bytes, counts, .. } = self;
        entries.retain(|key, entry| {
            let is_expired = is_late(entry.expires, Some(time));
            if is_expired {
                *bytes -= ENTRY_BYTES + key.len() + entry.value.len();
                counts.removed += 1;
            }
            !is_expired
        });
        self.saved.evicted_to = Some(time);
    }

    /// Writes what has changed as `name`, which a second try at the same batch overwrites.
    pub async fn save(&mut self, checkpoint: &Location, name: String) -> Result<()> {
        let changed = self.changed().count();
        let is_whole = self.saved.rows + changed > 2 * self.entries.len()
            || (changed > 0 && self.saved.files.len() >= MAX_STATE_FILES);
        let written =
            if is_whole { self.entries().collect_vec() } else { self.changed().collect() };
        let (rows, file) = (written.len(), self.encode(&written)?);
        if is_whole {
            (self.saved.files, self.saved.rows) = (Vec::new(), 0);
        }
        if rows > 0 {
            let name = format!("{name}.{}.arrow", if is_whole { "whole" } else { "changes" });
            checkpoint
                .store()
                .put(checkpoint.child(&format!("{}/{name}", Self::FOLDER)).root(), file.into())
                .await?;
            self.saved.files.push(name);
            self.saved.rows += rows;
        }
        self.changed = IndexSet::new();
        self.reserve()
    }

    fn encode(&self, entries: &[(&Bytes, &Entry)]) -> Result<Vec<u8>> {
        let mut writer = StreamWriter::try_new(Vec::new(), &self.schema)?;
        for entries in entries.chunks(BATCH_ROWS) {
            let mut columns = self.columns(entries)?;
            columns.push(Arc::new(Int64Array::from_iter(entries.iter().map(|(_, it)| it.expires))));
            writer.write(&RecordBatch::try_new(Arc::clone(&self.schema), columns)?)?;
        }
        Ok(writer.into_inner()?)
    }

    pub async fn load(&mut self, checkpoint: &Location, saved: &Saved) -> Result<()> {
        let mut rows = 0;
        for name in &saved.files {
            let name = &format!("{}/{name}", Self::FOLDER);
            let file = checkpoint.child(name).contents().await?;
            let file = file.ok_or_else(|| damaged(checkpoint, name, &"it is missing"))?;
            let damaged = |cause| damaged(checkpoint, name, &cause);
            let reader = StreamReader::try_new(&*file, None).map_err(damaged)?;
            let columns = self.columns_in(&reader.schema());
            let columns =
                columns.ok_or_else(|| incompatible("other types", &self.layout.meaning))?;
            for batch in reader {
                let batch = batch.map_err(damaged)?;
                rows += batch.num_rows();
                self.absorb(&batch.project(&columns)?)?;
            }
        }
        if rows != saved.rows {
            return Err(damaged(checkpoint, Self::FOLDER, &"it has lost rows"));
        }
        saved.evicted_to.into_iter().for_each(|time| self.evict(time));
        self.saved = saved.clone();
        self.reserve()
    }

    /// Which columns of a file are the keys, the values and the expiry, if it has those of this store.
    fn columns_in(&self, file: &Schema) -> Option<Vec<usize>> {
        let (StateLayout { keys, former_values, .. }, width) = (&self.layout, file.fields().len());
        if file == &*self.schema {
            return Some((0..width).collect());
        }
        // Earlier versions number their columns. In version 1, the store of a folder has no values.
        let values = if width == keys.len() + 1 && self.layout.name == FILES {
            &[][..]
        } else {
            former_values
        };
        let is_kept =
            keys.iter().map(|_| true).chain(values.iter().copied()).chain([true]).collect_vec();
        let kept = is_kept.iter().positions(|it| *it).collect_vec();
        let now = file_schema(keys, self.layout.values.get(..kept.len() - keys.len() - 1)?);
        let is_same =
            |(at, own): (&usize, &FieldRef)| file.field(*at).data_type() == own.data_type();
        let is_former = width == is_kept.len() && file.field(0).name() == "_0";
        (is_former && kept.iter().zip(now.fields()).all(is_same)).then_some(kept)
    }

    fn absorb(&mut self, batch: &RecordBatch) -> Result<()> {
        let (keys, rest) = batch.columns().split_at(self.layout.keys.len());
        let Some((expiries, values)) = rest.split_last() else { return Ok(()) };
        let keys = self.keys.encode(keys, batch.num_rows())?;
        let lacking = self.layout.values.iter().skip(values.len());
        let values =
            values.iter().cloned().chain(lacking.map(|it| new_null_array(it, batch.num_rows())));
        let values = self.values.encode(&values.collect_vec(), batch.num_rows())?;
        for (key, value, expires) in
            itertools::izip!(keys, values, expiries.as_primitive::<Int64Type>())
        {
            self.insert(key, Entry { value, expires });
        }
        Ok(())
    }
}

fn file_schema(keys: &[DataType], values: &[DataType]) -> SchemaRef {
    let named = |role: &str, kinds: &[DataType]| {
        let field =
            |(at, kind): (usize, &DataType)| Field::new(format!("{role}_{at}"), kind.clone(), true);
        kinds.iter().enumerate().map(field).collect_vec()
    };
    let expiry = vec![Field::new("expires", DataType::Int64, true)];
    Arc::new(Schema::new([named("key", keys), named("value", values), expiry].concat()))
}

pub fn incompatible(stored: &str, wanted: &str) -> Error {
    let message = format!(
        "The checkpoint has state for {stored}, and the query now needs it for {wanted}. Change \
         the query back, or start again with a new checkpointLocation."
    );
    Error::invalid("STATE_STORE_SCHEMA_NOT_COMPATIBLE", message)
}

/// Between columns and one string of bytes for each row. These never leave the process.
pub struct RowCodec(RowConverter, usize);

impl RowCodec {
    fn new(kinds: &[DataType]) -> Result<Self> {
        Ok(Self(
            RowConverter::new(kinds.iter().cloned().map(SortField::new).collect())?,
            kinds.len(),
        ))
    }

    pub fn encode(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<Bytes>> {
        if self.1 == 0 {
            return Ok(vec![Bytes::default(); rows]);
        }
        Ok(self.0.convert_columns(columns)?.iter().map(|row| row.data().into()).collect())
    }

    pub fn decode<'a>(&self, rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let (parser, rows) = (self.0.parser(), rows.into_iter().collect_vec());
        Ok(self.0.convert_rows(rows.iter().map(|row| parser.parse(row)))?)
    }
}

pub fn is_late(time: Option<i64>, watermark: Option<i64>) -> bool {
    time.zip(watermark).is_some_and(|(time, watermark)| time <= watermark)
}
