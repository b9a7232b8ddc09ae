//! The form of Spark's scalar functions: a name, a type and a closure.
//!
//! A kernel's meaning is its closure over one row. It may also have a shortcut over whole columns,
//! which gives up at any value that needs care, so errors are worded and raised in one place.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use bayou_engine::function::{self, Batch, Function, may_raise, shielded};
use bayou_engine::turn::pause;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::value::Value;
use super::{Sink, Typed};
use crate::limits::ROWS_PER_PAUSE;
use crate::recipe::{Identity, Recipe};
use crate::{Error, Result};

/// The functions whose values have a length that an argument chooses.
const WIDENING: [&str; 4] = ["sequence", "repeat", "space", "array_repeat"];

/// The arguments of one row, as a `Value::List`.
pub type Row<'a> = &'a Value<'a>;

type RowFn = dyn for<'a> Fn(Row<'a>) -> Result<Value<'a>> + Send + Sync;
type ShortcutFn = dyn Fn(&Batch) -> Option<ArrayRef> + Send + Sync;
type PreimageFn = dyn Fn(i64) -> Option<[ScalarValue; 2]> + Send + Sync;
type ColumnsFn = dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
enum Body {
    Rows(Arc<RowFn>),
    Columns(Arc<ColumnsFn>),
}

#[derive(Clone)]
pub struct Kernel {
    pub(crate) identity: Identity,
    returns: DataType,
    body: Body,
    shortcut: Option<Arc<ShortcutFn>>,
    preimage: Option<Arc<PreimageFn>>,
    /// Whether a NULL argument gives NULL without calling the closure.
    strict: bool,
    fallible: bool,
    volatile: bool,
}

impl Kernel {
    fn new(name: String, returns: DataType, body: Body) -> Self {
        let (identity, fallible) = (Identity::named(name), matches!(body, Body::Rows(_)));
        let (shortcut, preimage) = (None, None);
        Self {
            identity,
            returns,
            body,
            shortcut,
            preimage,
            strict: true,
            fallible,
            volatile: false,
        }
    }

    pub fn rows(
        name: impl Into<String>,
        returns: DataType,
        row: impl for<'a> Fn(Row<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), returns, Body::Rows(Arc::new(row)))
    }

    /// A kernel over whole columns. No value can make it fail, unless it is marked `fallible`.
    pub fn columns(
        name: impl Into<String>,
        returns: DataType,
        columns: impl Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), returns, Body::Columns(Arc::new(columns)))
    }

    pub fn shortcut(self, f: impl Fn(&Batch) -> Option<ArrayRef> + Send + Sync + 'static) -> Self {
        Self { shortcut: Some(Arc::new(f)), ..self }
    }

    /// Gives it a [`Function::preimage`], for an operand of this type.
    pub fn rising(
        self,
        operand: DataType,
        bounds: impl Fn(i64) -> Option<[i64; 2]> + Send + Sync + 'static,
    ) -> Self {
        let preimage = move |result| {
            let [low, high] =
                bounds(result)?.map(|it| ScalarValue::from(it).cast_to(&operand).ok());
            Some([low?, high?])
        };
        Self { preimage: Some(Arc::new(preimage)), ..self }
    }

    pub fn seeing_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    pub fn infallible(self) -> Self {
        Self { fallible: false, ..self }
    }

    pub fn fallible(self) -> Self {
        Self { fallible: true, ..self }
    }

    pub fn volatile(self) -> Self {
        Self { volatile: true, ..self }
    }

    /// The kernel that gives NULL for a row on which this one fails.
    pub fn or_null(self) -> Self {
        let returns = self.returns.clone();
        let lenient = match self.body.clone() {
            Body::Rows(row) => Self::rows("", returns, move |r| match row(r) {
                Err(error) if !error.is_lacking() => Ok(Value::Null),
                outcome => outcome,
            }),
            Body::Columns(_) if !self.fallible => return self,
            Body::Columns(whole) => Self::columns("", DataType::Null, move |batch| {
                shielded(&*whole, batch, &returns, Some(&BooleanArray::new_null(batch.rows)))
            }),
        };
        let name = format!("try_{}", self.name());
        Self { body: lenient.body, fallible: false, ..self }.renamed(name)
    }

    /// The same computation under another name, with its errors put in other words.
    pub fn rewording(
        self,
        name: String,
        reword: impl Fn(Error) -> Error + Send + Sync + 'static,
    ) -> Self {
        let Body::Rows(row) = self.body.clone() else { return self };
        let reworded = Self::rows("", DataType::Null, move |r| row(r).map_err(&reword));
        Self { body: reworded.body, ..self }.renamed(name)
    }

    /// The call, already folded if its arguments are constants. A constant that fails is left to
    /// fail when it runs, since a condition may exclude it.
    pub(crate) fn call(mut self, args: Vec<Typed>, recipe: &Recipe) -> Typed {
        self.identity = recipe.identify(self.identity, &args);
        let returns = self.returns.clone();
        let constants = args.iter().map(|arg| arg.constant()?.to_array().ok());
        let folded = constants.collect::<Option<Vec<_>>>().filter(|_| !self.is_volatile());
        let folded = folded.and_then(|columns| self.constant(&columns).ok());
        let expr = match folded {
            Some(value) => Expr::Literal(value, None),
            None => function::call(self, args.into_iter().map(|arg| arg.expr).collect()),
        };
        Typed::new(expr, returns)
    }

    /// The kernel that its builder made, after what the optimizer did to the one that was sent.
    /// One that draws random values has a new seed in its name.
    pub(crate) fn like_sent(self, name: &str) -> Self {
        let is_lenient = name.strip_prefix("try_") == Some(self.name());
        let kernel = if is_lenient { self.or_null() } else { self };
        if kernel.volatile { kernel.renamed(name.to_owned()) } else { kernel }
    }

    fn renamed(mut self, name: String) -> Self {
        self.identity.name = name;
        self
    }
}

impl Function for Kernel {
    fn name(&self) -> &str {
        &self.identity.name
    }

    fn returns(&self) -> &DataType {
        &self.returns
    }

    fn is_volatile(&self) -> bool {
        self.volatile
    }

    fn can_fail(&self) -> bool {
        self.fallible
    }

    fn widens(&self) -> bool {
        WIDENING.contains(&self.name().trim_start_matches("try_"))
    }

    fn is_strict(&self) -> bool {
        self.strict && matches!(self.body, Body::Rows(_))
    }

    fn preimage(&self, result: i64) -> Option<[ScalarValue; 2]> {
        self.preimage.as_ref()?(result)
    }

    fn lenient(self: Arc<Self>) -> Arc<dyn Function> {
        Arc::new(Arc::unwrap_or_clone(self).or_null())
    }

    fn run(&self, batch: &Batch, guard: Option<&BooleanArray>) -> Result<ArrayRef> {
        let row_fn = match &self.body {
            Body::Columns(whole) => return shielded(&**whole, batch, &self.returns, guard),
            Body::Rows(row_fn) => row_fn,
        };
        if let Some(result) = self.shortcut.as_ref().and_then(|shortcut| shortcut(batch)) {
            return Ok(result);
        }
        let mut sink = Sink::new(&self.returns);
        let mut args = Value::List(vec![Value::Null; batch.columns.len()]);
        for row in 0..batch.rows {
            if row % ROWS_PER_PAUSE == ROWS_PER_PAUSE - 1 {
                pause()?;
            }
            load(&mut args, batch, row)?;
            let skipped = self.strict && args.list().iter().any(Value::is_null);
            match if skipped { Ok(Value::Null) } else { row_fn(&args) } {
                Ok(value) => sink.push(&value)?,
                Err(_) if guard.is_some_and(|guard| !may_raise(guard, row)) => {
                    sink.push(&Value::Null)?
                }
                Err(error) => return Err(error),
            }
        }
        sink.finish()
    }
}

/// Reads a row into `args`, where constants stay from the first row on.
fn load<'a>(args: &mut Value<'a>, batch: &Batch<'a>, row: usize) -> Result<()> {
    let Value::List(slots) = args else { return Ok(()) };
    for (slot, column) in slots.iter_mut().zip(batch.columns) {
        if row < column.len() {
            *slot = Value::read(column, row)?;
        }
    }
    Ok(())
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.identity, &self.returns) == (&other.identity, &other.returns)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.identity, &self.returns).hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
