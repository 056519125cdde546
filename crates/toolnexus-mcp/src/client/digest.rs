use serde_json::Value;
use sha2::{Digest, Sha256};

/// Returns the SHA-256 of `identity` in hex. It can serve as a file name without revealing what was
/// hashed.
pub(super) fn digest(identity: &Value) -> String {
    format!("{:x}", Sha256::digest(identity.to_string()))
}
