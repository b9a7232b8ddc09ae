//! Errors on their way from a task to its driver. Ballista passes on only their debug text.

use ballista_core::error::BallistaError;
use bayou_table::portable::{from_bytes, to_bytes};
use datafusion::error::DataFusionError;
use itertools::Itertools;

use crate::Error;

/// In a job's error, this comes before an [`Error`] in hexadecimal, which no quoting changes.
const MARK: &str = "bayou-failure:";

/// In a job's error, this says that an executor would not run a stage a second time.
///
/// Ballista does that when it loses an executor, but keeps some rows of the first run beside
/// those of the second. And a LIMIT or a random value may give other rows than were already read.
/// So the driver starts the whole job again.
pub const REFUSED_RERUN: &str = "bayou-refused-rerun";

/// What a task fails with. Ballista's own errors stay as they are, since it recovers from some.
pub fn sent(error: DataFusionError) -> DataFusionError {
    match error.find_root() {
        DataFusionError::External(cause) if cause.is::<BallistaError>() => return error,
        root if root.message().contains(MARK) => return error,
        _ => {}
    }
    match to_bytes(&Error::from(error)) {
        Ok(bytes) => DataFusionError::Execution(format!("{MARK}{}", hex::encode(bytes))),
        Err(error) => error.into(),
    }
}

/// The error of a job that the scheduler says has failed with `text`.
pub fn received(text: &str) -> DataFusionError {
    let digits = text.split_once(MARK).and_then(|(_, rest)| {
        rest.split(|digit: char| !digit.is_ascii_hexdigit()).next().map(hex::decode)?.ok()
    });
    match digits.and_then(|bytes| from_bytes::<Error>(&bytes).ok()) {
        Some(error) => error.into(),
        None => {
            of_cluster("CLUSTER.JOB_FAILED", format!("The cluster failed to run a job: {text}"))
        }
    }
}

/// A fault of the cluster's, and not of the statement, which can be run again.
pub fn of_cluster(class: &'static str, message: String) -> DataFusionError {
    Error::storage(class, message).into()
}

/// An error, and those that led to it.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).dedup().join(": ")
}
