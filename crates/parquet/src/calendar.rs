//! Spark 2, and later Sparks in their legacy mode, count days before 1582-10-15 in the Julian
//! calendar. Reading keeps the year, month and day, and counts again in the Gregorian one.

use arrow::array::timezone::Tz;
use arrow::array::{ArrayData, Date32Array, TimestampMicrosecondArray, make_array};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use arrow::error::ArrowError;
use bayou_types::schema::timestamp;
use chrono::{DateTime, NaiveDate, Offset, TimeZone};
use parquet::file::metadata::FileMetaData;

use crate::adapt;

const MICROS_PER_DAY: i64 = 86_400_000_000;
/// 1582-10-15, in days since the epoch.
const GREGORIAN_START: i64 = -141_427;
/// 1900-01-01T00:00Z. From here on, old and new Sparks agree on every zone's offset.
const ZONES_AGREE: i64 = -2_208_988_800_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    legacy: bool,
    legacy_int96: bool,
    /// The writer's offset from UTC in microseconds, if its zone has only ever had one.
    offset: Option<i64>,
}

impl Calendar {
    /// A footer that does not name the writer's zone is taken to mean `time_zone`.
    pub fn of(footer: &FileMetaData, time_zone: Tz) -> Self {
        let value = |key: &str| {
            let found = footer
                .key_value_metadata()?
                .iter()
                .find(|entry| entry.key.strip_prefix("org.apache.spark.") == Some(key))?;
            Some(found.value.as_deref().unwrap_or_default())
        };
        // Before 2.4.1, Spark stored its schema and not its version.
        let version = value("version").or(value("sql.parquet.row.metadata").map(|_| "2"));
        let by_spark = footer.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"));
        let before = |release| version.is_some_and(|version| by_spark && version < release);
        let zone = value("timeZone").map_or(Some(time_zone), |name| name.parse().ok());
        Self {
            legacy: before("3.0.0") || value("legacyDateTime").is_some(),
            legacy_int96: before("3.1.0") || value("legacyINT96").is_some(),
            offset: zone.and_then(fixed_offset),
        }
    }

    /// Whether a leaf of this type may hold values in the old calendar.
    pub fn affects(&self, data_type: &DataType, int96: bool) -> bool {
        match data_type {
            DataType::Timestamp(..) if int96 => self.legacy_int96,
            DataType::Date32 | DataType::Timestamp(_, Some(_)) => self.legacy,
            _ => false,
        }
    }

    /// Rebases the leaves of `data` for which `affected`, in Parquet's order, is true.
    pub fn rebase(
        &self,
        data: ArrayData,
        affected: &mut dyn Iterator<Item = bool>,
    ) -> Result<ArrayData, ArrowError> {
        if data.data_type().is_nested() {
            let children =
                data.child_data().iter().map(|child| self.rebase(child.clone(), affected));
            let children = children.collect::<Result<_, _>>()?;
            return data.into_builder().child_data(children).build();
        }
        match data.data_type() {
            _ if affected.next() != Some(true) => Ok(data),
            DataType::Date32 => {
                let days = |day| i32::try_from(rebase_day(i64::from(day))?).map_err(|_| too_old());
                Ok(Date32Array::from(data).try_unary::<_, Date32Type, _>(days)?.into())
            }
            data_type => {
                let micros = TimestampMicrosecondArray::from(
                    adapt(&make_array(data.clone()), &timestamp())?.to_data(),
                );
                let micros = micros.try_unary::<_, TimestampMicrosecondType, _>(|micros| {
                    self.rebase_micros(micros)
                })?;
                Ok(arrow::compute::cast(&micros.with_timezone("UTC"), data_type)?.to_data())
            }
        }
    }

    fn rebase_micros(&self, micros: i64) -> Result<i64, ArrowError> {
        if micros >= ZONES_AGREE {
            return Ok(micros);
        }
        let offset = self.offset.ok_or_else(|| {
            ArrowError::ComputeError(
                "it holds timestamps from before 1900 in Spark's legacy calendar, written in a time \
                 zone other than UTC, which cannot be rebased here. Rewrite it with Spark and \
                 spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED"
                    .into(),
            )
        })?;
        let day = micros.saturating_add(offset).div_euclid(MICROS_PER_DAY);
        micros.checked_add((rebase_day(day)? - day) * MICROS_PER_DAY).ok_or_else(too_old)
    }
}

fn fixed_offset(zone: Tz) -> Option<i64> {
    let at = |seconds| {
        Some(
            zone.offset_from_utc_datetime(&DateTime::from_timestamp(seconds, 0)?.naive_utc()).fix(),
        )
    };
    let (ancient, modern) = (at(-30_000_000_000)?, at(0)?);
    (ancient == modern).then(|| i64::from(modern.local_minus_utc()) * 1_000_000)
}

fn too_old() -> ArrowError {
    ArrowError::ComputeError("it holds a legacy-calendar date that is out of range".into())
}

fn rebase_day(day: i64) -> Result<i64, ArrowError> {
    if day >= GREGORIAN_START {
        return Ok(day);
    }
    // Counted from 1 March of Julian year 0, a leap day is the last day of every fourth year.
    let since_march = day + 719_470;
    let year = (4 * since_march + 3).div_euclid(1461);
    let day_of_year = since_march - (1461 * year).div_euclid(4);
    let month = (5 * day_of_year + 2) / 153;
    let day_of_month = day_of_year - (153 * month + 2) / 5;
    let (year, month) = if month < 10 { (year, month + 3) } else { (year + 1, month - 9) };
    // Adding to the first of the month turns a Julian-only 29 February into 1 March.
    let first =
        i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, month as u32, 1));
    Ok(i64::from(Date32Type::from_naive_date(first.ok_or_else(too_old)?)) + day_of_month)
}
