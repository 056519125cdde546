use serde_json::Value;
use sha2::{Digest, Sha256};

/// A file name that tells nothing of what it stands for.
pub(super) fn digest(identity: &Value) -> String {
    format!("{:x}", Sha256::digest(identity.to_string()))
}
