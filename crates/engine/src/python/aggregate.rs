//! A UDF that gives one value for a group or a window frame, whose rows it gets all at once.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use bayou_types::schema;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use super::Function;

pub fn aggregate(function: Function, arguments: Vec<DataType>) -> Arc<AggregateUDF> {
    let fields = arguments.into_iter().enumerate();
    let fields = fields.map(|(at, kind)| Field::new(format!("_{at}"), kind, true)).collect();
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(Aggregate { function, fields, signature }))
}

/// Whether the function is the user's Python.
pub fn is_aggregate(function: &AggregateUDF) -> bool {
    function.inner().is::<Aggregate>()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Aggregate {
    function: Function,
    /// The arguments.
    fields: Fields,
    signature: Signature,
}

impl Aggregate {
    fn start(&self) -> Group {
        Group { aggregate: self.clone(), pieces: VecDeque::new(), bytes: 0, result: None }
    }

    fn row_type(&self) -> DataType {
        DataType::Struct(self.fields.clone())
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        &self.function.label
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.function.used.udf.returns.clone())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(self.start()))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format!("{}[rows]", args.name);
        Ok(vec![Arc::new(Field::new(name, schema::array(self.row_type()), true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    /// The value of an empty frame.
    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        self.start().evaluate()
    }
}

#[derive(Debug)]
struct Group {
    aggregate: Aggregate,
    /// Structs of the arguments, in the order of their arrival.
    pieces: VecDeque<ArrayRef>,
    bytes: usize,
    /// Rows whose frames are the same share one call.
    result: Option<ScalarValue>,
}

impl Group {
    fn add(&mut self, piece: ArrayRef) -> Result<()> {
        self.bytes += piece.to_data().get_slice_memory_size()?;
        self.pieces.push_back(piece);
        self.result = None;
        Ok(())
    }

    /// Joins the pieces for good, since a growing frame gains one for each row.
    fn rows(&mut self) -> Result<ArrayRef> {
        let pieces: Vec<_> = self.pieces.iter().map(AsRef::as_ref).collect();
        let rows = match pieces.as_slice() {
            [] => new_empty_array(&self.aggregate.row_type()),
            pieces => concat(pieces)?,
        };
        self.bytes = rows.to_data().get_slice_memory_size()?;
        self.pieces = VecDeque::from([Arc::clone(&rows)]);
        Ok(rows)
    }
}

impl Accumulator for Group {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let fields = self.aggregate.fields.clone();
        self.add(Arc::new(StructArray::try_new(fields, columns.to_vec(), None)?))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut groups = states.iter().flat_map(|state| state.as_list::<i32>().iter().flatten());
        groups.try_for_each(|rows| self.add(rows))
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let rows = self.rows()?;
        let count = columns.first().map_or(0, |column| column.len()).min(rows.len());
        self.pieces = VecDeque::from([rows.slice(count, rows.len() - count)]);
        self.result = None;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(self.rows()?).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if let Some(result) = &self.result {
            return Ok(result.clone());
        }
        let rows = self.rows()?;
        let value =
            self.aggregate.function.call(rows.as_struct().columns().to_vec(), rows.len())?;
        Ok(self.result.insert(ScalarValue::try_from_array(&value, 0)?).clone())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes
    }
}
