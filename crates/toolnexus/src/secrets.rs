/// Returns `text` with `${NAME}` in place of each secret that any source in this process has used.
///
/// Our own errors and log lines need no such care. Call it in the writer of your log, to cover the
/// lines of other crates too. Those of rmcp hold whole messages at the level `trace`.
///
/// ```
/// assert_eq!(toolnexus::hide_secrets("nothing to hide"), "nothing to hide");
/// ```
pub fn hide_secrets(text: impl Into<String>) -> String {
    toolnexus_io::secrets::hide_known(text.into())
}
