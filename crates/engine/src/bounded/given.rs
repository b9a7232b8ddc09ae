//! An input for one of DataFusion's operators, whose streams we start ourselves.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream;
use itertools::Itertools;
use parking_lot::Mutex;

use super::rows_of;
use crate::{Error, Plan, Result};

#[derive(Clone)]
pub struct Given {
    pub plan: Plan,
    slots: Vec<Arc<Slot>>,
}

impl Given {
    pub fn new(schema: SchemaRef, partitions: usize) -> Result<Self> {
        let slot = |_| Arc::new(Slot(schema.clone(), Mutex::default()));
        let slots = (0..partitions).map(slot).collect_vec();
        let streams = slots.iter().map(|slot| slot.clone() as _).collect();
        let plan = Arc::new(StreamingTableExec::try_new(schema, streams, None, None, false, None)?);
        Ok(Self { plan, slots })
    }

    /// A plan that gives these rows, once.
    pub fn once(rows: SendableRecordBatchStream) -> Result<Plan> {
        let given = Self::new(rows.schema(), 1)?;
        given.put(0, rows);
        Ok(given.plan)
    }

    /// Whoever runs that partition next gets these rows.
    pub fn put(&self, partition: usize, rows: SendableRecordBatchStream) {
        if let Some(slot) = self.slots.get(partition) {
            *slot.1.lock() = Some(rows);
        }
    }
}

struct Slot(SchemaRef, Mutex<Option<SendableRecordBatchStream>>);

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the input of an operator")
    }
}

impl PartitionStream for Slot {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.1.lock().take().unwrap_or_else(|| {
            let error = Error::internal("the input of an operator was read twice");
            rows_of(self.0.clone(), stream::iter([Err(error)]))
        })
    }
}
