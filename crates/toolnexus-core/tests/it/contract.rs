use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use toolnexus_core::testing::check_source;
use toolnexus_core::*;

fn tools<const N: usize>(names: [&str; N]) -> ToolList {
    ToolList::new(
        "test",
        names.map(|name| FnTool::new(name, "", |_: Value| "ok")),
    )
}

#[tokio::test]
async fn a_tool_list_passes() {
    check_source(&tools(["a", "b"]), "a", json!({})).await;
}

#[tokio::test]
#[should_panic(expected = "`a` repeats")]
async fn a_repeated_name_fails() {
    check_source(&tools(["a", "a"]), "a", json!({})).await;
}

#[tokio::test]
#[should_panic(expected = "`a.b` must match")]
async fn an_invalid_name_fails() {
    check_source(&tools(["a.b"]), "a.b", json!({})).await;
}

#[tokio::test]
#[should_panic(expected = "the list keeps its order")]
async fn a_list_that_changes_order_fails() {
    struct Shuffles(AtomicBool);

    #[async_trait]
    impl ToolSource for Shuffles {
        fn id(&self) -> &SourceId {
            const { &SourceId::from_static("shuffles") }
        }

        async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
            let flip = self.0.fetch_not(Ordering::Relaxed);
            tools(if flip { ["a", "b"] } else { ["b", "a"] })
                .tools()
                .await
        }
    }
    check_source(&Shuffles(AtomicBool::new(false)), "a", json!({})).await;
}
