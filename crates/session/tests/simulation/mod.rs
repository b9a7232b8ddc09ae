//! Processes that write, read and maintain one table through a faulty store, all from one seed.
//!
//! A history has two rounds, two days apart, on a table that retains one day. So VACUUM and log
//! clean-up have files to delete while others work, and no statement outlasts the retention. After
//! each round a new process reads every version that must still be readable.
//!
//! `BAYOU_SIMULATION_SEED` is the first seed. `BAYOU_SIMULATION_SQL` and `BAYOU_SIMULATION_DIRECT`
//! say how many each driver runs.

mod direct;
mod model;
mod sql;
mod store;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bayou_types::{ErrorKind, Result};
use futures::FutureExt;
use futures::future::join_all;
use object_store::ObjectStoreExt;
use tokio::time::{sleep, timeout};

use self::model::{Call, History, Kind, Operation, Outcome, Row};
use self::store::{Bug, Connection, MOMENT, TICK, World};
use crate::fixture::{number_from_env, run_paused};

const ROUNDS: usize = 2;
const PROCESSES: usize = 3;
const CALLS: usize = 2;
/// Long enough for late requests to arrive, and for a cancelled command to tidy up.
const QUIET_TICKS: u32 = 150;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Driver {
    Sql,
    Direct,
}

enum Client {
    Sql(Box<sql::Client>),
    Direct(direct::Client),
}

impl Client {
    fn new(driver: Driver, connection: &Connection) -> Self {
        match driver {
            Driver::Sql => Self::Sql(sql::Client::new(connection).into()),
            Driver::Direct => Self::Direct(direct::Client::new(connection)),
        }
    }

    async fn create(&self, properties: &[(&str, &str)]) -> Result<()> {
        match self {
            Self::Sql(client) => client.create(properties).await,
            Self::Direct(client) => Ok(client.create(properties).await?),
        }
    }

    async fn read(&self, version: Option<usize>) -> Result<Vec<Row>> {
        match self {
            Self::Sql(client) => client.read(version).await,
            Self::Direct(client) => Ok(client.read(version).await?),
        }
    }

    async fn run(&self, operation: Operation) -> Result<Vec<Row>> {
        match self {
            _ if operation.kind == Kind::Read => return self.read(None).await,
            Self::Sql(client) => client.write(operation).await?,
            Self::Direct(client) => client.write(operation).await?,
        }
        Ok(Vec::new())
    }
}

fn properties(world: &World) -> Vec<(&'static str, &'static str)> {
    let optional = [
        ("delta.enableDeletionVectors", "true"),
        ("delta.enableChangeDataFeed", "true"),
        ("delta.enableInCommitTimestamps", "true"),
        ("delta.enableRowTracking", "true"),
        ("delta.checkpointPolicy", "v2"),
    ];
    let always = [
        ("delta.checkpointInterval", ["3", "5", "7"][world.draw("interval") as usize % 3]),
        ("delta.deletedFileRetentionDuration", "interval 1 day"),
        ("delta.logRetentionDuration", "interval 1 day"),
    ];
    optional.into_iter().filter(|each| world.draw(each).is_multiple_of(3)).chain(always).collect()
}

fn operation(world: &World, tag: usize, driver: Driver) -> Operation {
    use Kind::*;
    let kinds = [
        Read,
        Read,
        Insert,
        Insert,
        Batch,
        Batch,
        Update,
        Update,
        Delete,
        Upsert,
        Upsert,
        Tally,
        Tally,
        Overwrite,
        Optimize,
        SetProperty,
        Vacuum,
        Vacuum,
    ];
    // VACUUM is a command, and not part of the log.
    let kinds = &kinds[..kinds.len() - if driver == Driver::Direct { 2 } else { 0 }];
    let kind = kinds[world.draw(("kind", tag)) as usize % kinds.len()];
    // This bug shows only when a VACUUM overlaps a write, which would take many slow seeds.
    let hunts_vacuum = world.bug == Some(Bug::YoungFilesLookOld) && tag.is_multiple_of(3);
    let kind = if hunts_vacuum { Vacuum } else { kind };
    let ids = if kind == Batch { 2 } else { 4 };
    Operation { tag, kind, id: (world.draw(("id", tag)) % ids) as i64 }
}

struct Process {
    number: u32,
    driver: Driver,
    connection: Connection,
    client: Client,
}

impl Process {
    fn start(world: &Arc<World>, number: u32, driver: Driver) -> Self {
        let connection = Connection::new(world, number);
        Self { number, driver, client: Client::new(driver, &connection), connection }
    }

    async fn call(&mut self, tag: usize) -> Call {
        let world = self.connection.world.clone();
        let (operation, first) = (operation(&world, tag, self.driver), world.version());
        let ticks = match world.draw(("cancel", tag)) as u32 % 400 {
            soon @ ..40 => soon,
            _ => 100_000,
        };
        let ended =
            timeout(world.until(ticks, self.number) + MOMENT / 2, self.client.run(operation)).await;
        let during = first..=world.version();
        if ended.is_err() {
            assert!(ticks < 100_000, "{operation:?} never ends");
            sleep(world.until(QUIET_TICKS, self.number)).await;
        }
        let seen = self.connection.take_seen();
        let outcome = match ended {
            _ if seen.crashed => Outcome::Crashed,
            Err(_) => Outcome::Cancelled,
            Ok(Ok(rows)) => Outcome::Done(rows),
            Ok(Err(error)) if error.kind == ErrorKind::UnknownOutcome => Outcome::Unclear,
            Ok(Err(error)) => Outcome::Failed(error.class.into()),
        };
        let mut left_files = false;
        for path in seen.data_files.iter().filter(|_| !seen.crashed && !seen.struck_writing) {
            left_files |= world.files.head(path).await.is_ok();
        }
        if seen.crashed {
            *self = Self::start(&world, self.number, self.driver);
        }
        Call { operation, outcome, during, met_fault: seen.struck, left_files }
    }

    async fn calls(&mut self, round: usize) -> Vec<Call> {
        let (first, mut calls) =
            (1 + (round * PROCESSES + self.number as usize) * CALLS, Vec::new());
        for tag in first..first + CALLS {
            calls.push(self.call(tag).await);
        }
        calls
    }
}

async fn simulate(seed: u64, driver: Driver, bug: Option<Bug>) -> History {
    let (world, mut history) = (World::new(seed, bug), History::default());
    let start = |number| Process::start(&world, number, driver);
    let mut processes: Vec<_> = (0..PROCESSES as u32).map(start).collect();
    processes[0].client.create(&properties(&world)).await.unwrap();
    processes[0].connection.take_seen();
    for round in 0..ROUNDS {
        let first = world.version();
        world.state().days += 2;
        world.state().fault_rate = [0, 5, 20, 50][world.draw(("faults", round)) as usize % 4];
        let calls = join_all(processes.iter_mut().map(|process| process.calls(round))).await;
        history.calls.extend(calls.concat());
        sleep(TICK * QUIET_TICKS).await;

        world.state().fault_rate = 0;
        let auditor = start(0).client;
        for version in first..=world.version() {
            let rows = auditor.read(Some(version)).await;
            history.audits.push((version, rows.map_err(|error| error.to_string())));
        }
    }
    let state = world.state();
    History { commits: state.commits.clone(), events: state.events.clone(), ..history }
}

fn history(seed: u64, driver: Driver, bug: Option<Bug>) -> History {
    let outcome = run_paused(move || AssertUnwindSafe(simulate(seed, driver, bug)).catch_unwind());
    outcome.unwrap_or_else(|_| panic!("{driver:?} panicked with BAYOU_SIMULATION_SEED={seed}"))
}

/// Checks the histories of many seeds, and that between them each of `events` came about.
fn explore(driver: Driver, seeds: u64, usual_seeds: u64, events: &[&str]) {
    let (first, mut seen) = (number_from_env("BAYOU_SIMULATION_SEED", 0), BTreeMap::new());
    for seed in first..first + seeds {
        let history = history(seed, driver, None);
        if let Err(broken) = history.check() {
            panic!("{history:#?}\n{broken}\nBAYOU_SIMULATION_SEED={seed} replays this.");
        }
        let outcomes = history.calls.iter().map(|call| match &call.outcome {
            Outcome::Done(_) => ("Done".to_owned(), 1),
            Outcome::Failed(class) => (class.clone(), 1),
            other => (format!("{other:?}"), 1),
        });
        for (event, count) in outcomes.chain(history.events.clone()) {
            *seen.entry(event).or_insert(0) += count;
        }
    }
    println!("{seeds} seeds of {driver:?}: {seen:#?}");
    for event in events.iter().filter(|_| seeds >= usual_seeds) {
        assert!(seen.contains_key(*event), "no history had {event}: {seen:?}");
    }
}

#[test]
fn histories_of_sql_are_serial() {
    let events = ["Crashed", "Cancelled", "ReplyLost", "Late", "vacuumed", "log cleaned"];
    explore(Driver::Sql, number_from_env("BAYOU_SIMULATION_SQL", 15), 15, &events);
}

#[test]
fn histories_of_transactions_are_serial() {
    let events = ["Crashed", "Cancelled", "SentTwice", "log cleaned", "DELTA_METADATA_CHANGED"];
    explore(Driver::Direct, number_from_env("BAYOU_SIMULATION_DIRECT", 200), 200, &events);
}

#[test]
fn a_seed_replays_its_history() {
    for (driver, seeds) in [(Driver::Sql, 2), (Driver::Direct, 5)] {
        for seed in 0..number_from_env("BAYOU_SIMULATION_REPLAYS", seeds) {
            assert_eq!(history(seed, driver, None), history(seed, driver, None), "seed {seed}");
        }
    }
}

#[test]
fn planted_bugs_are_caught() {
    for (bug, driver, rule) in [
        (Bug::NoConditionalPut, Driver::Direct, "lost"),
        (Bug::OwnCommitUnrecognised, Driver::Direct, "doubled"),
        (Bug::StaleListing, Driver::Direct, "stale or torn read"),
        (Bug::ReadsNotNoted, Driver::Direct, "not serial"),
        (Bug::YoungFilesLookOld, Driver::Sql, "unreadable"),
        (Bug::NothingDeleted, Driver::Sql, "left files"),
    ] {
        let breaks = |seed: &u64| {
            history(*seed, driver, Some(bug)).check().is_err_and(|broken| broken.starts_with(rule))
        };
        let seed = (0..300).find(breaks).unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
        println!("{bug:?}: {rule}, at seed {seed}");
    }
}
