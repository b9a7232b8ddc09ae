//! The engine, as a session's settings tune it.

use crate::settings::{self, Settings};
use crate::{Session, Warehouse};
use bayou_engine::{Engine, Excluded, Tuning};
use bayou_spark::options::parse_size;

pub(crate) fn engine(warehouse: &Warehouse, settings: &Settings) -> Engine {
    let excluded = settings.get(settings::EXCLUDED_REWRITES).unwrap_or_default();
    let tuning = Tuning {
        cores: settings.number(settings::CORES),
        batch_rows: settings.number(settings::BATCH_ROWS),
        min_scan_bytes: settings.get(settings::MIN_SCAN_BYTES).as_deref().and_then(parse_size),
        excluded: Excluded::parse(&excluded).unwrap_or_default(),
    };
    Engine::new(&warehouse.runtime, &tuning)
}

/// The engine for one statement: by its settings, and for the cluster as it now is.
pub(crate) fn for_statement(session: &Session, settings: &Settings) -> Engine {
    let own = match settings.given().keys().any(|key| key.starts_with(settings::ENGINE)) {
        true => engine(&session.warehouse, settings),
        false => session.engine.clone(),
    };
    session.warehouse.cluster.iter().fold(own, |own, cluster| own.on_cluster(cluster))
}
