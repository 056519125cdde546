//! An HTML page as Markdown or plain text.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use url::Url;

const NOT_CONTENT: [&str; 8] = [
    "head", "script", "style", "noscript", "template", "svg", "iframe", "canvas",
];
const BLOCKS: &str = "address article aside blockquote br dd div dl dt figure footer form h1 h2 h3 \
    h4 h5 h6 header hr li main nav ol p pre section table tr ul";

/// The Markdown converter is recursive and could overflow the stack, so a page that nests deeper
/// than this is converted to plain text.
const MAX_MARKDOWN_DEPTH: usize = 100;
/// The parser's time grows with the square of the depth, so a page that nests deeper is refused.
const MAX_OPEN_TAGS: usize = 2000;

pub(super) fn to_markdown(html: &str, page: &Url) -> Result<String> {
    let page = page.clone();
    let converter = HtmlToMarkdown::builder()
        .options(Options {
            bullet_list_marker: BulletListMarker::Dash,
            ul_bullet_spacing: 1,
            ol_number_spacing: 1,
            ..Options::default()
        })
        .skip_tags(NOT_CONTENT.to_vec())
        .add_handler(
            vec!["a", "img"],
            move |inner: &dyn Handlers, element: &Element| Some(link(inner, element, &page).into()),
        )
        .build();
    let tree = converter.html_to_tree(check_nesting(html)?)?;
    let mut depth = 0;
    walk(tree.root(), |_, level, _| depth = depth.max(level));
    match depth > MAX_MARKDOWN_DEPTH {
        true => Ok(text_of(tree.root())),
        false => Ok(converter.convert(&tree)?),
    }
}

pub(super) fn to_text(html: &str) -> Result<String> {
    Ok(text_of(
        HtmlToMarkdown::new()
            .html_to_tree(check_nesting(html)?)?
            .root(),
    ))
}

/// The encoding that a `<meta>` near the start names.
pub(super) fn declared_encoding(body: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&body[..body.len().min(1024)]).to_lowercase();
    let label = start
        .split("<meta")
        .skip(1)
        .find_map(|tag| tag.split('>').next()?.split_once("charset="))?
        .1;
    let label = label
        .trim_start_matches(['"', '\''])
        .split(['"', '\'', ' ', ';', '/'])
        .next()?;
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

/// Renders a link or an image with an absolute URL, which the model can fetch next. Other schemes,
/// such as `data:`, keep only their text, because they would waste the model's context.
fn link(inner: &dyn Handlers, element: &Element, page: &Url) -> String {
    let attribute = |name| element.node.attr(name).map(|value| value.to_string());
    let (mark, text, target) = match element.node.tag_name() {
        Some("img") => ("!", attribute("alt").unwrap_or_default(), attribute("src")),
        _ => (
            "",
            inner.walk_children(element.node, element.context).content,
            attribute("href"),
        ),
    };
    let target = target.and_then(|target| page.join(&target).ok());
    match target.filter(|url| ["http", "https", "mailto"].contains(&url.scheme())) {
        Some(url) if !text.trim().is_empty() => {
            let url = url.as_str().replace('(', "%28").replace(')', "%29");
            format!(
                "{mark}[{}]({url})",
                text.split_whitespace().collect::<Vec<_>>().join(" ")
            )
        }
        _ => text,
    }
}

fn text_of(root: Node<'_>) -> String {
    let (mut text, mut open_pre) = (String::new(), 0);
    walk(root, |node, _, is_entering| {
        match (node.tag_name(), node.text()) {
            (Some(tag), _) => {
                if tag == "pre" {
                    open_pre += if is_entering { 1 } else { -1 };
                }
                if BLOCKS.split(' ').any(|block| block == tag)
                    && !text.is_empty()
                    && !text.ends_with('\n')
                {
                    text.truncate(text.trim_end().len());
                    text.push('\n');
                } else if ["td", "th"].contains(&tag) && !is_entering {
                    text.push('\t');
                }
            }
            (_, Some(words)) if is_entering => {
                for c in words.chars() {
                    match c.is_whitespace() && open_pre == 0 {
                        true if text.is_empty() || text.ends_with(char::is_whitespace) => {}
                        true => text.push(' '),
                        false => text.push(c),
                    }
                }
            }
            _ => {}
        }
    });
    text.trim_end().to_owned()
}

/// Visits each node of the content on the way in and out, with its depth, and without recursion.
fn walk<'a>(root: Node<'a>, mut visit: impl FnMut(&Node<'a>, usize, bool)) {
    let mut stack = vec![(root, 0, true)];
    while let Some((node, depth, is_entering)) = stack.pop() {
        visit(&node, depth, is_entering);
        if !is_entering {
            stack.extend(node.next_sibling().map(|next| (next, depth, true)));
            continue;
        }
        let is_content = node
            .tag_name()
            .is_none_or(|tag| !NOT_CONTENT.contains(&tag));
        let child = node.first_child().filter(|_| is_content);
        stack.push((node, depth, false));
        stack.extend(child.map(|child| (child, depth + 1, true)));
    }
}

/// Refuses a page that nests too deeply, before it is parsed. The depth is estimated by counting
/// open tags, apart from those that need no end tag.
fn check_nesting(html: &str) -> Result<&str> {
    const SELF_CLOSING: &str = "a area base br col dd dt embed hr img input li link meta option p path source td th tr track wbr";
    let (mut open, mut total) = (HashMap::<String, usize>::new(), 0);
    for tag in html.split('<').skip(1) {
        let (is_end, rest) = tag
            .strip_prefix('/')
            .map_or((false, tag), |rest| (true, rest));
        let name = rest
            .split(|c: char| c.is_whitespace() || "/>".contains(c))
            .next()
            .unwrap_or_default();
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "-:".contains(c));
        let is_empty = rest
            .split('>')
            .next()
            .is_some_and(|inside| inside.ends_with('/') && !BLOCKS.contains(name));
        if !is_name
            || is_empty
            || SELF_CLOSING
                .split(' ')
                .any(|known| known.eq_ignore_ascii_case(name))
        {
            continue;
        }
        match (is_end, open.entry(name.to_ascii_lowercase()).or_default()) {
            (true, 0) => {}
            (true, count) => (*count, total) = (*count - 1, total - 1),
            (false, count) => (*count, total) = (*count + 1, total + 1),
        }
        ensure!(
            total <= MAX_OPEN_TAGS,
            "the page nests over {MAX_OPEN_TAGS} tags; ask for the format `html`"
        );
    }
    Ok(html)
}
