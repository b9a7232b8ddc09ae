//! Receiving local data that is too large to travel in a plan, and Python modules.

use std::sync::Arc;

use futures::{Stream, TryStreamExt};

use crate::artifacts::{CACHE, MODULES};
use crate::client::Client;
use crate::error::{malformed, required};
use crate::limits::MAX_ARTIFACT_BYTES;
use crate::proto::add_artifacts_request::{ArtifactChunk, BeginChunkedArtifact, Payload};
use crate::proto::add_artifacts_response::ArtifactSummary;
use crate::proto::artifact_statuses_response::ArtifactStatus;
use crate::{Error, Result, proto};

pub async fn add(
    client: Arc<Client>,
    mut requests: impl Stream<Item = Result<proto::AddArtifactsRequest>> + Unpin,
) -> Result<proto::AddArtifactsResponse> {
    let mut artifacts = Vec::new();
    let mut store = |name: &str, data: &[u8]| -> Result<()> {
        match name.strip_prefix(MODULES) {
            Some(file) => {
                client.session.python.add_import_path(client.artifacts.add_module(file, data)?)
            }
            None => client.artifacts.add(name, data)?,
        }
        artifacts.push(ArtifactSummary { name: name.to_owned(), is_crc_successful: true });
        Ok(())
    };
    while let Some(request) = requests.try_next().await? {
        match required(&request.payload, "upload")? {
            Payload::Batch(batch) => {
                for artifact in &batch.artifacts {
                    check_name(&artifact.name)?;
                    store(&artifact.name, intact(required(&artifact.data, "data")?)?)?;
                }
            }
            Payload::BeginChunk(begin) => store(&begin.name, &gather(begin, &mut requests).await?)?,
            Payload::Chunk(_) => return Err(malformed("a chunk belongs to no upload")),
        }
    }
    let (session_id, server_side_session_id) =
        (client.session_id.clone(), client.server_id.clone());
    Ok(proto::AddArtifactsResponse { session_id, server_side_session_id, artifacts })
}

async fn gather(
    begin: &BeginChunkedArtifact,
    requests: &mut (impl Stream<Item = Result<proto::AddArtifactsRequest>> + Unpin),
) -> Result<Vec<u8>> {
    check_name(&begin.name)?;
    let total = usize::try_from(begin.total_bytes).map_err(malformed)?;
    if total > MAX_ARTIFACT_BYTES {
        let most = MAX_ARTIFACT_BYTES >> 30;
        let message = format!("One upload may hold {most} GB. Read the data from files instead.");
        return Err(Error::invalid("LOCAL_RELATION_SIZE_LIMIT_EXCEEDED", message));
    }
    let mut data = intact(required(&begin.initial_chunk, "data")?)?.to_vec();
    while data.len() < total {
        match requests.try_next().await?.and_then(|request| request.payload) {
            Some(Payload::Chunk(chunk)) => data.extend_from_slice(intact(&chunk)?),
            _ => break,
        }
    }
    if data.len() != total {
        return Err(malformed(format_args!("an upload has {} bytes, not {total}", data.len())));
    }
    Ok(data)
}

fn check_name(name: &str) -> Result<()> {
    if name.starts_with(CACHE) || name.starts_with(MODULES) {
        return Ok(());
    }
    Err(Error::lacking(format_args!("Adding jars, archives or data files, such as {name},")))
}

fn intact(chunk: &ArtifactChunk) -> Result<&[u8]> {
    if i64::from(crc32fast::hash(&chunk.data)) != chunk.crc {
        return Err(malformed("an upload does not match its checksum"));
    }
    Ok(&chunk.data)
}

pub async fn statuses(
    client: Arc<Client>,
    request: proto::ArtifactStatusesRequest,
) -> Result<proto::ArtifactStatusesResponse> {
    let status = |name: String| {
        let exists = client.artifacts.contains(&name);
        (name, ArtifactStatus { exists })
    };
    Ok(proto::ArtifactStatusesResponse {
        statuses: request.names.into_iter().map(status).collect(),
        session_id: client.session_id.clone(),
        server_side_session_id: client.server_id.clone(),
    })
}
