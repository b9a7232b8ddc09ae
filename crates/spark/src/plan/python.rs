//! Calls of functions in the user's Python.

use std::sync::Arc;

use bayou_engine::python::{Udf, UdfUse};

use super::{Call, Expr, Query};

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
