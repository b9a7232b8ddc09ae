//! The optional rewrites, by name. The plan that is made with none of them is the reference that
//! generated queries are held to, and a rewrite is listed here only once it passes that test.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::prelude::SessionConfig;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error;

/// In the order in which they run. Each of DataFusion's rules that is not named here is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewrite {
    MergeUnions,
    SimplifyExpressions,
    NullSafeKeys,
    ExtractJoinKeys,
    EliminateFilters,
    EliminateCrossJoins,
    EliminateLimits,
    PropagateEmptyRelations,
    EliminateOuterJoins,
    PushLimits,
    PushFilters,
    PushSemiJoins,
    CommonSubexpressions,
    PruneColumns,
    SplitDistinctAggregates,
    ReuseAggregates,
    PruneFields,
    ReorderJoins,
    EagerAggregates,
    CountFromStatistics,
    SwapJoinSides,
    BroadcastJoins,
    LimitDistinct,
    PushProjections,
    LimitFilters,
    FilterInScans,
    EliminateSorts,
    ReusePartitioning,
    CombineAggregates,
    TopPerGroup,
    RuntimeFilters,
    RangeJoins,
    /// Stands for all the others.
    All,
}

/// The rewrites that are switched off.
#[derive(Clone, Debug, Default)]
pub struct Excluded(HashSet<Rewrite>);

impl Excluded {
    /// Reads names with commas between them. The error lists those that there are.
    pub fn parse(names: &str) -> Result<Self, Error> {
        let names = names.split(',').map(str::trim).filter(|name| !name.is_empty());
        let rewrites = names.map(|name| Rewrite::deserialize(name.into_deserializer()));
        rewrites.collect::<Result<_, _>>().map(Self)
    }

    pub fn allows(&self, rewrite: Rewrite) -> bool {
        !self.0.contains(&rewrite) && !self.0.contains(&Rewrite::All)
    }

    /// These and the rewrites whose operators cannot be sent. An executor makes most of them itself.
    pub(crate) fn on_cluster(&self) -> Self {
        use Rewrite::{FilterInScans, ReuseAggregates, RuntimeFilters, TopPerGroup};
        let local = [ReuseAggregates, FilterInScans, TopPerGroup, RuntimeFilters];
        Self(self.0.iter().copied().chain(local).collect())
    }

    /// Those of the engine that has this configuration.
    pub(crate) fn of(config: &SessionConfig) -> Arc<Self> {
        config.get_extension().unwrap_or_default()
    }

    /// The rules that are to run, of some that each belong to a rewrite or else are required.
    pub(crate) fn select<R>(&self, rules: Vec<(Option<Rewrite>, R)>) -> Vec<R> {
        let is_on = |(rewrite, _): &(Option<Rewrite>, R)| rewrite.is_none_or(|it| self.allows(it));
        rules.into_iter().filter(is_on).map(|(_, rule)| rule).collect()
    }
}
