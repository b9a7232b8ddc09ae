//! `CAST` and `TRY_CAST`: which types meet (`allowed`), and what becomes of a value (`values`).

mod allowed;
mod values;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType::{self, *};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr};
use serde::{Deserialize, Serialize};

use self::values::Caster;
use super::calendar::DAY;
use super::decimal::{Decimal, to_double, wide};
use super::kernel::{Column, Kernel};
use super::value::Value;
use super::{TextBuffer, Typed, Units, Zone, contains, is_variant, parse, plain, sql_name};
use crate::recipe::{Argument, Builder};
use crate::settings::Settings;
use crate::{Error, Result};

pub(super) use self::allowed::castable;
pub(crate) use self::values::cast_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CastMode {
    Ansi,
    /// A value that cannot be cast becomes NULL.
    Try,
    /// Without ANSI mode: an integer wraps around, and most other misfits become NULL.
    Legacy,
}

pub fn cast(value: Typed, to: &DataType, mode: CastMode, settings: &Settings) -> Result<Typed> {
    cast_with_units(value, to, None, mode, settings)
}

/// A cast whose target, if it is an interval, has only the fields `units`.
pub(crate) fn cast_with_units(
    value: Typed,
    to: &DataType,
    units: Option<Units>,
    mode: CastMode,
    settings: &Settings,
) -> Result<Typed> {
    let (from, to) = (value.data_type.clone(), plain(to));
    if from == to && units.is_none() {
        return Ok(Typed { written: false, declared: None, ..value });
    }
    if let Some(moment) = value.constant().and_then(|text| named_moment(text, &to, settings)) {
        return Ok(Typed::literal(moment));
    }
    if is_widening(&from, &to) && value.constant().is_none() {
        return Ok(Typed::new(Expr::Cast(Cast::new(Box::new(value.expr), to.clone())), to));
    }
    let arguments = [Argument::from(&value), (&to).into()];
    let recipe = Builder::Cast(mode, units).recipe(arguments, Some(settings));
    let caster = Caster { mode, zone: settings.time_zone, from: value.units, to: units };
    Ok(Typed { units, ..caster.kernel(&from, &to)?.call(vec![value], &recipe) })
}

/// A cast that the user did not write.
pub(crate) fn convert(value: Typed, to: &DataType, settings: &Settings) -> Result<Typed> {
    cast(value, to, settings.cast_mode(), settings)
}

pub fn cast_array(array: &ArrayRef, to: &DataType, mode: CastMode, zone: Zone) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    kernel(array.data_type(), to, mode, zone)?.on(array)
}

/// Casts one value between types that `cast` allows.
pub(crate) fn cast_value<'a>(
    value: &'a Value<'a>,
    from: &DataType,
    to: &DataType,
    zone: Zone,
) -> Result<Value<'a>> {
    Caster { mode: CastMode::Ansi, zone, from: None, to: None }.value(value, from, to)
}

/// The value of `DATE '...'`, `TIMESTAMP '...'` or `TIMESTAMP_NTZ '...'`.
pub fn typed_literal(data_type: &DataType, text: &str, settings: &Settings) -> Result<ScalarValue> {
    let has_zone = parse::wall_clock(text).is_some_and(|(_, zone)| zone.is_some());
    let value = cast(Typed::of(text), data_type, CastMode::Try, settings)?;
    let refused = has_zone && *data_type == super::TIMESTAMP_NTZ;
    value.constant().filter(|value| !value.is_null() && !refused).cloned().ok_or_else(|| {
        let message = format!("'{text}' is not a valid {} literal.", sql_name(data_type));
        Error::new("INVALID_TYPED_LITERAL", message)
    })
}

/// Constants such as `'today'` have a meaning that the same text in a column does not.
fn named_moment(text: &ScalarValue, to: &DataType, settings: &Settings) -> Option<ScalarValue> {
    let (zone, name) = (settings.time_zone, text.try_as_str()??.trim().to_ascii_lowercase());
    let now = zone.local(settings.now_micros).ok()?;
    let today = now - now.rem_euclid(DAY);
    let (local, instant) = match name.as_str() {
        "epoch" => (0, Some(0)),
        "now" => (now, Some(settings.now_micros)),
        "today" => (today, None),
        "yesterday" => (today - DAY, None),
        "tomorrow" => (today + DAY, None),
        _ => return None,
    };
    match to {
        Date32 => Some(ScalarValue::Date32(local.div_euclid(DAY).try_into().ok())),
        Timestamp(_, None) => Some(ScalarValue::TimestampMicrosecond(Some(local), None)),
        Timestamp(_, utc) => {
            let instant = instant.or_else(|| zone.instant(local).ok());
            Some(ScalarValue::TimestampMicrosecond(instant, utc.clone()))
        }
        _ => None,
    }
}

/// Whether every value keeps its meaning and order, so that DataFusion may see through the cast.
pub(crate) fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from.is_integer() && to.is_integer() => from.primitive_width() <= to.primitive_width(),
        (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (_, Decimal128(..)) => Decimal::of(from)
            .zip(Decimal::of(to))
            .is_some_and(|(from, to)| from.scale <= to.scale && from.whole() <= to.whole()),
        _ => false,
    }
}

pub(super) fn kernel(from: &DataType, to: &DataType, mode: CastMode, zone: Zone) -> Result<Kernel> {
    Caster { mode, zone, from: None, to: None }.kernel(from, to)
}

impl Caster {
    fn kernel(self, from: &DataType, to: &DataType) -> Result<Kernel> {
        allowed::check(from, to, self.mode)?;
        let units: String = [self.from, self.to].iter().flatten().map(|it| it.name()).collect();
        let legacy = if self.mode == CastMode::Legacy { "legacy_" } else { "" };
        let name = format!("{legacy}cast_as_{}{units}", super::name(to));
        let mut kernel = self.by_row(name, from.clone(), to.clone());
        if arrow_agrees(from, to) {
            let (to, strict) = (to.clone(), CastOptions { safe: false, ..Default::default() });
            kernel =
                kernel.shortcut(move |b| cast_with_options(b.columns.first()?, &to, &strict).ok());
        }
        if let (Timestamp(_, zone), Date32) = (from, to) {
            let zone = zone.as_ref().map(|_| self.zone);
            kernel = kernel.rising(from.clone(), move |day| {
                let around = |local| zone.map_or(Some([local; 2]), |it| it.instants_around(local));
                let start = day.checked_mul(DAY)?;
                Some([around(start)?[0], around(start.checked_add(DAY - 1)?)?[1]])
            });
        }
        Ok(match self.mode {
            _ if to.is_floating() && from.is_numeric() => kernel.infallible(),
            _ if self.forgives(from, to) => kernel.or_null(),
            _ => kernel,
        })
    }

    /// The common casts are chosen here, once. [`Self::value`] chooses for each value.
    fn by_row(self, name: String, from: DataType, to: DataType) -> Kernel {
        let (returns, is_simple) =
            (to.clone(), |it: &DataType| Units::of(it).is_none() && !it.is_nested());
        match (&from, &to, Decimal::of(&from), Decimal::of(&to)) {
            _ if !is_simple(&from) || !is_simple(&to) => {}
            (Int8 | Int16 | Int32 | Int64, Utf8, ..) => {
                return Kernel::of(name, returns, |out: &mut TextBuffer, it: i64| {
                    out.push_integer(it)
                });
            }
            (_, Utf8, ..) => {
                return Kernel::passing(name, returns, move |pass| {
                    let column = pass.batch.columns.first().map(Column::of).transpose()?;
                    pass.texts(|out, row| {
                        column.as_ref().map(|it| self.write(out, &it.value(row)?, &from))
                    })
                });
            }
            (Utf8, ..) => {
                return Kernel::rows(name, returns, move |r| self.string(r.at(0).str(), &to));
            }
            (Date32 | Timestamp(..), Date32 | Timestamp(..), ..) => {
                return Kernel::of(name, returns, move |time: i64| self.datetime(time, &from, &to));
            }
            (_, Decimal128(..), Some(from), Some(to)) => {
                return Kernel::of(name, returns, move |digits: i128| {
                    to.fit(wide(digits), from.scale)
                });
            }
            (_, Float64, Some(from), _) => {
                return Kernel::of(name, returns, move |digits: i128| {
                    to_double(digits, from.scale)
                });
            }
            _ => {}
        }
        Kernel::rows(name, returns, move |r| self.value(r.at(0), &from, &to))
    }

    /// Whether a misfit becomes NULL. Intervals and variants are younger than ANSI mode, and are
    /// strict without it too.
    fn forgives(self, from: &DataType, to: &DataType) -> bool {
        let is_young = |kind: &DataType| Units::of(kind).is_some() || is_variant(kind);
        match self.mode {
            CastMode::Ansi => false,
            CastMode::Try => true,
            CastMode::Legacy => !contains(from, is_young) && !contains(to, is_young),
        }
    }
}

/// Whether Arrow's cast gives Spark's answer whenever it gives one.
fn arrow_agrees(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Int8 | Int16 | Int32 | Int64, _) => to.is_integer() || to.is_floating() || *to == Boolean,
        (Utf8, Binary) | (Binary, Utf8) => true,
        (Float32 | Float64, _) => to.is_integer(),
        _ => false,
    }
}
