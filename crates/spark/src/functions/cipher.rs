//! AES. As in Spark, the initialisation vector leads the encrypted bytes.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::{U12, U16};
use aes::cipher::{
    BlockCipher, BlockDecrypt, BlockDecryptMut, BlockEncrypt, BlockEncryptMut, KeyInit, KeyIvInit,
};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Payload};
use arrow::datatypes::DataType::*;

use super::call::{Function, invalid_parameter};
use crate::types::kernel::{Kernel, Row};
use crate::types::value::Value;
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("aes_encrypt", 2, 6, |c| {
        let c = c.or(2, "GCM").or(3, "DEFAULT").or(4, "").or(5, "");
        let c = c.takes(&[Binary, Binary, Utf8, Utf8, Binary])?;
        // Each row must get its own vector, even where every argument is a constant.
        let is_fixed = c.constant(2).is_ok_and(|mode| mode.str().eq_ignore_ascii_case("ECB"))
            || c.constant(4).is_ok_and(|vector| !vector.bytes().is_empty());
        let kernel = Kernel::rows(c.name, Binary, encrypt);
        c.apply(if is_fixed { kernel } else { kernel.volatile() })
    }),
    ("aes_decrypt try_aes_decrypt", 2, 5, |c| {
        let c = c.or(2, "GCM").or(3, "DEFAULT").or(4, "");
        c.takes(&[Binary, Binary, Utf8, Utf8, Binary])?.try_map(Binary, decrypt)
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ecb,
    Cbc,
    Gcm,
}

impl Mode {
    fn of(r: &Value, extra: &[u8]) -> Result<Self> {
        let (name, padding) = (r.at(2).str().to_uppercase(), r.at(3).str().to_uppercase());
        let mode = match (name.as_str(), padding.as_str()) {
            ("ECB", "PKCS" | "DEFAULT") => Self::Ecb,
            ("CBC", "PKCS" | "DEFAULT") => Self::Cbc,
            ("GCM", "NONE" | "DEFAULT") => Self::Gcm,
            _ => return Err(Error::lacking(format!("AES-{name} with the padding {padding}"))),
        };
        match extra.is_empty() || mode == Self::Gcm {
            true => Ok(mode),
            false => Err(Error::lacking(format!("AES-{name} with authenticated data"))),
        }
    }

    fn vector_length(self) -> usize {
        match self {
            Self::Ecb => 0,
            Self::Cbc => 16,
            Self::Gcm => 12,
        }
    }
}

struct Job<'a> {
    mode: Mode,
    encrypts: bool,
    key: &'a [u8],
    /// Of the mode's length.
    vector: &'a [u8],
    payload: Payload<'a, 'a>,
}

fn encrypt(r: Row<'_>) -> Result<Value<'_>> {
    let (given, aad) = (r.at(4).bytes(), r.at(5).bytes());
    let mode = Mode::of(r, aad)?;
    let vector: Vec<u8> = match given.len() {
        0 => (0..mode.vector_length()).map(|_| rand::random()).collect(),
        length if length == mode.vector_length() => given.to_vec(),
        length => {
            let message = format!(
                "This mode takes a vector of {} bytes, not {length}.",
                mode.vector_length()
            );
            return Err(invalid_parameter("AES_IV_LENGTH", message));
        }
    };
    let payload = Payload { msg: r.at(0).bytes(), aad };
    let sealed =
        Job { mode, encrypts: true, key: r.at(1).bytes(), vector: &vector, payload }.run()?;
    Ok([vector, sealed].concat().into())
}

fn decrypt(r: Row<'_>) -> Result<Value<'_>> {
    let aad = r.at(4).bytes();
    let mode = Mode::of(r, aad)?;
    let (vector, msg) =
        r.at(0).bytes().split_at_checked(mode.vector_length()).ok_or_else(damaged)?;
    if msg.is_empty() && mode != Mode::Gcm {
        return Ok(msg.into());
    }
    let payload = Payload { msg, aad };
    Ok(Job { mode, encrypts: false, key: r.at(1).bytes(), vector, payload }.run()?.into())
}

fn damaged() -> Error {
    invalid_parameter(
        "AES_CRYPTO_ERROR",
        "The bytes were not encrypted with this key and mode.".into(),
    )
}

impl Job<'_> {
    fn run(self) -> Result<Vec<u8>> {
        match self.key.len() {
            16 => self.with::<Aes128>().ok_or_else(damaged),
            24 => self.with::<Aes192>().ok_or_else(damaged),
            32 => self.with::<Aes256>().ok_or_else(damaged),
            length => {
                let message = format!("An AES key has 16, 24 or 32 bytes, not {length}.");
                Err(invalid_parameter("AES_KEY_LENGTH", message))
            }
        }
    }

    fn with<C>(self) -> Option<Vec<u8>>
    where
        C: BlockCipher<BlockSize = U16> + BlockEncrypt + BlockDecrypt + KeyInit,
    {
        let Self { mode, encrypts, key, vector, payload } = self;
        let (gcm, bytes) = (|| AesGcm::<C, U12>::new_from_slice(key).ok(), payload.msg);
        match (mode, encrypts) {
            (Mode::Gcm, true) => gcm()?.encrypt(vector.into(), payload).ok(),
            (Mode::Gcm, false) => gcm()?.decrypt(vector.into(), payload).ok(),
            (Mode::Cbc, true) => {
                let cipher = cbc::Encryptor::<C>::new_from_slices(key, vector).ok()?;
                Some(cipher.encrypt_padded_vec_mut::<Pkcs7>(bytes))
            }
            (Mode::Cbc, false) => {
                let cipher = cbc::Decryptor::<C>::new_from_slices(key, vector).ok()?;
                cipher.decrypt_padded_vec_mut::<Pkcs7>(bytes).ok()
            }
            (Mode::Ecb, true) => {
                Some(C::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(bytes))
            }
            (Mode::Ecb, false) => {
                C::new_from_slice(key).ok()?.decrypt_padded_vec::<Pkcs7>(bytes).ok()
            }
        }
    }
}
