//! Finds the end of a short field or string, eight bytes at a time. `memchr` is quicker over long
//! distances, but costs a call for each search.

const ONES: u64 = u64::from_ne_bytes([1; 8]);

/// The first place from `at` on with either byte or one less than `below`, or else the length.
#[inline(always)]
pub fn find_special(bytes: &[u8], mut at: usize, [a, b]: [u8; 2], below: u8) -> usize {
    // A borrow can mark a byte wrongly, but only after one that is marked rightly.
    let less = |word: u64, than: u8| word.wrapping_sub(ONES * u64::from(than)) & !word;
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let is = |byte: u8| less(word ^ (ONES * u64::from(byte)), 1);
        let found = (is(a) | is(b) | less(word, below)) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| *byte != a && *byte != b && *byte >= below) {
        at += 1;
    }
    at
}
