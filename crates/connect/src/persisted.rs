//! The DataFrames that were marked with `cache` or `persist`.
//!
//! The mark matters only where a second run could give other rows, as with `uuid()`. Any other
//! DataFrame is run again for each action, which gives the same rows and takes no memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bayou_session::Session;
use bayou_session::plan::{Cache, Node, Query, Step};

use crate::client::lock;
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
    cache: Cache,
}

impl Persisted {
    pub fn add(&self, relation: &Relation, level: Option<StorageLevel>) {
        if self.find(relation).is_none() {
            let (level, cache) = (level.unwrap_or(DEFAULT_LEVEL), Session::new_cache());
            lock(&self.0).insert(id(relation), Mark { relation: relation.clone(), level, cache });
        }
    }

    pub fn remove(&self, relation: &Relation) {
        lock(&self.0).remove(&id(relation));
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    pub fn level(&self, relation: &Relation) -> StorageLevel {
        let none = StorageLevel { replication: 1, ..StorageLevel::default() };
        self.find(relation).map_or(none, |(level, _)| level)
    }

    /// `node`, which `relation` was translated to, behind its cache if it has one.
    pub fn through_cache(&self, relation: &Relation, node: Node) -> Node {
        let Some((_, cache)) = self.find(relation) else { return node };
        Node::Step { input: Arc::new(Query::from(node)), step: Box::new(Step::Cache(cache)) }
    }

    fn find(&self, relation: &Relation) -> Option<(StorageLevel, Cache)> {
        let marks = lock(&self.0);
        let mark = marks.get(&id(relation)).filter(|mark| mark.relation == *relation)?;
        Some((mark.level, mark.cache.clone()))
    }
}

fn id(relation: &Relation) -> Option<i64> {
    relation.common.as_ref()?.plan_id
}
