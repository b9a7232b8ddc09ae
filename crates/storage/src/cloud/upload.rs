//! A multipart upload that takes its parts back unless it is completed. A cloud keeps the parts
//! of an abandoned one, unseen and paid for.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use futures::FutureExt;
use object_store::path::Path;
use object_store::{MultipartUpload, PutPayload, PutResult, Result, UploadPart};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::Client;
use crate::{Error, limits};

/// Each open upload holds a receiver.
static OPEN: LazyLock<watch::Sender<()>> = LazyLock::new(|| watch::Sender::new(()));

/// Waits until the uploads of failed commands are aborted. Call it before the process ends.
pub async fn uploads_settled() {
    if tokio::time::timeout(limits::ABORT_PATIENCE, OPEN.closed()).await.is_err() {
        tracing::warn!(
            "Some unfinished uploads were not aborted, and the store keeps their parts."
        );
    }
}

#[derive(Debug)]
pub(super) struct Upload {
    client: Arc<Client>,
    key: Path,
    open: Option<(Box<dyn MultipartUpload>, watch::Receiver<()>)>,
}

impl Upload {
    /// Runs as a task of its own: cancelled halfway, it would leave an upload that nobody knows of.
    pub async fn start(client: Arc<Client>, key: Path) -> Result<Self> {
        let counted = OPEN.subscribe();
        let task = tokio::spawn(async move {
            let started = client.store.put_multipart_opts(&key, Default::default());
            let open = Some((client.request(&key, started).await?, counted));
            Ok(Self { client, key, open })
        });
        task.await?
    }
}

fn ended() -> object_store::Error {
    super::unsent(Error::internal("An upload was used after its end."))
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let part = self.open.as_mut().map(|(upload, _)| upload.put_part(data));
        let (client, key) = (self.client.clone(), self.key.clone());
        async move { client.request(&key, part.ok_or_else(ended)?).await }.boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let (upload, _) = self.open.as_mut().ok_or_else(ended)?;
        let done = self.client.request(&self.key, upload.complete()).await?;
        self.open = None;
        Ok(done)
    }

    async fn abort(&mut self) -> Result<()> {
        let Some((upload, _)) = &mut self.open else { return Ok(()) };
        let aborted = self.client.request(&self.key, upload.abort()).await;
        self.open = None;
        aborted
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let (Some((mut upload, counted)), Ok(runtime)) = (self.open.take(), Handle::try_current())
        else {
            return;
        };
        let (client, key) = (self.client.clone(), self.key.clone());
        runtime.spawn(async move {
            if let Err(error) = client.request(&key, upload.abort()).await {
                tracing::warn!("An unfinished upload was not aborted: {}", Error::from(error));
            }
            drop(counted);
        });
    }
}
