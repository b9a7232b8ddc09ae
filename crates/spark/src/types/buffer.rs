//! Text that is written straight into the bytes of a column or a file.

use std::fmt::{self, Display, Write};

use arrow::error::ArrowError;

use crate::Result;

/// It is checked to be UTF-8 once, when it is complete.
#[derive(Default)]
pub struct TextBuffer(pub Vec<u8>);

impl TextBuffer {
    /// What `write` writes, for messages and other single values.
    pub fn of(write: impl FnOnce(&mut Self)) -> String {
        let mut out = Self::default();
        write(&mut out);
        String::from_utf8_lossy(&out.0).into_owned()
    }

    pub fn try_of(write: impl FnOnce(&mut Self) -> Result<()>) -> Result<String> {
        let mut out = Self::default();
        write(&mut out)?;
        Ok(String::from_utf8(out.0).map_err(|error| ArrowError::CastError(error.to_string()))?)
    }

    #[inline]
    pub fn push(&mut self, text: impl AsRef<[u8]>) {
        match text.as_ref() {
            [byte] => self.0.push(*byte),
            bytes => self.0.extend_from_slice(bytes),
        }
    }

    #[inline]
    pub fn push_char(&mut self, character: char) {
        match character.is_ascii() {
            true => self.0.push(character as u8),
            false => self.push(character.encode_utf8(&mut [0; 4])),
        }
    }

    #[inline]
    pub fn push_integer(&mut self, number: impl itoa::Integer) {
        self.push(itoa::Buffer::new().format(number));
    }

    /// With zeros before it, if it has fewer digits than `width`.
    #[inline]
    pub fn push_padded(&mut self, number: u32, width: usize) {
        let digit = |unit: u32| b'0' + (number / unit % 10) as u8;
        match (width, number) {
            (2, ..100) => self.0.extend_from_slice(&[10, 1].map(digit)),
            (4, ..10_000) => self.0.extend_from_slice(&[1000, 100, 10, 1].map(digit)),
            _ => {
                let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
                self.push_zeros(width.saturating_sub(digits));
                self.push_integer(number);
            }
        }
    }

    pub fn push_zeros(&mut self, count: usize) {
        self.0.resize(self.0.len() + count, b'0');
    }

    /// Two digits for each byte, where `ten` is `a` or `A`.
    #[inline]
    pub fn push_hex(&mut self, bytes: &[u8], ten: u8) {
        let start = self.0.len();
        self.push_zeros(bytes.len() * 2);
        for (pair, byte) in self.0[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
            *pair =
                [byte >> 4, byte & 15].map(|half| half + if half < 10 { b'0' } else { ten - 10 });
        }
    }

    pub fn show(&mut self, value: impl Display) {
        // Writing to memory cannot fail.
        let _ = write!(self, "{value}");
    }
}

impl Write for TextBuffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text);
        Ok(())
    }
}
