//! Builds an array of any type from `Value`s.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;

use super::value::Value;
use crate::{Error, Result};

pub struct Sink {
    data_type: DataType,
    nulls: NullBufferBuilder,
    /// Where each string or list ends.
    offsets: Vec<i32>,
    /// Fixed-width values in native byte order, or the bytes of strings.
    bytes: arrow::buffer::MutableBuffer,
    children: Vec<Sink>,
}

pub fn array_of<'a>(
    values: impl IntoIterator<Item = &'a Value<'a>>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let mut sink = Sink::new(data_type);
    values.into_iter().try_for_each(|value| sink.push(value))?;
    sink.finish()
}

impl Sink {
    pub fn new(data_type: &DataType) -> Self {
        let children = match data_type {
            DataType::List(item) | DataType::Map(item, _) => vec![Self::new(item.data_type())],
            DataType::Struct(fields) => fields.iter().map(|f| Self::new(f.data_type())).collect(),
            _ => Vec::new(),
        };
        let (nulls, bytes) = (NullBufferBuilder::new(0), Default::default());
        Self { data_type: data_type.clone(), nulls, offsets: vec![0], bytes, children }
    }

    /// Adds a value, which its maker has already checked to fit the type.
    pub fn push(&mut self, value: &Value) -> Result<()> {
        self.nulls.append(!value.is_null());
        // The processor's own NaN has its sign bit set, which Arrow would sort lowest.
        let float = || if value.float().is_nan() { f64::NAN } else { value.float() };
        match &self.data_type {
            DataType::Null => {}
            DataType::Boolean => self.bytes.push(u8::from(value.is_true())),
            DataType::Int8 => self.bytes.push(value.int() as i8),
            DataType::Int16 => self.bytes.push(value.int() as i16),
            DataType::Int32 | DataType::Date32 | DataType::Interval(IntervalUnit::YearMonth) => {
                self.bytes.push(value.int() as i32)
            }
            DataType::Int64
            | DataType::Timestamp(..)
            | DataType::Duration(_)
            | DataType::Time64(_) => self.bytes.push(value.int()),
            DataType::Float32 => self.bytes.push(float() as f32),
            DataType::Float64 => self.bytes.push(float()),
            DataType::Decimal128(..) => self.bytes.push(value.digits()),
            DataType::Interval(_) => self.bytes.push(match value {
                Value::Calendar(interval) => *interval,
                _ => IntervalMonthDayNano::ZERO,
            }),
            DataType::Utf8 | DataType::Binary => {
                self.end_at(self.bytes.len() + value.bytes().len())?;
                self.bytes.extend_from_slice(value.bytes());
            }
            DataType::List(_) | DataType::Map(..) => self.push_items(value.list())?,
            DataType::Struct(_) => {
                let mut fields = self.children.iter_mut().enumerate();
                fields.try_for_each(|(index, field)| field.push(value.at(index)))?;
            }
            foreign => return Err(Error::lacking(format!("The Arrow type {foreign}"))),
        }
        Ok(())
    }

    fn push_items(&mut self, items: &[Value]) -> Result<()> {
        let Some(child) = self.children.first_mut() else { return Ok(()) };
        items.iter().try_for_each(|item| child.push(item))?;
        let end = child.nulls.len();
        self.end_at(end)
    }

    fn end_at(&mut self, end: usize) -> Result<()> {
        let too_long = "One batch of strings or arrays would pass 2 GiB. Make the values smaller.";
        let end = i32::try_from(end).map_err(|_| Error::new("EXCEED_LIMIT_LENGTH", too_long))?;
        self.offsets.push(end);
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let (len, nulls) = (self.nulls.len(), self.nulls.finish());
        let buffers = match self.data_type {
            DataType::Null => return Ok(Arc::new(NullArray::new(len))),
            DataType::Boolean => {
                let values = self.bytes.iter().map(|byte| *byte != 0).collect();
                return Ok(Arc::new(BooleanArray::new(values, nulls)));
            }
            DataType::Utf8 => {
                let offsets = OffsetBuffer::new(self.offsets.into());
                return Ok(Arc::new(StringArray::try_new(offsets, self.bytes.into(), nulls)?));
            }
            DataType::Binary => vec![self.offsets.into(), self.bytes.into()],
            DataType::List(_) | DataType::Map(..) => vec![self.offsets.into()],
            DataType::Struct(_) => vec![],
            _ => vec![self.bytes.into()],
        };
        let children = self.children.into_iter().map(|child| Ok(child.finish()?.to_data()));
        let data = ArrayData::builder(self.data_type).len(len).nulls(nulls).buffers(buffers);
        let data = data.child_data(children.collect::<Result<_>>()?).align_buffers(true);
        Ok(make_array(data.build()?))
    }
}
