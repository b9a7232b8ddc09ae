//! JSON files, with Spark's options: an object on each line, or with `multiLine` any layout.
//!
//! Values stay as raw text until a column's type says how to read them, so that no digit of a
//! decimal is lost, and a STRING column can hold any value as it was written.

mod decode;
mod infer;
mod records;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use self::records::Splitter;
use super::lines::Lines;
use super::{Batches, OptionSet, TextContext, TextFormat, TextKind, TextOptions, Unparsed};
use crate::Result;
use crate::functions::Leniency;
use crate::text::{JsonStyle, Leaves, Texts};

#[derive(Clone, Debug)]
pub(crate) struct Json {
    shared: TextOptions,
    style: JsonStyle,
    multi_line: bool,
    leniency: Leniency,
    writes_ascii: bool,
    primitives_as_string: bool,
    prefers_decimal: bool,
    infer_timestamp: bool,
    drop_null_fields: bool,
}

impl Json {
    pub fn take(context: TextContext, options: &mut OptionSet) -> Result<Self> {
        let shared = TextOptions::take(TextKind::Json, context, options)?;
        // Scripts often carry this CSV option over. A JSON schema is inferred in any case.
        options.flag("inferSchema")?;
        let null_fields = !options.flag("ignoreNullFields")?.unwrap_or(true);
        let mut leniency = Leniency { control_characters: false, ..Leniency::default() };
        for (name, switch) in leniency.options() {
            *switch = options.flag(name)?.unwrap_or(*switch);
        }
        options.flag("useUnsafeRow")?;
        options.choice("pretty", &[("false", ())])?;
        options.choice("locale", &[("en-US", ()), ("en", ())])?;
        Ok(Self {
            leniency,
            writes_ascii: options.flag("writeNonAsciiCharacterAsCodePoint")?.unwrap_or(false),
            style: JsonStyle { null_fields, line_end: shared.line_end.clone() },
            multi_line: shared.multi_line.unwrap_or(false),
            primitives_as_string: options.flag("primitivesAsString")?.unwrap_or(false),
            prefers_decimal: options.flag("prefersDecimal")?.unwrap_or(false),
            infer_timestamp: options.flag("inferTimestamp")?.unwrap_or(false),
            drop_null_fields: options.flag("dropFieldIfAllNull")?.unwrap_or(false),
            shared,
        })
    }
}

impl TextFormat for Json {
    fn shared(&self) -> &TextOptions {
        &self.shared
    }

    fn infer(&self, files: &mut dyn Iterator<Item = Result<Lines>>) -> Result<Schema> {
        infer::schema(self, files)
    }

    fn read(&self, lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Batches> {
        let mut splitter = Splitter::new(lines, self);
        let fields = self.shared.policy.columns_to_decode(schema, &wanted);
        let json = Self { shared: self.shared.reading(schema), ..self.clone() };
        let reading = Arc::new((json, fields, wanted, splitter.file().to_owned()));
        let mut next_batch = move || -> Result<Option<Unparsed>> {
            let (mut records, reading) = (splitter.next_records()?, Arc::clone(&reading));
            if records.len() == 0 {
                return Ok(None);
            }
            Ok(Some(Box::new(move || {
                let (json, fields, wanted, file) = &*reading;
                let columns = decode::columns(json, fields, &mut records)?;
                records.settle(file, &json.shared.policy, wanted, columns)
            })))
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    }

    fn header(&self, _: &Schema) -> String {
        String::new()
    }

    fn write(&self, batch: &RecordBatch) -> Result<String> {
        let leaves = Leaves::new(self.shared.times.for_writing()?).with_base64();
        let lines = self.style.lines(&Texts::of_rows(batch, &leaves)?);
        if !self.writes_ascii {
            return Ok(lines);
        }
        let mut ascii = String::with_capacity(lines.len());
        for unit in lines.encode_utf16() {
            match u8::try_from(unit).ok().filter(u8::is_ascii) {
                Some(byte) => ascii.push(byte.into()),
                None => ascii += &format!("\\u{unit:04X}"),
            }
        }
        Ok(ascii)
    }
}
