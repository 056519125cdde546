use async_trait::async_trait;

/// Turns texts into vectors, so that a search can go by meaning as well as by words.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// One vector for each text, in their order. All have the same length.
    async fn embed(&self, texts: &[String]) -> anyhow::Result<Vec<Vec<f32>>>;
}
