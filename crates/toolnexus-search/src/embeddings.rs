//! Scores documents by semantic similarity, using an embedder.

use std::collections::HashMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Mutex;
use toolnexus_core::Embedder;

const BATCH: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(30);

/// The vectors of documents, which an [`Embedder`] makes when a search first needs them.
///
/// They are kept by text, so share one value between the indexes of a list that changes, and only
/// new texts are embedded. Texts go to the embedder 64 at a time, and each batch has 30 seconds.
pub struct Embeddings {
    embedder: Arc<dyn Embedder>,
    /// The vector of each text, normalized to unit length.
    vectors: Mutex<HashMap<String, Vec<f32>>>,
}

impl Embeddings {
    /// Creates an empty cache that gets its vectors from `embedder`.
    pub fn new(embedder: Arc<dyn Embedder>) -> Self {
        Self {
            embedder,
            vectors: Mutex::default(),
        }
    }

    /// Returns the cosine similarity of the query to each text.
    pub(super) async fn scores(&self, query: &str, texts: &[String]) -> Result<Vec<f32>, String> {
        let query = self.embed(&[query.to_owned()]).await?.concat();
        let mut vectors = self.vectors.lock().await;
        if vectors.len() > 2 * texts.len() {
            let mut all = std::mem::take(&mut *vectors);
            vectors.extend(texts.iter().filter_map(|text| all.remove_entry(text)));
        }
        let missing: Vec<String> = texts
            .iter()
            .filter(|text| !vectors.contains_key(*text))
            .cloned()
            .collect();
        for batch in missing.chunks(BATCH) {
            vectors.extend(batch.iter().cloned().zip(self.embed(batch).await?));
        }
        let cosine = |text| {
            vectors
                .get(text)
                .filter(|vector| vector.len() == query.len())
                .map(|vector| dot(vector, &query))
        };
        let scores: Option<Vec<f32>> = texts.iter().map(cosine).collect();
        scores.ok_or_else(|| {
            vectors.clear();
            "its vectors differ in length".to_owned()
        })
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let embedded = tokio::time::timeout(
            TIMEOUT,
            AssertUnwindSafe(self.embedder.embed(texts)).catch_unwind(),
        )
        .await;
        let embedded = embedded
            .map_err(|_| format!("it took over {TIMEOUT:?}"))?
            .map_err(|_| "it panicked")?;
        let vectors = embedded.map_err(|error| format!("{error:#}"))?;
        let normalized = |vector: Vec<f32>| {
            let length = Some(dot(&vector, &vector).sqrt()).filter(|length| length.is_normal())?;
            Some(vector.iter().map(|part| part / length).collect())
        };
        let vectors: Vec<_> = vectors.into_iter().map_while(normalized).collect();
        (vectors.len() == texts.len())
            .then_some(vectors)
            .ok_or_else(|| "it did not give a vector for each text".to_owned())
    }
}

impl fmt::Debug for Embeddings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embeddings").finish_non_exhaustive()
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
