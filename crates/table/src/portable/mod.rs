//! Scans, sinks and helper functions as bytes, for a process that did not plan them.
//!
//! The operators themselves are serialised. What only one process has, such as credentials, is
//! named in the bytes and found again at the [`Site`] that reads them.

pub mod fields;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bayou_engine::function::FunctionUdf;
use bayou_engine::operator::body_of;
use bayou_storage::Location;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::commands::ByKey;
use crate::rewrite::RewriteSink;
use crate::scan::ScanExec;
use crate::schema::expr::Helper;
use crate::sink::{Outcome, Sink, SinkExec};
use crate::write::{Destination, Staged};
use crate::{Cleanups, Error, Result};

pub use self::fields::Batch;

type Plan = Arc<dyn ExecutionPlan>;

/// The process that writes or reads the bytes.
#[derive(Clone, Debug)]
pub enum Site {
    /// It sends no credentials, and needs none back.
    Driver {
        /// Whether every process of the cluster is on one machine.
        shares_disk: bool,
    },
    /// With a place from which it locates others with its own credentials.
    Executor(Location),
}

impl Site {
    /// Fails for a place that the other process may not see as this one does.
    fn url_of(&self, location: &Location) -> Result<String> {
        if location.local_path().is_some() && !matches!(self, Self::Driver { shares_disk: true }) {
            return Err(not_portable("its files are on the driver's disk"));
        }
        Ok(location.to_string())
    }

    fn locate(&self, url: &str) -> Result<Location> {
        let Self::Executor(home) = self else { return Err(not_portable("a place")) };
        home.locate(url)
    }
}

/// What serde has no way to hand to the fields that need it.
struct Transfer {
    site: Site,
    /// The one record of the files that an unpacked sink writes.
    staged: OnceLock<Arc<Staged>>,
}

tokio::task_local!(static TRANSFER: Transfer);

fn through<T>(site: &Site, work: impl FnOnce() -> T) -> T {
    TRANSFER.sync_scope(Transfer { site: site.clone(), staged: OnceLock::new() }, work)
}

pub fn to_bytes(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| not_portable(error.to_string()))
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| Error::internal(error.to_string()))
}

/// Says why a step must run in the process that planned it.
pub fn not_portable(reason: impl Into<String>) -> Error {
    datafusion::error::DataFusionError::NotImplemented(reason.into()).into()
}

pub struct PackedScan {
    pub reader: Vec<u8>,
    /// The files of each task. A process is sent only those that it is to read.
    pub tasks: Vec<Vec<u8>>,
    /// What row groups must be able to satisfy, and its columns. The caller has the codec for it.
    pub filter: Option<(Arc<dyn PhysicalExpr>, SchemaRef)>,
}

/// `None` if `node` is no scan of ours.
pub fn pack_scan(node: &Plan, site: &Site) -> Option<Result<PackedScan>> {
    node.downcast_ref::<ScanExec>().map(|scan| through(site, || scan.pack()))
}

pub fn unpack_scan(packed: &PackedScan, site: &Site) -> Result<Plan> {
    Ok(Arc::new(through(site, || ScanExec::unpack(packed))?))
}

/// Whether `node` reads or writes files.
pub fn touches_files(node: &Plan) -> bool {
    body_of::<SinkExec>(node).is_some()
        || node.downcast_ref::<ScanExec>().is_some_and(ScanExec::has_files)
}

#[derive(Serialize, Deserialize)]
enum PackedSink {
    Write(Arc<Destination>),
    Rewrite(Arc<RewriteSink>),
    ByKey(Arc<ByKey>),
}

/// `None` if `node` is no sink.
pub fn pack_sink(node: &Plan, site: &Site) -> Option<Result<Vec<u8>>> {
    let sink: Arc<dyn Any + Send + Sync> = body_of::<SinkExec>(node)?.0.clone();
    let packed = match sink.downcast::<Destination>() {
        // A file that an abandoned task leaves in a plain folder would be read as rows.
        Ok(plain) if !plain.is_logged => Err(not_portable("it writes files that no log lists")),
        Ok(destination) => Ok(PackedSink::Write(destination)),
        Err(sink) => match sink.downcast::<RewriteSink>() {
            Ok(held) if held.holds_source() => Err(not_portable("no file can hold its source")),
            Ok(rewrite) => Ok(PackedSink::Rewrite(rewrite)),
            Err(sink) => sink.downcast().map(PackedSink::ByKey).map_err(|_| not_portable("a sink")),
        },
    };
    Some(packed.and_then(|packed| through(site, || to_bytes(&packed))))
}

pub fn unpack_sink(bytes: &[u8], input: Plan, site: &Site) -> Result<Plan> {
    let attempt = through(site, || {
        let sink: Arc<dyn Sink> = match from_bytes(bytes)? {
            PackedSink::Write(sink) => sink,
            PackedSink::Rewrite(sink) => sink,
            PackedSink::ByKey(sink) => sink,
        };
        let staged = TRANSFER.with(|transfer| transfer.staged.get().cloned());
        Ok::<_, Error>(Attempt { sink, staged })
    });
    SinkExec::over(input, Arc::new(attempt?))
}

/// A sink away from its command. If it fails or is cancelled, it deletes its own files.
#[derive(Debug)]
struct Attempt {
    sink: Arc<dyn Sink>,
    staged: Option<Arc<Staged>>,
}

#[async_trait]
impl Sink for Attempt {
    async fn consume(
        self: Arc<Self>,
        rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Outcome> {
        let staged = self.staged.clone().ok_or_else(|| Error::internal("a sink has no files"))?;
        let cancelled = staged.clone();
        let unfinished = Cleanups::default().on_drop(async move { cancelled.discard().await });
        let outcome = staged.or_discard(self.sink.clone().consume(rows, context).await).await;
        unfinished.dismiss();
        outcome
    }
}

/// `None` if `function` is not one of this crate's helpers.
pub fn pack_function(function: &ScalarUDF) -> Option<Result<Vec<u8>>> {
    let udf = function.inner().downcast_ref::<FunctionUdf>()?;
    (&*udf.function as &dyn Any).downcast_ref::<Helper>().map(to_bytes)
}

pub fn unpack_function(bytes: &[u8]) -> Result<ScalarUDF> {
    from_bytes::<Helper>(bytes).map(|helper| FunctionUdf::wrap(Arc::new(helper), false))
}
