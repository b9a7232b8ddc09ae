//! What a checkpoint keeps of an aggregate between batches: its result, and what more it needs.
//!
//! This layout is a stored format, which `docs/streaming.md` describes. DataFusion's accumulators
//! have a state of their own, which may change with any release. It never leaves the process: when
//! it changes, the conversions here must follow, and the layout stays.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use bayou_spark::functions::has_own_state;
use bayou_types::schema::array;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::{Result, internal, refused};

pub enum Partial {
    /// A count, a sum or an extreme, whose result stands for its rows.
    Result,
    /// `first` or `last`, with whether it has had a row.
    Pick,
    /// A distinct count or sum, with the list of its values, which are of this type.
    Distinct(DataType),
    /// One of bayou's own accumulators, with the columns of its state.
    Own(Vec<DataType>),
}

impl Partial {
    pub fn of(function: &AggregateFunctionExpr, argument: &DataType) -> Result<Self> {
        let state = function.state_fields()?;
        let state: Vec<_> = state.iter().map(|field| field.data_type().clone()).collect();
        let result = function.field().data_type().clone();
        let (partial, expected) = match (function.fun().name(), function.is_distinct()) {
            _ if has_own_state(function.fun()) => return Ok(Self::Own(state)),
            ("count", true) => (Self::Distinct(argument.clone()), vec![array(argument.clone())]),
            ("sum", true) => (Self::Distinct(result.clone()), vec![array(result)]),
            ("count" | "sum" | "min" | "max", _) => (Self::Result, vec![result]),
            ("first_value" | "last_value", _) => (Self::Pick, vec![result, DataType::Boolean]),
            (name, _) => {
                return Err(refused(format!("The aggregate {name} is not supported on a stream.")));
            }
        };
        if state == expected {
            Ok(partial)
        } else {
            Err(internal("an accumulator's state is not as expected"))
        }
    }

    /// The columns that are kept beside the result.
    pub fn extra_types(&self) -> Vec<DataType> {
        match self {
            Self::Result => Vec::new(),
            Self::Pick => vec![DataType::Boolean],
            Self::Distinct(item) => vec![array(item.clone())],
            Self::Own(state) => state.clone(),
        }
    }

    /// Their values, from an accumulator's state.
    pub fn extras(&self, state: Vec<ScalarValue>) -> impl Iterator<Item = ScalarValue> + use<> {
        state.into_iter().skip(self.repeated())
    }

    /// An accumulator's state, from what was kept.
    pub fn state(
        &self,
        result: &ArrayRef,
        extras: impl Iterator<Item = ArrayRef>,
    ) -> Vec<ArrayRef> {
        let extras = extras.take(self.extra_types().len());
        std::iter::repeat_n(result.clone(), self.repeated()).chain(extras).collect()
    }

    /// Before version 3 a checkpoint had DataFusion 55's state in place of the extra columns. For
    /// each column of that state, whether it is one of them.
    pub fn former_columns(&self) -> Vec<bool> {
        match self {
            Self::Result => vec![false],
            Self::Pick => vec![false, true],
            Self::Distinct(_) => vec![true],
            Self::Own(state) => vec![true; state.len()],
        }
    }

    /// How many of the state's first columns only repeat the result.
    fn repeated(&self) -> usize {
        matches!(self, Self::Result | Self::Pick).into()
    }
}
