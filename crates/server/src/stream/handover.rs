//! Hands the batches of `foreachBatch` to a thread of a classic script, which keeps asking for them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// A batch's number, and the id of its rows.
type Batch = (i64, String);

/// By the id that the script gave its function.
#[derive(Default)]
pub struct Handovers(Mutex<HashMap<String, Arc<ScriptEnd>>>);

struct ScriptEnd {
    batches: tokio::sync::Mutex<UnboundedReceiver<Batch>>,
    failures: UnboundedSender<Option<String>>,
}

pub struct Handover {
    batches: UnboundedSender<Batch>,
    failures: UnboundedReceiver<Option<String>>,
}

impl Handovers {
    pub fn open(&self, function: &str) -> Handover {
        let ((batches, waiting), (reports, failures)) = (unbounded_channel(), unbounded_channel());
        let end = ScriptEnd { batches: waiting.into(), failures: reports };
        self.0.lock().insert(function.to_owned(), Arc::new(end));
        Handover { batches, failures }
    }

    pub fn close(&self, function: &str) {
        self.0.lock().remove(function);
    }

    pub async fn next(&self, function: &str) -> Option<Batch> {
        let end = self.0.lock().get(function).cloned()?;
        end.batches.lock().await.recv().await
    }

    pub fn end(&self, function: &str, failure: Option<String>) {
        // A query that has been stopped no longer listens.
        let _ = self.0.lock().get(function).map(|end| end.failures.send(failure));
    }
}

impl Handover {
    /// Waits until the script is done with the batch. Its traceback is the error.
    pub async fn run(&mut self, batch: Batch) -> Result<(), String> {
        let gone = || "The script no longer takes batches.".to_owned();
        self.batches.send(batch).map_err(|_| gone())?;
        self.failures.recv().await.ok_or_else(gone)?.map_or(Ok(()), Err)
    }
}
