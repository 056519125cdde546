//! Encrypts stored values. Each is a version byte, a random nonce, and the sealed bytes.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use toolnexus_core::Error;

use super::failed;

const FORMAT_VERSION: u8 = 1;
const MIN_KEY: usize = 32;

pub(super) struct Cipher(RandomizedNonceKey);

impl Cipher {
    pub(super) fn new(secret: &str) -> Result<Self, Error> {
        // A secret from a file often ends in a line break in one replica, and not in another.
        let secret = secret.trim();
        if secret.len() < MIN_KEY {
            return Err(Error::invalid_config(format!(
                "the store's key must have at least {MIN_KEY} random characters; \
                 `openssl rand -hex 32` makes one"
            )));
        }
        toolnexus_io::secrets::remember("store_key", secret);
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let derived = hmac::sign(&secret, b"toolnexus store 1");
        let key = RandomizedNonceKey::new(&AES_256_GCM, derived.as_ref());
        key.map(Self).map_err(|_| failed("use its key"))
    }

    pub(super) fn encrypt(&self, name: &str, value: &[u8]) -> Result<Vec<u8>, Error> {
        let mut sealed = value.to_vec();
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(name), &mut sealed);
        let nonce = nonce.map_err(|_| failed("encrypt a value"))?;
        Ok([&[FORMAT_VERSION][..], nonce.as_ref(), &sealed].concat())
    }

    pub(super) fn decrypt(&self, name: &str, mut stored: Vec<u8>) -> Result<Vec<u8>, Error> {
        let Some((&mut FORMAT_VERSION, rest)) = stored.split_first_mut() else {
            let message = "a value in the store is damaged, or needs a newer toolnexus";
            return Err(Error::invalid_config(message));
        };
        let opened = rest
            .split_first_chunk_mut::<NONCE_LEN>()
            .and_then(|(nonce, sealed)| {
                let nonce = Nonce::assume_unique_for_key(*nonce);
                self.0.open_in_place(nonce, Aad::from(name), sealed).ok()
            });
        opened.map(|value| value.to_vec()).ok_or_else(|| {
            Error::invalid_config(
                "a value in the store cannot be decrypted; each replica must have the key that wrote it",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn a_value_opens_only_with_its_key_and_under_its_name() {
        let cipher = Cipher::new(KEY).unwrap();
        let stored = cipher.encrypt("ada", b"her token").unwrap();
        assert_eq!(cipher.decrypt("ada", stored.clone()).unwrap(), b"her token");
        assert!(cipher.decrypt("bob", stored.clone()).is_err());
        let other = Cipher::new(&KEY.to_uppercase()).unwrap();
        assert!(other.decrypt("ada", stored.clone()).is_err());
        for length in 0..stored.len() {
            assert!(cipher.decrypt("ada", stored[..length].to_vec()).is_err());
        }
    }

    /// These bytes were made with Python's `cryptography`, from the format's description.
    #[test]
    fn a_value_of_format_1_opens() {
        let stored = b"\x01twelve bytes\xe2\xa1\xf5\xf8\x8c\xea\x76\x09\x1f\x0c\x39\xc7\x76\xad\xbe\xa3\x6d\x23\x7d\x65\xc3";
        let opened = Cipher::new(KEY).unwrap().decrypt("ada", stored.to_vec());
        assert_eq!(opened.unwrap(), b"token");
    }
}
