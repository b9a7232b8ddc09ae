//! Deletion vectors: the positions of a data file's rows that no longer count.
//!
//! ```text
//! file    = version (1) · { size · bitmap · CRC-32 }*      big-endian
//! bitmap  = magic · buckets of 32-bit Roaring bitmaps      little-endian
//! ```
//!
//! The log holds a descriptor, which points into such a file or carries the bitmap as Z85 text.

use std::fmt::Display;
use std::io;

use bayou_storage::Location;
use bytes::{Buf, BufMut, Bytes};
use object_store::path::Path;
use roaring::{RoaringBitmap, RoaringTreemap};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Error, Result, limits};

const FILE_VERSION: u8 = 1;
const PORTABLE_MAGIC: u32 = 1_681_511_377;
/// Early Databricks releases wrote this form, whose buckets have sizes in place of keys.
const NATIVE_MAGIC: u32 = 1_681_511_376;
const UUID_CHARACTERS: usize = 20;
const DAMAGED: &str = "DELTA_DELETION_VECTOR_DAMAGED";
const WRONG_SIZE: &str = "DELTA_DELETION_VECTOR_SIZE_MISMATCH";

/// Where to find the rows of a file that are deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    /// `u` for a file in the table, `p` for one at an absolute path, `i` for inline.
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    pub size_in_bytes: i32,
    pub cardinality: i64,
}

impl DeletionVector {
    /// With the path, this identifies a logical file.
    pub fn unique_id(&self) -> String {
        let offset = self.offset.map(|offset| format!("@{offset}")).unwrap_or_default();
        format!("{}{}{offset}", self.storage_type, self.path_or_inline_dv)
    }

    /// The file that holds the vector, unless it is inline.
    pub fn file(&self, table: &Location) -> Result<Option<Path>> {
        let text = &self.path_or_inline_dv;
        match self.storage_type.as_str() {
            "i" => Ok(None),
            "p" => table.resolve(text).map(Some),
            "u" => {
                let parts = text.split_at_checked(text.len().saturating_sub(UUID_CHARACTERS));
                let name = parts.and_then(|(folder, id)| {
                    Some((folder, file_name(Uuid::from_slice(&from_z85(id)?).ok()?)))
                });
                let (folder, name) =
                    name.ok_or_else(|| damaged(DAMAGED, table, format!("{text:?} is no UUID")))?;
                let folder = if folder.is_empty() { table.clone() } else { table.child(folder) };
                Ok(Some(folder.child(&name).root().clone()))
            }
            other => Err(damaged(DAMAGED, table, format!("its storage type is {other:?}"))),
        }
    }

    /// The same vector, as another table would have to name it.
    pub fn made_absolute(&self, table: &Location) -> Result<Self> {
        Ok(match self.file(table)? {
            Some(path) => Self {
                storage_type: "p".into(),
                path_or_inline_dv: table.uri(&path),
                ..self.clone()
            },
            None => self.clone(),
        })
    }

    /// The deleted positions, checked against the checksum and the descriptor.
    pub async fn read(&self, table: &Location) -> Result<RoaringTreemap> {
        let size = usize::try_from(self.size_in_bytes).ok();
        let size = size.filter(|size| *size <= limits::DELETION_VECTOR_BYTES).ok_or_else(|| {
            damaged(WRONG_SIZE, table, format!("it claims {} bytes", self.size_in_bytes))
        })?;
        let (bitmap, place) = match self.file(table)? {
            Some(path) => (self.stored(table, &path, size).await?, bayou_storage::shown(&path)),
            None => (self.inline(table, size)?, format!("the log of {table}")),
        };
        let rows = decode(&bitmap).map_err(|cause| damaged(DAMAGED, &place, cause))?;
        if i64::try_from(rows.len()) != Ok(self.cardinality) {
            let cause =
                format!("it has {} rows, and the log says {}", rows.len(), self.cardinality);
            return Err(damaged("DELTA_DELETION_VECTOR_CARDINALITY_MISMATCH", place, cause));
        }
        Ok(rows)
    }

    fn inline(&self, table: &Location, size: usize) -> Result<Bytes> {
        let bytes = from_z85(&self.path_or_inline_dv);
        let mut bytes = bytes.ok_or_else(|| damaged(DAMAGED, table, "its text is not Z85"))?;
        // Z85 pads to a multiple of four.
        if bytes.len() != size.next_multiple_of(4) {
            return Err(damaged(WRONG_SIZE, table, format!("it does not have {size} bytes")));
        }
        bytes.truncate(size);
        Ok(bytes.into())
    }

    async fn stored(&self, table: &Location, path: &Path, size: usize) -> Result<Bytes> {
        let fault = |class, cause: &str| damaged(class, bayou_storage::shown(path), cause);
        let start = u64::try_from(self.offset.unwrap_or(1));
        let start = start.map_err(|_| fault(DAMAGED, "its offset is negative"))?;
        let ranges = [0..1, start..start + size as u64 + 8];
        let parts = table.store().get_ranges(path, &ranges).await?;
        let [version, record] = parts.as_slice() else { return Err(fault(DAMAGED, "it is cut")) };
        if **version != [FILE_VERSION] {
            return Err(fault(DAMAGED, "the file is not of format version 1"));
        }
        let mut record = record.clone();
        if record.len() != size + 8 || record.get_i32() != self.size_in_bytes {
            return Err(fault(WRONG_SIZE, "its size is not the one in the log"));
        }
        let bitmap = record.split_to(size);
        if record.get_u32() != crc32fast::hash(&bitmap) {
            return Err(fault("DELTA_DELETION_VECTOR_CHECKSUM_MISMATCH", "its checksum is wrong"));
        }
        Ok(bitmap)
    }

    /// One file for all of `vectors`: its name in the table's root, its bytes for the caller to
    /// store, and a descriptor for each vector.
    pub fn encode(id: Uuid, vectors: &[RoaringTreemap]) -> Result<(String, Bytes, Vec<Self>)> {
        let (mut file, mut descriptors) = (vec![FILE_VERSION], Vec::new());
        for rows in vectors {
            let (mut rows, mut bitmap) = (rows.clone(), PORTABLE_MAGIC.to_le_bytes().to_vec());
            rows.optimize();
            rows.serialize_into(&mut bitmap)?;
            if file.len() + bitmap.len() > limits::DELETION_VECTOR_BYTES {
                return Err(too_large());
            }
            let descriptor = Self {
                storage_type: "u".into(),
                path_or_inline_dv: z85::encode(id.as_bytes()),
                offset: Some(file.len().try_into().map_err(|_| too_large())?),
                size_in_bytes: bitmap.len().try_into().map_err(|_| too_large())?,
                cardinality: rows.len().try_into().map_err(|_| too_large())?,
            };
            file.put_i32(descriptor.size_in_bytes);
            file.put_slice(&bitmap);
            file.put_u32(crc32fast::hash(&bitmap));
            descriptors.push(descriptor);
        }
        Ok((file_name(id), file.into(), descriptors))
    }
}

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

/// No Z85 group starts with `#`. The crate gives such a group a meaning of its own.
fn from_z85(text: &str) -> Option<Vec<u8>> {
    let is_standard = text.bytes().step_by(5).all(|first| first != b'#');
    is_standard.then(|| z85::decode(text).ok())?
}

/// No count in the bytes is allocated for: a false one just runs into their end.
fn decode(mut bytes: &[u8]) -> io::Result<RoaringTreemap> {
    let magic = bytes.try_get_u32_le()?;
    let count = match magic {
        PORTABLE_MAGIC => bytes.try_get_u64_le()?,
        NATIVE_MAGIC => bytes.try_get_u32_le()?.into(),
        _ => return Err(io::Error::other("its magic number is unknown")),
    };
    let mut buckets: Vec<(u32, RoaringBitmap)> = Vec::new();
    for index in 0..u32::try_from(count).map_err(io::Error::other)? {
        let key_or_size = bytes.try_get_u32_le()?;
        let key = if magic == PORTABLE_MAGIC { key_or_size } else { index };
        if key.cast_signed() < 0 || buckets.last().is_some_and(|(last, _)| key <= *last) {
            return Err(io::Error::other("its buckets are out of order"));
        }
        let bucket = RoaringBitmap::deserialize_from(&mut bytes)?;
        buckets.extend((!bucket.is_empty()).then_some((key, bucket)));
    }
    Ok(RoaringTreemap::from_bitmaps(buckets))
}

fn damaged(class: &'static str, place: impl Display, cause: impl Display) -> Error {
    Error::corrupt(
        class,
        format!("A deletion vector in {place} cannot be read: {cause}. Restore it from a backup."),
    )
}

fn too_large() -> Error {
    Error::unsupported(
        WRONG_SIZE,
        format!(
            "These deletion vectors take more than {} bytes. Change fewer rows at once.",
            limits::DELETION_VECTOR_BYTES
        ),
    )
}
