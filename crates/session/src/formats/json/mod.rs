//! JSON files, with Spark's options: an object on each line, or with `multiLine` any layout.
//!
//! Values stay as raw text until a column's type says how to read them, so that no digit of a
//! decimal is lost, and a STRING column can hold any value as it was written.

mod decode;
mod infer;
mod records;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bayou_spark::types::Zone;

use self::records::Splitter;
use super::lines::Lines;
use super::{Batches, FileKind, Options, Shared, TextFormat};
use crate::Result;
use crate::render::{JsonStyle, Leaves, Texts};

#[derive(Clone, Debug)]
pub(super) struct Json {
    shared: Shared,
    style: JsonStyle,
    primitives_as_string: bool,
    prefers_decimal: bool,
    infer_timestamp: bool,
    drop_null_fields: bool,
}

impl Json {
    pub fn take(zone: Zone, options: &mut Options) -> Result<Self> {
        let shared = Shared::take(FileKind::Json, zone, options)?;
        // Scripts often carry this CSV option over. A JSON schema is inferred in any case.
        options.flag("inferSchema")?;
        let null_fields = !options.flag("ignoreNullFields")?.unwrap_or(true);
        Ok(Self {
            style: JsonStyle { null_fields, line_end: shared.line_end.into() },
            primitives_as_string: options.flag("primitivesAsString")?.unwrap_or(false),
            prefers_decimal: options.flag("prefersDecimal")?.unwrap_or(false),
            infer_timestamp: options.flag("inferTimestamp")?.unwrap_or(false),
            drop_null_fields: options.flag("dropFieldIfAllNull")?.unwrap_or(false),
            shared,
        })
    }
}

impl TextFormat for Json {
    fn shared(&self) -> &Shared {
        &self.shared
    }

    fn infer(&self, files: &mut dyn Iterator<Item = Result<Lines>>) -> Result<Schema> {
        infer::schema(self, files)
    }

    fn read(&self, lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Batches> {
        let (json, mut splitter) = (self.clone(), Splitter::new(lines, self.shared.multi_line));
        let fields = self.shared.policy.columns_to_decode(schema, &wanted);
        let mut next_batch = move || {
            let mut records = splitter.next_records()?;
            if records.len() == 0 {
                return Ok(None);
            }
            let columns = decode::columns(&json, &fields, &mut records)?;
            records.settle(splitter.file(), &json.shared.policy, &wanted, columns).map(Some)
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    }

    fn header(&self, _: &Schema) -> String {
        String::new()
    }

    fn write(&self, batch: &RecordBatch) -> Result<String> {
        let leaves = Leaves::new(self.shared.times.for_writing()?).with_base64();
        Ok(self.style.lines(&Texts::of_rows(batch, &leaves)?))
    }
}
