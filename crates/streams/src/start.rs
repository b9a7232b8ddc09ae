//! From a request to a running query. What can be refused at once is refused here.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use bayou_engine::logical::subqueries::flatten;
use bayou_session::Session;
use bayou_sources::stream::StateStore;
use bayou_spark::options::OptionSet;
use bayou_types::same_name;
use uuid::Uuid;

use crate::analysis::Analysis;
use crate::binding::ACCEPT_CHANGE;
use crate::checkpoint::Checkpoint;
use crate::operators::Operator;
use crate::run::Run;
use crate::sink::Sink;
use crate::{Error, OutputMode, Result, StreamingQuery, Streams, WriteStream, refused};

const CHECKPOINTS: &str = "spark.sql.streaming.checkpointLocation";

impl Streams {
    pub async fn start(
        &self,
        user: &Session,
        mut request: WriteStream,
    ) -> Result<Arc<StreamingQuery>> {
        let _one_at_a_time = self.starting.lock().await;
        if let Some(name) = &request.name
            && self.active().iter().any(|query| query.name == request.name)
        {
            let message = format!("A query named {name} is already active in this session.");
            return Err(Error::invalid("STREAMING_QUERY_NAME_IN_USE", message));
        }
        let session = user.fork();
        let (resolved, opened) = session.resolve_stream(&request.query, None).await?;
        let (inputs, readers): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
        if inputs.is_empty() {
            let message = "writeStream can be called only on a streaming DataFrame. Use write.";
            return Err(Error::invalid("WRITE_STREAM_NOT_ALLOWED", message));
        }
        let plan = flatten(resolved.plan)?;
        let analysis = Analysis::of(&plan, request.mode)?;
        let heeds_watermark = analysis.operators.iter().any(|(operator, _)| match operator {
            Operator::Aggregate(_) => request.mode != OutputMode::Complete,
            Operator::Deduplicate(_) => true,
            Operator::Limit(_) => false,
        });
        let pool = &session.engine().runtime().memory_pool;
        let stores =
            analysis.operators.into_iter().map(|(_, layout)| StateStore::new(layout, pool));
        let stores = stores.collect::<Result<_>>()?;

        let columns: SchemaRef = Arc::new(Schema::new(resolved.fields));
        let given = request.options.extract_if(.., |(key, _)| same_name(key, "checkpointLocation"));
        let given = given.last().map(|(_, path)| path);
        let accepts_sink_change =
            OptionSet::new("writeStream", &request.options).flag(ACCEPT_CHANGE)?;
        request.options.retain(|(key, _)| !same_name(key, ACCEPT_CHANGE));
        let mut sink = Sink::new(&mut request, &columns, &session).await?;
        let checkpoint = checkpoint(given, &request, &sink, &session).await?;

        if let Err(error) = open(&mut sink, &request, &columns, &checkpoint, user).await {
            checkpoint.close().await;
            return Err(error);
        }

        let WriteStream { query, name, mode, trigger, .. } = request;
        let handle = self.new_query(checkpoint.id.clone(), name, plan.to_string());
        let run = Run {
            handle: Arc::clone(&handle),
            session,
            query,
            mode,
            trigger,
            inputs,
            readers,
            stores,
            watermarks: analysis.watermarks,
            heeds_watermark,
            sink,
            checkpoint,
            binding: None,
            accepts_sink_change: accepts_sink_change.unwrap_or(false),
            last: None,
            done: Default::default(),
            reported: None,
        };
        self.spawn(Arc::clone(&handle), run.finish());
        Ok(handle)
    }
}

async fn checkpoint(
    given: Option<String>,
    request: &WriteStream,
    sink: &Sink,
    session: &Session,
) -> Result<Checkpoint> {
    let location = match (given, session.setting(CHECKPOINTS), sink) {
        (Some(path), ..) => session.home().locate(&path)?,
        (None, Some(root), _) => {
            let own = request.name.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
            session.home().locate(&root)?.child(&own)
        }
        (None, None, Sink::Table(sink)) if sink.table.is_delta() => {
            let message = format!(
                "checkpointLocation must be specified, either as an option or with the setting \
                 {CHECKPOINTS}."
            );
            return Err(Error::invalid("STREAMING_CHECKPOINT_REQUIRED", message));
        }
        (None, None, _) => return Ok(Checkpoint::in_memory()),
    };
    Checkpoint::open(location.with_options(&request.options)).await
}

async fn open(
    sink: &mut Sink,
    request: &WriteStream,
    columns: &SchemaRef,
    checkpoint: &Checkpoint,
    user: &Session,
) -> Result<()> {
    if matches!(sink, Sink::Memory(_))
        && request.mode != OutputMode::Complete
        && checkpoint.last_planned().await?.is_some()
    {
        return Err(refused(
            "This query does not support recovering from checkpoint location, since a memory sink \
             has lost its earlier rows. Give a new checkpointLocation, or none.",
        ));
    }
    sink.open(request.name.as_deref(), columns, user).await
}
