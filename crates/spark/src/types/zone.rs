//! Time zones, and Java's choices where a wall-clock time is skipped or repeated.

use std::fmt;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

use super::calendar::{self, DAY, SECOND};
use crate::{Error, Result};

/// The zone database lists transitions up to this year.
const LAST_LISTED_YEAR: i32 = 2099;

/// The abbreviations that Java reads as regions.
const SHORT_IDS: &[(&str, Tz)] = &[
    ("ACT", Tz::Australia__Darwin),
    ("AET", Tz::Australia__Sydney),
    ("AGT", Tz::America__Argentina__Buenos_Aires),
    ("ART", Tz::Africa__Cairo),
    ("AST", Tz::America__Anchorage),
    ("BET", Tz::America__Sao_Paulo),
    ("BST", Tz::Asia__Dhaka),
    ("CAT", Tz::Africa__Harare),
    ("CNT", Tz::America__St_Johns),
    ("CST", Tz::America__Chicago),
    ("CTT", Tz::Asia__Shanghai),
    ("EAT", Tz::Africa__Addis_Ababa),
    ("ECT", Tz::Europe__Paris),
    ("IET", Tz::America__Indiana__Indianapolis),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("MIT", Tz::Pacific__Apia),
    ("NET", Tz::Asia__Yerevan),
    ("NST", Tz::Pacific__Auckland),
    ("PLT", Tz::Asia__Karachi),
    ("PNT", Tz::America__Phoenix),
    ("PRT", Tz::America__Puerto_Rico),
    ("PST", Tz::America__Los_Angeles),
    ("SST", Tz::Pacific__Guadalcanal),
    ("VST", Tz::Asia__Ho_Chi_Minh),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Zone(Rules);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rules {
    Utc,
    /// Minutes east of Greenwich.
    Offset(i32),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self(Rules::Utc);

    /// Reads a region (`Europe/Paris`, `PST`) or an offset (`Z`, `+1`, `-08:00`, `GMT+0530`).
    pub fn parse(id: &str) -> Result<Self> {
        Self::find(id).ok_or_else(|| {
            let help = "Use a region such as 'Europe/Paris' or an offset such as '+01:00'.";
            Error::new("INVALID_TIMEZONE", format!("'{id}' is not a time zone. {help}"))
        })
    }

    pub(crate) fn find(id: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|p| id.strip_prefix(p)).unwrap_or(id);
        let rules = match offset.split_at_checked(1) {
            _ if matches!(id, "Z" | "UTC" | "UT") => Rules::Utc,
            Some(("+", digits)) => Rules::Offset(offset_minutes(digits)?),
            Some(("-", digits)) => Rules::Offset(-offset_minutes(digits)?),
            _ => match SHORT_IDS.iter().find(|(short, _)| *short == id) {
                Some((_, region)) => Rules::Region(*region),
                None => Rules::Region(id.parse().ok()?),
            },
        };
        Some(Self(rules))
    }

    #[expect(clippy::expect_used, reason = "Arrow has no constructor but its parser")]
    pub fn arrow(self) -> arrow::array::timezone::Tz {
        self.to_string().parse().expect("a zone prints as a region or as +hh:mm")
    }

    /// Seconds east of Greenwich at an instant.
    #[inline]
    pub(crate) fn offset(self, instant: i64) -> Result<i64> {
        Ok(match self.0 {
            Rules::Utc => 0,
            Rules::Offset(minutes) => i64::from(minutes) * 60,
            Rules::Region(region) => {
                let offset = region.offset_from_utc_datetime(&listed(instant)?);
                offset.fix().local_minus_utc().into()
            }
        })
    }

    /// The name in use at an instant, such as `PDT`.
    pub(crate) fn abbreviation(self, instant: i64) -> Result<String> {
        Ok(match self.0 {
            Rules::Region(region) => region.offset_from_utc_datetime(&listed(instant)?).to_string(),
            _ => self.to_string(),
        })
    }

    /// The wall-clock time at an instant, both in microseconds.
    #[inline]
    pub fn local(self, instant: i64) -> Result<i64> {
        instant.checked_add(self.offset(instant)? * SECOND).ok_or_else(calendar::overflow)
    }

    /// The instant of a wall-clock time. A repeated time is its first occurrence, and a skipped
    /// one moves forward by the length of the gap.
    #[inline]
    pub fn instant(self, local: i64) -> Result<i64> {
        self.instant_near(local, local.saturating_sub(DAY))
    }

    /// No instant before the first has this wall-clock time or a later one, and none after the
    /// second has it or an earlier one. They differ only near a change of the clocks.
    pub(crate) fn instants_around(self, local: i64) -> Option<[i64; 2]> {
        let instant = |quarter_days: i64| {
            let offset = self.offset(local.checked_add(quarter_days * DAY / 4)?).ok()?;
            local.checked_sub(offset * SECOND)
        };
        let instants = (-8..=8).map(instant).collect::<Option<Vec<_>>>()?;
        Some([*instants.iter().min()?, *instants.iter().max()?])
    }

    /// As [`Self::instant`], but a repeated time keeps the offset that held at `reference`.
    #[inline]
    pub(crate) fn instant_near(self, local: i64, reference: i64) -> Result<i64> {
        if self == Self::UTC {
            return Ok(local);
        }
        let assuming = |moment: i64| {
            local.checked_sub(self.offset(moment)? * SECOND).ok_or_else(calendar::overflow)
        };
        let (before, after) = (local.saturating_sub(DAY), local.saturating_add(DAY));
        for moment in [reference, before, after] {
            let instant = assuming(moment)?;
            if self.local(instant)? == local {
                return Ok(instant);
            }
        }
        assuming(before)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Rules::Utc => f.write_str("UTC"),
            Rules::Region(region) => f.write_str(region.name()),
            Rules::Offset(minutes) => {
                let sign = if minutes < 0 { '-' } else { '+' };
                write!(f, "{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
            }
        }
    }
}

/// Reads `h`, `hh`, `hhmm`, `h:m` or `hh:mm`, up to 18 hours.
fn offset_minutes(text: &str) -> Option<i32> {
    let text = text.strip_suffix(":00").filter(|rest| rest.contains(':')).unwrap_or(text);
    let (hours, minutes) = match text.split_once(':') {
        Some(parts) => parts,
        None if text.len() == 4 => text.split_at_checked(2)?,
        None => (text, "0"),
    };
    let number = |digits: &str| {
        let valid = digits.len() <= 2 && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<i32>().ok().filter(|number| valid && *number < 60)
    };
    Some(number(hours)? * 60 + number(minutes)?).filter(|total| *total <= 18 * 60)
}

/// The same moment of a listed year with the same calendar, whose daylight saving is the same.
fn listed(instant: i64) -> Result<NaiveDateTime> {
    let time = calendar::clock(instant)?;
    if time.year() <= LAST_LISTED_YEAR {
        return Ok(time);
    }
    let shape = |year| NaiveDate::from_yo_opt(year, 1).map(|day| (day.weekday(), day.leap_year()));
    let twin = (0..=LAST_LISTED_YEAR).rev().find(|year| shape(*year) == shape(time.year()));
    twin.and_then(|year| time.with_year(year)).ok_or_else(calendar::overflow)
}
