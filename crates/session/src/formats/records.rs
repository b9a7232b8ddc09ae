//! One record at a time, for functions such as `from_csv` and `schema_of_json`.

use arrow::datatypes::{DataType, Fields};
use bayou_spark::functions::{Conversion, Formats};
use bayou_spark::types::Zone;

use super::{Csv, Json, LENIENT, Options, Times};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct SingleRecords;

type Given<'a> = &'a [(String, String)];

fn language(error: Error) -> bayou_spark::Error {
    bayou_spark::Error::new(error.class, error.message)
}

/// Unlike a file, a value that does not fit is NULL unless the user says otherwise, as in Spark.
fn take<F>(
    name: &'static str,
    format: fn(Zone, &mut Options) -> Result<F>,
    given: Given,
    zone: Zone,
) -> bayou_spark::Result<F> {
    let lenient = [LENIENT, Times::OF_FUNCTION].map(|name| (name.to_owned(), "true".to_owned()));
    let mut options = Options::new(name, &[&lenient, given].concat());
    let format = format(zone, &mut options).map_err(language)?;
    options.refuse_the_rest().map(|()| format).map_err(language)
}

impl Formats for SingleRecords {
    fn csv_reader(
        &self,
        fields: Fields,
        given: Given,
        zone: Zone,
    ) -> bayou_spark::Result<Conversion> {
        let csv = take("csv", Csv::take, given, zone)?;
        csv.check_readable(&fields).map_err(language)?;
        Ok(Box::new(move |texts| csv.structs(texts, &fields).map_err(language)))
    }

    fn csv_writer(&self, given: Given, zone: Zone) -> bayou_spark::Result<Conversion> {
        let csv = take("csv", Csv::take, given, zone)?;
        Ok(Box::new(move |structs| csv.texts(structs).map_err(language)))
    }

    fn csv_type(&self, record: &str, given: Given, zone: Zone) -> bayou_spark::Result<DataType> {
        take("csv", Csv::take, given, zone)?.record_type(record).map_err(language)
    }

    fn json_type(&self, value: &str, given: Given, zone: Zone) -> bayou_spark::Result<DataType> {
        take("json", Json::take, given, zone)?.value_type(value).map_err(language)
    }
}
