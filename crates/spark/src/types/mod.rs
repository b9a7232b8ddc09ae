//! Spark's types, held as Arrow types, and the rules that move values between them.
//!
//! DataFusion never chooses a type for us. Every expression is a [`Typed`] whose operands were
//! already cast by Spark's rules (`coerce`), so DataFusion's own coercion finds nothing to do.
//! What DataFusion computes differently is a `kernel`: a closure over one row.

mod buffer;
pub(crate) mod calendar;
mod cast;
pub(crate) mod coerce;
pub(crate) mod decimal;
pub(crate) mod declared;
pub(crate) mod interval;
pub(crate) mod json;
pub(crate) mod kernel;
pub(crate) mod parse;
mod pattern;
pub(crate) mod search;
pub(crate) mod sink;
mod store;
pub(crate) mod text;
pub(crate) mod value;
pub(crate) mod variant;
mod zone;

use arrow::datatypes::{DataType, FieldRef};
pub use bayou_types::schema::{
    CALENDAR, DAY_TIME, TIME, TIMESTAMP_NTZ, YEAR_MONTH, array, contains, is_variant, map,
    map_parts, plain, sql_name, structure, timestamp, type_name as name, variant,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

pub use buffer::TextBuffer;
pub use cast::{CastMode, cast, cast_array, typed_literal};
pub(crate) use cast::{cast_text, cast_value, cast_with_units, convert, is_widening};
pub use coerce::{common_type, normalize};
pub use declared::type_with_lengths;
pub use interval::{Unit, Units};
pub use pattern::Pattern;
pub(crate) use sink::{Sink, array_of};
pub use store::{StoreRules, check_length, store};
pub use variant::variants_as_json;
pub use zone::Zone;

/// An expression with its plain type.
#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
    /// The fields of an interval, such as DAY TO HOUR, which its Arrow type cannot hold.
    pub units: Option<Units>,
    /// Written as a literal, and not merely folded to one. Beside a decimal, such an integer
    /// counts only the digits it has.
    pub(crate) written: bool,
    /// The table's column that this is, if its strings compare in their own way (`declared`).
    pub(crate) declared: Option<FieldRef>,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, units: None, written: false, declared: None }
    }

    pub fn literal(value: ScalarValue) -> Self {
        let data_type = value.data_type();
        Self { written: true, ..Self::new(Expr::Literal(value, None), data_type) }
    }

    /// Records an interval literal's first and last field: `DATE + INTERVAL '1' DAY` is a date,
    /// but `DATE + INTERVAL '24' HOUR` is a timestamp.
    pub fn with_units(self, first: Unit, last: Unit) -> Self {
        Self { units: Some(Units { first, last }), ..self }
    }

    /// The value of a constant. Functions of constants are folded as they are built.
    pub fn constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    pub(crate) fn of(value: impl Into<ScalarValue>) -> Self {
        Self::literal(value.into())
    }
}

/// Whether values of the type can be compared and sorted.
pub fn is_orderable(data_type: &DataType) -> bool {
    !contains(data_type, |inner| {
        matches!(inner, DataType::Map(..)) || *inner == CALENDAR || is_variant(inner)
    })
}
