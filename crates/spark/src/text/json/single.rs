//! JSON records that are values in a column, and not lines of a file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;

use super::Json;
use super::decode::{JsonDecoder, Verdict};
use crate::text::faults::{Mode, excerpt};
use crate::text::{Leaves, Texts};
use crate::types::kernel::{Argument, Pass};
use crate::types::{self, TextBuffer};
use crate::{Error, Result};

impl Json {
    /// The values of the texts that are the first argument.
    pub fn values(&self, pass: &Pass) -> Result<ArrayRef> {
        let (texts, policy) = (pass.column::<&str>(0)?, &self.shared.policy);
        let is_struct =
            matches!(pass.returns, DataType::Struct(_)) && !types::is_variant(pass.returns);
        let mut decoder = JsonDecoder::new(self, pass.returns)?;
        let (is_bad, _) = pass.slots(|row| -> Result<bool> {
            let text = <&str>::value(&texts, row);
            decoder.sink.pad(row)?;
            if text.trim().is_empty() {
                return Ok(false);
            }
            let mut verdict = decoder.read(text)?;
            if let Verdict::Malformed = verdict
                && let Some(strict) = self.leniency.strict(text)
            {
                verdict = decoder.read(&strict)?;
            }
            match verdict {
                Verdict::Fits => return Ok(false),
                _ if policy.mode == Mode::FailFast => {
                    decoder.sink.truncate(row);
                    let message = format!(
                        "{} does not fit the schema, and the mode is FAILFAST.",
                        excerpt(text)
                    );
                    return Err(Error::new(
                        "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
                        message,
                    ));
                }
                Verdict::Malformed if is_struct => decoder.fill(row + 1)?,
                _ => {}
            }
            Ok(true)
        })?;
        decoder.sink.pad(pass.batch.rows)?;
        let values = decoder.finish()?;
        match pass.batch.columns.first() {
            Some(texts) if is_struct && is_bad.contains(&true) => {
                self.with_corrupt(values.as_struct(), texts, is_bad)
            }
            _ => Ok(values),
        }
    }

    /// A malformed record is a struct of what could be read, and of its own text if a field asks.
    fn with_corrupt(
        &self,
        values: &StructArray,
        texts: &ArrayRef,
        is_bad: Vec<bool>,
    ) -> Result<ArrayRef> {
        let ((fields, mut columns, nulls), is_bad) =
            (values.clone().into_parts(), BooleanArray::from(is_bad));
        for (field, column) in fields.iter().zip(&mut columns) {
            if self.shared.policy.is_corrupt_column(field) {
                *column = zip(&is_bad, texts, column)?;
            }
        }
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, values.len())?))
    }

    /// The text of each struct, array, map or variant.
    pub fn texts(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let rows = Texts::new(values, &Leaves::new(self.shared.times.for_writing()?).for_json())?;
        let writer = self.style.writer(&rows);
        rows.column(|out: &mut TextBuffer, row| writer.write(out, row))
    }

    pub fn mode(&self) -> Mode {
        self.shared.policy.mode
    }
}
