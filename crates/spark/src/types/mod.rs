//! Spark's types, held as Arrow types, and the rules that move values between them.
//!
//! DataFusion never chooses a type for us. Every expression is a [`Typed`] whose operands were
//! already cast by Spark's rules (`coerce`), so DataFusion's own coercion finds nothing to do.
//! What DataFusion computes differently is a `kernel`: a closure over one row of `Value`s, with
//! an optional vectorised shortcut.

pub(crate) mod calendar;
mod cast;
pub(crate) mod coerce;
pub(crate) mod decimal;
pub(crate) mod declared;
pub(crate) mod interval;
pub(crate) mod kernel;
mod names;
pub(crate) mod parse;
mod pattern;
mod sink;
mod store;
pub(crate) mod text;
pub(crate) mod value;
pub(crate) mod variant;
mod zone;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

pub use cast::{CastMode, cast, cast_array, typed_literal};
pub(crate) use cast::{cast_value, cast_with_units, convert, is_widening};
pub use coerce::{common_type, normalize};
pub use declared::type_with_lengths;
pub use interval::{Unit, Units};
pub use names::{name, sql_name};
pub use pattern::Pattern;
pub(crate) use sink::{Sink, array_of};
pub use store::{Assignment, check_length, store};
pub use variant::{is_variant, variant, variants_as_json};
pub use zone::Zone;

pub const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
/// A time of day. It is held in nanoseconds, as clients expect, but only to the microsecond.
pub const TIME: DataType = DataType::Time64(TimeUnit::Nanosecond);
pub const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
pub const CALENDAR: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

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

pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn array(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub fn map(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new("entries", DataType::Struct(pair.into()), false)), false)
}

pub fn structure<N: Into<String>>(fields: impl IntoIterator<Item = (N, DataType)>) -> DataType {
    let fields = fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true));
    DataType::Struct(fields.collect::<Fields>())
}

/// The key and value types of a map.
pub fn map_parts(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(pair) = entries.data_type() else { return None };
    Some((pair.first()?.data_type(), pair.get(1)?.data_type()))
}

/// The type with every nested field nullable and without metadata.
pub fn plain(data_type: &DataType) -> DataType {
    match (data_type, map_parts(data_type)) {
        _ if is_variant(data_type) => variant(),
        (_, Some((key, value))) => map(plain(key), plain(value)),
        (DataType::List(item), _) => array(plain(item.data_type())),
        (DataType::Struct(fields), _) => {
            structure(fields.iter().map(|field| (field.name(), plain(field.data_type()))))
        }
        (other, _) => other.clone(),
    }
}

/// Whether the type, or any type nested in it, passes `test`.
pub fn contains(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    test(data_type)
        || match data_type {
            DataType::List(inner) | DataType::Map(inner, _) => contains(inner.data_type(), test),
            _ if is_variant(data_type) => false,
            DataType::Struct(fields) => fields.iter().any(|f| contains(f.data_type(), test)),
            _ => false,
        }
}

/// Whether values of the type can be compared and sorted.
pub fn is_orderable(data_type: &DataType) -> bool {
    !contains(data_type, |inner| {
        matches!(inner, DataType::Map(..)) || *inner == CALENDAR || is_variant(inner)
    })
}
