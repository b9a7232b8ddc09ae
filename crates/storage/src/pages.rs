//! Checksums of Parquet pages, for data files and checkpoints.
//!
//! The `parquet` crate writes none, and keeps page headers private. A header is a Thrift struct in
//! the compact protocol. It starts with three numbers: the page's kind and its two sizes. The
//! fourth, if there is one, is the CRC-32 of the bytes that follow the header.

use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;

/// Starts a 32-bit field whose id is one more than the last. The step is in the upper four bits.
const NEXT_NUMBER: u8 = 0x15;
const ID_STEP: u8 = 0x10;
const DICTIONARY_PAGE: i32 = 2;
/// A header holds the header of its kind, which holds statistics.
const NESTING: usize = 3;

pub struct Header {
    is_dictionary: bool,
    /// Where the checksum is, or would be.
    checksum_at: usize,
    pub checksum: Option<u32>,
    pub length: usize,
    body_length: usize,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let [kind, _, body_length] = [(); 3].map(|()| number(&mut rest));
        let (checksum_at, checksum) = (bytes.len() - rest.len(), number(&mut rest));
        skip_struct(&mut rest, NESTING)?;
        Some(Self {
            is_dictionary: kind? == DICTIONARY_PAGE,
            checksum_at,
            checksum: checksum.map(i32::cast_unsigned),
            length: bytes.len() - rest.len(),
            body_length: body_length?.try_into().ok()?,
        })
    }
}

fn number(bytes: &mut &[u8]) -> Option<i32> {
    *bytes = bytes.strip_prefix(&[NEXT_NUMBER])?;
    let zigzag = varint(bytes)? as u32;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    Some(bytes.split_off(..=last)?.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
}

fn skip_struct(bytes: &mut &[u8], depth: usize) -> Option<()> {
    loop {
        let field = *bytes.split_off_first()?;
        if (1..ID_STEP).contains(&field) {
            varint(bytes)?;
        }
        let length = match field % ID_STEP {
            0 => return Some(()),
            1 | 2 => 0,
            4..=6 => varint(bytes).map(|_| 0)?,
            8 => varint(bytes)?.try_into().ok()?,
            12 => skip_struct(bytes, depth.checked_sub(1)?).map(|()| 0)?,
            _ => return None,
        };
        bytes.split_off(..length)?;
    }
}

/// Each page's parsed header, its header's bytes and its body, up to any that is not a page.
fn pages(mut bytes: &[u8]) -> impl Iterator<Item = (Header, &[u8], &[u8])> {
    std::iter::from_fn(move || {
        let header = Header::parse(bytes)?;
        let (head, body) =
            (bytes.split_off(..header.length)?, bytes.split_off(..header.body_length)?);
        Some((header, head, body))
    })
}

pub fn verify_body(body: &[u8], checksum: Option<u32>) -> Result<()> {
    match checksum.is_none_or(|checksum| checksum == crc32fast::hash(body)) {
        true => Ok(()),
        false => Err(ParquetError::General("a page does not match its checksum".into())),
    }
}

/// Checks those of some whole pages that have a checksum. Other damage is the decoder's to find.
pub fn verify(bytes: &[u8]) -> Result<()> {
    pages(bytes).try_for_each(|(header, _, body)| verify_body(body, header.checksum))
}

/// A column chunk from the `parquet` crate, with a checksum on each.
/// The new chunk starts at offset 0.
pub fn with_checksums(
    chunk: &[u8],
    mut close: ColumnCloseResult,
) -> Result<(Bytes, ColumnCloseResult)> {
    const MOST_ADDED_BYTES: usize = 6;
    let pages: Vec<_> = pages(chunk).collect();
    let old_size: usize = pages.iter().map(|(_, head, body)| head.len() + body.len()).sum();
    if i64::try_from(old_size) != Ok(close.metadata.compressed_size()) {
        return Err(ParquetError::General("a new column chunk is not made of pages".into()));
    }
    let mut chunk = Vec::with_capacity(old_size + pages.len() * MOST_ADDED_BYTES);
    let mut locations = close.offset_index.iter_mut().flat_map(|index| &mut index.page_locations);
    let mut data_offset = 0;
    for (header, head, body) in pages {
        let (start, (sizes, rest)) = (chunk.len(), head.split_at(header.checksum_at));
        chunk.extend_from_slice(sizes);
        push_number(crc32fast::hash(body).cast_signed(), &mut chunk);
        chunk.extend(rest.first().map(|field| field.saturating_sub(ID_STEP)));
        chunk.extend_from_slice(rest.get(1..).unwrap_or_default());
        chunk.extend_from_slice(body);
        if header.is_dictionary {
            data_offset = chunk.len() as i64;
        } else if let Some(location) = locations.next() {
            location.offset = start as i64;
            location.compressed_page_size = (chunk.len() - start).try_into()?;
        }
    }
    let uncompressed_size = close.metadata.uncompressed_size() + (chunk.len() - old_size) as i64;
    close.bytes_written = chunk.len() as u64;
    close.metadata = (close.metadata.into_builder())
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(uncompressed_size)
        .set_dictionary_page_offset((data_offset > 0).then_some(0))
        .set_data_page_offset(data_offset)
        .build()?;
    Ok((chunk.into(), close))
}

/// A new page: its header, with a checksum, and then its `body`, which has `plain_length` bytes before
/// it is compressed. `data_encoding` is Parquet's number for a data page's encoding; a dictionary has none.
pub fn page(
    body: &[u8],
    plain_length: usize,
    values: usize,
    data_encoding: Option<i32>,
) -> Option<Bytes> {
    const LONGEST_HEADER: usize = 48;
    const NEXT_STRUCT: u8 = 0x1c;
    const PLAIN: i32 = 0;
    const RLE: i32 = 3;
    let mut page = Vec::with_capacity(LONGEST_HEADER + body.len());
    let [plain_length, length, values] =
        [plain_length, body.len(), values].map(|it| i32::try_from(it).ok());
    let (kind, field, own) = match data_encoding {
        Some(encoding) => (0, NEXT_STRUCT, &[values?, encoding, RLE, RLE][..]),
        None => (DICTIONARY_PAGE, NEXT_STRUCT + 2 * ID_STEP, &[values?, PLAIN][..]),
    };
    for number in [kind, plain_length?, length?, crc32fast::hash(body).cast_signed()] {
        push_number(number, &mut page);
    }
    page.push(field);
    own.iter().for_each(|number| push_number(*number, &mut page));
    page.extend_from_slice(&[0, 0]);
    page.extend_from_slice(body);
    Some(page.into())
}

fn push_number(number: i32, bytes: &mut Vec<u8>) {
    bytes.push(NEXT_NUMBER);
    let mut zigzag = ((number << 1) ^ (number >> 31)).cast_unsigned();
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
}

/// The same for a whole file that has no page statistics.
pub fn file_with_checksums(file: &[u8], footer: &ParquetMetaData) -> Result<Vec<u8>> {
    let schema = footer.file_metadata().schema_descr().root_schema_ptr();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default())?;
    for (at, old) in footer.row_groups().iter().enumerate() {
        let mut group = writer.next_row_group()?;
        for (leaf, chunk) in old.columns().iter().enumerate() {
            let (start, length) = chunk.byte_range();
            let close = ColumnCloseResult {
                bytes_written: length,
                rows_written: old.num_rows() as u64,
                metadata: chunk.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: footer.offset_index().and_then(|it| it.get(at)?.get(leaf).cloned()),
            };
            let pages = file.get(start as usize..(start + length) as usize).unwrap_or_default();
            let (bytes, close) = with_checksums(pages, close)?;
            group.append_column(&bytes, close)?;
        }
        group.close()?;
    }
    writer.into_inner()
}
