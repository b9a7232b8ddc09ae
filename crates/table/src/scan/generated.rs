//! What a file's generated partition values say of the column that they were computed from, for
//! files that have no statistics of it.
//!
//! The writer's time zone is not known, so a time's bounds are widened by the most that one can be off.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null};
use arrow::datatypes::{DataType, Field, Int64Type};
use bayou_spark::plan::Expr;
use bayou_types::schema::{field_metadata, position};
use bayou_types::{ColumnStatistics, Statistics};
use chrono::{Months, NaiveDate, NaiveDateTime, TimeDelta};
use itertools::Itertools;

use crate::Result;
use crate::schema::Shape;

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;
/// No zone is further from UTC.
const ZONE: i64 = 18 * HOUR;

/// How a partition column comes from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Derivation {
    /// The year, month, day or hour, numbered from 0 in that order.
    Field(usize),
    /// As many of those fields as it has, as in `2024-03-01-09`.
    Formatted,
    /// The start of a span of at most this many hours.
    Truncated(i64),
    Prefix,
}

/// A column, and the partition columns that come from it. All go by their places in the statistics.
#[derive(Clone, Debug)]
pub struct Generated {
    source: usize,
    partitions: Vec<(Derivation, usize)>,
}

impl Generated {
    /// `slot` gives a column of the table a place. Only those that `is_tested` are wanted.
    pub fn all(
        shape: &Shape,
        is_tested: impl Fn(usize) -> bool,
        mut slot: impl FnMut(usize) -> Option<usize>,
    ) -> Vec<Self> {
        let derived = shape.partition.iter().filter_map(|partition| {
            let (name, how) = derivation(shape.declared.field(*partition))?;
            let source = position(shape.plain.fields(), &name).filter(|it| is_tested(*it))?;
            let types = [source, *partition].map(|column| shape.plain.field(column).data_type());
            how.suits(types).then_some(())?;
            Some((slot(source)?, (how, slot(*partition)?)))
        });
        let sources = derived.into_group_map().into_iter();
        sources.map(|(source, partitions)| Self { source, partitions }).collect()
    }

    /// Fills in the bounds that files lack. Row groups and pages have no partition values.
    pub fn complete(&self, statistics: &mut Statistics) -> Result<()> {
        let values = self.partitions.iter().map(|(how, slot)| match &statistics.columns[*slot] {
            ColumnStatistics::Partition(values) => Some((*how, values.clone())),
            ColumnStatistics::Bounds { .. } => None,
        });
        let Some(values) = values.collect::<Option<Vec<_>>>() else { return Ok(()) };
        let ColumnStatistics::Bounds { min, max, .. } = &mut statistics.columns[self.source] else {
            return Ok(());
        };
        if min.null_count() + max.null_count() == 0 {
            return Ok(());
        }
        let derived = match values.first() {
            Some((Derivation::Prefix, prefixes)) => around_prefixes(prefixes.as_string()),
            _ => around_times(&values, min.data_type(), min.len())?,
        };
        for (own, derived) in [min, max].into_iter().zip(derived) {
            *own = zip(&is_not_null(own)?, own, &derived)?;
        }
        Ok(())
    }
}

/// The column that a generated one comes from, and how.
fn derivation(field: &Field) -> Option<(String, Derivation)> {
    let keys = field_metadata(field);
    let expr = bayou_spark::parse_expr(keys.get("delta.generationExpression")?.as_str()?).ok()?;
    let constant =
        |it: &Expr| if let Expr::Literal(value) = it { Some(value.to_string()) } else { None };
    let truncated = |unit| {
        let days = match constant(unit)?.to_lowercase().as_str() {
            "hour" => return Some(Derivation::Truncated(1)),
            "day" | "dd" => 1,
            "week" => 7,
            "month" | "mon" | "mm" => 31,
            "quarter" => 92,
            "year" | "yyyy" | "yy" => 366,
            _ => return None,
        };
        Some(Derivation::Truncated(days * 24))
    };
    let (source, how) = match &expr {
        Expr::Cast { expr, data_type: DataType::Date32, .. } => {
            (expr.as_ref(), Derivation::Truncated(24))
        }
        Expr::Call(call) => match (call.name.as_str(), call.args.as_slice()) {
            ("year", [source]) => (source, Derivation::Field(0)),
            ("month", [source]) => (source, Derivation::Field(1)),
            ("day" | "dayofmonth", [source]) => (source, Derivation::Field(2)),
            ("hour", [source]) => (source, Derivation::Field(3)),
            ("date" | "to_date", [source]) => (source, Derivation::Truncated(24)),
            ("date_trunc", [unit, source]) | ("trunc", [source, unit]) => {
                (source, truncated(unit)?)
            }
            ("date_format", [source, format]) => {
                let known = ["yyyy", "yyyy-MM", "yyyy-MM-dd", "yyyy-MM-dd-HH"];
                (
                    source,
                    known.contains(&constant(format)?.as_str()).then_some(Derivation::Formatted)?,
                )
            }
            ("substring" | "substr", [source, start, _])
                if ["0", "1"].contains(&constant(start)?.as_str()) =>
            {
                (source, Derivation::Prefix)
            }
            ("left", [source, _]) => (source, Derivation::Prefix),
            _ => return None,
        },
        _ => return None,
    };
    let Expr::Column { name, .. } = source else { return None };
    Some((name.0.iter().exactly_one().ok()?.clone(), how))
}

impl Derivation {
    fn suits(self, [source, partition]: [&DataType; 2]) -> bool {
        let is_time = |it: &DataType| matches!(it, DataType::Date32 | DataType::Timestamp(..));
        match self {
            Self::Field(_) => is_time(source) && partition.is_integer(),
            Self::Formatted => is_time(source) && *partition == DataType::Utf8,
            Self::Truncated(_) => is_time(source) && is_time(partition),
            Self::Prefix => *source == DataType::Utf8 && *partition == DataType::Utf8,
        }
    }
}

fn around_prefixes(prefixes: &StringArray) -> [ArrayRef; 2] {
    let above = |prefix: Option<&str>| {
        let mut text = prefix?.to_owned();
        let next = char::from_u32(u32::from(text.pop()?) + 1)?;
        Some(format!("{text}{next}"))
    };
    [Arc::new(prefixes.clone()), Arc::new(prefixes.iter().map(above).collect::<StringArray>())]
}

/// Bounds of the type `source`, which are the tightest that any of the `values` give.
fn around_times(
    values: &[(Derivation, ArrayRef)],
    source: &DataType,
    files: usize,
) -> Result<[ArrayRef; 2]> {
    let (mut spans, mut fields) = (vec![Vec::new(); files], vec![[None; 4]; files]);
    for (how, values) in values {
        if let Some(texts) = values.as_string_opt::<i32>() {
            spans
                .iter_mut()
                .zip(texts)
                .for_each(|(spans, text)| spans.extend(text.and_then(formatted)));
            continue;
        }
        // A partition's timestamp was cut in the writer's zone, and may be read in another.
        let (unit, slack) = match values.data_type() {
            DataType::Date32 => (DAY, 0),
            _ => (1, 2 * ZONE),
        };
        let numbers = cast(values, &DataType::Int64)?;
        for (file, number) in numbers.as_primitive::<Int64Type>().iter().enumerate() {
            match (*how, number) {
                (Derivation::Field(field), _) => fields[file][field] = number,
                (Derivation::Truncated(hours), Some(start)) => {
                    let start = start.saturating_mul(unit);
                    let end = start.saturating_add((hours * HOUR).max(unit) + slack);
                    spans[file].push([start.saturating_sub(slack), end]);
                }
                _ => {}
            }
        }
    }
    spans.iter_mut().zip(fields).for_each(|(spans, fields)| {
        spans.extend(span(&fields.into_iter().while_some().collect_vec()))
    });
    let (unit, slack) = match source {
        DataType::Date32 => (DAY, 0),
        DataType::Timestamp(_, None) => (1, 0),
        _ => (1, ZONE),
    };
    let low = spans.iter().map(|all| Some(all.iter().map(|it| it[0]).max()?.saturating_sub(slack)));
    let high =
        spans.iter().map(|all| Some(all.iter().map(|it| it[1]).min()?.saturating_add(slack - 1)));
    let typed = |micros: Int64Array| {
        let counts = micros.unary::<_, Int64Type>(|it| it.div_euclid(unit));
        cast(&counts, source)
    };
    Ok([typed(low.collect())?, typed(high.collect())?])
}

fn formatted(text: &str) -> Option<[i64; 2]> {
    span(&text.split('-').map(|field| field.parse().ok()).collect::<Option<Vec<_>>>()?)
}

/// The start and the end of a year, or of its month, day or hour, in microseconds on the clock.
fn span(fields: &[i64]) -> Option<[i64; 2]> {
    let field = |at: usize, least| u32::try_from(*fields.get(at).unwrap_or(&least)).ok();
    let year = i32::try_from(*fields.first()?).ok()?;
    let day = NaiveDate::from_ymd_opt(year, field(1, 1)?, field(2, 1)?)?;
    let start = day.and_hms_opt(field(3, 0)?, 0, 0)?;
    let end = match fields.len() {
        1 => start.checked_add_months(Months::new(12)),
        2 => start.checked_add_months(Months::new(1)),
        3 => start.checked_add_signed(TimeDelta::days(1)),
        _ => start.checked_add_signed(TimeDelta::hours(1)),
    };
    Some([start, end?].map(|time: NaiveDateTime| time.and_utc().timestamp_micros()))
}
