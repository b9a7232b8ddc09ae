//! Window functions: their windows and frames.

use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    Expr as Lowered, WindowFrame, WindowFrameBound, WindowFrameUnits, cast,
};

use super::Lowering;
use super::call::{copied, misplaced_aggregate};
use super::context::{Clause, Context};
use super::sort::{comparable, sort_exprs};
use crate::functions::{Kind, Over};
use crate::plan::{Call, Expr, Frame, FrameBound, FrameUnits, Window, WindowSpec};
use crate::types::calendar::DAY;
use crate::types::{self, Typed};
use crate::{Error, Result};

const NOT_CONSTANT: &str = "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WITHOUT_FOLDABLE";

impl Lowering<'_> {
    pub fn window_call(&mut self, call: &Call, context: Context) -> Result<Typed> {
        if context.clause != Clause::Select {
            return Err(misplaced_aggregate(&format!("{} OVER (..)", call.name), context.clause));
        }
        let spec = match &call.over {
            Some(Window::Spec(spec)) => spec.as_ref(),
            Some(Window::Named(name)) => context.environment.window(name).ok_or_else(|| {
                let message = format!("No WINDOW clause defines `{name}`.");
                Error::new("MISSING_WINDOW_SPECIFICATION", message)
            })?,
            None => &WindowSpec::default(),
        };
        if self.kind(call) == Some(Kind::Window) && spec.order_by.is_empty() {
            let message = format!("{} needs ORDER BY in its window.", call.name);
            return Err(Error::new("WINDOW_FUNCTION_FRAME_NOT_ORDERED", message));
        }
        let (args, mut modifiers) = self.aggregate_parts(call, context)?;
        modifiers.over = Some(self.over(spec, context)?);
        copied(&self.aggregated(call, args, modifiers)?)
    }

    fn over(&mut self, spec: &WindowSpec, context: Context) -> Result<Over> {
        let mut partition_by = Vec::new();
        for key in &spec.partition_by {
            let class = "EXPRESSION_TYPE_IS_NOT_ORDERABLE";
            partition_by.push(comparable(self.expr(key, context)?, class)?.expr);
        }
        let mut keys = Vec::new();
        for key in &spec.order_by {
            keys.push(comparable(
                self.expr(&key.expr, context)?,
                "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
            )?);
        }
        let end =
            if keys.is_empty() { FrameBound::UnboundedFollowing } else { FrameBound::CurrentRow };
        let implied =
            Frame { units: FrameUnits::Range, start: FrameBound::UnboundedPreceding, end };
        let frame = self.frame(spec.frame.as_ref().unwrap_or(&implied), &mut keys)?;
        let sorted = keys.into_iter().zip(&spec.order_by);
        let order_by = sorted.flat_map(|(value, key)| sort_exprs(value, key)).collect();
        Ok(Over { partition_by, order_by, frame })
    }

    /// A `RANGE` frame with an offset may change its key to a type that suits the arithmetic.
    fn frame(&mut self, frame: &Frame, keys: &mut [Typed]) -> Result<WindowFrame> {
        let (start, end) = (self.offset(&frame.start)?, self.offset(&frame.end)?);
        let is_whole = (&frame.start, &frame.end)
            == (&FrameBound::UnboundedPreceding, &FrameBound::UnboundedFollowing);
        let (units, offsets) = match (frame.units, keys) {
            (FrameUnits::Rows, _) => (WindowFrameUnits::Rows, [rows(start)?, rows(end)?]),
            (FrameUnits::Range, _) if is_whole => (WindowFrameUnits::Rows, [None, None]),
            (FrameUnits::Range, []) => {
                let message = "A RANGE frame needs ORDER BY in its window.";
                return Err(Error::new("DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER", message));
            }
            // With no offset, a range is whole groups of peers, whatever the type of the keys.
            _ if start.is_none() && end.is_none() => (WindowFrameUnits::Groups, [None, None]),
            (FrameUnits::Range, [key]) => {
                (WindowFrameUnits::Range, self.range_offsets([start, end], key)?)
            }
            (FrameUnits::Range, _) => {
                let message = "A RANGE frame with an offset takes exactly one ORDER BY key.";
                return Err(Error::new("DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER", message));
            }
        };
        let [start, end] = offsets;
        let (start, end) = (bound(&frame.start, start)?, bound(&frame.end, end)?);
        check_order(&start, &end)?;
        Ok(WindowFrame::new_bounds(units, unsigned(start, units)?, unsigned(end, units)?))
    }

    fn offset(&mut self, bound: &FrameBound) -> Result<Option<ScalarValue>> {
        let offset: &Expr = match bound {
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => offset,
            _ => return Ok(None),
        };
        match self.constant(offset, NOT_CONSTANT)? {
            value if value.is_null() => {
                Err(Error::new(NOT_CONSTANT, "A frame's offset cannot be NULL."))
            }
            value => Ok(Some(value)),
        }
    }

    fn range_offsets(
        &self,
        offsets: [Option<ScalarValue>; 2],
        key: &mut Typed,
    ) -> Result<[Option<ScalarValue>; 2]> {
        let [start, end] =
            offsets.map(|offset| offset.map(|o| self.distance(o, &key.data_type)).transpose());
        let offsets = [start?, end?];
        let wider = match &key.data_type {
            integer if integer.is_integer() => DataType::Int64,
            DataType::Date32 => types::TIMESTAMP_NTZ,
            // Days and months are counted on the session's calendar.
            DataType::Timestamp(_, Some(_)) => {
                let zone = self.settings.time_zone.arrow().to_string();
                DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()))
            }
            _ => return Ok(offsets),
        };
        *key = Typed::new(cast(Lowered::clone(&key.expr), wider.clone()), wider);
        Ok(offsets)
    }

    /// An offset, in the type that is added to a key of type `key`.
    fn distance(&self, offset: ScalarValue, key: &DataType) -> Result<ScalarValue> {
        let interval = |months, days, nanos| {
            Ok(ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(
                months, days, nanos,
            ))))
        };
        let is_time = matches!(key, DataType::Date32 | DataType::Timestamp(..));
        let given = offset.data_type();
        match offset {
            ScalarValue::Int32(Some(days)) if *key == DataType::Date32 => interval(0, days, 0),
            ScalarValue::IntervalYearMonth(Some(months)) if is_time => interval(months, 0, 0),
            ScalarValue::DurationMicrosecond(Some(micros)) if is_time => {
                interval(0, (micros / DAY) as i32, micros % DAY * 1000)
            }
            _ if key.is_integer() && given.is_numeric() => {
                self.constant_as(offset, &DataType::Int64)
            }
            _ if key.is_numeric() && given.is_numeric() => self.constant_as(offset, key),
            _ => {
                let (key, given) = (types::sql_name(key), types::sql_name(&given));
                let message =
                    format!("A RANGE frame over {key} cannot have an offset of type {given}.");
                Err(Error::new("DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE", message))
            }
        }
    }
}

fn rows(offset: Option<ScalarValue>) -> Result<Option<ScalarValue>> {
    match offset {
        Some(offset) if !offset.data_type().is_integer() => Err(Error::new(
            "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE",
            "A ROWS frame's offset must be an integer.",
        )),
        _ => Ok(offset.map(|count| count.cast_to(&DataType::Int64)).transpose()?),
    }
}

/// A negative offset counts the other way.
fn bound(written: &FrameBound, offset: Option<ScalarValue>) -> Result<WindowFrameBound> {
    let unbounded = ScalarValue::UInt64(None);
    let Some(offset) = offset else {
        return Ok(match written {
            FrameBound::UnboundedPreceding => WindowFrameBound::Preceding(unbounded),
            FrameBound::UnboundedFollowing => WindowFrameBound::Following(unbounded),
            _ => WindowFrameBound::CurrentRow,
        });
    };
    let zero = ScalarValue::new_zero(&offset.data_type())?;
    if offset == zero {
        return Ok(WindowFrameBound::CurrentRow);
    }
    let is_negative = offset < zero;
    let size = if is_negative { offset.arithmetic_negate() } else { Ok(offset) };
    let size =
        size.map_err(|_| Error::new("ARITHMETIC_OVERFLOW", "A frame's offset is too large."))?;
    Ok(if matches!(written, FrameBound::Preceding(_)) != is_negative {
        WindowFrameBound::Preceding(size)
    } else {
        WindowFrameBound::Following(size)
    })
}

fn check_order(start: &WindowFrameBound, end: &WindowFrameBound) -> Result<()> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let is_ordered = match (start, end) {
        (Following(from), _) if from.is_null() => false,
        (_, Preceding(to)) if to.is_null() => false,
        (Preceding(from), Preceding(to)) => from.is_null() || from >= to,
        (Following(from), Following(to)) => to.is_null() || from <= to,
        (Preceding(_), _) | (_, Following(_)) | (CurrentRow, CurrentRow) => true,
        _ => false,
    };
    if is_ordered {
        return Ok(());
    }
    let class = "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON";
    Err(Error::new(class, "A window frame cannot start after its end."))
}

/// DataFusion counts rows in unsigned integers.
fn unsigned(bound: WindowFrameBound, units: WindowFrameUnits) -> Result<WindowFrameBound> {
    Ok(match bound {
        _ if units == WindowFrameUnits::Range => bound,
        WindowFrameBound::Preceding(n) => {
            WindowFrameBound::Preceding(n.cast_to(&DataType::UInt64)?)
        }
        WindowFrameBound::Following(n) => {
            WindowFrameBound::Following(n.cast_to(&DataType::UInt64)?)
        }
        WindowFrameBound::CurrentRow => bound,
    })
}
