//! `bayou inspect --verify`: reads the whole log, and every value of every live file.

use std::sync::Arc;

use bayou_log::{Add, Log, Snapshot};
use futures::{StreamExt, stream};
use object_store::ObjectStoreExt;

use super::{read, size};
use crate::schema::Shape;
use crate::{CommandContext, Error, ErrorKind, Result};

#[derive(Debug)]
pub struct Verdict {
    /// None if the log is too damaged to give a latest version.
    pub version: Option<i64>,
    pub files: u64,
    pub rows: u64,
    pub faults: Vec<Fault>,
}

#[derive(Debug)]
pub struct Fault {
    /// The URL of the data file, unless the fault is in the log.
    pub file: Option<String>,
    pub error: Error,
}

pub async fn verify(log: &Log, cx: CommandContext<'_>) -> Result<Verdict> {
    let opened = match log.snapshot().await {
        Ok(snapshot) => snapshot.files(None).await.map(|adds| (snapshot, adds)),
        Err(error) => Err(error),
    };
    if let Err(error) = &opened
        && error.kind != ErrorKind::Corrupt
    {
        return Err(error.clone());
    }
    let mut faults = log.faults().await?;
    if faults.is_empty() {
        faults.extend(opened.as_ref().err().cloned());
    }
    let faults = faults.into_iter().map(|error| Fault { file: None, error });
    let mut verdict = Verdict { version: None, files: 0, rows: 0, faults: faults.collect() };
    let Ok((snapshot, adds)) = opened else { return Ok(verdict) };

    (verdict.version, verdict.files) = (Some(snapshot.version().0), adds.len() as u64);
    let (shape, location) = (Arc::new(Shape::of(snapshot.metadata())?), snapshot.location());
    let checks: Vec<_> = adds.iter().map(|add| check(&snapshot, &shape, add, cx)).collect();
    tracing::trace!(name: "files_checked", total = adds.len());
    let mut outcomes = stream::iter(checks).buffered(cx.engine.cores()).zip(stream::iter(&adds));
    while let Some((outcome, add)) = outcomes.next().await {
        tracing::trace!(name: "files_checked", done = 1);
        match outcome {
            Ok(rows) => verdict.rows += rows,
            Err(error) => {
                let url = location.resolve(&add.path).map(|path| location.url_of(&path));
                let file = Some(url.unwrap_or_else(|_| add.path.clone()));
                verdict.faults.push(Fault { file, error });
            }
        }
    }
    Ok(verdict)
}

async fn check(
    snapshot: &Snapshot,
    shape: &Arc<Shape>,
    add: &Add,
    cx: CommandContext<'_>,
) -> Result<u64> {
    let fault = |class, message: String| Err(Error::corrupt(class, message));
    let location = snapshot.location();
    let stored = match location.store().head(&location.resolve(&add.path)?).await {
        Err(object_store::Error::NotFound { .. }) => {
            return fault("FAILED_READ_FILE.FILE_NOT_EXIST", "The file is gone.".to_owned());
        }
        other => other?.size,
    };
    if stored != size(add) {
        let message = format!("The file has {stored} bytes, and the log says {}.", add.size);
        return fault("FAILED_READ_FILE.NO_HINT", message);
    }
    let rows = read(snapshot, shape, add, None, cx).await?;
    match add.live_records() {
        Some(logged) if u64::try_from(logged) != Ok(rows) => {
            let message = format!("The file has {rows} live rows, and the log says {logged}.");
            fault("FAILED_READ_FILE.NO_HINT", message)
        }
        _ => Ok(rows),
    }
}
