//! A call on its way to an expression: the vocabulary that the tables of functions are written in.

use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ScalarUDF};

use super::registry::Builder;
use crate::recipe::Recipe;
use crate::settings::Settings;
use crate::types::declared::uncollated;
use crate::types::kernel::{Closure, Kernel, Returned, Row, Written};
use crate::types::value::Value;
use crate::types::{self, Typed, Zone, coerce, sql_name};
use crate::{Error, Result};

/// Names separated by spaces, the least and most arguments, and the builder.
pub type Entry<Builder> = (&'static str, usize, usize, Builder);
pub type Function = Entry<fn(Call) -> Result<Typed>>;

pub const MANY: usize = usize::MAX;

#[derive(Clone)]
pub struct Call<'s> {
    /// The name that was called, in lower case.
    pub name: &'static str,
    pub args: Vec<Typed>,
    pub settings: &'s Settings,
    pub(crate) recipe: Recipe,
    /// Whether the errors of its kernel become NULL.
    gives_null: bool,
}

impl<'s> Call<'s> {
    pub(super) fn find(
        name: &str,
        args: Vec<Typed>,
        settings: &'s Settings,
    ) -> Result<(Self, Builder)> {
        let function = super::describe(name).ok_or_else(|| super::unknown(name))?;
        let call = Self::new(function.name, args, settings)?;
        if !function.takes(call.args.len()) {
            return Err(call.wrong_count(function.arity()));
        }
        Ok((call, function.builder))
    }

    pub fn new(name: &'static str, args: Vec<Typed>, settings: &'s Settings) -> Result<Self> {
        let is_blind = matches!(name, "isnull" | "isnotnull");
        let plain =
            |arg| if is_blind { Ok(arg) } else { uncollated(arg, format_args!("`{name}`")) };
        Ok(Self::unchecked(name, args.into_iter().map(plain).collect::<Result<_>>()?, settings))
    }

    /// A call whose arguments keep their collations.
    pub fn unchecked(name: &'static str, args: Vec<Typed>, settings: &'s Settings) -> Self {
        Self { name, args, settings, recipe: Recipe::default(), gives_null: false }
    }

    /// The same call, whose functions are made from `recipe`.
    pub(crate) fn following(self, recipe: Recipe) -> Self {
        Self { recipe, ..self }
    }

    /// The same call, of a function whose errors are NULL without ANSI mode.
    pub fn forgiving(self) -> Self {
        Self { gives_null: !self.settings.ansi, ..self }
    }

    /// Whether an integer that overflows wraps around.
    pub fn wraps(&self) -> bool {
        !self.settings.ansi && !self.is_try()
    }

    pub fn common(&self, kinds: &[DataType]) -> Option<DataType> {
        types::common_type(kinds, self.settings)
    }

    pub fn zone(&self) -> Zone {
        self.settings.time_zone
    }

    /// An argument, or NULL past the last.
    pub fn arg(&self, index: usize) -> Typed {
        self.args.get(index).cloned().unwrap_or_else(|| Typed::literal(ScalarValue::Null))
    }

    pub fn kind(&self, index: usize) -> DataType {
        self.args.get(index).map_or(DataType::Null, |arg| arg.data_type.clone())
    }

    pub fn kinds(&self) -> Vec<DataType> {
        self.args.iter().map(|arg| arg.data_type.clone()).collect()
    }

    pub fn exprs(self) -> Vec<Expr> {
        self.args.into_iter().map(|arg| arg.expr).collect()
    }

    pub fn with(&self, args: Vec<Typed>) -> Self {
        Self { args, recipe: self.recipe.clone(), ..*self }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Supplies the optional argument at `index` if it is the first that is missing.
    pub fn or(mut self, index: usize, default: impl Into<ScalarValue>) -> Self {
        if self.args.len() == index {
            self.args.push(Typed::of(default));
        }
        self
    }

    /// Casts the arguments to these types, where Spark does so unasked. The last type repeats.
    pub fn takes(self, types: &[DataType]) -> Result<Self> {
        let wanted = types.iter().chain(types.last().into_iter().cycle());
        (0..self.args.len()).zip(wanted).try_fold(self, |call, (at, kind)| call.takes_at(at, kind))
    }

    pub fn takes_at(self, index: usize, wanted: &DataType) -> Result<Self> {
        let is_word = *wanted == DataType::Boolean && self.kind(index) == DataType::Utf8;
        if !coerce::accepts(wanted, &self.kind(index)) || (is_word && !self.settings.ansi) {
            return Err(self.wrong_type(index, sql_name(wanted)));
        }
        self.cast_at(index, wanted)
    }

    pub fn cast_at(mut self, index: usize, to: &DataType) -> Result<Self> {
        if let Some(arg) = self.args.get_mut(index).filter(|arg| arg.data_type != *to) {
            let taken = std::mem::replace(arg, Typed::of(0));
            *arg = types::convert(taken, to, self.settings)?;
        }
        Ok(self)
    }

    /// Casts the arguments at these positions to their common type, and gives that type.
    pub fn unify(self, at: impl Iterator<Item = usize> + Clone) -> Result<(Self, DataType)> {
        let kinds: Vec<_> = at.clone().map(|index| self.kind(index)).collect();
        let common = self.common(&kinds).ok_or_else(|| self.differing("DATA_DIFF_TYPES"))?;
        Ok((at.into_iter().try_fold(self, |call, index| call.cast_at(index, &common))?, common))
    }

    pub fn unify_all(self) -> Result<(Self, DataType)> {
        let count = self.args.len();
        self.unify(0..count)
    }

    /// Makes sure that an argument is a number, reading a string or NULL as a double.
    pub fn number_at(self, index: usize) -> Result<Self> {
        if self.kind(index).is_numeric() {
            Ok(self)
        } else {
            self.takes_at(index, &DataType::Float64)
        }
    }

    /// The element type of an argument that must be an array.
    pub fn item(&self, index: usize) -> Result<DataType> {
        match self.kind(index) {
            DataType::List(item) => Ok(item.data_type().clone()),
            DataType::Null => Ok(DataType::Null),
            _ => Err(self.wrong_type(index, "an array")),
        }
    }

    /// The key and value types of an argument that must be a map.
    pub fn entry(&self, index: usize) -> Result<(DataType, DataType)> {
        let kind = self.kind(index);
        let parts = types::map_parts(&kind).map(|(key, value)| (key.clone(), value.clone()));
        parts.ok_or_else(|| self.wrong_type(index, "a map"))
    }

    pub fn orderable(&self, data_type: &DataType) -> Result<()> {
        let problem = || format!("cannot compare values of type {}", sql_name(data_type));
        let ordered = types::is_orderable(data_type).then_some(());
        ordered.ok_or_else(|| self.mismatch("INVALID_ORDERING_TYPE", problem()))
    }

    /// The value of an argument that must be a constant.
    pub fn constant(&self, index: usize) -> Result<Value<'static>> {
        let problem = || format!("needs a constant as argument {}", index + 1);
        let constant = self.args.get(index).and_then(Typed::constant);
        let array =
            constant.ok_or_else(|| self.mismatch("NON_FOLDABLE_INPUT", problem()))?.to_array()?;
        Ok(Value::read(&array, 0)?.into_owned())
    }

    /// Calls another function.
    pub fn call(&self, name: &str, args: impl Into<Vec<Typed>>) -> Result<Typed> {
        super::scalar(name, args.into(), self.settings)
    }

    pub fn cast(&self, value: Typed, to: &DataType) -> Result<Typed> {
        types::convert(value, to, self.settings)
    }

    /// A function of one row's plain values, such as `|text: &str, count: i64|`. A NULL argument
    /// gives NULL, unless the closure takes `Option`s.
    pub fn compute<S: 'static>(
        self,
        returns: DataType,
        row: impl Closure<(Returned, S)>,
    ) -> Result<Typed> {
        let kernel = Kernel::of(self.name, returns, row);
        self.apply(kernel)
    }

    /// The same for one that writes a string or bytes to its first parameter.
    pub fn write<S: 'static>(
        self,
        returns: DataType,
        row: impl Closure<(Written, S)>,
    ) -> Result<Typed> {
        let kernel = Kernel::of(self.name, returns, row);
        self.apply(kernel)
    }

    /// A function of one row's boxed values that cannot fail. A NULL argument gives NULL.
    pub fn map(
        self,
        returns: DataType,
        row: impl for<'a> Fn(Row<'a>) -> Value<'a> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let kernel = Kernel::rows(self.name, returns, move |r| Ok(row(r)));
        self.apply(kernel.infallible())
    }

    /// A function of one row that can fail. A NULL argument gives NULL.
    pub fn try_map(
        self,
        returns: DataType,
        row: impl for<'a> Fn(Row<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let kernel = Kernel::rows(self.name, returns, row);
        self.apply(kernel)
    }

    /// A function of one row that also sees NULL arguments.
    pub fn map_nulls(
        self,
        returns: DataType,
        row: impl for<'a> Fn(Row<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let kernel = Kernel::rows(self.name, returns, row);
        self.apply(kernel.seeing_nulls())
    }

    /// Calls a kernel. Under a name that starts with `try_`, its errors become NULL.
    pub fn apply(self, kernel: Kernel) -> Result<Typed> {
        Ok(if self.is_try() || self.gives_null { kernel.or_null() } else { kernel }
            .call(self.args, &self.recipe))
    }

    pub fn is_try(&self) -> bool {
        self.name.starts_with("try_")
    }

    /// Calls one of DataFusion's functions, and casts its result to `returns`.
    pub fn native(self, function: Arc<ScalarUDF>, returns: DataType) -> Result<Typed> {
        let expr = function.call(self.exprs());
        let cast = datafusion::logical_expr::cast(expr, returns.clone());
        Ok(Typed::new(cast, returns))
    }

    pub fn wrong_count(&self, expected: impl Display) -> Error {
        let message =
            format!("`{}` takes {expected} arguments, not {}.", self.name, self.args.len());
        Error::new("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", message)
    }

    pub fn wrong_type(&self, index: usize, expected: impl Display) -> Error {
        let given = sql_name(&self.kind(index));
        let problem = format!("needs {expected} as argument {}, not {given}", index + 1);
        self.mismatch("UNEXPECTED_INPUT_TYPE", problem)
    }

    pub fn wrong_operands(&self) -> Error {
        let alike = self.kind(0) == self.kind(1);
        self.differing(if alike { "BINARY_OP_WRONG_TYPE" } else { "BINARY_OP_DIFF_TYPES" })
    }

    pub fn differing(&self, subclass: &str) -> Error {
        let kinds: Vec<_> = self.args.iter().map(|arg| sql_name(&arg.data_type)).collect();
        self.mismatch(subclass, format!("cannot take {}. Add a CAST", kinds.join(" with ")))
    }

    pub fn mismatch(&self, subclass: &str, problem: impl Display) -> Error {
        Error::new(format!("DATATYPE_MISMATCH.{subclass}"), format!("`{}` {problem}.", self.name))
    }
}

pub fn invalid_parameter(subclass: &str, message: String) -> Error {
    Error::new(format!("INVALID_PARAMETER_VALUE.{subclass}"), message)
}
