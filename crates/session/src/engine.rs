//! Sets up the query engine, with the rules of both the language and the tables.

use std::borrow::Cow;
use std::sync::Arc;

use bayou_spark::{Excluded, Rewrite, engine_state};

use bayou_table::{AddSieves, BoundMemory, MIN_SCAN_SHARE_BYTES, on_cluster};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;

use crate::settings::{self, Settings, parse_size};
use crate::{Session, Warehouse, memory};

pub(crate) fn engine(warehouse: &Warehouse, settings: &Settings) -> SessionState {
    let cores = settings.number(settings::CORES);
    let config =
        cores.into_iter().fold(SessionConfig::new(), SessionConfig::with_target_partitions);
    let config = memory::within(config, warehouse.runtime.memory_pool.memory_limit());
    let batch_rows = settings.number(settings::BATCH_ROWS);
    let scan_bytes = settings.get(settings::MIN_SCAN_BYTES).as_deref().and_then(parse_size);
    let config = batch_rows.into_iter().fold(config, SessionConfig::with_batch_size);
    let config =
        config.with_repartition_file_min_size(scan_bytes.unwrap_or(MIN_SCAN_SHARE_BYTES) as usize);
    let excluded = Excluded::parse(&settings.get(settings::EXCLUDED_REWRITES).unwrap_or_default());
    let excluded = excluded.unwrap_or_default();
    let mut engine = engine_state(config, Arc::clone(&warehouse.runtime), &excluded);
    let rules = &mut engine.physical_optimizers().get_or_insert_default().rules;
    if excluded.allows(Rewrite::ReduceBySemiJoins) {
        rules.insert(0, Arc::new(AddSieves));
    }
    rules.push(Arc::new(BoundMemory));
    engine.build()
}

/// The engine for one statement: by its settings, and for the cluster as it now is.
pub(crate) fn planner<'a>(session: &'a Session, settings: &Settings) -> Cow<'a, SessionState> {
    let own = match settings.given().keys().any(|key| key.starts_with(settings::ENGINE)) {
        true => Cow::Owned(engine(&session.warehouse, settings)),
        false => Cow::Borrowed(&session.engine),
    };
    match &session.warehouse.cluster {
        Some(cluster) => Cow::Owned(on_cluster(&own, cluster)),
        None => own,
    }
}
