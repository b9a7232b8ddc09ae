//! SET and RESET.

use arrow::array::RecordBatch;
use bayou_storage::redacted;

use crate::Result;
use crate::rows::{nothing, text_rows};
use crate::scope::Scope;
use crate::settings::{MACHINE_ZONE, TIME_ZONE};

const COLUMNS: [&str; 2] = ["key", "value"];

pub fn set(scope: &Scope, key: &str, value: &str) -> Result<RecordBatch> {
    scope.session.set(key.strip_prefix("hivevar:").unwrap_or(key), value)?;
    text_rows(COLUMNS, [[key.to_owned(), redacted(key, value).to_owned()]])
}

pub fn set_time_zone(scope: &Scope, zone: Option<&String>) -> Result<RecordBatch> {
    set(scope, TIME_ZONE, zone.unwrap_or(&MACHINE_ZONE))
}

pub fn show(scope: &Scope, key: Option<&String>) -> Result<RecordBatch> {
    let settings = &scope.state.settings;
    let keys = key.map_or_else(|| settings.given().keys().collect(), |key| vec![key]);
    let row = |key: &String| {
        let value = settings.get(key).map(|value| redacted(key, &value).to_owned());
        [key.clone(), value.unwrap_or("<undefined>".into())]
    };
    text_rows(COLUMNS, keys.into_iter().map(row))
}

pub fn reset(scope: &Scope, key: Option<&str>) -> RecordBatch {
    scope.session.update(|state| state.settings.reset(key));
    nothing()
}
