//! The options of `from_json` and `to_json`. One that is not here is refused.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use crate::functions::call::Call;
use crate::functions::formats::options_at;
use crate::types::{Pattern, Zone};
use crate::{Error, Result};

/// What a text may have that JSON forbids.
#[derive(Clone, Copy, Debug)]
pub struct Leniency {
    pub bare_names: bool,
    pub comments: bool,
    pub single_quotes: bool,
    pub named_numbers: bool,
    pub control_characters: bool,
    pub leading_zeros: bool,
    pub any_escape: bool,
}

impl Default for Leniency {
    fn default() -> Self {
        Self {
            bare_names: false,
            comments: false,
            single_quotes: true,
            named_numbers: true,
            control_characters: true,
            leading_zeros: false,
            any_escape: false,
        }
    }
}

impl Leniency {
    /// Each of Spark's options, with its switch.
    pub fn options(&mut self) -> [(&'static str, &mut bool); 7] {
        [
            ("allowUnquotedFieldNames", &mut self.bare_names),
            ("allowComments", &mut self.comments),
            ("allowSingleQuotes", &mut self.single_quotes),
            ("allowNonNumericNumbers", &mut self.named_numbers),
            ("allowUnquotedControlChars", &mut self.control_characters),
            ("allowNumericLeadingZeros", &mut self.leading_zeros),
            ("allowBackslashEscapingAnyCharacter", &mut self.any_escape),
        ]
    }

    /// Whether the option was one of these.
    pub(crate) fn takes(&mut self, name: &str, value: &str) -> Result<bool> {
        match self.options().into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, switch)) => *switch = flag(name, value)?,
            // A value is one record, however many lines it has.
            None => return Ok(name.eq_ignore_ascii_case("multiLine")),
        }
        Ok(true)
    }
}

pub struct JsonOptions {
    pub leniency: Leniency,
    pub fails_fast: bool,
    pub corrupt_field: String,
    pub writes_nulls: bool,
    pub zone: Zone,
    /// For dates, timestamps, and timestamps without a zone.
    patterns: [Option<Pattern>; 3],
}

impl JsonOptions {
    pub fn at(call: &Call, index: usize) -> Result<Self> {
        let mut options = Self {
            leniency: Leniency::default(),
            fails_fast: false,
            corrupt_field: "_corrupt_record".to_owned(),
            writes_nulls: false,
            zone: call.zone(),
            patterns: [None, None, None],
        };
        for (name, value) in options_at(call, index)? {
            match (name.to_lowercase().as_str(), value.to_uppercase().as_str()) {
                _ if options.leniency.takes(&name, &value)? => {}
                ("mode", mode @ ("PERMISSIVE" | "FAILFAST")) => {
                    options.fails_fast = mode == "FAILFAST"
                }
                ("columnnameofcorruptrecord", _) => options.corrupt_field = value,
                ("ignorenullfields", _) => options.writes_nulls = !flag(&name, &value)?,
                ("timezone", _) => options.zone = Zone::parse(&value)?,
                ("dateformat", _) => options.patterns[0] = Some(Pattern::new(&value)?),
                ("timestampformat", _) => options.patterns[1] = Some(Pattern::new(&value)?),
                ("timestampntzformat", _) => options.patterns[2] = Some(Pattern::new(&value)?),
                _ => {
                    let option = format!("The option {name} = '{value}' of `{}`", call.name);
                    return Err(Error::lacking(option));
                }
            }
        }
        Ok(options)
    }

    /// With Spark's patterns for writing, where the user gave none.
    pub fn for_writing(mut self) -> Result<Self> {
        let usual = ["yyyy-MM-dd", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "yyyy-MM-dd'T'HH:mm:ss.SSS"];
        for (own, usual) in self.patterns.iter_mut().zip(usual) {
            own.get_or_insert(Pattern::new(usual)?);
        }
        Ok(self)
    }

    /// A type's pattern, and the zone that goes with it.
    pub fn pattern(&self, kind: &DataType) -> Option<(&Pattern, Zone)> {
        match (kind, &self.patterns) {
            (Date32, [Some(pattern), ..]) => Some((pattern, Zone::UTC)),
            (Timestamp(_, Some(_)), [_, Some(pattern), _]) => Some((pattern, self.zone)),
            (Timestamp(_, None), [.., Some(pattern)]) => Some((pattern, Zone::UTC)),
            _ => None,
        }
    }
}

fn flag(name: &str, value: &str) -> Result<bool> {
    value.to_lowercase().parse().map_err(|_| {
        let message = format!("The option {name} takes true or false, not '{value}'.");
        Error::new("INVALID_OPTIONS.INVALID_VALUE", message)
    })
}
