//! Random tokens, and the hashes by which tokens are known.

use aws_lc_rs::digest::{SHA256, digest};
use toolnexus_core::{Error, ErrorKind};

/// The SHA-256 of a token. A lookup by hash reveals nothing of a token through its timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TokenHash([u8; 32]);

impl TokenHash {
    pub(crate) fn of(token: &str) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(digest(&SHA256, token.as_bytes()).as_ref());
        Self(hash)
    }

    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        let digits = text.chars().map(|digit| digit.to_digit(16));
        let digits: [u32; 64] = digits.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self(std::array::from_fn(|at| {
            (digits[2 * at] * 16 + digits[2 * at + 1]) as u8
        })))
    }

    pub(crate) fn to_hex(self) -> String {
        hex(&self.0)
    }
}

/// Returns `BYTES` random bytes, in hex.
pub(crate) fn random<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| Error::new(ErrorKind::Other, "the system gives no random numbers"))?;
    Ok(hex(&bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
