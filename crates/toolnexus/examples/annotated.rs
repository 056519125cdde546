//! Functions and methods as tools. Doc comments are the descriptions, and types the schemas.

use std::sync::Mutex;

use serde_json::json;
use toolnexus::{Toolkit, tool, tools};

/// Converts a temperature from Celsius to Fahrenheit.
#[tool(read_only)]
fn fahrenheit(celsius: f64) -> f64 {
    celsius * 1.8 + 32.0
}

#[derive(Default)]
struct Notebook(Mutex<Vec<String>>);

#[tools]
impl Notebook {
    /// Keeps a note, and gives the number of notes.
    #[tool(destructive = false)]
    fn note(
        &self,
        /// What to remember.
        text: String,
    ) -> Result<usize, &'static str> {
        let mut notes = self.0.lock().map_err(|_| "the notebook is broken")?;
        notes.push(text);
        Ok(notes.len())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let toolkit = Toolkit::builder()
        .extra_tools([fahrenheit::tool()])
        .annotated_objects([Notebook::default()])
        .build()
        .await?;

    assert_eq!(
        toolkit
            .execute("fahrenheit", json!({"celsius": 100}))
            .await?
            .output(),
        "212"
    );
    assert_eq!(
        toolkit
            .execute("note", json!({"text": "Buy milk."}))
            .await?
            .output(),
        "1"
    );
    Ok(toolkit.close().await?)
}
