//! JSON files, with Spark's options: an object on each line, or with `multiLine` any layout.
//!
//! `from_json` and `to_json` share the options, the decoder and the writer.

mod decode;
mod infer;
mod leniency;
mod records;
mod single;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};

use self::decode::JsonDecoder;
pub(crate) use self::leniency::Leniency;
use self::records::Splitter;
use super::lines::Lines;
use super::{Batches, OptionSet, TextContext, TextFormat, TextKind, TextOptions, Unparsed};
use crate::Result;
use crate::text::{JsonStyle, Leaves, Texts};
use crate::types::TextBuffer;

#[derive(Clone, Debug)]
pub(crate) struct Json {
    shared: TextOptions,
    style: JsonStyle,
    multi_line: bool,
    leniency: Leniency,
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
        let mut leniency =
            Leniency { control_characters: shared.times.is_of_function, ..Leniency::default() };
        for (name, switch) in leniency.options() {
            *switch = options.flag(name)?.unwrap_or(*switch);
        }
        options.flag("useUnsafeRow")?;
        options.choice("pretty", &[("false", ())])?;
        options.choice("locale", &[("en-US", ()), ("en", ())])?;
        Ok(Self {
            leniency,
            style: JsonStyle {
                null_fields,
                is_ascii: options.flag("writeNonAsciiCharacterAsCodePoint")?.unwrap_or(false),
                line_end: shared.line_end.clone(),
            },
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

    fn infer(&self, files: &mut (dyn Iterator<Item = Result<Lines>> + Send)) -> Result<Schema> {
        infer::schema(self, files)
    }

    fn read(&self, lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Batches> {
        let row = DataType::Struct(self.shared.policy.columns_to_decode(schema, &wanted));
        let json = Self { shared: self.shared.reading(schema), ..self.clone() };
        let reading = Arc::new((json, row, wanted, lines.file.clone()));
        let unparsed = move |piece: records::Piece| -> Unparsed {
            let reading = Arc::clone(&reading);
            Box::new(move || {
                let (json, row, wanted, file) = &*reading;
                let mut decoder = JsonDecoder::new(json, row)?;
                let records = piece.visit(json, |row, text| {
                    decoder.fill(row)?;
                    decoder.read(text)
                })?;
                decoder.fill(records.len())?;
                let columns = decoder.finish()?.as_struct().columns().to_vec();
                records.settle(file, &json.shared.policy, wanted, columns)
            })
        };
        Ok(Box::new(Splitter::new(lines, self).map(move |piece| piece.map(&unparsed))))
    }

    fn header(&self, _: &Schema) -> TextBuffer {
        TextBuffer::default()
    }

    fn write(&self, batch: &RecordBatch) -> Result<TextBuffer> {
        let leaves = Leaves::new(self.shared.times.for_writing()?).for_json();
        Ok(self.style.lines(&Texts::of_rows(batch, &leaves)?))
    }
}
