//! The one scalar function that we give DataFusion: a name, a type and a closure.
//!
//! A kernel's meaning is its closure over one row. It may also have a shortcut over whole columns,
//! which gives up at any value that needs care, so errors are worded and raised in one place.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

use super::value::Value;
use super::{Sink, Typed};
use crate::recipe::Origin;
use crate::{Error, Result};

/// The arguments of one row, as a `Value::List`.
pub type Row<'a> = &'a Value<'a>;

type RowFn = dyn for<'a> Fn(Row<'a>) -> Result<Value<'a>> + Send + Sync;
type ShortcutFn = dyn Fn(&Batch) -> Option<ArrayRef> + Send + Sync;
type ColumnsFn = dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync;

pub struct Batch<'a> {
    /// Each has `rows` values, or is a constant and has one.
    pub columns: &'a [ArrayRef],
    pub rows: usize,
}

impl Batch<'_> {
    /// The columns, with constants repeated for every row.
    pub fn expanded(&self) -> Result<Vec<ArrayRef>> {
        let expand = |column: &ArrayRef| match column.len() == self.rows {
            true => Ok(Arc::clone(column)),
            false => Ok(ScalarValue::try_from_array(column, 0)?.to_array_of_size(self.rows)?),
        };
        self.columns.iter().map(expand).collect()
    }
}

#[derive(Clone)]
enum Body {
    Rows(Arc<RowFn>),
    Columns(Arc<ColumnsFn>),
}

/// Two kernels are the same function if they have the same name and type, so the name must spell
/// out whatever the closure captures, besides the types of its arguments and the settings.
#[derive(Clone)]
pub struct Kernel {
    name: String,
    returns: DataType,
    signature: Signature,
    body: Body,
    shortcut: Option<Arc<ShortcutFn>>,
    /// Whether a NULL argument gives NULL without calling the closure.
    strict: bool,
    fallible: bool,
    /// Whether an extra last argument says which rows may raise; the others give NULL instead.
    guarded: bool,
    pub(crate) origin: Origin,
}

impl Kernel {
    fn new(name: String, returns: DataType, body: Body) -> Self {
        let any = TypeSignature::OneOf(vec![TypeSignature::Nullary, TypeSignature::VariadicAny]);
        let signature = Signature::new(any, Volatility::Immutable);
        let fallible = matches!(body, Body::Rows(_));
        Self {
            name,
            returns,
            signature,
            body,
            shortcut: None,
            strict: true,
            fallible,
            guarded: false,
            origin: Origin::default(),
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

    pub fn seeing_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    pub fn infallible(self) -> Self {
        Self { fallible: false, ..self }
    }

    pub fn fallible(self) -> Self {
        Self { fallible: true, ..self }
    }

    pub fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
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
                whole(batch).or_else(|_| row_by_row(&*whole, batch, &returns, |_| false))
            }),
        };
        Self { name: format!("try_{}", self.name), body: lenient.body, fallible: false, ..self }
    }

    /// The same computation under another name, with its errors put in other words.
    pub fn rewording(
        self,
        name: String,
        reword: impl Fn(Error) -> Error + Send + Sync + 'static,
    ) -> Self {
        let Body::Rows(row) = self.body.clone() else { return self };
        let reworded = Self::rows("", DataType::Null, move |r| row(r).map_err(&reword));
        Self { name, body: reworded.body, ..self }
    }

    /// The call, already folded if its arguments are constants. A constant that fails is left to
    /// fail when it runs, since a condition may exclude it.
    pub fn call(mut self, args: Vec<Typed>) -> Typed {
        self.origin = Origin::next();
        let returns = self.returns.clone();
        let constants = args.iter().map(|arg| arg.constant()?.to_array().ok());
        let folded = constants.collect::<Option<Vec<_>>>().filter(|_| !self.is_volatile());
        let folded = folded.and_then(|columns| self.constant(&columns).ok());
        let expr = match folded {
            Some(value) => Expr::Literal(value, None),
            None => self.expr(args.into_iter().map(|arg| arg.expr).collect()),
        };
        Typed::new(expr, returns)
    }

    pub(crate) fn has_guard(&self) -> bool {
        self.guarded
    }

    /// The kernel that its builder made, after what the optimizer did to the one that was sent.
    /// One that draws random values has a new seed in its name.
    pub(crate) fn like_sent(self, name: &str, guarded: bool) -> Self {
        let is_lenient = name.strip_prefix("try_") == Some(&self.name);
        let kernel = if is_lenient { self.or_null() } else { self };
        let name = if kernel.is_volatile() { name.to_owned() } else { kernel.name };
        Self { name, guarded, ..kernel }
    }

    fn expr(self, args: Vec<Expr>) -> Expr {
        ScalarUDF::new_from_impl(self).call(args)
    }

    fn is_volatile(&self) -> bool {
        self.signature.volatility == Volatility::Volatile
    }

    fn constant(&self, columns: &[ArrayRef]) -> Result<ScalarValue> {
        Ok(ScalarValue::try_from_array(&self.run(&Batch { columns, rows: 1 }, None)?, 0)?)
    }

    pub fn run(&self, batch: &Batch, guard: Option<&BooleanArray>) -> Result<ArrayRef> {
        let row_fn = match &self.body {
            Body::Columns(whole) => {
                return whole(batch).or_else(|error| {
                    let guard = guard.ok_or(error)?;
                    row_by_row(&**whole, batch, &self.returns, |row| holds(guard, row))
                });
            }
            Body::Rows(row_fn) => row_fn,
        };
        if let Some(result) = self.shortcut.as_ref().and_then(|shortcut| shortcut(batch)) {
            return Ok(result);
        }
        let mut sink = Sink::new(&self.returns);
        let mut args = Value::List(vec![Value::Null; batch.columns.len()]);
        for row in 0..batch.rows {
            load(&mut args, batch, row)?;
            let skipped = self.strict && args.list().iter().any(Value::is_null);
            match if skipped { Ok(Value::Null) } else { row_fn(&args) } {
                Ok(value) => sink.push(&value)?,
                Err(_) if guard.is_some_and(|guard| !holds(guard, row)) => {
                    sink.push(&Value::Null)?
                }
                Err(error) => return Err(error),
            }
        }
        sink.finish()
    }
}

/// Finds which rows made a kernel over whole columns fail. They are NULL unless they may raise.
fn row_by_row(
    whole: &ColumnsFn,
    batch: &Batch,
    returns: &DataType,
    may_raise: impl Fn(usize) -> bool,
) -> Result<ArrayRef> {
    let (all, mut sink) = (batch.expanded()?, Sink::new(returns));
    for row in 0..batch.rows {
        let columns: Vec<_> = all.iter().map(|column| column.slice(row, 1)).collect();
        match whole(&Batch { columns: &columns, rows: 1 }) {
            Ok(value) => sink.push(&Value::read(&value, 0)?)?,
            Err(error) if may_raise(row) => return Err(error),
            Err(_) => sink.push(&Value::Null)?,
        }
    }
    sink.finish()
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

fn holds(guard: &BooleanArray, row: usize) -> bool {
    use arrow::array::Array;
    guard.is_valid(row) && guard.value(row)
}

fn kernel_of(expr: &Expr) -> Option<(&Kernel, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((call.func.inner().downcast_ref::<Kernel>()?, &call.args))
}

/// Whether `expr` itself, and not just an operand, is a call that some row could make fail.
pub fn can_fail(expr: &Expr) -> bool {
    kernel_of(expr).is_some_and(|(kernel, _)| kernel.fallible)
}

pub fn is_random_call(expr: &Expr) -> bool {
    kernel_of(expr).is_some_and(|(kernel, _)| kernel.is_volatile())
}

pub fn is_guarded(expr: &Expr) -> bool {
    kernel_of(expr).is_some_and(|(kernel, _)| kernel.guarded)
}

/// The kernel and arguments of a call that can fail, without any guard.
pub fn unguard(expr: &Expr) -> Option<(Kernel, Vec<Expr>)> {
    let (kernel, args) = kernel_of(expr).filter(|(kernel, _)| kernel.fallible)?;
    let args = args.iter().take(args.len().saturating_sub(kernel.guarded.into())).cloned();
    Some((Kernel { guarded: false, ..kernel.clone() }, args.collect()))
}

/// A call that may fail only on rows where `guard` is true; with no guard, on none.
pub fn guarded(kernel: Kernel, mut args: Vec<Expr>, guard: Option<Expr>) -> Expr {
    let Some(guard) = guard else { return kernel.or_null().expr(args) };
    args.push(guard);
    Kernel { guarded: true, ..kernel }.expr(args)
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let (mut args, rows) = (call.args, call.number_rows);
        if rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.returns)));
        }
        let guard = if self.guarded { args.pop() } else { None };
        let guard = guard.map(|guard| guard.into_array(rows)).transpose()?;
        let constant = args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let columns =
            args.into_iter().map(|arg| arg.into_array(1)).collect::<Result<Vec<_>, _>>()?;
        if constant && guard.is_none() && !self.is_volatile() {
            return Ok(ColumnarValue::Scalar(self.constant(&columns)?));
        }
        let guard = guard.as_ref().and_then(|guard| guard.as_boolean_opt());
        let result = [self.run(&Batch { columns: &columns, rows }, guard)?];
        let result = Batch { columns: &result, rows }.expanded()?.swap_remove(0);
        Ok(ColumnarValue::Array(result))
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.returns, self.guarded) == (&other.name, &other.returns, other.guarded)
    }
}

impl Eq for Kernel {}

/// DataFusion takes two calls for one if their names, arguments and hashes agree.
impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.returns, self.guarded).hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
