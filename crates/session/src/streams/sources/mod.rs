//! Where a stream's rows come from: a Delta table, a folder, or a clock.

mod delta;
mod folder;
mod rate;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use bayou_spark::plan::{Observer, Properties, Read};
use bayou_spark::stream::Source as Batch;
use bayou_spark::{Found, Latest, TimeTravel};
use bayou_types::Name;
use datafusion::catalog::TableProvider;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::delta::DeltaReader;
use self::folder::FolderReader;
use self::rate::RateReader;
use super::state::Store;
use super::{Trigger, refused};
use crate::catalog::Storage;
use crate::formats::Options;
use crate::lookup::Object;
use crate::scope::Scope;
use crate::source::Origin;
use crate::{Error, Result};

pub type Table = Arc<dyn TableProvider>;

/// The rows of one source in one batch.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Span {
    Delta(delta::Span),
    Folder(folder::Span),
    Rate(rate::Span),
}

pub enum Reader {
    Delta(Box<DeltaReader>),
    Folder(Box<FolderReader>),
    Rate(RateReader),
}

impl Span {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Delta(span) => span.from == span.to,
            Self::Folder(span) => span.files.is_empty(),
            Self::Rate(span) => span.seconds == 0,
        }
    }

    /// Where it starts and ends, for the user to see.
    pub fn offsets(&self, batch: i64) -> [serde_json::Value; 2] {
        match self {
            Self::Delta(span) => [span.from, span.to].map(|at| at.shown(&span.table_id)),
            Self::Folder(_) => [batch - 1, batch].map(|at| serde_json::json!({ "logOffset": at })),
            Self::Rate(span) => [span.first_value, span.next_value()].map(Into::into),
        }
    }
}

impl Reader {
    pub fn description(&self) -> String {
        match self {
            Self::Delta(reader) => format!("DeltaSource[{}]", reader.log.location()),
            Self::Folder(reader) => format!("FileStreamSource[{}]", reader.source.location),
            Self::Rate(reader) => format!("RateStreamV2[rowsPerSecond={}]", reader.rows_per_second),
        }
    }

    /// Called once, before any batch. `last` is the last span that was planned, and `is_done` says
    /// whether its batch ended.
    pub async fn begin(&mut self, trigger: Trigger, last: Option<(&Span, bool)>) -> Result<()> {
        match (self, last) {
            (Self::Delta(reader), None) => reader.begin(trigger, None).await,
            (Self::Delta(reader), Some((Span::Delta(span), is_done))) => {
                reader.begin(trigger, Some((span, is_done))).await
            }
            (Self::Folder(reader), None) => reader.begin(trigger, None).await,
            (Self::Folder(reader), Some((Span::Folder(span), _))) => {
                reader.begin(trigger, Some(span)).await
            }
            (Self::Rate(reader), None) => {
                reader.begin(trigger, None);
                Ok(())
            }
            (Self::Rate(reader), Some((Span::Rate(span), _))) => {
                reader.begin(trigger, Some(span));
                Ok(())
            }
            _ => Err(changed("a source of another kind")),
        }
    }

    /// What follows the last span that was planned. An empty span may be left unplanned.
    pub async fn next(&mut self) -> Result<Span> {
        Ok(match self {
            Self::Delta(reader) => Span::Delta(reader.next().await?),
            Self::Folder(reader) => Span::Folder(reader.next().await?),
            Self::Rate(reader) => Span::Rate(reader.next()),
        })
    }

    pub async fn rows(&mut self, span: &Span) -> Result<Table> {
        match (self, span) {
            (Self::Delta(reader), Span::Delta(span)) => reader.rows(span).await,
            (Self::Folder(reader), Span::Folder(span)) => reader.rows(span).await,
            (Self::Rate(_), Span::Rate(span)) => span.rows(),
            _ => Err(changed("a source of another kind")),
        }
    }

    pub fn store(&mut self) -> Option<&mut Store> {
        match self {
            Self::Folder(reader) => Some(&mut reader.seen),
            _ => None,
        }
    }
}

pub fn changed(what: &str) -> Error {
    let message = format!(
        "The checkpoint was written for {what}. Change the query back, or start again with a new \
         checkpointLocation."
    );
    Error::invalid("STREAMING_SOURCES_CHANGED", message)
}

/// One `readStream` in a statement. Two that are alike are one.
#[derive(Clone)]
pub struct Input {
    name: Name,
    latest: Name,
    options: Properties,
    qualifier: Vec<String>,
    declared: Fields,
    pub rows: Table,
    pub count: Arc<Count>,
}

/// The streams that one statement reads. Those that it was not given are opened with no rows.
#[derive(Default)]
pub struct Inputs {
    given: Vec<Input>,
    opened: Mutex<Vec<(Input, Reader)>>,
}

impl Inputs {
    pub fn given(given: Vec<Input>) -> Self {
        Self { given, opened: Mutex::default() }
    }

    pub fn take_opened(&self) -> Vec<(Input, Reader)> {
        std::mem::take(&mut self.opened.lock())
    }

    /// `None` unless `options` ask for a stream.
    pub async fn find(
        scope: &Scope<'_>,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &[(String, String)],
    ) -> Result<Option<Found>> {
        let mut own = Options::new("readStream", options);
        let Some(kind) = own.text(Read::STREAM) else { return Ok(None) };
        let is_same = |input: &&Input| input.name == *name && input.options == options;
        if let Some(input) = scope.streams.given.iter().find(is_same) {
            return input.found().map(Some);
        }
        if travel.is_some() {
            let message = "A stream cannot stay at one version. Give startingVersion instead.";
            return Err(Error::unsupported("DELTA_UNSUPPORTED_TIME_TRAVEL_VIEWS", message));
        }
        let (qualifier, latest, (reader, rows, declared)) = if kind == "rate" {
            (vec![kind], name.clone(), RateReader::open(own)?)
        } else {
            let source = match scope.object(name).await? {
                Object::Table(source) => source.with_options(options),
                Object::View(view) if view.is_temporary() => return view.found().map(Some),
                Object::View(_) => return Err(refused("A permanent view cannot be streamed.")),
            };
            if let Some(key) = crate::commands::credential_in(options) {
                scope.credential_used.get_or_init(|| key.clone());
            }
            let opened = match &source.storage {
                Storage::Delta => DeltaReader::open(&source, own, scope).await?,
                Storage::Files(files) => FolderReader::open(&source, files, own, scope).await?,
            };
            let is_view = source.origin == Origin::Temporary && source.storage != Storage::Delta;
            let latest = if is_view { name.clone() } else { source.lasting_name() };
            (source.name.0, latest, opened)
        };
        // A later batch may have NULLs that the table does not allow yet.
        let declared = declared.iter().map(|it| it.as_ref().clone().with_nullable(true)).collect();
        let (name, options, count) = (name.clone(), options.to_vec(), Arc::default());
        let input = Input { name, latest, options, qualifier, declared, rows, count };
        let found = input.found()?;
        scope.streams.opened.lock().push((input, reader));
        Ok(Some(found))
    }
}

impl Input {
    pub fn with_rows(&self, rows: Table) -> Self {
        Self { rows, count: Arc::default(), ..self.clone() }
    }

    fn found(&self) -> Result<Found> {
        let batch = |rows| Batch::table(rows, self.count.clone());
        Ok(Found::Table {
            provider: batch(Arc::clone(&self.rows)),
            with_metadata: bayou_table::with_metadata(&*self.rows)?.map(batch),
            qualifier: self.qualifier.clone(),
            declared: self.declared.clone(),
            latest: Some(Latest { name: self.latest.clone(), listing: None }),
        })
    }
}

/// The number of a plan's latest run, and its rows.
#[derive(Default)]
pub struct Count(Mutex<(u64, usize)>);

impl Count {
    pub fn rows(&self) -> usize {
        self.0.lock().1
    }
}

impl Observer for Count {
    fn observe(&self, run: u64, rows: RecordBatch) -> datafusion::common::Result<()> {
        let mut latest = self.0.lock();
        *latest = (*latest).max((run, 0));
        latest.1 += if run == latest.0 { rows.num_rows() } else { 0 };
        Ok(())
    }
}

/// How much more a batch may take. The file that passes the limit of bytes is still taken.
#[derive(Clone, Copy)]
struct Budget {
    files: usize,
    bytes: u64,
}

impl Budget {
    const UNLIMITED: Self = Self { files: usize::MAX, bytes: u64::MAX };

    /// `default_files` applies if neither limit is given.
    fn take(options: &mut Options, default_files: usize) -> Result<Self> {
        let positive = |text: &str| text.parse().ok().filter(|files| *files > 0);
        let size = |text: &str| crate::parse_size(text).filter(|bytes| *bytes > 0);
        let files = options.parsed("maxFilesPerTrigger", "a positive number", positive)?;
        Ok(match options.parsed("maxBytesPerTrigger", "a size such as 1g", size)? {
            Some(bytes) => Self { files: files.unwrap_or(usize::MAX), bytes },
            None => Self { files: files.unwrap_or(default_files), ..Self::UNLIMITED },
        })
    }

    fn under(self, trigger: Trigger) -> Self {
        if trigger == Trigger::Once { Self::UNLIMITED } else { self }
    }

    fn is_spent(&self) -> bool {
        self.files == 0 || self.bytes == 0
    }

    /// Counts a file, unless there is no room for it.
    fn admit(&mut self, bytes: u64) -> bool {
        let has_room = !self.is_spent();
        *self =
            Self { files: self.files.saturating_sub(1), bytes: self.bytes.saturating_sub(bytes) };
        has_room
    }
}
