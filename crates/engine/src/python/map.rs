//! The logical node of a UDF from tables to tables.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, DFSchemaRef, Result, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;

use super::Function;
use super::map_exec::MapExec;
use crate::nodes;
use crate::operator::node;

/// The input has a struct of each table's columns, then the keys, then what to sort by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MapLayout {
    pub tables: usize,
    /// `None` where the rows are not grouped.
    pub keys: Option<usize>,
    pub order: Vec<SortOptions>,
    /// Whether one call must see all the rows.
    pub is_whole: bool,
}

/// Its one column holds the function's rows as structs.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct MapNode {
    input: LogicalPlan,
    function: Function,
    layout: MapLayout,
    schema: DFSchemaRef,
}

impl MapNode {
    pub fn plan(
        input: LogicalPlan,
        function: Function,
        layout: MapLayout,
        id: &str,
    ) -> Result<LogicalPlan> {
        let rows = Field::new(id, function.used.udf.returns.clone(), true);
        let schema = Arc::new(DFSchema::try_from(Schema::new(vec![rows]))?);
        let node = Arc::new(Self { input, function, layout, schema });
        Ok(LogicalPlan::Extension(Extension { node }))
    }

    pub fn exec(&self, input: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = Arc::clone(self.schema.inner());
        node(
            MapExec { function: self.function.clone(), layout: self.layout.clone(), schema },
            vec![input],
        )
    }
}

impl PartialOrd for MapNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for MapNode {
    fn name(&self) -> &str {
        "PythonMap"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        nodes::columns(&self.input)
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PythonMap: {:?}", self.function)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a map has no input"))?;
        let (function, layout) = (self.function.clone(), self.layout.clone());
        Ok(Self { input, function, layout, schema: Arc::clone(&self.schema) })
    }

    /// All of them. Without an answer, no column would be pruned anywhere below.
    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }
}
