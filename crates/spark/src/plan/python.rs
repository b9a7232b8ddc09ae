//! Functions in the user's Python, as plans hold them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::{Call, Expr, Query};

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

impl Call {
    /// A call that carries its function. Its name is one that no built-in function has.
    pub fn of_udf(function: UdfUse, args: Vec<Expr>) -> Self {
        let name = format!("<{}>", function.udf.name.to_lowercase());
        Self { name, args, udf: Some(function), ..Self::default() }
    }
}

/// `mapInPandas`, `applyInPandas` and their kin.
#[derive(Clone, Debug, PartialEq)]
pub struct MapRows {
    pub udf: Arc<Udf>,
    /// One input with its keys, or two for a cogroup.
    pub inputs: Vec<(Arc<Query>, Vec<Expr>)>,
    /// Whether the function is called for each group, and not for a stream of batches.
    pub is_grouped: bool,
}
