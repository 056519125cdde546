//! The code that the attributes write. Core's `annotated` module is what it calls.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Error, FnArg, Ident, ImplItem, ItemFn, ItemImpl, Meta, Signature};

use crate::function::{Argument, Function};

/// After an error the item still stands, so that its callers report no more errors.
pub(crate) fn function(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        return beside(
            &item,
            "`#[tool]` goes on a function; on an `impl` block, write `#[tools]`",
        );
    };
    let tool = match function.sig.receiver() {
        Some(receiver) => Err(Error::new_spanned(
            receiver,
            "this is a method, so its `impl` block needs `#[tools]`",
        )),
        None => Function::read(options, &function.attrs, &function.sig),
    };
    let (name, visibility, core) = (function.sig.ident.clone(), function.vis.clone(), core());
    let companion = tool.map(|tool| {
        let tool = construct(&tool, &quote!(#name), &core);
        // A struct with braces is only a type, so it can share the function's name.
        quote! {
            #[doc(hidden)]
            #[allow(non_camel_case_types, missing_debug_implementations, reason = "it is only a namespace")]
            #visibility struct #name {}

            impl #name {
                /// The function of this name, as a tool.
                #visibility fn tool() -> #core::FnTool { #tool }
            }
        }
    });
    drop_parameter_docs(&mut function.sig);
    let companion = companion.unwrap_or_else(Error::into_compile_error);
    quote!(#function #companion)
}

pub(crate) fn object(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut block) = syn::parse2::<ItemImpl>(item.clone()) else {
        return beside(
            &item,
            "`#[tools]` goes on an `impl` block; on a function, write `#[tool]`",
        );
    };
    let (core, this) = (core(), private("this"));
    let (mut tools, mut errors, mut names) = (Vec::new(), Vec::new(), Vec::new());
    errors.extend((!options.is_empty()).then(|| {
        Error::new_spanned(
            options,
            "`#[tools]` takes no options; they go into each `#[tool(…)]`",
        )
    }));
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let Some(options) = take_marker(&mut method.attrs) else {
            continue;
        };
        let name = &method.sig.ident;
        match Function::read(options, &method.attrs, &method.sig) {
            Ok(tool) if names.contains(&tool.name) => errors.push(Error::new_spanned(
                name,
                format!("another tool here is called `{}`", tool.name),
            )),
            Ok(tool) => {
                let (conditions, made) = (
                    method
                        .attrs
                        .iter()
                        .filter(|attribute| attribute.path().is_ident("cfg")),
                    construct(&tool, &quote!(Self::#name), &core),
                );
                tools.push(quote!(#(#conditions)* { #made }));
                names.push(tool.name);
            }
            Err(error) => errors.push(error),
        }
        drop_parameter_docs(&mut method.sig);
    }
    if tools.is_empty() && errors.is_empty() {
        errors.push(Error::new_spanned(
            &block.self_ty,
            "no method here has `#[tool]`; put it on each that a model may call",
        ));
    }
    let (errors, owner, (generics, _, bounds)) = (
        errors.into_iter().map(Error::into_compile_error),
        &block.self_ty,
        block.generics.split_for_impl(),
    );
    quote! {
        #block
        #(#errors)*
        impl #generics #core::Annotated for #owner #bounds {
            fn shared_tools(#this: ::std::sync::Arc<Self>) -> ::std::vec::Vec<#core::FnTool> {
                ::std::vec![#(#tools),*]
            }
        }
    }
}

/// An expression of the type `FnTool`.
fn construct(function: &Function, callee: &TokenStream, core: &TokenStream) -> TokenStream {
    let Function {
        name,
        description,
        options,
        returns,
        ..
    } = function;
    let [this, args, cx, schema, unwrap, finish, tool] =
        ["this", "args", "cx", "schema", "unwrap", "finish", "tool"].map(private);
    let (mut declared, mut taken, mut passed) = (
        Vec::new(),
        Vec::new(),
        Vec::from_iter(function.takes_self.then(|| quote!(&*#this))),
    );
    for (index, parameter) in function.parameters.iter().enumerate() {
        let value = private(&format!("value_{index}"));
        taken.push(match &parameter.argument {
            Some(Argument { name: argument, description, owned }) => {
                declared.push(quote_spanned!(owned.span()=> #schema.add::<#owned>(#argument, #description);));
                quote_spanned!(owned.span()=> let #value = #core::__private::take::<#owned>(#name, &mut #args, #argument)?;)
            }
            None => quote!(let #value = #cx.clone();),
        });
        passed.push(if parameter.is_borrowed {
            quote!(&#value)
        } else {
            quote!(#value)
        });
    }

    let share = function
        .takes_self
        .then(|| quote!(let #this = ::std::sync::Arc::clone(&#this);));
    let run = match function.is_async {
        true => {
            quote!(#share async move { #(#taken)* #finish.result(#unwrap(#callee(#(#passed),*).await)) })
        }
        false => quote!(#(#taken)* #finish.result(#unwrap(#callee(#(#passed),*)))),
    };
    let choose_finish =
        quote_spanned!(returns.span()=> (&&&#core::__private::Probe::output_of(#unwrap)).finish());
    let title = options.title.iter();
    let hints = options
        .hints
        .iter()
        .map(|(hint, value)| quote!(.#hint(#value)));
    let inner_calls = options
        .calls_tools
        .then(|| quote!(.with_inner_calls(#core::InnerCalls::Allowed)));
    quote! {
        use #core::__private::probes::*;
        let mut #schema = #core::__private::ObjectSchema::of_input();
        #(#declared)*
        let #unwrap = (&&&#core::__private::Probe::<#returns>::NEW).unwrapper();
        let #finish = #choose_finish;
        #share
        let #tool = move |mut #args: #core::Arguments, #cx: #core::Context| { #run };
        #finish.describe(#core::FnTool::new(#name, #description, #tool))
            .with_input_schema(#schema.into_value())
            .with_hints(#core::Hints::new() #(#hints)*)
            #(.map_spec(|spec| spec.with_title(#title)))*
            #inner_calls
    }
}

/// The user depends on the facade or on core, under any name.
fn core() -> TokenStream {
    let name = ["toolnexus", "toolnexus-core"]
        .into_iter()
        .find_map(|package| match crate_name(package).ok()? {
            FoundCrate::Name(name) => Some(name),
            FoundCrate::Itself => Some(package.replace('-', "_")),
        });
    let name = format_ident!("{}", name.as_deref().unwrap_or("toolnexus"));
    quote!(::#name)
}

/// A variable that no name of the user's can collide with.
fn private(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// Removes `#[tool]` from a method, and gives its options.
fn take_marker(attributes: &mut Vec<Attribute>) -> Option<TokenStream> {
    let index = attributes.iter().position(|attribute| {
        attribute
            .path()
            .segments
            .last()
            .is_some_and(|last| last.ident == "tool")
    })?;
    Some(match attributes.remove(index).meta {
        Meta::List(list) => list.tokens,
        _ => TokenStream::new(),
    })
}

/// Rust itself allows no doc comment there.
fn drop_parameter_docs(signature: &mut Signature) {
    for input in &mut signature.inputs {
        if let FnArg::Typed(input) = input {
            input
                .attrs
                .retain(|attribute| !attribute.path().is_ident("doc"));
        }
    }
}

fn beside(item: &TokenStream, message: &str) -> TokenStream {
    let error = Error::new(Span::call_site(), message).into_compile_error();
    quote!(#item #error)
}
