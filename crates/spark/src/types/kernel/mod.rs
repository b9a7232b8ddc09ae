//! The form of Spark's scalar functions: a name, a type and a closure.
//!
//! A kernel's meaning is its closure over one row, which a [`Pass`] runs over whole columns. Common
//! functions take and give plain values (`closure`), and rare ones boxed [`Value`]s. One that only
//! rearranges its columns is a closure over those.

mod closure;
mod columns;
mod pass;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use bayou_engine::function::{self, Batch, Function, may_raise, shielded};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

pub use self::closure::{Closure, Returned, Written};
pub use self::columns::{Argument, Column, Outcome, Spread, Stored};
pub use self::pass::{Pass, Runs, offsets, text_array};
use super::Typed;
use super::value::Value;
use crate::recipe::{Identity, Recipe};
use crate::{Error, Result};

/// The arguments of one row, as a `Value::List`.
pub type Row<'a> = &'a Value<'a>;

type PassFn = dyn Fn(&Pass) -> Result<ArrayRef> + Send + Sync;
type PreimageFn = dyn Fn(i64) -> Option<[ScalarValue; 2]> + Send + Sync;
type ColumnsFn = dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
enum Body {
    Rows(Arc<PassFn>),
    Columns(Arc<ColumnsFn>),
}

#[derive(Clone)]
pub struct Kernel {
    pub(crate) identity: Identity,
    returns: DataType,
    body: Body,
    preimage: Option<Arc<PreimageFn>>,
    /// Whether a NULL argument gives NULL without calling the closure.
    strict: bool,
    fallible: bool,
    volatile: bool,
    widens: bool,
}

impl Kernel {
    fn new(name: String, returns: DataType, body: Body) -> Self {
        let (identity, fallible) = (Identity::named(name), matches!(body, Body::Rows(_)));
        Self {
            identity,
            returns,
            body,
            preimage: None,
            strict: true,
            fallible,
            volatile: false,
            widens: false,
        }
    }

    /// A kernel of a closure over plain values. It can fail if that gives a `Result`.
    pub fn of<S: 'static, F: Closure<S>>(
        name: impl Into<String>,
        returns: DataType,
        row: F,
    ) -> Self {
        let kernel = Self::passing(name, returns, move |pass| row.clone().run(pass));
        Self { fallible: F::CAN_FAIL, strict: !F::SEES_NULLS, ..kernel }
    }

    /// A kernel that reads its columns itself, as one with any number of them must.
    pub fn passing(
        name: impl Into<String>,
        returns: DataType,
        pass: impl Fn(&Pass) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), returns, Body::Rows(Arc::new(pass)))
    }

    /// A kernel of a closure over boxed values.
    pub fn rows(
        name: impl Into<String>,
        returns: DataType,
        row: impl for<'a> Fn(Row<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Self {
        Self::passing(name, returns, move |pass| pass.boxed(&mut |r| row(r)))
    }

    /// A kernel over whole columns. No value can make it fail, unless it is marked `fallible`.
    pub fn columns(
        name: impl Into<String>,
        returns: DataType,
        columns: impl Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), returns, Body::Columns(Arc::new(columns)))
    }

    /// Tries one of Arrow's kernels first. Where that gives up, ours finds the row and words the error.
    pub fn shortcut(self, f: impl Fn(&Batch) -> Option<ArrayRef> + Send + Sync + 'static) -> Self {
        self.around(move |pass, own| f(pass.batch).map_or_else(|| own(pass), Ok))
    }

    fn around(
        self,
        outer: impl Fn(&Pass, &PassFn) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let Body::Rows(own) = self.body.clone() else { return self };
        Self { body: Body::Rows(Arc::new(move |pass| outer(pass, &*own))), ..self }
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

    /// For a function whose values have a length that an argument chooses.
    pub fn widening(self) -> Self {
        Self { widens: true, ..self }
    }

    /// The kernel that gives NULL for a row on which this one fails.
    pub fn or_null(self) -> Self {
        let returns = self.returns.clone();
        let lenient = match self.body.clone() {
            Body::Rows(_) => self.clone().around(|pass, own| {
                let on_error = |row, error: Error| {
                    if error.is_lacking() { (pass.on_error)(row, error) } else { Ok(()) }
                };
                own(&Pass { on_error: &on_error, ..*pass })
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
        if let Body::Columns(_) = self.body {
            return self;
        }
        self.renamed(name).around(move |pass, own| {
            own(&Pass { on_error: &|row, error| (pass.on_error)(row, reword(error)), ..*pass })
        })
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

    /// Its values for one column, outside any plan.
    pub fn on(&self, column: &ArrayRef) -> Result<ArrayRef> {
        self.run(&Batch { columns: std::slice::from_ref(column), rows: column.len() }, None)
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
        self.widens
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
        let on_error = |row, error| match guard {
            Some(guard) if !may_raise(guard, row) => Ok(()),
            _ => Err(error),
        };
        let (returns, strict) = (&self.returns, self.strict);
        match &self.body {
            Body::Columns(whole) => shielded(&**whole, batch, returns, guard),
            Body::Rows(pass) => pass(&Pass { batch, returns, strict, on_error: &on_error }),
        }
    }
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
