//! The operations, what each does to a table when run alone, and the check of a history.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// An id and a value. The row's partition is its id modulo two.
pub type Row = (i64, i64);
pub const MODULUS: i64 = 1_000_003;
pub const FIRST_ROWS: [Row; 3] = [(0, 100), (1, 101), (2, 102)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Read,
    Insert,
    /// An insert under one application id, with the row's id as its version.
    Batch,
    Update,
    Delete,
    Upsert,
    /// Sets a row to the sum of the table, which shows write skew.
    Tally,
    /// Replaces the row's partition by the row.
    Overwrite,
    Optimize,
    Vacuum,
    SetProperty,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operation {
    /// Unique in a history. It is the commit's `userMetadata`, and goes into the values written.
    pub tag: usize,
    pub kind: Kind,
    pub id: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Sorted.
    pub rows: Vec<Row>,
    pub batch: Option<i64>,
}

impl Operation {
    pub fn applied_to(&self, table: &Table) -> Table {
        let (Table { mut rows, mut batch }, id, tag) = (table.clone(), self.id, self.tag as i64);
        let sum: i64 = rows.iter().map(|(_, value)| value).sum();
        let is_present = rows.iter().any(|row| row.0 == id);
        let matching = rows.iter_mut().filter(|row| row.0 == id);
        match self.kind {
            Kind::Insert => rows.push((id, tag)),
            Kind::Batch if batch < Some(id) => {
                batch = Some(id);
                rows.push((id, tag));
            }
            Kind::Upsert if !is_present => rows.push((id, tag)),
            Kind::Update | Kind::Upsert => {
                matching.for_each(|row| row.1 = (row.1 * 3 + tag) % MODULUS)
            }
            Kind::Tally => matching.for_each(|row| row.1 = (sum + tag) % MODULUS),
            Kind::Delete => rows.retain(|row| row.0 != id),
            Kind::Overwrite => {
                rows.retain(|row| row.0 % 2 != id % 2);
                rows.push((id, tag));
            }
            Kind::Batch | Kind::Read | Kind::Optimize | Kind::Vacuum | Kind::SetProperty => {}
        }
        rows.sort_unstable();
        Table { rows, batch }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// With the rows, for a read.
    Done(Vec<Row>),
    /// With the error's class.
    Failed(String),
    Unclear,
    Cancelled,
    Crashed,
}

/// An operation as its caller saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub operation: Operation,
    pub outcome: Outcome,
    /// The versions that were the latest while it ran.
    pub during: RangeInclusive<usize>,
    pub met_fault: bool,
    /// It left data files, though all of its puts and deletions were answered.
    pub left_files: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct History {
    pub calls: Vec<Call>,
    /// The tag of each commit, by version.
    pub commits: BTreeMap<usize, Option<usize>>,
    /// What retained versions read as, once nothing else was running.
    pub audits: Vec<(usize, Result<Vec<Row>, String>)>,
    pub events: BTreeMap<String, usize>,
}

impl History {
    /// Holds the history to running the committed operations one by one, in the order of the log.
    pub fn check(&self) -> Result<(), String> {
        let mut versions: Vec<Table> = Vec::new();
        for (&version, tag) in &self.commits {
            if version != versions.len() {
                return Err(format!("gap: version {} was never committed", versions.len()));
            }
            let call = self.calls.iter().find(|call| Some(call.operation.tag) == *tag);
            versions.push(match call.zip(versions.last()) {
                Some((call, before)) => call.operation.applied_to(before),
                None => Table { rows: FIRST_ROWS.into(), batch: None },
            });
        }
        self.calls.iter().try_for_each(|call| {
            self.check_call(call, &versions).map_err(|rule| format!("{rule}: {call:?}"))
        })?;
        self.audits.iter().try_for_each(|(version, rows)| match (rows, &versions[*version].rows) {
            (Ok(rows), due) if rows == due => Ok(()),
            (Ok(rows), due) => Err(format!("not serial: {version} has {rows:?}, not {due:?}")),
            (Err(error), _) => Err(format!("unreadable: version {version} gives {error}")),
        })
    }

    fn check_call(&self, call: &Call, versions: &[Table]) -> Result<(), &'static str> {
        let Call { operation, outcome, during, .. } = call;
        let landed: Vec<_> = (self.commits.iter())
            .filter(|(_, tag)| **tag == Some(operation.tag))
            .map(|(version, _)| *version)
            .collect();
        // VACUUM commits its start and its end, and no rows.
        let landed = if operation.kind == Kind::Vacuum { &[] } else { landed.as_slice() };
        let mut seen = versions[during.clone()].iter();
        match (outcome, landed) {
            (_, [_, _, ..]) => Err("doubled"),
            (Outcome::Failed(_), [_]) => Err("failed but committed"),
            (Outcome::Failed(class), _) if !call.met_fault && !may_refuse(operation, class) => {
                Err("refused without cause")
            }
            (Outcome::Unclear, _) if !call.met_fault => Err("unclear without cause"),
            (_, []) if call.left_files => Err("left files"),
            (Outcome::Done(rows), _) if operation.kind == Kind::Read => {
                seen.any(|table| table.rows == *rows).then_some(()).ok_or("stale or torn read")
            }
            // Only an operation that had nothing to do may go without a commit.
            (Outcome::Done(_), []) => {
                seen.any(|table| operation.applied_to(table) == *table).then_some(()).ok_or("lost")
            }
            (Outcome::Done(_), [version]) if !during.contains(version) => Err("out of its time"),
            _ => Ok(()),
        }
    }
}

fn may_refuse(operation: &Operation, class: &str) -> bool {
    match operation.kind {
        Kind::Read => false,
        _ if class == "DELTA_METADATA_CHANGED" => true,
        // Only a batch that loses to an earlier one fails, and none is earlier than 0.
        Kind::Batch => class == "DELTA_CONCURRENT_TRANSACTION" && operation.id > 0,
        Kind::Overwrite => class.starts_with("DELTA_CONCURRENT_"),
        _ => false,
    }
}
