//! Functions in the user's Python, as plans hold them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;

/// A pickled function. Only a worker process ever looks inside it.
#[derive(PartialEq, Eq)]
pub struct Udf {
    pub name: String,
    pub kind: UdfKind,
    /// PySpark's number for how the function takes and gives its values.
    pub eval_type: i32,
    pub pickle: Vec<u8>,
    /// The client's, such as `3.11`. A pickle holds byte code, which no other version can run.
    pub python_version: String,
    /// Plain. For a function from tables to tables, a struct of the columns.
    pub returns: DataType,
    pub is_deterministic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UdfKind {
    Scalar,
    Aggregate,
    Table,
}

impl fmt::Debug for Udf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// One use of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UdfUse {
    pub udf: Arc<Udf>,
    /// The names under which the last arguments are passed.
    pub keywords: Vec<String>,
}

impl UdfUse {
    pub fn positional(udf: Arc<Udf>) -> Self {
        Self { udf, keywords: Vec::new() }
    }
}
