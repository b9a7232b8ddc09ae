//! The DataFrames that were marked with `cache` or `persist`.

use std::collections::HashMap;
use std::sync::Arc;

use bayou_spark::plan::{Node, Query, Step};
use bayou_spark::{Analyzed, Cache};
use parking_lot::Mutex;

use crate::client::Client;
use crate::proto::relation::RelType;
use crate::proto::{Relation, StorageLevel};

const DEFAULT_LEVEL: StorageLevel = StorageLevel {
    use_disk: true,
    use_memory: true,
    use_off_heap: false,
    deserialized: true,
    replication: 1,
};

/// By plan id.
#[derive(Default)]
pub struct Persisted(Mutex<HashMap<Option<i64>, Mark>>);

struct Mark {
    /// Processes that share a session count their plan ids apart, so an id alone is not enough.
    relation: Relation,
    level: StorageLevel,
    /// An analyzed DataFrame has its own, which is freed with it.
    cache: Option<Cache>,
}

impl Client {
    pub fn persist(&self, relation: &Relation, level: Option<StorageLevel>) {
        if self.cache(relation).is_some() {
            return;
        }
        let (frame, cache) = (self.analyzed(relation), self.session.new_cache());
        frame.iter().for_each(|frame| frame.set_cache(cache.clone()));
        let cache = frame.is_none().then_some(cache);
        let mark =
            Mark { relation: relation.clone(), level: level.unwrap_or(DEFAULT_LEVEL), cache };
        self.persisted.0.lock().insert(id(relation), mark);
    }

    pub fn unpersist(&self, relation: &Relation) {
        self.cache(relation).iter().for_each(Cache::release);
        self.persisted.0.lock().remove(&id(relation));
    }

    pub fn storage_level(&self, relation: &Relation) -> StorageLevel {
        match self.cache(relation) {
            Some(_) => self.persisted.find(relation).map_or(DEFAULT_LEVEL, |(level, _)| level),
            None => StorageLevel { replication: 1, ..StorageLevel::default() },
        }
    }

    fn cache(&self, relation: &Relation) -> Option<Cache> {
        match self.analyzed(relation) {
            Some(frame) => frame.cache(),
            None => self.persisted.find(relation)?.1,
        }
    }

    fn analyzed(&self, relation: &Relation) -> Option<Arc<Analyzed>> {
        let Some(RelType::CachedRemoteRelation(kept)) = &relation.rel_type else { return None };
        self.frames.get(&kept.relation_id).ok()?.query.underlying()
    }
}

impl Persisted {
    /// `query`, which `relation` was translated to, behind its cache if it has one.
    pub fn through_cache(&self, relation: &Relation, query: Query) -> Query {
        let Some((_, Some(cache))) = self.find(relation) else { return query };
        let (id, input) = (query.id, Arc::new(Query { id: None, ..query }));
        Query { id, ..Node::Step { input, step: Box::new(Step::Cache(cache)) }.into() }
    }

    fn find(&self, relation: &Relation) -> Option<(StorageLevel, Option<Cache>)> {
        let marks = self.0.lock();
        let mark = marks.get(&id(relation)).filter(|mark| mark.relation == *relation)?;
        Some((mark.level, mark.cache.clone().filter(Cache::is_live)))
    }
}

fn id(relation: &Relation) -> Option<i64> {
    relation.common.as_ref()?.plan_id
}
