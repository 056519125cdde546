use async_trait::async_trait;

/// Turns texts into vectors, so that a search can match by meaning as well as by words.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// Returns one vector for each text, in the same order. All vectors must have the same length.
    async fn embed(&self, texts: &[String]) -> anyhow::Result<Vec<Vec<f32>>>;
}
