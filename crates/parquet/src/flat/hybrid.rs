//! Parquet's hybrid of repeated runs and bit-packed groups of eight.

use arrow::buffer::BooleanBuffer;

/// Shorter runs are packed with their neighbours, which is as small and quicker to read.
const SHORTEST_RUN: usize = 16;
/// The most groups under one header that Spark's own writer uses, and so that any reader expects.
const PACKED_GROUPS: usize = 63;

/// Levels of 0 and 1, after their length in bytes. `present` starts on a byte.
pub fn definition_levels(present: &BooleanBuffer, out: &mut Vec<u8>) {
    let mut levels = Vec::new();
    match present.count_set_bits() {
        0 => repeated(0, present.len(), 1, &mut levels),
        all if all == present.len() => repeated(1, all, 1, &mut levels),
        _ => {
            for groups in present.values()[..present.len().div_ceil(8)].chunks(PACKED_GROUPS) {
                varint(groups.len() << 1 | 1, &mut levels);
                levels.extend_from_slice(groups);
            }
        }
    }
    out.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    out.extend_from_slice(&levels);
}

/// Levels of up to `most`, after their length in bytes.
pub fn levels(levels: &[u8], most: i16, out: &mut Vec<u8>) {
    let mut encoded = Vec::new();
    runs(levels, (i16::BITS - most.leading_zeros()) as usize, &mut encoded);
    out.extend_from_slice(&(encoded.len() as u32).to_le_bytes());
    out.extend_from_slice(&encoded);
}

/// Indices into a dictionary of `size` values, after their width in bits.
pub fn indices(indices: &[u32], size: usize, out: &mut Vec<u8>) {
    let width = (usize::BITS - size.saturating_sub(1).leading_zeros()).max(1) as usize;
    out.push(width as u8);
    runs(indices, width, out);
}

fn runs<T: Copy + Into<u32>>(indices: &[T], width: usize, out: &mut Vec<u8>) {
    // Only the last packed run may be padded, so a repeated run must start on a group.
    let (mut start, mut next) = (0, 0);
    while let Some(window) = indices.get(next..next + SHORTEST_RUN) {
        let value = window[0].into();
        if window.iter().fold(0, |differs, &index| differs | (index.into() ^ value)) != 0 {
            next += 8;
            continue;
        }
        packed(&indices[start..next], width, out);
        let length = indices[next..].iter().take_while(|&&index| index.into() == value).count();
        repeated(value, length, width, out);
        next += length;
        start = next;
    }
    packed(&indices[start..], width, out);
}

fn repeated(value: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    varint(count << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

fn packed<T: Copy + Into<u32>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    for run in values.chunks(PACKED_GROUPS * 8) {
        varint(run.len().div_ceil(8) << 1 | 1, out);
        let end = out.len() + run.len().div_ceil(8) * width;
        let (mut bits, mut count) = (0u64, 0);
        for &value in run {
            bits |= u64::from(value.into()) << count;
            count += width;
            if count >= 32 {
                out.extend_from_slice(&(bits as u32).to_le_bytes());
                (bits, count) = (bits >> 32, count - 32);
            }
        }
        out.extend_from_slice(&bits.to_le_bytes());
        out.resize(end, 0);
    }
}

pub fn varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The places of the zeros among `count` levels of one bit. `None` if the bytes do not hold them.
pub fn zeros(mut bytes: &[u8], count: usize) -> Option<Vec<u32>> {
    let (count, mut next, mut zeros) = (u32::try_from(count).ok()?, 0, Vec::new());
    while next < count {
        let (header, rest) = header(bytes)?;
        let (length, is_packed) = (header >> 1, header & 1 == 1);
        let length = if is_packed { length * 8 } else { length }.min((count - next) as usize);
        let run;
        (run, bytes) = rest.split_at_checked(if is_packed { length.div_ceil(8) } else { 1 })?;
        let end = next + length as u32;
        if is_packed {
            for (first, levels) in (next..end).step_by(8).zip(run) {
                let mut absent = !levels & (u8::MAX >> 8_u32.saturating_sub(end - first));
                while absent != 0 {
                    zeros.push(first + absent.trailing_zeros());
                    absent &= absent - 1;
                }
            }
        } else if run.first()? & 1 == 0 {
            zeros.extend(next..end);
        }
        next = end;
    }
    Some(zeros)
}

/// Appends the first `count` values of `width` bits. `None` if the bytes do not hold them.
pub fn read(bytes: &[u8], width: usize, count: usize, values: &mut Vec<u32>) -> Option<()> {
    let mask = u32::try_from(1u64.checked_shl(width as u32)? - 1).ok()?;
    // Both have room past their ends, so that whole groups can be moved.
    let (padded, mut next) = ([bytes, &[0; GROUP_ROOM]].concat(), values.len());
    let (mut bytes, end) = (padded.as_slice(), next + count);
    values.resize(end + 8, 0);
    while next < end {
        let (header, run) = header(bytes)?;
        let (length, is_packed) = (header >> 1, header & 1 == 1);
        let wanted = if is_packed { length * 8 } else { length }.min(end - next);
        let size = if is_packed { (wanted * width).div_ceil(8) } else { width.div_ceil(8) };
        bytes = run.get(size..).filter(|rest| rest.len() >= GROUP_ROOM)?;
        let groups = values[next..next + wanted.next_multiple_of(8)].as_chunks_mut().0;
        match is_packed {
            true => unpack(run, width, groups)?,
            false => groups.fill([u32::from_le_bytes(*run.first_chunk()?) & mask; 8]),
        }
        next += wanted;
    }
    values.truncate(end);
    Some(())
}

/// Replaces each of `places`, which ascend, with the value there. [`u32::MAX`] is left as it is.
pub fn pick(mut bytes: &[u8], width: usize, places: &mut [u32]) -> Option<()> {
    let mask = u32::try_from(1u64.checked_shl(width as u32)? - 1).ok()?;
    // The run at hand: its places, its bytes and all after them, and the bits between two values.
    let (mut start, mut end, mut run, mut step) = (0, 0, bytes, 0);
    for place in places.iter_mut().filter(|place| **place != u32::MAX) {
        while *place as usize >= end {
            let (header, rest) = header(bytes)?;
            let (length, size) = match header & 1 {
                1 => (header / 2 * 8, header / 2 * width),
                _ => (header / 2, width.div_ceil(8)),
            };
            (start, end, run, step) = (end, end + length, rest, (header & 1) * width);
            bytes = rest.get(size..).unwrap_or_default();
        }
        let bit = (*place as usize - start) * step;
        let word = match run.get(bit / 8..)?.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => (run.get(bit / 8..(bit + width).div_ceil(8))?.iter().rev())
                .fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        *place = Some((word >> (bit % 8)) as u32 & mask).filter(|&value| value != u32::MAX)?;
    }
    Some(())
}

/// The widest group, and room for every value to be cut from one load of eight bytes.
const GROUP_ROOM: usize = 32 + 8;

fn unpack(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) -> Option<()> {
    // With a constant width, every shift and offset is a constant too.
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_as(bytes, $width, groups),)*
                _ => unpack_as(bytes, width, groups),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18)
}

#[inline(always)]
fn unpack_as(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) -> Option<()> {
    for (number, values) in groups.iter_mut().enumerate() {
        let group: &[u8; GROUP_ROOM] = bytes.get(number * width..)?.first_chunk()?;
        for (index, value) in values.iter_mut().enumerate() {
            let bit = index * width;
            let word = u64::from_le_bytes(*group[bit / 8 % 32..].first_chunk()?);
            *value = (word >> (bit % 8) & ((1 << width) - 1)) as u32;
        }
    }
    Some(())
}

#[inline]
fn header(bytes: &[u8]) -> Option<(usize, &[u8])> {
    if let [short @ ..0x80, rest @ ..] = bytes {
        return Some((usize::from(*short), rest));
    }
    let (header, rest) =
        bytes.split_at(bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1);
    Some((
        header.iter().rev().fold(0, |header, &byte| header << 7 | usize::from(byte & 0x7F)),
        rest,
    ))
}
