//! Turns an operator into steps and shuffles, such that each partition can run in a process alone.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_engine::OpaqueExec;
use bayou_engine::operator::{node, partitions};
use bayou_table::portable::{self, Batch, not_portable, to_bytes};
use datafusion::common::JoinType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlanProperties, Partitioning, PhysicalExpr,
    ReplaceChildrenOptions,
};
use itertools::Itertools;

use super::Driver;
use crate::Plan;
use crate::codec::{Step, Work, pack_operator, payloads};
use crate::limits::SENT_ROWS_BYTES;

type Keys = Vec<Arc<dyn PhysicalExpr>>;

#[derive(Clone)]
pub struct Sent {
    /// What Ballista gets.
    pub steps: Plan,
    /// The operators that executors will make of those, knowing no more than they will. It is
    /// never run.
    pub twin: Plan,
}

/// In a twin, what a stage knows of the rows of the one before: nothing.
fn shuffled(rows: &Plan, partitions: usize) -> Plan {
    Arc::new(EmptyExec::new(rows.schema()).with_partitions(partitions))
}

fn sealed(work: Work, twin: Plan, inputs: Vec<Plan>, whole: Vec<bool>) -> Result<Sent> {
    let columns = Arc::new(Batch(RecordBatch::new_empty(twin.schema())));
    Ok(Sent { steps: node(Step { work: Arc::new(work), columns, whole }, inputs)?, twin })
}

fn steps_of(inputs: &[Sent]) -> Vec<Plan> {
    inputs.iter().map(|input| input.steps.clone()).collect()
}

fn over(operator: &Plan, inputs: &[Sent]) -> Result<Plan> {
    let twins = inputs.iter().map(|input| input.twin.clone()).collect();
    let anew = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
    if inputs.is_empty() {
        Ok(operator.clone())
    } else {
        operator.clone().replace_children(twins, anew)
    }
}

impl Driver {
    /// Fails, with the reason, for an operator that must run on the driver.
    pub(super) fn ship(&self, operator: &Plan, inputs: Vec<Sent>) -> Result<Sent> {
        let (operator, site) = (bayou_engine::bounded::as_planned(operator), &self.codec.site);
        if let Some(scan) = portable::pack_scan(operator, site).transpose()? {
            // Pruning only saves work, so a filter that cannot be sent is left out.
            let filter = scan.filter.and_then(|filter| self.codec.pack(filter).ok());
            let (work, files) = (Work::Scan(scan.reader.into(), filter), payloads(&scan.tasks)?);
            return sealed(work, operator.clone(), vec![files], vec![false]);
        }
        if let Some(sink) = portable::pack_sink(operator, site).transpose()? {
            let steps = steps_of(&inputs);
            return sealed(Work::Sink(sink.into()), over(operator, &inputs)?, steps, vec![false]);
        }
        if let Some(opaque) = operator.downcast_ref::<OpaqueExec>() {
            let (work, steps) = (Work::Opaque(opaque.adds_positions), steps_of(&inputs));
            return sealed(work, over(operator, &inputs)?, steps, vec![false]);
        }
        if operator.is::<UnionExec>() {
            let steps = UnionExec::try_new(steps_of(&inputs))?;
            return Ok(Sent { steps, twin: over(operator, &inputs)? });
        }
        match (inputs.as_slice(), operator.output_partitioning()) {
            ([], _) => self.leaf(operator),
            ([input], Partitioning::Hash(keys, count)) if operator.is::<RepartitionExec>() => {
                self.hashed(input.clone(), keys, *count)
            }
            ([build, probe], _) if partitions(&probe.twin) > 1 && shares_state(operator) => {
                self.join_apart(operator, build.clone(), probe.clone())
            }
            _ => self.operator(operator, inputs),
        }
    }

    fn leaf(&self, leaf: &Plan) -> Result<Sent> {
        let source = leaf.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
        let held = match source.and_then(|source| source.downcast_ref::<MemorySourceConfig>()) {
            Some(memory) => {
                let wanted = |batch: &RecordBatch| match memory.projection() {
                    Some(columns) => batch.project(columns),
                    None => Ok(batch.clone()),
                };
                let partition = |batches: &Vec<_>| batches.iter().map(wanted).try_collect();
                memory.partitions().iter().map(partition).try_collect()?
            }
            None if leaf.is::<EmptyExec>() => vec![Vec::new(); partitions(leaf)],
            None => return self.operator(leaf, Vec::new()),
        };
        let rows = rows(if held.is_empty() { vec![Vec::new()] } else { held }, leaf)?;
        let Some(most) = leaf.fetch() else { return Ok(rows) };
        self.above(rows, |rows| Ok(Arc::new(LocalLimitExec::new(rows, most))))
    }

    fn operator(&self, operator: &Plan, mut inputs: Vec<Sent>) -> Result<Sent> {
        let merges =
            operator.is::<CoalescePartitionsExec>() || operator.is::<SortPreservingMergeExec>();
        if merges && let [input] = inputs.as_mut_slice() {
            input.twin = shuffled(&input.twin, partitions(&input.twin));
            input.steps = Arc::new(CoalescePartitionsExec::new(input.steps.clone()));
        }
        // What every task reads is made once, in a stage of its own.
        if let [build, probe] = inputs.as_mut_slice()
            && (partitions(&build.twin), partitions(&probe.twin) > 1) == (1, true)
            && !build.twin.is::<CoalescePartitionsExec>()
        {
            *build = self.gathered(build.clone())?;
        }
        let (bytes, twin) = pack_operator(&over(operator, &inputs)?, &self.codec)?;
        let whole = inputs.iter().map(|input| partitions(&input.steps) == 1).collect();
        let counts =
            inputs.iter().map(|input| partitions(&input.steps)).filter(|&count| count != 1);
        if counts.dedup().at_most_one().ok().map(|count| count.unwrap_or(1))
            != Some(partitions(&twin))
        {
            return Err(not_portable("its partitions depend on each other").into());
        }
        let work = if merges { Work::Merge(bytes.into()) } else { Work::Operator(bytes.into()) };
        sealed(work, twin, inputs.into_iter().map(|input| input.steps).collect(), whole)
    }

    fn above(&self, input: Sent, operator: impl FnOnce(Plan) -> Result<Plan>) -> Result<Sent> {
        self.operator(&operator(input.twin.clone())?, vec![input])
    }

    fn gathered(&self, input: Sent) -> Result<Sent> {
        self.above(input, |input| Ok(Arc::new(CoalescePartitionsExec::new(input))))
    }

    /// Keys that are computed become columns for the shuffle, since Ballista has no functions.
    fn hashed(&self, input: Sent, keys: &Keys, count: usize) -> Result<Sent> {
        if keys.iter().all(|key| key.is::<Column>()) {
            let by = Partitioning::Hash(keys.clone(), count);
            let twin = shuffled(&input.twin, count);
            return Ok(Sent { steps: Arc::new(RepartitionExec::try_new(input.steps, by)?), twin });
        }
        let column =
            |(at, name): (usize, &String)| (Arc::new(Column::new(name, at)) as _, name.clone());
        let schema = input.twin.schema();
        let own =
            schema.fields().iter().map(|field| field.name()).enumerate().map(column).collect_vec();
        let names = (0..keys.len()).map(|key| format!("#key{key}")).collect_vec();
        let keyed =
            own.iter().cloned().chain(keys.iter().cloned().zip(names.clone())).collect_vec();
        let keyed =
            self.above(input, |rows| Ok(Arc::new(ProjectionExec::try_new(keyed, rows)?)))?;
        let keys = (own.len()..).zip(&names).map(|key| column(key).0).collect();
        let shuffled = self.hashed(keyed, &keys, count)?;
        self.above(shuffled, |rows| Ok(Arc::new(ProjectionExec::try_new(own, rows)?)))
    }

    /// A join whose partitions would have to agree on which rows of its build side were matched.
    fn join_apart(&self, join: &Plan, build: Sent, probe: Sent) -> Result<Sent> {
        let Some(join) = join.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) else {
            return self.operator(join, vec![build, self.gathered(probe)?]);
        };
        let (count, (left, right)) = (partitions(&probe.twin), join.on().iter().cloned().unzip());
        let inputs = vec![self.hashed(build, &left, count)?, self.hashed(probe, &right, count)?];
        let twins = inputs.iter().map(|input| input.twin.clone()).collect();
        let apart = join.builder().with_partition_mode(PartitionMode::Partitioned);
        self.operator(&apart.with_new_children(twins)?.build_exec()?, inputs)
    }
}

fn rows(partitions: Vec<Vec<RecordBatch>>, like: &Plan) -> Result<Sent> {
    if partitions.iter().flatten().map(RecordBatch::get_array_memory_size).sum::<usize>()
        > SENT_ROWS_BYTES
    {
        return Err(not_portable("the driver holds too many rows to send").into());
    }
    let payload = |batches: &Vec<_>| to_bytes(&batches.iter().cloned().map(Batch).collect_vec());
    let input = payloads(&partitions.iter().map(payload).collect::<Result<Vec<_>, _>>()?)?;
    let twin = MemorySourceConfig::try_new_exec(&partitions, like.schema(), None)?;
    sealed(Work::Rows, twin, vec![input], vec![false])
}

fn shares_state(join: &Plan) -> bool {
    let hashing = join.downcast_ref::<HashJoinExec>();
    let collects = hashing.filter(|join| *join.partition_mode() == PartitionMode::CollectLeft);
    let kind = collects.map(HashJoinExec::join_type);
    let kind = kind.or(join.downcast_ref().map(NestedLoopJoinExec::join_type));
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    hashing.is_some_and(|join| join.null_aware)
        || kind
            .is_some_and(|kind| !matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark))
}
