//! `maxFilesPerTrigger` and `maxBytesPerTrigger`.

use bayou_spark::options::{OptionSet, parse_size};

use super::Trigger;
use crate::Result;

/// How much more a batch may take. The file that passes the limit of bytes is still taken.
#[derive(Clone, Copy)]
pub struct Budget {
    pub files: usize,
    bytes: u64,
}

impl Budget {
    pub const UNLIMITED: Self = Self { files: usize::MAX, bytes: u64::MAX };

    /// `default_files` applies if neither limit is given.
    pub fn take(options: &mut OptionSet, default_files: usize) -> Result<Self> {
        let positive = |text: &str| text.parse().ok().filter(|files| *files > 0);
        let size = |text: &str| parse_size(text).filter(|bytes| *bytes > 0);
        let files = options.parsed("maxFilesPerTrigger", "a positive number", positive)?;
        Ok(match options.parsed("maxBytesPerTrigger", "a size such as 1g", size)? {
            Some(bytes) => Self { files: files.unwrap_or(usize::MAX), bytes },
            None => Self { files: files.unwrap_or(default_files), ..Self::UNLIMITED },
        })
    }

    pub fn under(self, trigger: Trigger) -> Self {
        if trigger == Trigger::Once { Self::UNLIMITED } else { self }
    }

    pub fn is_spent(&self) -> bool {
        self.files == 0 || self.bytes == 0
    }

    /// Counts a file, unless there is no room for it.
    pub fn admit(&mut self, bytes: u64) -> bool {
        let has_room = !self.is_spent();
        *self =
            Self { files: self.files.saturating_sub(1), bytes: self.bytes.saturating_sub(bytes) };
        has_room
    }
}
