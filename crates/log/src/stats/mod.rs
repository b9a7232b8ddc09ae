//! Per-file statistics: written so that no reader can be misled, read so that no writer can
//! mislead us.
//!
//! The log's minima and maxima are not quite bounds. Strings are cut to a prefix, timestamps to
//! milliseconds, some writers pass decimals through a float, and a float's maximum may leave out
//! NaN. A [`FileFilter`] sees none of that: it gets true bounds, or null for unknown.

mod bounds;
mod parsed;
mod scan;
mod write;

pub(crate) use bounds::{BoundsReader, Leaf, num_records};
pub(crate) use parsed::{Parser, has_bounds, structure};
pub use write::to_json;
pub(crate) use write::{loosened, struct_to_json};

/// A string above every string that starts with `prefix`, if there is one.
fn above_prefix(prefix: &str) -> Option<String> {
    let mut text = prefix.trim_end_matches(char::MAX).to_owned();
    let next = (text.pop()?..=char::MAX).nth(1)?;
    text.push(next);
    Some(text)
}
