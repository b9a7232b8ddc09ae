//! Compresses pages. Each thread keeps its tables and its buffer, which cost more to make than a
//! small page does to compress.

use std::cell::RefCell;
use std::io;

use super::hybrid;
use crate::Codec;

/// As the `parquet` crate has it.
const ZSTD_LEVEL: i32 = 1;

struct Workspace {
    snappy: snap::raw::Encoder,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    buffer: Vec<u8>,
}

thread_local!(static WORKSPACE: RefCell<Workspace> = RefCell::new(Workspace {
    snappy: snap::raw::Encoder::new(),
    zstd: None,
    buffer: Vec::new(),
}));

pub fn handles(codec: Codec) -> bool {
    matches!(codec, Codec::Snappy | Codec::Zstd | Codec::None)
}

/// Snappy spends longest on what it cannot shrink, such as digests and UUIDs, and so does a reader. So
/// after a block that shrinks by less than an eighth, the next few are stored as they are.
fn with_snappy(snappy: &mut snap::raw::Encoder, body: &[u8], out: &mut [u8]) -> io::Result<usize> {
    const BLOCK_BYTES: usize = 1 << 16;
    const UNTRIED_BLOCKS: usize = 7;
    /// The tag of a literal whose length, less one, is in the next two bytes.
    const LITERAL: u8 = 61 << 2;
    let (mut length, mut untried) = (Vec::new(), 0);
    hybrid::varint(body.len(), &mut length);
    out[..length.len()].copy_from_slice(&length);
    let mut size = length.len();
    for block in body.chunks(BLOCK_BYTES) {
        let out = &mut out[size..];
        if untried > 0 {
            let [low, high] = ((block.len() - 1) as u16).to_le_bytes();
            out[..3].copy_from_slice(&[LITERAL, low, high]);
            out[3..3 + block.len()].copy_from_slice(block);
            (size, untried) = (size + 3 + block.len(), untried - 1);
            continue;
        }
        // Blocks refer to nothing outside themselves, so they join once their own lengths are cut off.
        let end = snappy.compress(block, out)?;
        let start = out.iter().position(|byte| byte & 0x80 == 0).map_or(0, |last| last + 1);
        out.copy_within(start..end, 0);
        size += end - start;
        untried = if end > block.len() / 8 * 7 { UNTRIED_BLOCKS } else { 0 };
    }
    Ok(size)
}

/// Shows `take` the compressed `body`.
pub fn compressed<T>(codec: Codec, body: &[u8], take: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    WORKSPACE.with_borrow_mut(|Workspace { snappy, zstd, buffer }| {
        // This is more than either codec needs at its worst.
        let room = body.len() + body.len() / 5 + 1024;
        if buffer.len() < room {
            *buffer = vec![0; room];
        }
        let size = match (codec, zstd) {
            (Codec::Snappy, _) => with_snappy(snappy, body, buffer)?,
            (Codec::Zstd, Some(zstd)) => zstd.compress_to_buffer(body, buffer.as_mut_slice())?,
            (Codec::Zstd, none) => none
                .insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?)
                .compress_to_buffer(body, buffer.as_mut_slice())?,
            _ => return Ok(take(body)),
        };
        let taken = take(&buffer[..size]);
        if room > 4 * crate::limits::PAGE_BYTES {
            *buffer = Vec::new();
        }
        Ok(taken)
    })
}
