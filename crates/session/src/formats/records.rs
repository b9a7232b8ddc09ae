//! One record at a time, for functions such as `from_csv` and `schema_of_json`.

use arrow::datatypes::{DataType, Fields};
use bayou_spark::functions::{Conversion, Formats};
use bayou_spark::types::Zone;

use super::{Csv, Json, LENIENT, Options, Times};
use crate::Result;

#[derive(Debug)]
pub(crate) struct SingleRecords;

type Given<'a> = &'a [(String, String)];

/// Unlike a file, a value that does not fit is NULL unless the user says otherwise, as in Spark.
fn take<F>(
    name: &'static str,
    format: fn(Zone, &mut Options) -> Result<F>,
    given: Given,
    zone: Zone,
) -> Result<F> {
    let lenient = [LENIENT, Times::OF_FUNCTION].map(|name| (name.to_owned(), "true".to_owned()));
    let mut options = Options::new(name, &[&lenient, given].concat());
    let format = format(zone, &mut options)?;
    options.refuse_the_rest().map(|()| format)
}

impl Formats for SingleRecords {
    fn csv_reader(&self, fields: Fields, given: Given, zone: Zone) -> Result<Conversion> {
        let csv = take("csv", Csv::take, given, zone)?;
        csv.check_readable(&fields)?;
        Ok(Box::new(move |texts| csv.structs(texts, &fields)))
    }

    fn csv_writer(&self, given: Given, zone: Zone) -> Result<Conversion> {
        let csv = take("csv", Csv::take, given, zone)?;
        Ok(Box::new(move |structs| csv.texts(structs)))
    }

    fn csv_type(&self, record: &str, given: Given, zone: Zone) -> Result<DataType> {
        take("csv", Csv::take, given, zone)?.record_type(record)
    }

    fn json_type(&self, value: &str, given: Given, zone: Zone) -> Result<DataType> {
        take("json", Json::take, given, zone)?.value_type(value)
    }
}
