use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Ident, LitBool, LitStr, Token};

const HINTS: [&str; 4] = ["read_only", "destructive", "idempotent", "open_world"];

/// What stands between the parentheses of `#[tool(…)]`.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<LitStr>,
    pub(crate) title: Option<LitStr>,
    pub(crate) hints: Vec<(Ident, bool)>,
    pub(crate) calls_tools: bool,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            let key = meta.path.require_ident()?;
            match key.to_string().as_str() {
                "name" => options.name = Some(meta.value()?.parse()?),
                "title" => options.title = Some(meta.value()?.parse()?),
                "calls_tools" => options.calls_tools = true,
                hint if HINTS.contains(&hint) => {
                    let value =
                        !meta.input.peek(Token![=]) || meta.value()?.parse::<LitBool>()?.value;
                    options.hints.push((key.clone(), value));
                }
                "description" => {
                    return Err(
                        meta.error("a tool's description is its doc comment: write it after `///`")
                    );
                }
                _ => {
                    return Err(meta.error(format!(
                        "`{key}` is not an option; there are `name`, `title`, `{}`, `calls_tools`",
                        HINTS.join("`, `")
                    )));
                }
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }
}
