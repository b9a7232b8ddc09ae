//! Decoding a request without running out of stack.
//!
//! prost decodes by recursion, and its own limit of 100 levels is far below real plans, so it is
//! switched off. In its place, a flat scan of the bytes holds every well-formed message to a stated
//! depth, which also bounds all that walks the plan later. Bytes that are not well formed can lead
//! prost down where the scan does not go, so its input also ends once it has used too much stack.

use std::marker::PhantomData;

use bytes::{Buf, Bytes};
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use tonic::Status;
use tonic::codec::{BufferSettings, DecodeBuf};
use tonic_prost::ProstEncoder;

use crate::error::malformed;
use crate::limits::{DECODE_STACK_BYTES, MAX_MESSAGE_DEPTH};
use crate::{Error, Result};

/// The only safe way to decode a client's bytes, those inside an `Any` included.
pub fn decode<M: Message + Default>(bytes: Bytes) -> Result<M> {
    let mut input = Shallow { bytes, top: stack_position(), is_cut: false };
    let decoded = (!is_too_deep(&input.bytes)).then(|| M::decode(&mut input));
    match decoded {
        Some(decoded) if !input.is_cut => decoded.map_err(malformed),
        _ => Err(Error::invalid(
            "CONNECT_INVALID_PLAN.PLAN_TOO_DEEP",
            format!(
                "The plan nests more than {MAX_MESSAGE_DEPTH} levels, which is about {} chained \
                 calls. Use one select or withColumns, or store an intermediate result.",
                MAX_MESSAGE_DEPTH / 2
            ),
        )),
    }
}

/// Takes every field with a length for a message, until it turns out not to read as one.
fn is_too_deep(bytes: &[u8]) -> bool {
    let mut open = vec![bytes];
    while let Some(rest) = open.last_mut() {
        match next_field(rest) {
            None => drop(open.pop()),
            Some([]) => {}
            Some(inner) => open.push(inner),
        }
        if open.len() > MAX_MESSAGE_DEPTH {
            return true;
        }
    }
    false
}

/// Steps over one field, and gives its content if it has a length.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    if rest.is_empty() {
        return None;
    }
    let skipped = match decode_key(rest).ok()?.1 {
        WireType::LengthDelimited => {
            let length = usize::try_from(decode_varint(rest).ok()?).ok()?;
            return rest.split_off(..length);
        }
        WireType::Varint => decode_varint(rest).ok().map(|_| 0)?,
        WireType::StartGroup | WireType::EndGroup => 0,
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
    };
    rest.split_off(..skipped).map(|_| &[][..])
}

/// Bytes that end early for a reader who is too far down the stack.
struct Shallow {
    bytes: Bytes,
    top: usize,
    is_cut: bool,
}

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

impl Buf for Shallow {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count.min(self.bytes.len()));
        if stack_position().abs_diff(self.top) > DECODE_STACK_BYTES {
            self.is_cut = true;
            self.bytes.clear();
        }
    }

    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        self.bytes.split_to(count.min(self.bytes.len()))
    }
}

/// Encodes responses of type `T`, and leaves requests as bytes for [`decode`].
pub struct Codec<T>(pub PhantomData<T>);

pub struct Undecoded;

impl<T: Message + Send + 'static> tonic::codec::Codec for Codec<T> {
    type Encode = T;
    type Decode = Bytes;
    type Encoder = ProstEncoder<T>;
    type Decoder = Undecoded;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::default())
    }

    fn decoder(&mut self) -> Undecoded {
        Undecoded
    }
}

impl tonic::codec::Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(source.copy_to_bytes(source.remaining())))
    }
}
