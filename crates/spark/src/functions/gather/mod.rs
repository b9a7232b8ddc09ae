//! The one aggregate function that we give DataFusion: it gathers a group's rows, and a closure
//! makes the result of them. Another may condense the rows as they come, to hold fewer. A
//! stream's checkpoint stores those rows, so their fields are a stored format.

mod groups;

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use bayou_engine::turn::pause;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use itertools::Itertools;

use self::groups::Groups;
use super::lambda_udf::layout;
use crate::recipe::{Identity, Recipe};
use crate::types::array_of;
use crate::types::value::Value;

type Finish = dyn for<'a> Fn(&'a [Value<'a>]) -> crate::Result<Value<'a>> + Send + Sync;
type Condense = dyn for<'a> Fn(Vec<Value<'a>>) -> Vec<Value<'a>> + Send + Sync;

#[derive(Clone)]
pub struct Gather {
    pub(crate) identity: Identity,
    signature: Signature,
    work: Work,
}

/// Each accumulator has a clone, which allocates nothing.
#[derive(Clone)]
struct Work {
    layout: DataType,
    returns: DataType,
    /// Given each row as a list of its fields.
    finish: Arc<Finish>,
    condense: Option<Arc<Condense>>,
    /// Under DISTINCT, the number of arguments, which are all that tells rows apart.
    distinct: Option<usize>,
}

impl Gather {
    /// A row's `fields` are the arguments, and then any that only a condensed row has.
    pub(crate) fn new(
        recipe: &Recipe,
        name: impl Into<String>,
        fields: Vec<DataType>,
        returns: DataType,
        finish: impl for<'a> Fn(&'a [Value<'a>]) -> crate::Result<Value<'a>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            identity: recipe.identify(Identity::named(name), &[]),
            signature: Signature::variadic_any(Volatility::Immutable),
            work: Work {
                layout: layout(&fields),
                returns,
                finish: Arc::new(finish),
                condense: None,
                distinct: None,
            },
        }
    }

    /// `condense` makes of some rows fewer that stand for them, whatever rows follow.
    pub fn condensing(
        mut self,
        condense: impl for<'a> Fn(Vec<Value<'a>>) -> Vec<Value<'a>> + Send + Sync + 'static,
    ) -> Self {
        self.work.condense = Some(Arc::new(condense));
        self
    }

    pub fn function(self) -> Arc<AggregateUDF> {
        Arc::new(AggregateUDF::new_from_impl(self))
    }
}

/// The first of each row, in order.
pub fn each_once(rows: Vec<Value<'_>>) -> Vec<Value<'_>> {
    let mut seen = BTreeSet::new();
    let firsts = rows.iter().map(|row| seen.insert(row)).collect_vec();
    drop(seen);
    rows.into_iter().zip(firsts).filter_map(|(row, is_first)| is_first.then_some(row)).collect()
}

impl Work {
    fn result(&self, rows: &[Value]) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&array_of([&(self.finish)(rows)?], &self.returns)?, 0)
    }

    fn called(mut self, args: &AccumulatorArgs) -> Self {
        if args.is_distinct {
            self.condense = Some(Arc::new(each_once));
            self.distinct = Some(args.exprs.len());
        }
        self
    }
}

impl AggregateUDFImpl for Gather {
    fn name(&self) -> &str {
        &self.identity.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.work.returns.clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Rows::of(self.work.clone().called(&args)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups::new(self.work.clone().called(&args))))
    }

    /// A moving frame needs every row, since each leaves it in turn.
    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Rows::of(Work { condense: None, ..self.work.clone() }.called(&args)))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[rows]", args.name),
            self.work.layout.clone(),
            true,
        ))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        self.work.result(&[])
    }
}

/// The rows of one group, as a window or a stream has them.
struct Rows {
    work: Work,
    rows: Vec<Value<'static>>,
    /// How many rows were left when they were last condensed.
    condensed: usize,
    bytes: usize,
    /// The most that they ever took. DataFusion counts each growth, and takes nothing back.
    peak: usize,
}

impl Rows {
    fn of(work: Work) -> Box<dyn Accumulator> {
        Box::new(Self { work, rows: Vec::new(), condensed: 0, bytes: 0, peak: 0 })
    }

    /// Condenses the rows if they are now more than `most`.
    fn add(&mut self, mut rows: Vec<Value>, most: usize) {
        if let Some(condense) = &self.work.condense
            && self.rows.len() + rows.len() > most
        {
            rows = condense(std::mem::take(&mut self.rows).into_iter().chain(rows).collect());
            (self.condensed, self.bytes) = (rows.len(), 0);
        }
        self.bytes += rows.iter().map(Value::size).sum::<usize>();
        self.peak = self.peak.max(self.bytes);
        self.rows.extend(rows.into_iter().map(Value::into_owned));
    }
}

impl Accumulator for Rows {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let fields = columns.iter().take(self.work.distinct.unwrap_or(usize::MAX));
        let read = |row| {
            let mut values = Vec::with_capacity(fields.len());
            for field in fields.clone() {
                values.push(Value::read(field, row)?);
            }
            Ok(Value::List(values))
        };
        let rows = (0..columns.first().map_or(0, |column| column.len())).map(read);
        // Waiting until they have doubled keeps the work in proportion to the rows.
        self.add(rows.collect::<Result<_>>()?, 2 * self.condensed.max(1));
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
        self.add(Vec::new(), self.condensed);
        let rows = array_of([&self.rows.iter().collect()], &self.work.layout)?;
        Ok(vec![ScalarValue::try_from_array(&rows, 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        // A window asks for each row's frame in one loop.
        pause()?;
        if self.work.distinct.is_some() {
            self.add(Vec::new(), self.condensed);
        }
        self.work.result(&self.rows)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.peak
    }
}

impl PartialEq for Gather {
    fn eq(&self, other: &Self) -> bool {
        (&self.identity, &self.work.layout) == (&other.identity, &other.work.layout)
    }
}

impl Eq for Gather {}

impl Hash for Gather {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.identity, &self.work.layout).hash(state);
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.rows.len())
    }
}

impl fmt::Debug for Gather {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.identity.name)
    }
}
