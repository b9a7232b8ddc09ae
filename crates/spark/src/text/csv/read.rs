//! Turns the records of a CSV file into batches.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bayou_types::same_name;

use super::Csv;
use super::cells::{Cells, Piece};
use super::records::Record;
use super::spellings::{has_doubtful_point, number_advice};
use crate::Result;
use crate::text::faults::{excerpt, mismatch};
use crate::text::lines::Lines;
use crate::text::{Batches, Unparsed};
use crate::types::value::Value;
use crate::types::{Sink, sql_name};

pub(super) fn batches(
    csv: &Csv,
    lines: Lines,
    schema: &Schema,
    wanted: SchemaRef,
) -> Result<Batches> {
    let policy = &csv.shared.policy;
    let stored = schema.fields().iter().filter(|field| !policy.is_corrupt_column(field));
    let names: Vec<_> = stored.map(|field| field.name().as_str()).collect();
    // Each column with its place in a record. That of corrupt records is past any end.
    let position = |field: &Field| names.iter().position(|name| name == field.name());
    let decoded = policy.columns_to_decode(schema, &wanted);
    let decoded: Vec<_> =
        decoded.iter().map(|it| (Arc::clone(it), position(it).unwrap_or(usize::MAX))).collect();
    let cells = Cells::open(csv, lines, &names)?;
    let reading = Arc::new((Arc::clone(&cells.csv), cells.lines.file.clone(), decoded, wanted));
    let unparsed = move |piece: Piece| -> Unparsed {
        let reading = Arc::clone(&reading);
        Box::new(move || {
            let ((csv, file, decoded, wanted), mut grid) = (&*reading, piece.grid()?);
            let mut columns = Vec::new();
            for (field, position) in decoded {
                let mut misfits = Vec::new();
                let note = |row, text: &str| misfits.push((row, text.to_owned()));
                columns.push(csv.parse(grid.column(csv, *position), field.data_type(), note)?);
                for (row, text) in misfits {
                    grid.records.fault(row, || csv.explain(field, &text));
                }
            }
            grid.records.settle(file, &csv.shared.policy, wanted, columns)
        })
    };
    Ok(Box::new(cells.map(move |piece| piece.map(&unparsed))))
}

impl Csv {
    pub(super) fn cell<'a>(&'a self, record: &'a Record, position: usize) -> Option<&'a str> {
        self.value(record.field(position)?)
    }

    /// A field's text, once `emptyValue` and `nullValue` have had their say.
    #[inline]
    pub(super) fn value<'a>(&'a self, text: &'a str) -> Option<&'a str> {
        let text = if text.is_empty() { &self.empty_value } else { text };
        (text != self.style.null).then_some(text)
    }

    /// The spelling that a cast reads, for the user's own spellings of NaN and the infinities.
    pub(super) fn float_text<'a>(&self, text: &'a str) -> &'a str {
        self.special_floats.iter().find(|(own, _)| own == text).map_or(text, |(_, usual)| usual)
    }

    /// The same for any number, by the option `locale`.
    pub(super) fn number_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let local = self
            .locale
            .filter(|_| !self.shared.times.is_of_function)
            .and_then(|mark| mark.plain(text));
        local.map_or_else(|| self.float_text(text).into(), Cow::Owned)
    }

    /// Reads texts as `data_type`. Each that is not one is NULL, and `misfit` hears of it.
    pub(super) fn parse<'a>(
        &self,
        texts: impl Iterator<Item = Option<&'a str>>,
        data_type: &DataType,
        mut misfit: impl FnMut(usize, &str),
    ) -> Result<ArrayRef> {
        let (reader, mut sink) = (self.shared.times.reader(data_type), Sink::new(data_type));
        let has_spellings =
            self.doubts_points || self.locale.is_some() || !self.special_floats.is_empty();
        let is_spelt = has_spellings && data_type.is_numeric();
        for (row, text) in texts.enumerate() {
            let value = match text {
                None => Some(Value::Null),
                Some(text) if is_spelt => self
                    .plain_number(text, data_type)
                    .and_then(|it| Some(reader.read(&it)?.into_owned())),
                Some(text) => reader.read(text),
            };
            if value.is_none() {
                misfit(row, text.unwrap_or_default());
            }
            sink.push(value.as_ref().unwrap_or(&Value::Null))?;
        }
        sink.finish()
    }

    /// What to cast for a number as this file spells it, unless its meaning is in doubt.
    fn plain_number<'a>(&self, text: &'a str, data_type: &DataType) -> Option<Cow<'a, str>> {
        match (self.locale, data_type) {
            (Some(mark), DataType::Decimal128(..)) => mark.for_cast(text),
            _ => {
                (!(self.doubts_points && has_doubtful_point(text))).then(|| self.number_text(text))
            }
        }
    }

    fn explain(&self, field: &Field, text: &str) -> String {
        if same_name(text.trim(), field.name()) {
            return format!(
                "{} is its column's name. Set the option header to 'true', and skipRows to the \
                 number of lines above the header",
                excerpt(text)
            );
        }
        if field.data_type().is_numeric()
            && let Some(advice) = number_advice(text, self.doubts_points)
        {
            let (text, name, sql) = (excerpt(text), field.name(), sql_name(field.data_type()));
            return format!("{text} in column `{name}` is not a valid {sql}: it {advice}");
        }
        let problem = mismatch(field.name(), text, field.data_type());
        format!("{problem}, or name it in the option nullValue if it stands for no value")
    }
}
