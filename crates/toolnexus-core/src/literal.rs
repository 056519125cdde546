/// Escapes a value, so that it stays as it is where variables are expanded.
///
/// Configs and many setters expand variables such as `${TOKEN}` and `${file:path}`. Pass any text
/// that you did not write yourself through this function first. Otherwise a user who gives
/// `${HOME}` as a token would have your process's value sent in its place.
///
/// Text in which no variable could start is returned unchanged. Any other becomes
/// `${literal:HEX}`, with its bytes in hexadecimal, which expands to exactly that text.
///
/// ```
/// use toolnexus_core::literal;
///
/// assert_eq!(literal("abc123"), "abc123");
/// assert_eq!(literal("$A"), "${literal:2441}");
/// ```
pub fn literal(text: &str) -> String {
    if !text.contains(['$', '{', '}']) {
        return text.to_owned();
    }
    let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!("${{literal:{hex}}}")
}
