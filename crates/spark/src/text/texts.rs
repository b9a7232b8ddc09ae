//! A column whose leaf values have been turned into text.

use std::ops::Range;
use std::sync::Arc;

use crate::types::kernel::{offsets, text_array};
use crate::types::{CastMode, TextBuffer, Units, Zone, cast_array, is_variant, variants_as_json};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;

use crate::Result;
use crate::text::Times;

/// How leaf values are spelled.
#[derive(Clone, Debug)]
pub struct Leaves {
    times: Times,
    is_for_json: bool,
}

impl Leaves {
    pub fn new(times: Times) -> Self {
        Self { times, is_for_json: false }
    }

    /// As a cast to string spells them, but with bytes as `[4F 4B]`.
    pub fn shown(zone: Zone) -> Self {
        Self::new(Times::in_zone(zone))
    }

    /// With bytes in base64.
    pub fn for_json(self) -> Self {
        Self { is_for_json: true, ..self }
    }

    fn spell(&self, array: &ArrayRef) -> Result<StringArray> {
        let texts = match array.as_binary_opt::<i32>() {
            Some(values) => {
                let spell =
                    |bytes| if self.is_for_json { STANDARD.encode(bytes) } else { hex(bytes) };
                Arc::new(values.iter().map(|v| v.map(spell)).collect::<StringArray>())
            }
            None => match self.times.format(array)? {
                Some(texts) => texts,
                None => {
                    // `to_json` writes a tiny decimal with an exponent, as the old cast does.
                    let is_javas = self.is_for_json && self.times.is_of_function;
                    let mode = if is_javas { CastMode::Legacy } else { CastMode::Ansi };
                    cast_array(array, &DataType::Utf8, mode, self.times.zone)?
                }
            },
        };
        Ok(texts.as_string().clone())
    }
}

fn hex(bytes: &[u8]) -> String {
    format!("[{:02X}]", bytes.iter().format(" "))
}

pub struct Texts {
    pub len: usize,
    nulls: Option<NullBuffer>,
    pub(super) shape: Shape,
}

pub(super) enum Shape {
    /// A literal is a number, a boolean or a variant, which JSON writes without quotes.
    Leaf {
        texts: StringArray,
        is_literal: bool,
    },
    List {
        offsets: OffsetBuffer<i32>,
        items: Box<Texts>,
    },
    Map {
        offsets: OffsetBuffer<i32>,
        keys: Box<Texts>,
        values: Box<Texts>,
    },
    Struct(Vec<(String, Texts)>),
}

/// One value of a [`Texts`]. A range holds positions in the columns beside it.
pub enum Value<'a> {
    Null,
    Text(&'a str),
    List(&'a Texts, Range<usize>),
    Map(&'a Texts, &'a Texts, Range<usize>),
    Struct(&'a [(String, Texts)]),
}

#[inline]
pub(super) fn span(offsets: &OffsetBuffer<i32>, row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

impl Texts {
    /// The batch as one column of structs.
    pub fn of_rows(batch: &RecordBatch, leaves: &Leaves) -> Result<Self> {
        Self::new(&(Arc::new(StructArray::from(batch.clone())) as ArrayRef), leaves)
    }

    pub fn new(array: &ArrayRef, leaves: &Leaves) -> Result<Self> {
        let child = |array: &ArrayRef| Self::new(array, leaves);
        let shape = if let Some(list) = array.as_list_opt::<i32>() {
            Shape::List { offsets: list.offsets().clone(), items: child(list.values())?.into() }
        } else if let Some(map) = array.as_map_opt() {
            let (keys, values) = (child(map.keys())?.into(), child(map.values())?.into());
            Shape::Map { offsets: map.offsets().clone(), keys, values }
        } else if is_variant(array.data_type()) {
            let texts = variants_as_json(array, leaves.times.zone)?.as_string().clone();
            Shape::Leaf { texts, is_literal: true }
        } else if let Some(parent) = array.as_struct_opt() {
            let fields = parent.fields().iter().zip(parent.columns());
            let fields = fields.map(|(field, column): (&FieldRef, _)| {
                let intervals =
                    Units::of_field(field).map(|units| units.texts(column)).transpose()?;
                Ok((field.name().clone(), child(intervals.as_ref().unwrap_or(column))?))
            });
            Shape::Struct(fields.collect::<Result<_>>()?)
        } else {
            let kind = array.data_type();
            let is_literal = kind.is_numeric() || *kind == DataType::Boolean;
            Shape::Leaf { texts: leaves.spell(array)?, is_literal }
        };
        Ok(Self { len: array.len(), nulls: array.logical_nulls(), shape })
    }

    /// The fields of a column of structs.
    pub fn fields(&self) -> &[(String, Texts)] {
        if let Shape::Struct(fields) = &self.shape { fields } else { &[] }
    }

    pub fn names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let fields: &mut [_] =
            if let Shape::Struct(fields) = &mut self.shape { fields } else { &mut [] };
        fields.iter_mut().map(|(name, _)| name)
    }

    /// The text of all the values of a leaf, end to end.
    pub(super) fn leaf_bytes(&self) -> &[u8] {
        let Shape::Leaf { texts, .. } = &self.shape else { return &[] };
        &texts.value_data()[texts.offsets()[0] as usize..texts.offsets()[self.len] as usize]
    }

    /// Makes room for all the rows in `out`, once the first few have shown their size.
    #[inline]
    pub(super) fn reserve_after(&self, row: usize, out: &mut TextBuffer) {
        if row == self.len / 16 {
            out.0.reserve(out.0.len() * 17);
        }
    }

    /// A column of what `write` writes for each value that is not NULL.
    pub(super) fn column(&self, mut write: impl FnMut(&mut TextBuffer, usize)) -> Result<ArrayRef> {
        let (mut out, mut ends) = (TextBuffer::default(), vec![0]);
        for row in 0..self.len {
            if !self.is_null(row) {
                write(&mut out, row);
            }
            ends.push(out.0.len() as i32);
        }
        text_array(offsets(ends, out.0.len())?, out, self.nulls.clone(), &DataType::Utf8)
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn value(&self, row: usize) -> Value<'_> {
        match &self.shape {
            _ if self.is_null(row) => Value::Null,
            Shape::Leaf { texts, .. } => Value::Text(texts.value(row)),
            Shape::List { offsets, items } => Value::List(items, span(offsets, row)),
            Shape::Map { offsets, keys, values } => Value::Map(keys, values, span(offsets, row)),
            Shape::Struct(fields) => Value::Struct(fields),
        }
    }

    /// The value as `show()` prints it: `[1, NULL]`, `{k -> v}`, `{1, x}`.
    pub fn shown(&self, row: usize) -> std::borrow::Cow<'_, str> {
        match self.value(row) {
            Value::Null => "NULL".into(),
            Value::Text(text) => text.into(),
            Value::List(items, span) => {
                format!("[{}]", span.map(|at| items.shown(at)).format(", ")).into()
            }
            Value::Map(keys, values, span) => {
                let entry = |at| format!("{} -> {}", keys.shown(at), values.shown(at));
                format!("{{{}}}", span.map(entry).format(", ")).into()
            }
            Value::Struct(fields) => {
                let values = fields.iter().map(|(_, field)| field.shown(row));
                format!("{{{}}}", values.format(", ")).into()
            }
        }
    }
}
