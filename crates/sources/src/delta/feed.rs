//! The options that turn a read of a Delta table into a read of its changes.

use bayou_spark::options::OptionSet;
use bayou_spark::types;
use bayou_table::{Bound, CommandContext};
use datafusion::common::ScalarValue;

use crate::{Error, Result};

/// The first and last commit whose changes are asked for, if any are.
pub(crate) fn range(
    options: &mut OptionSet,
    travels: bool,
    cx: CommandContext<'_>,
) -> Result<Option<(Bound, Option<Bound>)>> {
    let wanted = [options.flag("readChangeFeed")?, options.flag("readChangeData")?];
    if !wanted.contains(&Some(true)) {
        return Ok(None);
    }
    if travels {
        let message = "A read gives either one version or the changes in a range of them.";
        return Err(Error::invalid("DELTA_CDC_NOT_ALLOWED_WITH_TIME_TRAVEL", message));
    }
    let start = bound(options, "startingVersion", "startingTimestamp", cx)?.ok_or_else(|| {
        let message = "The changes need a start. Give startingVersion or startingTimestamp.";
        Error::invalid("DELTA_NO_START_FOR_CDC_READ", message)
    })?;
    Ok(Some((start, bound(options, "endingVersion", "endingTimestamp", cx)?)))
}

fn bound(
    options: &mut OptionSet,
    version: &'static str,
    timestamp: &'static str,
    cx: CommandContext<'_>,
) -> Result<Option<Bound>> {
    let number = |text: &str| text.parse().ok().filter(|version| *version >= 0);
    let by_version = options.parsed(version, "a version", number)?.map(Bound::Version);
    let by_time = moment(options, timestamp, cx)?.map(Bound::Timestamp);
    if by_version.is_some() && by_time.is_some() {
        let message = format!("Give either {version} or {timestamp}, not both.");
        return Err(Error::invalid("DELTA_MULTIPLE_CDC_BOUNDARY", message));
    }
    Ok(by_version.or(by_time))
}

/// An option's time, in milliseconds.
pub(crate) fn moment(
    options: &mut OptionSet,
    name: &'static str,
    cx: CommandContext<'_>,
) -> Result<Option<i64>> {
    let millis = |text: &str| match types::typed_literal(&types::timestamp(), text, cx.language) {
        Ok(ScalarValue::TimestampMicrosecond(micros, _)) => Some(micros?.div_euclid(1000)),
        _ => None,
    };
    options.parsed(name, "a timestamp", millis)
}
