//! What a plan over a stream holds that no other does.
//!
//! Such a plan cannot run as it stands. Its [`StreamScan`]s refuse to be scanned, and its [`Marker`]s
//! stand for steps that remember earlier batches. Whoever runs the stream replaces both, and what
//! is left is an ordinary plan.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use bayou_engine::sequence::has_node;
use bayou_engine::tap::{Observer, Tap, TapNode, tapped};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{
    Expr, Filter, LogicalPlan, TableProviderFilterPushDown, TableScan, TableType,
};
use datafusion::physical_plan::ExecutionPlan;

use crate::Error;
use crate::recipe::Recipe;
use crate::types::calendar::DAY;
use crate::types::kernel::Kernel;
use crate::types::{Typed, interval};

const WATERMARK: &str = "<watermark>";
const FIRST_OF: &str = "<first of>";
const FIRST_WITHIN_WATERMARK: &str = "<first within watermark>";

/// One batch of a stream.
#[derive(Debug)]
pub struct StreamScan {
    rows: Arc<dyn TableProvider>,
    /// Hears of every row that is read.
    counter: Tap,
    is_started: bool,
}

impl StreamScan {
    pub fn table(
        rows: Arc<dyn TableProvider>,
        counter: Arc<dyn Observer>,
    ) -> Arc<dyn TableProvider> {
        let counter = Tap { columns: Vec::new(), observer: counter };
        Arc::new(Self { rows, counter, is_started: false })
    }

    fn of(node: &LogicalPlan) -> Option<(&TableScan, Self)> {
        let LogicalPlan::TableScan(scan) = node else { return None };
        let table = source_as_provider(&scan.source).ok()?;
        let Self { rows, counter, .. } = table.downcast_ref()?;
        Some((scan, Self { rows: Arc::clone(rows), counter: counter.clone(), is_started: true }))
    }

    /// A scan that can run, if `node` is the scan of a source.
    pub fn started(node: &LogicalPlan) -> Option<LogicalPlan> {
        let (scan, started) = Self::of(node)?;
        let source = provider_as_source(Arc::new(started));
        Some(LogicalPlan::TableScan(TableScan { source, ..scan.clone() }))
    }
}

#[async_trait]
impl TableProvider for StreamScan {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.rows.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !self.is_started {
            let message = "Queries with streaming sources must be executed with \
                           writeStream.start(), and cannot be cached. To read the rows that are \
                           there now, use spark.read.";
            return Err(Error::new("UNSUPPORTED_STREAMING_OPERATION", message).into());
        }
        tapped(self.rows.scan(state, projection, filters, limit).await?, self.counter.clone())
    }
}

pub fn is_stream(plan: &LogicalPlan) -> Result<bool> {
    has_node(plan, |node| StreamScan::of(node).is_some())
}

/// A watermark's delay or a trigger's interval. As in Spark, a month has 31 days.
pub fn span_micros(text: &str) -> crate::Result<i64> {
    let micros = interval::calendar(text).and_then(|span| {
        let days = i64::from(span.months) * 31 + i64::from(span.days);
        days.checked_mul(DAY)?.checked_add(span.nanoseconds / 1000)
    });
    micros.filter(|micros| *micros >= 0).ok_or_else(|| {
        let message = format!("'{text}' is not a time of 0 or more, such as '10 minutes'.");
        Error::new("CANNOT_PARSE_INTERVAL", message)
    })
}

/// The same rows, of which `observer` is shown the columns `ids`. As in Spark, a filter that uses
/// none of those applies first.
pub fn watched(plan: LogicalPlan, ids: Vec<String>, observer: Arc<dyn Observer>) -> LogicalPlan {
    TapNode::after_other_filters(plan, ids, Tap { columns: Vec::new(), observer })
}

/// A filter by a function that does not exist, so that columns pass it as they pass any filter.
#[derive(Clone, Debug)]
pub enum Marker {
    Watermark { id: String, delay_micros: i64 },
    FirstOf { keys: Vec<String>, within_watermark: bool },
}

impl Marker {
    pub(crate) fn over(self, input: LogicalPlan) -> Result<LogicalPlan> {
        let column = |id: &String| Typed::new(bayou_engine::nodes::column(id), DataType::Null);
        let (name, args) = match &self {
            Self::Watermark { id, delay_micros } => {
                (WATERMARK, vec![column(id), Typed::of(*delay_micros)])
            }
            Self::FirstOf { keys, within_watermark } => (
                if *within_watermark { FIRST_WITHIN_WATERMARK } else { FIRST_OF },
                keys.iter().map(column).chain([Typed::of(true)]).collect(),
            ),
        };
        let never = Kernel::rows(name, DataType::Boolean, |_| {
            Err(Error::internal("a stream's step ran outside its stream"))
        });
        let condition = never.volatile().call(args, &Recipe::default()).expr;
        Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter)
    }

    pub fn of(node: &LogicalPlan) -> Option<Self> {
        let LogicalPlan::Filter(Filter { predicate: Expr::ScalarFunction(call), .. }) = node else {
            return None;
        };
        let mut ids = call.args.iter().filter_map(|arg| Some(arg.try_as_col()?.name.clone()));
        match (call.name(), call.args.last()?.as_literal()?) {
            (WATERMARK, ScalarValue::Int64(delay)) => {
                Some(Self::Watermark { id: ids.next()?, delay_micros: (*delay)? })
            }
            (name @ (FIRST_OF | FIRST_WITHIN_WATERMARK), _) => {
                Some(Self::FirstOf { keys: ids.collect(), within_watermark: name != FIRST_OF })
            }
            _ => None,
        }
    }
}
