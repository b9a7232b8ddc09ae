//! Calls into the user's Python, as DataFusion's functions and nodes.
//!
//! A UDF is an ordinary function to the planner, so it can stand wherever an expression can: in a
//! join, a lambda, a window or a clause of MERGE. The processes are behind [`Runner`].

mod aggregate;
mod last;
mod map;
mod map_exec;
mod scalar;
mod udf;

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use bayou_types::batch::batch_of;
use futures::stream::BoxStream;

use crate::Result;
use crate::nodes::new_id;

pub use aggregate::{aggregate, is_aggregate};
pub use last::python_last;
pub use map::{MapLayout, MapNode};
pub use scalar::{calls_python, is_varying_call, scalar};
pub use udf::{Udf, UdfKind, UdfUse};

pub type Batches = BoxStream<'static, datafusion::error::Result<RecordBatch>>;

/// Runs one function for one statement.
pub trait Runner: Send + Sync {
    /// A value for each row of `arguments`, or from an aggregate one for them all.
    fn call(&self, arguments: RecordBatch) -> Result<ArrayRef>;

    /// The rows that a function of tables makes, as one column of structs.
    ///
    /// `input` has a column of structs for each input, which is NULL in the other's rows. Where
    /// there are groups, the keys follow, and then a flag that is true in each group's first row.
    fn map(self: Arc<Self>, input: Batches) -> Batches;
}

/// A function with its runner, which has no part in its identity.
#[derive(Clone)]
pub struct Function {
    used: UdfUse,
    runner: Arc<dyn Runner>,
    /// DataFusion names a column after its expression, and every lambda has the same name.
    label: String,
}

impl Function {
    pub fn new(used: UdfUse, runner: Arc<dyn Runner>) -> Self {
        let mut digest = DefaultHasher::new();
        (&used.udf.pickle, used.udf.eval_type, &used.keywords).hash(&mut digest);
        let (name, digest) = (&used.udf.name, digest.finish());
        // Two calls of a function that varies are never the same value.
        let label =
            if used.udf.is_deterministic { format!("{name}#{digest:x}") } else { new_id(name) };
        Self { used, runner, label }
    }

    fn call(&self, arguments: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        self.runner.call(numbered_columns(arguments, rows)?)
    }
}

/// A batch whose columns are `_0`, `_1` and so on, as Spark names a function's arguments.
fn numbered_columns(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields = columns.iter().enumerate();
    let fields = fields.map(|(at, it)| Field::new(format!("_{at}"), it.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    batch_of(schema, columns, rows)
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.label == other.label && self.used == other.used
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.label.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
