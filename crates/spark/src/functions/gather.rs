//! The one aggregate function that we give DataFusion: it gathers a group's rows, and a closure
//! makes the result of them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use super::arrays::distinct;
use super::lambda_udf::layout;
use crate::recipe::Origin;
use crate::types::array_of;
use crate::types::value::Value;

type Finish = dyn for<'a> Fn(&'a [Value<'a>]) -> crate::error::Result<Value<'a>> + Send + Sync;

/// As for a kernel, the name must spell out what the closure captures.
#[derive(Clone)]
pub struct Gather {
    name: String,
    arguments: Vec<DataType>,
    returns: DataType,
    signature: Signature,
    /// Given each row as a list of its arguments.
    finish: Arc<Finish>,
    /// Whether the second row makes the first needless, for a function that picks one row.
    supersedes: Option<fn(&Value, &Value) -> bool>,
    pub(crate) origin: Origin,
}

impl Gather {
    pub fn new(
        name: impl Into<String>,
        arguments: Vec<DataType>,
        returns: DataType,
        finish: impl for<'a> Fn(&'a [Value<'a>]) -> crate::error::Result<Value<'a>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self {
            name: name.into(),
            arguments,
            returns,
            signature,
            finish: Arc::new(finish),
            supersedes: None,
            origin: Origin::next(),
        }
    }

    pub fn keeping_one(self, supersedes: fn(&Value, &Value) -> bool) -> Self {
        Self { supersedes: Some(supersedes), ..self }
    }

    pub fn function(self) -> Arc<AggregateUDF> {
        Arc::new(AggregateUDF::new_from_impl(self))
    }

    fn result(&self, rows: &[Value]) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&array_of([&(self.finish)(rows)?], &self.returns)?, 0)
    }

    fn start(self, distinct: bool) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Rows { function: self, distinct, rows: Vec::new(), bytes: 0 }))
    }
}

impl AggregateUDFImpl for Gather {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.clone().start(args.is_distinct)
    }

    /// A moving frame needs every row, since the one kept may leave it.
    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Self { supersedes: None, ..self.clone() }.start(args.is_distinct)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[rows]", args.name),
            layout(&self.arguments),
            true,
        ))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        self.result(&[])
    }
}

#[derive(Debug)]
struct Rows {
    function: Gather,
    distinct: bool,
    rows: Vec<Value<'static>>,
    bytes: usize,
}

impl Rows {
    fn add(&mut self, row: Value) {
        if let Some((supersedes, kept)) = self.function.supersedes.zip(self.rows.first()) {
            if !supersedes(kept, &row) {
                return;
            }
            self.rows.clear();
            self.bytes = 0;
        }
        self.bytes += row.size();
        self.rows.push(row.into_owned());
    }
}

impl Accumulator for Rows {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for row in 0..columns.first().map_or(0, |column| column.len()) {
            self.add(
                columns.iter().map(|column| Value::read(column, row)).collect::<Result<_, _>>()?,
            );
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut groups = states.iter().flat_map(|state| state.as_list::<i32>().iter().flatten());
        groups.try_for_each(|rows| self.update_batch(rows.as_struct().columns()))
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let count = columns.first().map_or(0, |column| column.len()).min(self.rows.len());
        self.bytes -= self.rows.drain(..count).map(|row| row.size()).sum::<usize>();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let rows = array_of([&self.rows.iter().collect()], &layout(&self.function.arguments))?;
        Ok(vec![ScalarValue::try_from_array(&rows, 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match self.distinct {
            true => self.function.result(distinct(self.rows.iter()).list()),
            false => self.function.result(&self.rows),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes
    }
}

impl PartialEq for Gather {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.arguments) == (&other.name, &other.arguments)
    }
}

impl Eq for Gather {}

impl Hash for Gather {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Gather {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
