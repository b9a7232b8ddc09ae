//! Runs one function for one statement. `udfs.py` is the other end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bayou_engine::python::{Batches, Runner, UdfUse};
use bayou_engine::turn::{self, Stop};
use bayou_spark::types::Zone;
use datafusion::error::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::Python;
use super::pool::{Pool, Worker};
use super::process::EXCEPTION;
use crate::{Error, Result};

/// Holds a function's description. Its pickle follows, and then an empty batch of its type.
const DEFINE: u8 = b'D';
const PICKLE: u8 = b'P';
/// Holds a function's id. The worker then asks for input and gives output, until it sends `END`.
const RUN: u8 = b'R';
const WANT: u8 = b'W';
const BATCH: u8 = b'B';
const END: u8 = b'E';

struct Function {
    id: u64,
    used: UdfUse,
    description: String,
    /// Of its output.
    schema: SchemaRef,
    pool: Arc<Pool>,
    runtime: Handle,
    stop: Stop,
    /// Workers hold weak copies of this.
    alive: Arc<()>,
}

impl Python {
    pub(crate) fn runner(&self, used: &UdfUse, time_zone: Zone) -> Result<Arc<dyn Runner>> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let runtime = Handle::try_current().ok();
        let runtime = runtime.filter(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
        let runtime = runtime.ok_or_else(|| {
            Error::unsupported("UNSUPPORTED_FEATURE", "Python needs a multi-threaded runtime.")
        })?;
        let (id, paths) = (NEXT.fetch_add(1, Ordering::Relaxed), self.import_paths());
        let description = json!({
            "id": id,
            "name": used.udf.name,
            "eval_type": used.udf.eval_type,
            "keywords": used.keywords,
            "zone": time_zone.arrow().to_string(),
            "paths": paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        });
        Ok(Arc::new(Function {
            id,
            used: used.clone(),
            description: description.to_string(),
            schema: Arc::new(Schema::new(vec![Field::new("_0", used.udf.returns.clone(), true)])),
            pool: Arc::clone(&self.pool),
            runtime,
            stop: turn::stop(),
            alive: Arc::default(),
        }))
    }
}

impl Function {
    async fn start(&self) -> Result<Worker> {
        let mut worker = self.pool.take().await?;
        let Worker { process, loaded } = &mut worker;
        if loaded.insert(self.id, Arc::downgrade(&self.alive)).is_none() {
            process.check_version(&self.used.udf.python_version)?;
            process.send(DEFINE, self.description.as_bytes()).await?;
            process.send(PICKLE, &self.used.udf.pickle).await?;
            process.send(BATCH, &encode(&RecordBatch::new_empty(self.schema.clone()))?).await?;
        }
        process.send(RUN, self.id.to_string().as_bytes()).await?;
        Ok(worker)
    }

    /// Feeds the worker until it gives a batch. Once it has finished, it goes back to the pool.
    async fn next(
        &self,
        mut worker: Worker,
        input: &mut Batches,
    ) -> Result<Option<(RecordBatch, Worker)>> {
        let outcome = loop {
            match worker.process.receive().await {
                Ok((WANT, _)) => match input.try_next().await? {
                    Some(batch) => worker.process.send(BATCH, &encode(&batch)?).await?,
                    None => worker.process.send(END, &[]).await?,
                },
                Ok((BATCH, body)) => return Ok(Some((self.decode(&body)?, worker))),
                Ok((END, _)) => break Ok(None),
                Ok(_) => return Err(self.garbled()),
                Err(error) if error.class == EXCEPTION => break Err(error),
                Err(error) => return Err(error),
            }
        };
        self.pool.put(worker);
        outcome
    }

    async fn evaluate(&self, arguments: RecordBatch) -> Result<ArrayRef> {
        let mut input = stream::iter([Ok(arguments)]).boxed();
        let first = self.next(self.start().await?, &mut input).await?;
        let (values, worker) = first.ok_or_else(|| self.garbled())?;
        match (self.next(worker, &mut input).await?, values.columns()) {
            (None, [values]) => Ok(Arc::clone(values)),
            _ => Err(self.garbled()),
        }
    }

    fn decode(&self, body: &[u8]) -> Result<RecordBatch> {
        let batch = StreamReader::try_new(body, None)?.next().ok_or_else(|| self.garbled())??;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), batch.columns().to_vec())?)
    }

    fn garbled(&self) -> Error {
        let message = format!("The worker for `{}` answered out of turn.", self.used.udf.name);
        Error::internal(message)
    }
}

impl Runner for Function {
    /// DataFusion's expressions cannot wait, so this thread hands its tasks to another meanwhile.
    fn call(&self, arguments: RecordBatch) -> Result<ArrayRef> {
        let calling = async {
            tokio::select! {
                biased;
                () = self.stop.clone() => Err(turn::stopped()),
                values = self.evaluate(arguments) => values,
            }
        };
        tokio::task::block_in_place(|| self.runtime.block_on(calling))
    }

    fn map(self: Arc<Self>, input: Batches) -> Batches {
        let batches = stream::try_unfold((None, input), move |(worker, mut input)| {
            let function = Arc::clone(&self);
            async move {
                let worker = match worker {
                    Some(worker) => worker,
                    None => function.start().await?,
                };
                let next = function.next(worker, &mut input).await?;
                Ok(next.map(|(batch, worker)| (batch, (Some(worker), input))))
            }
        });
        // As the log's error, it keeps its kind.
        let wrapped = |error: Error| DataFusionError::External(Box::new(error));
        batches.map_err(wrapped).boxed()
    }
}

fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}
