//! Small parts of objects that never change, kept so that a later statement need not fetch them.

use std::ops::Range;

use bytes::Bytes;
use lru::LruCache;
use object_store::ObjectMeta;
use object_store::path::Path;

use crate::limits;

/// In a get's extensions: no other object has had or will have both this name and this number, such
/// as the time that a table's log gives for it. Its range may then be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Immutable(pub i64);

/// In a get's extensions: a listing has just shown the object so. If we created it, and it still has
/// the tag that it got then, it need not be fetched.
#[derive(Clone, Debug)]
pub struct Listed(pub ObjectMeta);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Range(Path, Immutable, Range<u64>),
    Created(Path, String),
}

impl Key {
    /// A reply may quote the tag where a listing does not.
    pub fn created(key: &Path, tag: Option<&str>) -> Option<Self> {
        Some(Self::Created(key.clone(), tag?.trim_matches('"').to_owned()))
    }
}

pub(super) struct Kept {
    ranges: LruCache<Key, (Option<ObjectMeta>, Bytes)>,
    bytes: usize,
}

impl Default for Kept {
    fn default() -> Self {
        Self { ranges: LruCache::unbounded(), bytes: 0 }
    }
}

impl Kept {
    pub fn get(&mut self, key: &Key) -> Option<(Option<ObjectMeta>, Bytes)> {
        self.ranges.get(key).cloned()
    }

    pub fn put(&mut self, key: Key, meta: Option<ObjectMeta>, bytes: &[u8]) {
        let size = |(_, bytes): (Option<ObjectMeta>, Bytes)| bytes.len() + limits::KEPT_ENTRY_BYTES;
        // A copy, since a reply may be a slice of a far larger buffer.
        let entry = (meta, Bytes::copy_from_slice(bytes));
        self.bytes += size(entry.clone());
        self.bytes -= self.ranges.put(key, entry).map_or(0, size);
        while self.bytes > limits::KEPT_BYTES
            && let Some((_, oldest)) = self.ranges.pop_lru()
        {
            self.bytes -= size(oldest);
        }
    }
}
