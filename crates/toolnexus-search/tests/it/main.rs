//! Ranking by itself. The toolkit's tests cover it with tools, skills and switches.
#![cfg(test)]

use toolnexus_core::{Embedder, async_trait};
use toolnexus_search::{Document, Embeddings, Index};

async fn ranked(documents: &[Document<'_>], query: &str) -> Vec<usize> {
    Index::new(documents).search(query, None).await.collect()
}

#[tokio::test]
async fn a_name_outranks_a_description_and_that_the_details() {
    let documents = [
        Document::new("first", "Does a thing.").with_details("invoice"),
        Document::new("second", "Reads an invoice."),
        Document::new("unrelated", "Brews tea."),
        Document::new("readInvoice", "Does a thing."),
    ];
    assert_eq!(ranked(&documents, "invoices").await, [3, 1, 0]);
}

#[tokio::test]
async fn equal_documents_keep_their_order_and_no_documents_give_no_match() {
    let same = [(); 3].map(|()| Document::new("tea", "Brews."));
    assert_eq!(ranked(&same, "brew").await, [0, 1, 2]);
    assert_eq!(ranked(&[], "brew").await, [0; 0]);
}

/// Takes each text about rain or an umbrella to mean one thing, and fails on `!`.
struct Weather;

#[async_trait]
impl Embedder for Weather {
    async fn embed(&self, texts: &[String]) -> anyhow::Result<Vec<Vec<f32>>> {
        anyhow::ensure!(!texts.concat().contains('!'), "too loud");
        let is_wet = |text: &String| text.contains("rain") || text.contains("umbrella");
        let vector = |text| vec![f32::from(is_wet(text)), f32::from(!is_wet(text))];
        Ok(texts.iter().map(vector).collect())
    }
}

#[tokio::test]
async fn embeddings_find_by_meaning_and_a_failure_falls_back_on_words() {
    let documents = [
        Document::new("tea", "Brews."),
        Document::new("sky", "Says if it rains."),
    ];
    let (index, embeddings) = (
        Index::new(&documents),
        Embeddings::new(std::sync::Arc::new(Weather)),
    );

    let by_meaning = index.search("umbrella", Some(&embeddings)).await;
    assert_eq!(Vec::from_iter(by_meaning), [1]);

    let by_words = index.search("brew!", Some(&embeddings)).await;
    assert!(by_words.warning().unwrap().ends_with("too loud"));
    assert_eq!(Vec::from_iter(by_words), [0]);
}
