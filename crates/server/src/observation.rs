//! `observe`. The columns that the metrics use are copied to disk as the action runs, and are
//! aggregated when it has ended. So the metrics are of the very rows that it read or wrote.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::DataType;
use bayou_engine::tap::{Observer, Tap};
use bayou_session::Session;
use bayou_spark::Spool;
use bayou_spark::plan::{Aggregate, Expr, Grouping, Node, Query, Step};
use bayou_types::same_name;
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::proto::execute_plan_response::ObservedMetrics;
use crate::proto::expression::Literal;
use crate::proto::expression::literal::{self as wire, LiteralType};
use crate::translate::Translator;
use crate::{Error, Result, proto, types};

pub struct Observation {
    name: String,
    metrics: Vec<Expr>,
    /// The latest run's number and rows.
    seen: Mutex<(u64, Spool)>,
}

impl Translator<'_> {
    pub fn observe(&mut self, given: &proto::CollectMetrics) -> Result<Node> {
        let (input, metrics) = (self.input(&given.input)?, self.exprs(&given.metrics)?);
        let schema = self.wait(self.session().schema(&input))?;
        let columns = schema.fields().iter().positions(|field| mentions(&metrics, field.name()));
        let columns = columns.collect_vec();
        let known = self.observations.iter().find(|known| known.name == given.name);
        let observer = match known {
            Some(known) if known.metrics == metrics => Arc::clone(known),
            _ => {
                let seen = Mutex::new((
                    0,
                    Spool::new(Arc::new(schema.project(&columns)?), self.session().engine()),
                ));
                let new = Arc::new(Observation { name: given.name.clone(), metrics, seen });
                // Nothing may be found wrong with the metrics once a write has been committed.
                let results = self.wait(self.session().schema(&new.query()?))?;
                results.fields().iter().try_for_each(|field| check(field.data_type()))?;
                self.add_observation(Arc::clone(&new))?;
                new
            }
        };
        Ok(Node::Step { input, step: Box::new(Step::Observe(Tap { columns, observer })) })
    }

    pub fn add_observation(&mut self, new: Arc<Observation>) -> Result<()> {
        match self.observations.iter().find(|known| known.name == new.name) {
            None => self.observations.push(new),
            Some(known) if Arc::ptr_eq(known, &new) => {}
            Some(_) => {
                let message = format!("Two observations are named {}. Rename one.", new.name);
                return Err(Error::invalid("DUPLICATED_METRICS_NAME", message));
            }
        }
        Ok(())
    }
}

fn mentions(metrics: &[Expr], column: &str) -> bool {
    let names = |expr: &Expr| match expr {
        Expr::Column { name, .. } => name.0.iter().any(|part| same_name(part, column)),
        Expr::Call(call) if call.name != "count" || call.distinct => {
            call.args.iter().any(|arg| matches!(arg, Expr::Star { .. } | Expr::Columns(_)))
        }
        _ => false,
    };
    metrics.iter().any(|metric| metric.any(&names))
}

impl Observer for Observation {
    fn observe(&self, run: u64, rows: RecordBatch) -> datafusion::common::Result<()> {
        let (latest, spool) = &mut *self.seen.lock();
        if run > *latest {
            (*latest, *spool) = (run, spool.emptied());
        }
        if run == *latest { Ok(spool.push(rows)?) } else { Ok(()) }
    }
}

impl Observation {
    fn query(&self) -> Result<Query> {
        let input = Arc::new(self.seen.lock().1.node()?.into());
        let (grouping, items) = (Grouping::Keys(Vec::new()), self.metrics.clone());
        Ok(Node::Aggregate(Box::new(Aggregate { input, grouping, items, having: None })).into())
    }

    pub async fn metrics(&self, session: &Session) -> Result<ObservedMetrics> {
        let rows = session.query(&self.query()?).await?;
        let keys = rows.schema().fields().iter().map(|field| field.name().clone()).collect();
        let batches: Vec<_> = rows.try_collect().await?;
        let columns = batches.iter().flat_map(RecordBatch::columns).filter(|it| !it.is_empty());
        let values = columns.map(|column| literal(column, 0)).try_collect()?;
        Ok(ObservedMetrics { name: self.name.clone(), keys, values, ..Default::default() })
    }
}

/// Python clients can read no other literals.
fn check(kind: &DataType) -> Result<()> {
    match kind {
        DataType::List(item) => check(item.data_type()),
        DataType::Struct(_) | DataType::Map(..) | DataType::Interval(_) | DataType::Time64(_) => {
            let name = bayou_spark::types::sql_name(kind);
            Err(Error::lacking(format_args!("An observed metric of type {name}")))
        }
        _ => Ok(()),
    }
}

#[expect(deprecated, reason = "Python clients read an array's type from this field")]
fn literal(column: &dyn Array, row: usize) -> Result<Literal> {
    use ScalarValue as Value;
    let value = match Value::try_from_array(column, row)? {
        Value::Boolean(Some(value)) => LiteralType::Boolean(value),
        Value::Int8(Some(value)) => LiteralType::Byte(value.into()),
        Value::Int16(Some(value)) => LiteralType::Short(value.into()),
        Value::Int32(Some(value)) => LiteralType::Integer(value),
        Value::Int64(Some(value)) => LiteralType::Long(value),
        Value::Float32(Some(value)) => LiteralType::Float(value),
        Value::Float64(Some(value)) => LiteralType::Double(value),
        Value::Utf8(Some(text)) => LiteralType::String(text),
        Value::Binary(Some(bytes)) => LiteralType::Binary(bytes.into()),
        Value::Date32(Some(days)) => LiteralType::Date(days),
        Value::TimestampMicrosecond(Some(micros), Some(_)) => LiteralType::Timestamp(micros),
        Value::TimestampMicrosecond(Some(micros), None) => LiteralType::TimestampNtz(micros),
        Value::DurationMicrosecond(Some(micros)) => LiteralType::DayTimeInterval(micros),
        Value::Decimal128(Some(_), precision, scale) => LiteralType::Decimal(wire::Decimal {
            value: arrow::util::display::array_value_to_string(column, row)?,
            precision: Some(precision.into()),
            scale: Some(scale.into()),
        }),
        Value::List(list) if list.is_valid(0) => {
            let items = list.value(0);
            LiteralType::Array(wire::Array {
                element_type: Some(types::to_proto(items.data_type())?),
                elements: (0..items.len()).map(|at| literal(&items, at)).try_collect()?,
            })
        }
        _ => LiteralType::Null(types::to_proto(column.data_type())?),
    };
    Ok(Literal { literal_type: Some(value), ..Literal::default() })
}
