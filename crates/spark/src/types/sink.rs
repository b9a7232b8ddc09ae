//! Builds an array of any type from `Value`s.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;

use super::value::Value;
use crate::{Error, Result};

pub struct Sink {
    data_type: DataType,
    len: usize,
    /// The places of the NULLs.
    nulls: Vec<u32>,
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

pub fn too_long() -> Error {
    let message = "One batch of strings or arrays would pass 2 GiB. Make the values smaller.";
    Error::new("EXCEED_LIMIT_LENGTH", message)
}

impl Sink {
    pub fn new(data_type: &DataType) -> Self {
        let children = match data_type {
            DataType::List(item) | DataType::Map(item, _) => vec![Self::new(item.data_type())],
            DataType::Struct(fields) => fields.iter().map(|f| Self::new(f.data_type())).collect(),
            _ => Vec::new(),
        };
        let (nulls, bytes) = Default::default();
        Self { data_type: data_type.clone(), len: 0, nulls, offsets: vec![0], bytes, children }
    }

    /// Adds a value, which its maker has already checked to fit the type.
    #[inline]
    pub fn push(&mut self, value: &Value) -> Result<()> {
        if value.is_null() {
            self.nulls.push(u32::try_from(self.len).map_err(|_| too_long())?);
        }
        self.len += 1;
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

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds NULLs until there are `length` values.
    #[inline]
    pub fn pad(&mut self, length: usize) -> Result<()> {
        (self.len()..length).try_for_each(|_| self.push(&Value::Null))
    }

    /// Those of a struct's fields, or the one of a list's elements or a map's entries.
    pub fn children(&mut self) -> &mut [Self] {
        &mut self.children
    }

    /// Adds the struct, list or map whose parts have been pushed to the [`Self::children`]. A field
    /// that got none is NULL.
    #[inline]
    pub fn close(&mut self) -> Result<()> {
        self.len += 1;
        let length = self.len();
        match &self.data_type {
            DataType::Struct(_) => self.children.iter_mut().try_for_each(|it| it.pad(length)),
            _ => self.end_at(self.children.first().map_or(0, Self::len)),
        }
    }

    /// Drops all but the first `length` values, and the parts of any that was not closed.
    pub fn truncate(&mut self, length: usize) {
        self.len = self.len.min(length);
        while self.nulls.pop_if(|at| *at as usize >= length).is_some() {}
        self.offsets.truncate(length + 1);
        let end = self.offsets.last().map_or(0, |end| *end as usize);
        match &self.data_type {
            DataType::Struct(_) => self.children.iter_mut().for_each(|it| it.truncate(length)),
            DataType::List(_) | DataType::Map(..) => {
                self.children.iter_mut().for_each(|it| it.truncate(end));
            }
            DataType::Utf8 | DataType::Binary => self.bytes.truncate(end),
            fixed => self.bytes.truncate(length * fixed.primitive_width().unwrap_or(1)),
        }
    }

    fn push_items(&mut self, items: &[Value]) -> Result<()> {
        let Some(child) = self.children.first_mut() else { return Ok(()) };
        items.iter().try_for_each(|item| child.push(item))?;
        let end = child.len;
        self.end_at(end)
    }

    #[inline]
    fn end_at(&mut self, end: usize) -> Result<()> {
        self.offsets.push(i32::try_from(end).map_err(|_| too_long())?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let (len, mut valid) = (self.len, NullBufferBuilder::new(self.len));
        valid.append_n_non_nulls(len);
        self.nulls.iter().for_each(|at| valid.set_bit(*at as usize, false));
        let nulls = valid.finish();
        self.bytes.shrink_to_fit();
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
