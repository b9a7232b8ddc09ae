//! Values to and from the text of files: dates and times by the user's patterns, and everything
//! else as a cast does it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Date32Array, Int64Array, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null};
use arrow::datatypes::{DataType, Int64Type};

use super::values::parse_boolean;
use super::{OptionSet, TextContext, Usage};
use crate::Result;
use crate::types::{self, CastMode, Pattern, TIMESTAMP_NTZ, Zone, cast_array};

const MICROS_PER_DAY: i64 = 86_400_000_000;
/// 1973, in microseconds.
const WHOLE_MINUTES_SINCE: i64 = 1096 * MICROS_PER_DAY;

#[derive(Clone, Debug)]
pub struct Times {
    pub zone: Zone,
    date: Option<Pattern>,
    timestamp: Option<Pattern>,
    timestamp_ntz: Option<Pattern>,
    /// For the values of each kind of timestamp that its pattern would cut short.
    precise: [Option<Pattern>; 2],
    /// Whether a text that does not fit its pattern is read as a cast reads it.
    falls_back: bool,
    /// Whether the texts are values of a function such as `to_csv`, which gives Spark's own answers.
    pub is_of_function: bool,
}

impl Times {
    pub fn in_zone(zone: Zone) -> Self {
        Self {
            zone,
            date: None,
            timestamp: None,
            timestamp_ntz: None,
            precise: [None, None],
            falls_back: false,
            is_of_function: false,
        }
    }

    pub(super) fn take(context: TextContext, options: &mut OptionSet) -> Result<Self> {
        let zone = options.text("timeZone").map_or(Ok(context.zone), |id| Zone::parse(&id))?;
        let mut pattern = |name| options.text(name).map(|text| Pattern::new(&text)).transpose();
        Ok(Self {
            zone,
            date: pattern("dateFormat")?,
            timestamp: pattern("timestampFormat")?,
            timestamp_ntz: pattern("timestampNTZFormat")?,
            precise: [None, None],
            falls_back: options.flag("enableDateTimeParsingFallback")?.unwrap_or(false),
            is_of_function: context.usage == Usage::Function,
        })
    }

    /// With Spark's patterns for new files, where the user gave none.
    pub(super) fn for_writing(&self) -> Result<Self> {
        let or = |own: &Option<Pattern>, text| own.clone().map_or_else(|| Pattern::new(text), Ok);
        let precise = |own: &Option<Pattern>, text| {
            (own.is_none() && !self.is_of_function).then(|| Pattern::new(text)).transpose()
        };
        Ok(Self {
            precise: [
                precise(&self.timestamp, "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX")?,
                precise(&self.timestamp_ntz, "yyyy-MM-dd'T'HH:mm:ss.SSSSSS")?,
            ],
            timestamp: Some(or(&self.timestamp, "yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?),
            timestamp_ntz: Some(or(&self.timestamp_ntz, "yyyy-MM-dd'T'HH:mm:ss.SSS")?),
            ..self.clone()
        })
    }

    /// A type's pattern, the zone that goes with it, and the microseconds in the type's unit.
    fn pattern(&self, data_type: &DataType) -> Option<(&Pattern, Zone, i64)> {
        match data_type {
            DataType::Date32 => Some((self.date.as_ref()?, Zone::UTC, MICROS_PER_DAY)),
            DataType::Timestamp(_, Some(_)) => Some((self.timestamp.as_ref()?, self.zone, 1)),
            DataType::Timestamp(_, None) => Some((self.timestamp_ntz.as_ref()?, Zone::UTC, 1)),
            _ => None,
        }
    }

    /// The values as text, if their type has a pattern.
    pub fn format(&self, values: &ArrayRef) -> Result<Option<ArrayRef>> {
        let Some((pattern, zone, unit)) = self.pattern(values.data_type()) else { return Ok(None) };
        let counts = cast(values, &DataType::Int64)?;
        let precise = match values.data_type() {
            DataType::Timestamp(_, own_zone) => {
                self.precise[usize::from(own_zone.is_none())].as_ref()
            }
            _ => None,
        };
        let text = |micros: i64| match precise {
            // Until then, some zones were not a whole number of minutes from UTC.
            Some(precise)
                if micros < WHOLE_MINUTES_SINCE
                    && pattern.parse(&pattern.format(micros, zone)?, zone)
                        != Some(micros - micros.rem_euclid(1000)) =>
            {
                precise.format(micros, Zone::UTC)
            }
            Some(precise) if micros % 1000 != 0 => precise.format(micros, zone),
            _ => pattern.format(micros, zone),
        };
        let counts = counts.as_primitive::<Int64Type>().iter();
        let texts = counts.map(|count| count.map(|it| text(it.saturating_mul(unit))).transpose());
        Ok(Some(Arc::new(texts.collect::<Result<StringArray, _>>()?)))
    }

    /// Reads texts as `data_type`, with a null for each that is not one.
    pub(super) fn parse(&self, texts: &StringArray, data_type: &DataType) -> Result<ArrayRef> {
        if let Some((pattern, _, _)) = self.pattern(data_type) {
            let values = self.parse_by(pattern, texts, data_type)?;
            if !self.falls_back {
                return Ok(values);
            }
            let others = Self::in_zone(self.zone).parse(texts, data_type)?;
            return Ok(zip(&is_not_null(&values)?, &values, &others)?);
        }
        let texts = match data_type {
            DataType::Null => return Ok(arrow::array::new_null_array(data_type, texts.len())),
            DataType::Boolean => {
                let values = texts.iter().map(|text| parse_boolean(text?));
                return Ok(Arc::new(values.collect::<BooleanArray>()));
            }
            DataType::Date32 | DataType::Timestamp(..) => {
                texts.iter().map(|text| text.filter(|text| has_whole_date(text))).collect()
            }
            _ if data_type.is_integer()
                && !self.is_of_function
                && texts.value_data().contains(&b'.') =>
            {
                texts.iter().map(|text| text.map(whole_part)).collect()
            }
            _ => texts.clone(),
        };
        cast_array(&(Arc::new(texts) as ArrayRef), data_type, CastMode::Try, self.zone)
    }

    fn parse_by(&self, pattern: &Pattern, texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
        let local = |text: Option<&str>| Some(pattern.parse_local(text?.trim_ascii())?.0);
        let micros: Int64Array = match to {
            DataType::Date32 => {
                let day = |text| i32::try_from(local(text)?.div_euclid(MICROS_PER_DAY)).ok();
                return Ok(Arc::new(texts.iter().map(day).collect::<Date32Array>()));
            }
            _ if *to == TIMESTAMP_NTZ => texts.iter().map(local).collect(),
            _ => texts.iter().map(|text| pattern.parse(text?.trim_ascii(), self.zone)).collect(),
        };
        Ok(cast(&micros, to)?)
    }

    /// Whether every text is a date and no more. A cast would overlook a time after it.
    pub(super) fn are_dates(&self, texts: &StringArray) -> Result<bool> {
        let is_bare =
            |text: &str| self.date.is_some() || text.trim_ascii().len() == "yyyy-MM-dd".len();
        Ok(texts.iter().flatten().all(is_bare) && self.all_parse(texts, &DataType::Date32)?)
    }

    pub(super) fn timestamp_or_string(&self, texts: &StringArray) -> Result<DataType> {
        let timestamp = types::timestamp();
        Ok(if self.all_parse(texts, &timestamp)? { timestamp } else { DataType::Utf8 })
    }

    fn all_parse(&self, texts: &StringArray, data_type: &DataType) -> Result<bool> {
        Ok(self.parse(texts, data_type)?.null_count() == texts.null_count())
    }
}

/// pandas writes `1001.0` in a column with gaps. Three zeros may be a group of thousands.
fn whole_part(text: &str) -> &str {
    match text.trim_ascii_end().split_once('.') {
        Some((whole, zeros)) if zeros.len() != 3 && zeros.bytes().all(|it| it == b'0') => whole,
        _ => text,
    }
}

/// A cast also takes a lone year or time, and would read a spreadsheet's day 45000 as that year.
pub(super) fn has_whole_date(text: &str) -> bool {
    let date = text.trim_ascii().split([' ', 'T']).next().unwrap_or_default();
    date.trim_start_matches('-').matches('-').count() == 2
}
