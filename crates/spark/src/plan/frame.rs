//! What a DataFrame can say and SQL cannot. Each needs its input's columns to have a meaning.

use arrow::datatypes::SchemaRef;
use bayou_engine::tap::Tap;
use bayou_types::Name;

use super::{Expr, PlanId};
pub use crate::cache::{Cache, Caches};
pub use crate::resolver::Analyzed;
pub use crate::spool::Spool;

/// A change to some columns that leaves the others as they are.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Each aliased value replaces the columns of its name, or else comes last.
    Set(Vec<Expr>),
    /// A name is taken as it is, dots and all. Neither kind has to exist.
    Drop { names: Vec<String>, columns: Vec<Expr> },
    /// Old and new names, applied in turn.
    Rename(Vec<(String, String)>),
    /// A name for every column.
    Names(Vec<String>),
}

/// An empty list of columns stands for all of them.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// One row for each value of these columns: the first, if the input is sorted.
    Deduplicate(Vec<String>),
    /// The same on a stream, where a value is forgotten once the watermark has passed its row.
    DeduplicateWithinWatermark(Vec<String>),
    /// How long a stream waits for rows whose time in `column` is behind the latest.
    Watermark {
        column: String,
        delay: String,
    },
    Sample(Sample),
    Tail(usize),
    /// The columns of a declared schema, matched by name at every depth.
    Conform(SchemaRef),
    /// Puts `value` for NULL and NaN in those of the columns that hold its kind of value.
    Fill {
        columns: Vec<Name>,
        value: Expr,
    },
    /// Puts a value for NULL and NaN in each column, cast to its type.
    FillEach(Vec<(Name, Expr)>),
    /// Keeps rows in which `least` of the columns, or else all, are neither NULL nor NaN.
    DropMissing {
        columns: Vec<Name>,
        least: Option<i32>,
    },
    /// Old and new values, for those of the columns that hold the old values' kind.
    Replace {
        columns: Vec<Name>,
        pairs: Vec<(Expr, Expr)>,
    },
    /// A row for each named statistic, over the columns of numbers and strings.
    Summary(Vec<String>),
    Melt(Melt),
    /// `persist`, of a DataFrame that is not [`Analyzed`].
    Cache(Cache),
    Observe(Tap),
}

/// Each row draws a number from 0 to 1, and is kept if that lies in `from..to`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub from: f64,
    pub to: f64,
    pub seed: i64,
    /// Each row instead comes `to - from` times on average.
    pub with_replacement: bool,
    /// Whether other samples of the input must see each row draw the same number.
    pub is_split: bool,
}

/// `unpivot`, which unlike SQL's names the columns to keep.
#[derive(Clone, Debug, PartialEq)]
pub struct Melt {
    pub ids: Vec<Expr>,
    /// `None` is every column that the ids do not use.
    pub values: Option<Vec<Expr>>,
    pub label_column: String,
    pub value_column: String,
}

/// Several columns, as `*` is.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    /// `df["*"]`
    Of(PlanId),
    /// Those whose whole names match a regular expression.
    Matching { qualifier: Name, pattern: String },
}

impl Edit {
    pub fn exprs(&self) -> &[Expr] {
        match self {
            Self::Set(exprs) | Self::Drop { columns: exprs, .. } => exprs,
            Self::Rename(_) | Self::Names(_) => &[],
        }
    }
}

impl Step {
    /// The expressions that may use columns or subqueries.
    pub(super) fn exprs(&self) -> Vec<&Expr> {
        let Self::Melt(melt) = self else { return Vec::new() };
        melt.ids.iter().chain(melt.values.iter().flatten()).collect()
    }
}
