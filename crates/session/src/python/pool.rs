//! Workers are kept between calls, since one takes most of a second to import pandas.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::carried::Module;
use super::process::Process;
use crate::limits::WORKER_IDLE_TIME;
use crate::{Result, python_module};

const MODULES: [Module; 10] = [
    python_module!("worker"."udfs"),
    python_module!("worker"."columns"),
    python_module!("worker"."objects"),
    python_module!("worker"."pandas_columns"),
    python_module!("worker"."partitions"),
    python_module!("worker"."scalar"),
    python_module!("worker"."tables"),
    python_module!("exports"),
    python_module!("scratch"),
    python_module!("shared_variables"),
];

/// Holds the id of a function that no statement needs any more.
const FORGET: u8 = b'F';

pub struct Worker {
    pub process: Process,
    /// The functions that it holds by id, each with a sign of whether its statement still runs.
    pub loaded: HashMap<u64, Weak<()>>,
}

#[derive(Default)]
pub struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    /// The most recently used last, so that any which are not needed grow old.
    workers: Vec<(Worker, Instant)>,
    is_swept: bool,
}

impl Pool {
    /// Never waits for a busy one: a function's input may need a worker too.
    pub async fn take(&self) -> Result<Worker> {
        loop {
            let Some((mut worker, _)) = self.0.lock().workers.pop() else { break };
            if worker.process.is_alive() && worker.forget_finished().await.is_ok() {
                return Ok(worker);
            }
        }
        Ok(Worker { process: Process::start(&MODULES).await?, loaded: HashMap::new() })
    }

    pub fn put(self: &Arc<Self>, worker: Worker) {
        let mut idle = self.0.lock();
        idle.workers.push((worker, Instant::now()));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

impl Worker {
    async fn forget_finished(&mut self) -> Result<()> {
        let finished = self.loaded.extract_if(|_, statement| statement.strong_count() == 0);
        for (id, _) in finished.collect::<Vec<_>>() {
            self.process.send(FORGET, id.to_string().as_bytes()).await?;
        }
        Ok(())
    }
}

async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(WORKER_IDLE_TIME / 2).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.0.lock().workers.retain(|(_, since)| since.elapsed() < WORKER_IDLE_TIME);
    }
}
