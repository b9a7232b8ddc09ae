//! Values to and from the text of files: dates and times by the user's patterns, and everything
//! else as a cast does it.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::values::parse_boolean;
use super::{OptionSet, TextContext, Usage};
use crate::Result;
use crate::types::calendar::DAY;
use crate::types::kernel::Kernel;
use crate::types::value::Value;
use crate::types::{self, Pattern, TextBuffer, Zone, cast_text, cast_value};

/// 1973, in microseconds.
const WHOLE_MINUTES_SINCE: i64 = 1096 * DAY;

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
            DataType::Date32 => Some((self.date.as_ref()?, Zone::UTC, DAY)),
            DataType::Timestamp(_, Some(_)) => Some((self.timestamp.as_ref()?, self.zone, 1)),
            DataType::Timestamp(_, None) => Some((self.timestamp_ntz.as_ref()?, Zone::UTC, 1)),
            _ => None,
        }
    }

    /// The values as text, if their type has a pattern.
    pub fn format(&self, values: &ArrayRef) -> Result<Option<ArrayRef>> {
        let Some((pattern, zone, unit)) = self.pattern(values.data_type()) else { return Ok(None) };
        let precise = match values.data_type() {
            DataType::Timestamp(_, own_zone) => {
                self.precise[usize::from(own_zone.is_none())].clone()
            }
            _ => None,
        };
        let pattern = pattern.clone();
        let write =
            move |out: &mut TextBuffer, count: i64| match (&precise, count.saturating_mul(unit)) {
                // Until then, some zones were not a whole number of minutes from UTC.
                (Some(precise), micros)
                    if micros < WHOLE_MINUTES_SINCE
                        && pattern.parse(&pattern.format(micros, zone)?, zone)
                            != Some(micros - micros.rem_euclid(1000)) =>
                {
                    precise.write(out, micros, Zone::UTC)
                }
                (Some(precise), micros) if micros % 1000 != 0 => precise.write(out, micros, zone),
                (_, micros) => pattern.write(out, micros, zone),
            };
        Kernel::of("", DataType::Utf8, write).on(values).map(Some)
    }

    pub(super) fn reader(&self, data_type: &DataType) -> ValueReader {
        ValueReader {
            data_type: data_type.clone(),
            pattern: self.pattern(data_type).map(|(pattern, ..)| pattern.clone()),
            zone: self.zone,
            falls_back: self.falls_back,
            is_of_function: self.is_of_function,
            takes_any_date: false,
        }
    }

    /// Whether every text is a date and no more. A cast would overlook a time after it.
    pub(super) fn are_dates<'a>(&self, mut texts: impl Iterator<Item = &'a str>) -> bool {
        let is_bare =
            |text: &str| self.date.is_some() || text.trim_ascii().len() == "yyyy-MM-dd".len();
        let reader = self.reader(&DataType::Date32);
        texts.all(|text| is_bare(text) && reader.read(text).is_some())
    }

    pub(super) fn timestamp_or_string<'a>(
        &self,
        mut texts: impl Iterator<Item = &'a str>,
    ) -> DataType {
        let reader = self.reader(&types::timestamp());
        if texts.all(|text| reader.read(text).is_some()) {
            reader.data_type
        } else {
            DataType::Utf8
        }
    }
}

/// Reads texts as values of one type.
pub(super) struct ValueReader {
    pub data_type: DataType,
    pattern: Option<Pattern>,
    zone: Zone,
    falls_back: bool,
    is_of_function: bool,
    /// Whether a lone year or time is a date, as it is to a cast.
    takes_any_date: bool,
}

impl ValueReader {
    pub fn taking_any_date(self, takes_any_date: bool) -> Self {
        Self { takes_any_date, ..self }
    }

    #[inline]
    pub fn read<'a>(&self, text: &'a str) -> Option<Value<'a>> {
        let cast = |text| cast_text(text, &self.data_type, self.zone);
        match &self.data_type {
            DataType::Utf8 => Some(text.into()),
            DataType::Null => Some(Value::Null),
            DataType::Boolean => parse_boolean(text).map(Value::Bool),
            DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => {
                cast(text).or_else(|| cast(whole_part(text).filter(|_| !self.is_of_function)?))
            }
            DataType::Date32 | DataType::Timestamp(..) => self.time(text).map(Value::Int),
            DataType::Interval(_) | DataType::Duration(_) => {
                let text = text.into();
                cast_value(&text, &DataType::Utf8, &self.data_type, self.zone)
                    .ok()
                    .map(Value::into_owned)
            }
            _ => cast(text),
        }
    }

    fn time(&self, text: &str) -> Option<i64> {
        let cast = || {
            (self.takes_any_date || has_whole_date(text)).then_some(())?;
            cast_text(text, &self.data_type, self.zone).map(|time| time.int())
        };
        let Some(pattern) = &self.pattern else { return cast() };
        let local = || Some(pattern.parse_local(text.trim_ascii())?.0);
        let parsed = match self.data_type {
            DataType::Date32 => local().map(|local| local.div_euclid(DAY)),
            DataType::Timestamp(_, None) => local(),
            _ => pattern.parse(text.trim_ascii(), self.zone),
        };
        parsed.or_else(|| self.falls_back.then(cast)?)
    }
}

/// pandas writes `1001.0` in a column with gaps. Three zeros may be a group of thousands.
fn whole_part(text: &str) -> Option<&str> {
    let (whole, zeros) = text.trim_ascii_end().split_once('.')?;
    (zeros.len() != 3 && zeros.bytes().all(|it| it == b'0')).then_some(whole)
}

/// A cast also takes a lone year or time, and would read a spreadsheet's day 45000 as that year.
pub(super) fn has_whole_date(text: &str) -> bool {
    let date = text.trim_ascii().bytes().skip_while(|byte| *byte == b'-');
    date.take_while(|byte| !matches!(byte, b' ' | b'T')).filter(|byte| *byte == b'-').count() == 2
}
