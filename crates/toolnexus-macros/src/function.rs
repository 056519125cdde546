//! Reads a function's signature and docs as a tool, or reports why it cannot be one.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{
    Attribute, Error, FnArg, GenericParam, Pat, PatType, ReturnType, Signature, Type, parse_quote,
};

use crate::docs::Docs;
use crate::options::Options;

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) options: Options,
    pub(crate) is_async: bool,
    pub(crate) takes_self: bool,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) returns: Type,
}

pub(crate) struct Parameter {
    /// The argument that the model supplies, or `None` if this parameter is the call's `Context`.
    pub(crate) argument: Option<Argument>,
    pub(crate) is_borrowed: bool,
}

pub(crate) struct Argument {
    pub(crate) name: String,
    pub(crate) description: String,
    /// The owned type to deserialize into, such as `String` for a `&str` parameter.
    pub(crate) owned: Type,
}

impl Function {
    pub(crate) fn read(
        options: TokenStream,
        attributes: &[Attribute],
        signature: &Signature,
    ) -> syn::Result<Self> {
        let (options, docs) = (Options::parse(options)?, Docs::read(attributes));
        let name = options
            .name
            .as_ref()
            .map_or_else(|| signature.ident.unraw().to_string(), |name| name.value());
        if !is_valid_name(&name) {
            let message = "a tool's name has up to 64 ASCII letters, digits, `_` and `-`, and does not start with a digit or `-`; set one with `name = \"…\"`";
            return Err(Error::new(
                options
                    .name
                    .as_ref()
                    .map_or(signature.ident.span(), |name| name.span()),
                message,
            ));
        }
        if docs.description.is_empty() {
            return Err(Error::new_spanned(
                &signature.ident,
                "a tool needs a doc comment: it is how a model learns what the tool does",
            ));
        }
        if let Some(generic) = signature
            .generics
            .params
            .iter()
            .find(|generic| !matches!(generic, GenericParam::Lifetime(_)))
        {
            return Err(Error::new_spanned(
                generic,
                "a tool cannot be generic, since it has one schema; name a type",
            ));
        }
        let returns = match &signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, returns) => concrete(returns)?.clone(),
        };

        let mut parameters = Vec::new();
        for input in &signature.inputs {
            match input {
                FnArg::Typed(input) => parameters.push(Parameter::read(input, &docs)?),
                FnArg::Receiver(receiver)
                    if receiver.reference.is_some() && receiver.mutability.is_none() => {}
                FnArg::Receiver(receiver) => {
                    return Err(Error::new_spanned(
                        receiver,
                        "calls run side by side, so a tool takes `&self`; put what changes into a `Mutex` or an atomic",
                    ));
                }
            }
        }
        let (is_async, takes_self) = (
            signature.asyncness.is_some(),
            signature.receiver().is_some(),
        );
        Ok(Self {
            name,
            description: docs.description,
            options,
            is_async,
            takes_self,
            parameters,
            returns,
        })
    }
}

impl Parameter {
    fn read(input: &PatType, docs: &Docs) -> syn::Result<Self> {
        let (inner, is_borrowed) = match concrete(&input.ty)? {
            Type::Reference(reference) if reference.mutability.is_some() => {
                return Err(Error::new_spanned(
                    reference,
                    "a model cannot lend a `&mut`; take the value, and return what changes",
                ));
            }
            Type::Reference(reference) => (&*reference.elem, true),
            owned => (owned, false),
        };
        let is_named = |name| matches!(inner, Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == name));
        if is_named("Context") {
            return Ok(Self {
                argument: None,
                is_borrowed,
            });
        }
        if mentions(inner.to_token_stream(), "&") {
            return Err(Error::new_spanned(
                inner,
                "a reference inside an argument has no owner; use `String` for `&str`, and so on",
            ));
        }
        let Pat::Ident(pattern) = &*input.pat else {
            return Err(Error::new_spanned(
                &input.pat,
                "a model gives arguments by name, so this needs a plain name and not a pattern",
            ));
        };
        let name = pattern.ident.unraw().to_string();
        let listed = docs.arguments.iter().find(|(listed, _)| *listed == name);
        let description = listed.map_or_else(
            || Docs::read(&input.attrs).description,
            |(_, text)| text.clone(),
        );
        let owned = match inner {
            _ if is_named("str") => parse_quote!(::std::string::String),
            _ if is_named("Path") => parse_quote!(::std::path::PathBuf),
            Type::Slice(syn::TypeSlice { elem, .. }) => parse_quote!(::std::vec::Vec<#elem>),
            _ => inner.clone(),
        };
        Ok(Self {
            argument: Some(Argument {
                name,
                description,
                owned,
            }),
            is_borrowed,
        })
    }
}

/// Rejects `impl Trait`, and unwraps the invisible group around a type that came through
/// `macro_rules!`.
fn concrete(written: &Type) -> syn::Result<&Type> {
    match written {
        Type::Group(group) => concrete(&group.elem),
        _ if mentions(written.to_token_stream(), "impl") => Err(Error::new_spanned(
            written,
            "a tool's schema needs a type that has a name, and not `impl Trait`",
        )),
        _ => Ok(written),
    }
}

fn mentions(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions(group.stream(), word),
        token => token.to_string() == word,
    })
}

fn is_valid_name(name: &str) -> bool {
    let may_follow = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(may_follow)
}
