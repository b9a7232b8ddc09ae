//! Unresolved expressions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_engine::python::UdfUse;
use bayou_types::Name;
use datafusion::common::ScalarValue;

use super::{PlanId, Query, Selection};
use crate::types::Units;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(ScalarValue),
    /// `DATE '..'` and the timestamps, whose values depend on the session's zone and clock.
    TypedLiteral {
        data_type: DataType,
        text: String,
    },
    Interval {
        value: ScalarValue,
        units: Units,
    },
    /// A column, perhaps qualified, perhaps followed by nested fields.
    Column {
        name: Name,
        plan_id: Option<PlanId>,
    },
    /// All columns, those of one table, or the fields of one struct.
    Star {
        qualifier: Name,
        except: Vec<Name>,
    },
    Columns(Selection),
    /// A value whose column is to have this metadata, the text of a JSON object.
    Annotated {
        expr: Box<Expr>,
        metadata: String,
    },
    /// The value of a parameter whose name says that it is not to be recorded.
    Secret(Box<Expr>),
    /// The struct `value`, with the field at `path` set to `new` or else dropped.
    UpdateField {
        value: Box<Expr>,
        path: Name,
        new: Option<Box<Expr>>,
    },
    /// Only a generator takes several names.
    Alias {
        expr: Box<Expr>,
        names: Vec<String>,
    },
    Call(Box<Call>),
    Cast {
        expr: Box<Expr>,
        data_type: DataType,
        /// The fields, if the type is an interval that names them.
        units: Option<Units>,
        or_null: bool,
    },
    /// `value.field`
    Field {
        value: Box<Expr>,
        name: String,
    },
    /// `value[key]`
    Index {
        value: Box<Expr>,
        key: Box<Expr>,
    },
    Lambda {
        parameters: Vec<String>,
        body: Box<Expr>,
    },
    ScalarSubquery(Arc<Query>),
    Exists(Arc<Query>),
    InSubquery {
        values: Vec<Expr>,
        query: Arc<Query>,
    },
    /// The keyword `DEFAULT`, as a whole value that a command writes.
    Default,
}

/// A call of a function or an operator. `and` and `or` take any number of arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// `IGNORE NULLS` or `RESPECT NULLS`.
    pub ignore_nulls: Option<bool>,
    /// `WITHIN GROUP (ORDER BY ..)`
    pub order_by: Vec<SortKey>,
    pub over: Option<Window>,
    /// The function itself, where a DataFrame's call carries it.
    pub udf: Option<UdfUse>,
    /// For `rand()` and its kin, a seed that the user did not write. See [`Call::with_seed`].
    pub seed: Option<i64>,
}

impl Call {
    /// Makes a call that draws without a seed give a row the same value on every run.
    pub fn with_seed(self) -> Self {
        let lacks_seed = crate::functions::is_seeded(&self.name, self.args.len() + 1);
        Self { seed: lacks_seed.then(rand::random), ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Window {
    /// Defined by an enclosing [`super::Node::WithWindows`].
    Named(String),
    Spec(Box<WindowSpec>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowSpec {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnits {
    Rows,
    Range,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

impl Expr {
    pub fn column(name: Name) -> Self {
        Self::Column { name, plan_id: None }
    }

    pub fn call(name: &str, args: Vec<Expr>) -> Self {
        Self::Call(Box::new(Call { name: name.to_owned(), args, ..Call::default() }))
    }

    pub fn string(text: impl Into<String>) -> Self {
        Self::Literal(ScalarValue::Utf8(Some(text.into())))
    }

    pub fn star() -> Self {
        Self::Star { qualifier: Name::default(), except: Vec::new() }
    }

    pub fn cast(self, data_type: DataType) -> Self {
        Self::Cast { expr: Box::new(self), data_type, units: None, or_null: false }
    }

    pub fn alias(self, name: impl Into<String>) -> Self {
        Self::Alias { expr: Box::new(self), names: vec![name.into()] }
    }
}

impl SortKey {
    pub fn ascending(expr: Expr) -> Self {
        Self { expr, ascending: true, nulls_first: true }
    }
}
