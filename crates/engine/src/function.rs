//! Scalar functions, and what the planner knows of each: whether it can fail, and whether it varies.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use bayou_types::ColumnPath;
use bayou_types::batch::column_size;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use datafusion::physical_expr_common::physical_expr::{DynEq, DynHash};

use crate::paced::note_made;
use crate::turn::pause;
use crate::{Result, nodes};

/// The name of the higher-order function that calls its lambda once for each row, with its values.
pub const BIND: &str = "let";

/// The name of the function that takes a struct and the name of a field, and gives that field.
pub const GET_FIELD: &str = "get_field";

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

/// Two that are equal give the same values, so that one call can stand for the other.
pub trait Function: Any + Debug + DynEq + DynHash + Send + Sync {
    fn name(&self) -> &str;

    fn returns(&self) -> &DataType;

    fn is_volatile(&self) -> bool {
        false
    }

    /// Whether some row could make it fail.
    fn can_fail(&self) -> bool {
        false
    }

    /// Whether any NULL argument makes it NULL.
    fn is_strict(&self) -> bool {
        false
    }

    /// Whether its value can be far larger than its arguments.
    fn widens(&self) -> bool {
        false
    }

    /// For a function of one operand that rises with it, both whole numbers underneath: no operand
    /// below the first gives `result` or more, and none above the second gives `result` or less.
    fn preimage(&self, _result: i64) -> Option<[ScalarValue; 2]> {
        None
    }

    /// The function that gives NULL for a row on which this one fails.
    fn lenient(self: Arc<Self>) -> Arc<dyn Function>;

    /// A value for each row, or one for all. Where `guard` is not true, a failure gives NULL.
    fn run(&self, batch: &Batch, guard: Option<&BooleanArray>) -> Result<ArrayRef>;

    /// Its value for arguments that are all constant.
    fn constant(&self, columns: &[ArrayRef]) -> Result<ScalarValue> {
        Ok(ScalarValue::try_from_array(&self.run(&Batch { columns, rows: 1 }, None)?, 0)?)
    }
}

/// Runs a function of whole columns. If it fails, the rows that fail alone are NULL unless `guard`
/// lets them raise.
pub fn shielded(
    whole: &dyn Fn(&Batch) -> Result<ArrayRef>,
    batch: &Batch,
    returns: &DataType,
    guard: Option<&BooleanArray>,
) -> Result<ArrayRef> {
    let outcome = whole(batch);
    let Some(guard) = guard.filter(|_| outcome.is_err()) else { return outcome };
    let all = batch.expanded()?;
    let alone = |row| {
        pause()?;
        let columns: Vec<_> = all.iter().map(|column| column.slice(row, 1)).collect();
        match whole(&Batch { columns: &columns, rows: 1 }) {
            Err(_) if !may_raise(guard, row) => Ok(new_null_array(returns, 1)),
            outcome => outcome,
        }
    };
    let values = (0..batch.rows).map(alone).collect::<Result<Vec<_>>>()?;
    Ok(concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

pub fn may_raise(guard: &BooleanArray, row: usize) -> bool {
    guard.is_valid(row) && guard.value(row)
}

/// A [`Function`] as DataFusion takes it.
#[derive(Debug)]
pub struct FunctionUdf {
    pub function: Arc<dyn Function>,
    /// Whether an extra last argument says which rows may raise; the others give NULL instead.
    pub is_guarded: bool,
    signature: Signature,
}

impl FunctionUdf {
    pub fn wrap(function: Arc<dyn Function>, is_guarded: bool) -> ScalarUDF {
        let any = TypeSignature::OneOf(vec![TypeSignature::Nullary, TypeSignature::VariadicAny]);
        let volatility =
            if function.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
        Self { function, is_guarded, signature: Signature::new(any, volatility) }.into()
    }
}

pub fn call(function: impl Function, args: Vec<Expr>) -> Expr {
    FunctionUdf::wrap(Arc::new(function), false).call(args)
}

pub(crate) fn called(expr: &Expr) -> Option<(&FunctionUdf, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((call.func.inner().downcast_ref()?, &call.args))
}

/// Whether `expr` itself, and not just an operand, is a call that some row could make fail.
pub(crate) fn can_fail(expr: &Expr) -> bool {
    called(expr).is_some_and(|(udf, _)| udf.function.can_fail())
}

/// Whether it has a value for every row, and the same one each time.
pub(crate) fn is_total(expr: &Expr) -> bool {
    !nodes::contains(expr, |part| match part {
        Expr::ScalarFunction(_) => called(part)
            .is_none_or(|(udf, _)| udf.function.can_fail() || udf.function.is_volatile()),
        other => matches!(other, Expr::HigherOrderFunction(_)),
    })
}

/// The column that `expr` is or is a field of, and the names that lead from it to that field.
pub fn field_path(expr: &Expr) -> Option<(&Column, ColumnPath)> {
    let Some((udf, [parent, name])) = called(expr) else {
        return Some((expr.try_as_col()?, ColumnPath::new()));
    };
    let (column, mut path) = (udf.name() == GET_FIELD).then(|| field_path(parent))??;
    path.push(name.as_literal()?.try_as_str()??.to_owned());
    Some((column, path))
}

pub(crate) fn is_random_call(expr: &Expr) -> bool {
    called(expr).is_some_and(|(udf, _)| udf.function.is_volatile())
}

pub(crate) fn is_guarded(expr: &Expr) -> bool {
    called(expr).is_some_and(|(udf, _)| udf.is_guarded)
}

/// Whether it is a call of [`BIND`], whose lambda sees the same rows as the call.
pub(crate) fn is_binding(expr: &Expr) -> bool {
    matches!(expr, Expr::HigherOrderFunction(call) if call.func.name() == BIND)
}

/// The function and arguments of a call that can fail, without any guard.
pub(crate) fn unguard(expr: &Expr) -> Option<(Arc<dyn Function>, Vec<Expr>)> {
    let (udf, args) = called(expr).filter(|(udf, _)| udf.function.can_fail())?;
    let args = args.iter().take(args.len().saturating_sub(udf.is_guarded.into())).cloned();
    Some((Arc::clone(&udf.function), args.collect()))
}

/// A call that may fail only on rows where `guard` is true; with no guard, on none.
pub(crate) fn guarded(
    function: Arc<dyn Function>,
    mut args: Vec<Expr>,
    guard: Option<Expr>,
) -> Expr {
    let Some(guard) = guard else { return FunctionUdf::wrap(function.lenient(), false).call(args) };
    args.push(guard);
    FunctionUdf::wrap(function, true).call(args)
}

impl ScalarUDFImpl for FunctionUdf {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.function.returns().clone())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let (function, mut args, rows) = (&self.function, call.args, call.number_rows);
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(function.returns())));
        }
        let guard = if self.is_guarded { args.pop() } else { None };
        let guard = guard.map(|guard| guard.into_array(rows)).transpose()?;
        let constant = args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let columns =
            args.into_iter().map(|arg| arg.into_array(1)).collect::<Result<Vec<_>, _>>()?;
        let result = if constant && guard.is_none() && !function.is_volatile() {
            ColumnarValue::Scalar(function.constant(&columns)?)
        } else {
            let guard = guard.as_ref().and_then(|guard| guard.as_boolean_opt());
            let result = [function.run(&Batch { columns: &columns, rows }, guard)?];
            if function.widens() {
                note_made(column_size(&result[0]));
            }
            ColumnarValue::Array(Batch { columns: &result, rows }.expanded()?.swap_remove(0))
        };
        pause()?;
        Ok(result)
    }
}

impl PartialEq for FunctionUdf {
    fn eq(&self, other: &Self) -> bool {
        self.is_guarded == other.is_guarded && (*self.function).dyn_eq(&*other.function as &dyn Any)
    }
}

impl Eq for FunctionUdf {}

/// DataFusion takes two calls for one if their names, arguments and hashes agree.
impl Hash for FunctionUdf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.is_guarded.hash(state);
        (*self.function).dyn_hash(state);
    }
}
