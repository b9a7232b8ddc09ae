//! The search for the cheapest order of a graph's joins.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::estimate::{Estimate, Values, key_domain};
use super::graph::JoinGraph;
use crate::limits::MAX_SEARCHED_RELATIONS;

/// A bit for each of a graph's relations.
pub type Relations = u64;

/// What a row costs on the build side of a join, where one on the probe side costs 1.
const BUILD_COST: f64 = 3.0;

/// The share of all pairs of rows that a join is charged for, on a key of which nothing is known.
const BLIND_KEY_RISK: f64 = 1e-3;

#[derive(Clone, Default)]
pub struct Tree {
    pub relations: Relations,
    pub sides: Option<Box<[Self; 2]>>,
}

impl Tree {
    pub fn leaf(relation: usize) -> Self {
        Self { relations: 1 << relation, sides: None }
    }

    pub fn join(left: Self, right: Self) -> Self {
        Self { relations: left.relations | right.relations, sides: Some([left, right].into()) }
    }
}

pub struct Costs<'a> {
    graph: &'a JoinGraph,
    /// The columns of every relation.
    pub all: Estimate,
    relation_rows: Vec<f64>,
    /// Each class's keys, one for a relation, from the smallest table up.
    classes: Vec<Vec<(Relations, Values)>>,
    /// The relations that have a key in each class.
    class_members: Vec<Relations>,
    /// For each relation, those that share a class with it.
    neighbours: Vec<Relations>,
    /// Those of them with which it may be joined for that alone.
    links: Vec<Relations>,
    selectivities: Vec<f64>,
}

/// The cheapest join of some relations so far.
#[derive(Clone, Copy)]
struct Best {
    rows: f64,
    cost: f64,
    left: Relations,
}

fn members(relations: Relations) -> impl Iterator<Item = usize> {
    let fewer = std::iter::successors(Some(relations), |rest| Some(rest & rest.wrapping_sub(1)));
    fewer.take_while(|rest| *rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

impl<'a> Costs<'a> {
    pub fn new(graph: &'a JoinGraph, relations: Vec<Estimate>) -> Self {
        let relation_rows = relations.iter().map(|it| it.rows.max(1.0)).collect_vec();
        let mut neighbours = vec![0; relations.len()];
        let (mut classes, mut class_members) = (Vec::<Vec<_>>::new(), Vec::new());
        for class in &graph.classes {
            let joined = class.iter().fold(0, |all, key| all | key.relation);
            class_members.push(joined);
            members(joined).for_each(|relation| neighbours[relation] |= joined);
            let keys = class.iter().unique_by(|key| key.relation).map(|key| {
                (key.relation, relations[key.relation.trailing_zeros() as usize].values(&key.value))
            });
            classes
                .push(keys.sorted_by(|a, b| a.1.table_rows.total_cmp(&b.1.table_rows)).collect());
        }
        let rows = relation_rows.iter().copied().fold(1.0, f64::max);
        let all =
            Estimate { rows, columns: relations.into_iter().flat_map(|it| it.columns).collect() };
        let selectivities = graph.conditions.iter().map(|it| all.selectivity(&it.test)).collect();
        let links = links(&classes, relation_rows.len());
        Self { graph, all, relation_rows, classes, class_members, neighbours, links, selectivities }
    }

    /// The rows of the join of these relations, which are the same in whatever order it runs.
    pub fn rows(&self, joined: Relations) -> f64 {
        let mut edges: BTreeMap<Relations, Vec<_>> = BTreeMap::new();
        for class in &self.classes {
            let keys = class.iter().filter(|(relation, _)| relation & joined != 0);
            // Each meets the smaller one that shares most keys with it, so those count as one key.
            for (count, (own, values)) in keys.clone().enumerate() {
                let distance =
                    |(other, _): &&(Relations, _)| Reverse(self.shared_keys(own | other));
                if let Some((other, its)) = keys.clone().take(count).min_by_key(distance) {
                    edges.entry(own | other).or_default().push([*its, *values]);
                }
            }
        }
        let conditions = self.graph.conditions.iter().zip(&self.selectivities);
        let shares = conditions.filter(|(it, _)| it.needs & !joined == 0).map(|(_, share)| *share);
        let shares = shares.chain(edges.values().map(|keys| key_domain(keys).recip()));
        // The product of many tables' rows would overflow.
        let factors = members(joined).map(|relation| self.relation_rows[relation]).chain(shares);
        factors.map(f64::ln).sum::<f64>().exp().clamp(1.0, 1e100)
    }

    fn shared_keys(&self, pair: Relations) -> usize {
        self.class_members.iter().filter(|members| *members & pair == pair).count()
    }

    fn share_a_key(&self, left: Relations, right: Relations) -> bool {
        members(left).any(|relation| self.neighbours[relation] & right != 0)
    }

    /// Whether their join would be more than a cross join, which a wrong estimate makes ruinous.
    fn are_linked(&self, left: Relations, right: Relations) -> bool {
        members(left).any(|relation| self.links[relation] & right != 0)
            || self.graph.conditions.iter().any(|it| !it.may_fail && it.is_due(left, right))
    }

    /// What one join costs, given the rows of its sides and its own.
    fn step(&self, [left, right]: [Relations; 2], [l, r, rows]: [f64; 3]) -> f64 {
        let compared = if self.share_a_key(left, right) { l.max(r) } else { l * r };
        l.min(r) * BUILD_COST + compared + rows + l * r * self.risk(left, right)
    }

    /// A key without bounds may be a country as well as an id.
    fn risk(&self, left: Relations, right: Relations) -> f64 {
        let shared = self.classes.iter().zip(&self.class_members);
        let shared = shared.filter(|(_, members)| *members & left != 0 && *members & right != 0);
        let is_blind = |class: &[(_, Values)]| {
            class.iter().all(|(_, it)| it.range.is_none() && it.distinct.is_none())
        };
        let risks = shared.map(|(class, _)| if is_blind(class) { BLIND_KEY_RISK } else { 0.0 });
        risks.reduce(|a, b| a * b).unwrap_or(0.0)
    }

    fn cost(&self, tree: &Tree) -> f64 {
        let Some([left, right]) = tree.sides.as_deref() else { return 0.0 };
        let rows = [left, right, tree].map(|it| self.rows(it.relations));
        self.cost(left) + self.cost(right) + self.step([left.relations, right.relations], rows)
    }

    pub fn cheaper_than(&self, written: &Tree) -> Option<Tree> {
        let best = self.searched().or_else(|| self.greedy())?;
        (self.cost(&best) < self.cost(written)).then_some(best)
    }

    /// The best of all trees, by dynamic programming, if there are few relations and all are linked.
    fn searched(&self) -> Option<Tree> {
        let count = Some(self.relation_rows.len()).filter(|it| *it <= MAX_SEARCHED_RELATIONS)?;
        let mut best: Vec<Option<Best>> = vec![None; 1 << count];
        for joined in 1..best.len() as Relations {
            let mut found = (joined.count_ones() == 1).then(|| Best {
                rows: self.rows(joined),
                cost: 0.0,
                left: 0,
            });
            // Each split is met once: the right side never has the first relation.
            let (others, mut right) = (joined & (joined - 1), joined & (joined - 1));
            while right != 0 {
                let left = joined ^ right;
                if let (Some(l), Some(r)) = (best[left as usize], best[right as usize])
                    && self.are_linked(left, right)
                {
                    let rows = found.map_or_else(|| self.rows(joined), |found| found.rows);
                    let cost = l.cost + r.cost + self.step([left, right], [l.rows, r.rows, rows]);
                    if found.is_none_or(|found| cost < found.cost) {
                        found = Some(Best { rows, cost, left });
                    }
                }
                right = (right - 1) & others;
            }
            best[joined as usize] = found;
        }
        tree_of(&best, best.len() as Relations - 1)
    }

    /// Joins the linked pair that gives the fewest rows, again and again.
    fn greedy(&self) -> Option<Tree> {
        let mut trees = (0..self.relation_rows.len()).map(Tree::leaf).collect_vec();
        while trees.len() > 1 {
            let pairs = trees.iter().map(|tree| tree.relations).enumerate().array_combinations();
            let (linked, apart): (Vec<_>, _) =
                pairs.partition(|[(_, left), (_, right)]| self.are_linked(*left, *right));
            let pairs = if linked.is_empty() { apart } else { linked };
            let sized = pairs.into_iter().map(|[l, r]| (self.rows(l.1 | r.1), l.0, r.0));
            let (_, left, right) = sized.min_by(|a, b| a.0.total_cmp(&b.0))?;
            let right = trees.remove(right);
            trees[left] = Tree::join(std::mem::take(&mut trees[left]), right);
        }
        trees.pop()
    }
}

/// Two small tables may share a key of few values, such as a country, and their join be enormous.
/// So a pair is linked only if its key looks nearly unique in one of them, or if nothing else
/// connects them. The pairs with the largest tables get that chance first.
fn links(classes: &[Vec<(Relations, Values)>], count: usize) -> Vec<Relations> {
    let pairs = classes.iter().flat_map(|class| class.iter().array_combinations());
    let pairs = pairs.map(|[(smaller, a), (larger, b)]| {
        (a.is_nearly_unique() || b.is_nearly_unique(), b.table_rows, smaller | larger)
    });
    let mut links = vec![0; count];
    let mut connected = (0..count).map(|relation| 1 << relation).collect_vec();
    for (is_safe, _, pair) in pairs.sorted_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1))) {
        if is_safe || members(pair).any(|relation| pair & !connected[relation] != 0) {
            members(pair).for_each(|relation| links[relation] |= pair);
            let all = members(pair).fold(0, |all, relation| all | connected[relation]);
            members(all).for_each(|relation| connected[relation] = all);
        }
    }
    links
}

fn tree_of(best: &[Option<Best>], relations: Relations) -> Option<Tree> {
    Some(match best[relations as usize]?.left {
        0 => Tree { relations, sides: None },
        left => Tree::join(tree_of(best, left)?, tree_of(best, relations ^ left)?),
    })
}
