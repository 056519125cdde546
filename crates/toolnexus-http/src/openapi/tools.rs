//! All the operations of a document, as tools. No I/O.

use std::collections::HashSet;
use std::sync::Arc;

use toolnexus_core::{Error, Notice, NoticeKind, Origin, Tool, name};
use toolnexus_io::fields::Problem;
use toolnexus_io::http::{self, Http};
use url::Url;

use super::access::Access;
use super::config::OpenApiConfig;
use super::document::Document;
use super::inputs::Inputs;
use super::operation::Operation;
use super::schema::Converter;
use crate::tool::Service;
use crate::{HttpTool, Output};

/// The limit on the schemas of all tools together. Each tool has its own copy of what it refers to,
/// so a small document can expand enormously.
const MAX_TOTAL_SIZE: usize = 32 << 20;
const NO_SERVER: &str = "the document names no server that can be reached, so set a base URL";

pub(super) struct Loaded {
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) notices: Vec<Notice>,
    /// The server URL of the first tool, with secrets hidden.
    pub(super) server: Option<String>,
}

pub(super) fn load(
    document: &Document,
    config: &OpenApiConfig,
    mut access: Access,
    http: Http,
) -> Result<Loaded, Problem> {
    access.place_keys(document)?;
    let (mut notices, source) = (Vec::new(), config.id());
    let skipped = |what: &str, problem: &str| {
        Notice::new(
            NoticeKind::Skipped,
            format!("{what} is left out: {problem}"),
        )
    };

    let mut operations = Vec::new();
    for (path, item) in document.root["paths"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(path, _)| !path.starts_with("x-"))
    {
        match document.resolve(item) {
            Ok(item) => operations.extend(Operation::of_path(path, item)),
            Err(problem) => notices.push(skipped(path, &problem)),
        }
    }
    // All operations are named before any is filtered out, so that a name does not depend on the
    // filters.
    let names = names(&operations);
    let exposed = name::expose(&Vec::from_iter(
        names.iter().map(|name| config.prefixed(name)),
    ));
    let unmatched = config.filter.unmatched(names.iter().chain(&exposed));
    let unmatched = unmatched
        .into_iter()
        .chain(unmatched_methods_and_tags(config, &operations));
    notices.extend(unmatched.map(|filter| {
        Notice::new(
            NoticeKind::Warning,
            format!("the filter `{filter}` matches no operation"),
        )
    }));
    let all = operations.iter().zip(&names).zip(exposed);
    let chosen = all.filter(|((operation, name), exposed)| {
        is_wanted(config, operation) && config.filter.allows_known_as(&[name, exposed])
    });

    let nowhere = Url::parse("http://nowhere.invalid").map_err(|error| error.to_string())?;
    let (mut made, mut first_server, mut size, mut warned) = (Vec::new(), None, 0, HashSet::new());
    for ((operation, name), exposed) in chosen {
        if size > MAX_TOTAL_SIZE {
            let problem = format!(
                "the schemas so far have over {} MiB; take fewer operations with a filter",
                MAX_TOTAL_SIZE >> 20
            );
            notices.push(skipped(
                &format!("everything from {} on", operation.route()),
                &problem,
            ));
            break;
        }
        let server = access.server(operation.servers(document));
        server
            .iter()
            .try_for_each(|server| access.allow_credentials(server))?;
        let mut inputs = Inputs::new(Converter::new(document));
        match operation.plan(
            document,
            server.as_ref().unwrap_or(&nowhere),
            &access,
            &mut inputs,
        ) {
            Ok(plan) => {
                let spec = operation
                    .spec(exposed, inputs.schema())
                    .with_timeout(config.remote.timeout);
                size += spec.description().len();
                made.push((
                    spec.with_origin(Origin::new(source.clone(), name)),
                    plan,
                    server.is_some(),
                ));
                first_server = first_server.or(server);
            }
            Err(problem) => notices.push(skipped(&operation.route(), &problem)),
        }
        size += inputs.converter.size;
        for repair in inputs.converter.repairs {
            if warned.insert(repair.clone()) {
                let message = format!("in a schema of {}, {repair}", operation.route());
                notices.push(Notice::new(NoticeKind::Warning, message));
            }
        }
        for problem in inputs
            .converter
            .problems
            .into_iter()
            .filter(|problem| warned.insert(problem.clone()))
        {
            notices.push(Notice::new(
                NoticeKind::Warning,
                format!(
                    "{} takes any value in one place: {problem}",
                    operation.route()
                ),
            ));
        }
    }
    if made.is_empty() {
        notices.push(Notice::new(
            NoticeKind::Warning,
            format!("none of its {} operations is a tool", operations.len()),
        ));
    }
    if made.iter().any(|(.., has_server)| !has_server) {
        notices.insert(0, Notice::new(NoticeKind::Warning, NO_SERVER));
    }

    let server = first_server.map(|server| access.secrets.hide(http::shown(&server)));
    let service = Arc::new(Service {
        http,
        credentials: access.credentials,
        secrets: access.secrets,
        output: Output::Text,
        max_response: config.max_response,
    });
    let tool = |(spec, plan, has_server): (_, _, bool)| {
        let plan = has_server
            .then(|| Arc::new(plan))
            .ok_or_else(|| Error::invalid_config(NO_SERVER));
        Arc::new(HttpTool {
            spec,
            plan,
            service: Arc::clone(&service),
        }) as _
    };
    Ok(Loaded {
        tools: made.into_iter().map(tool).collect(),
        notices,
        server,
    })
}

/// Whether the config wants an operation's method and tags.
fn is_wanted(config: &OpenApiConfig, operation: &Operation<'_>) -> bool {
    let OpenApiConfig { methods, tags, .. } = config;
    (methods.is_empty() || methods.iter().any(|it| operation.has_method(it)))
        && (tags.is_empty() || tags.iter().any(|it| operation.has_tag(it)))
}

/// The config's methods and tags that none of the operations has.
fn unmatched_methods_and_tags<'a>(
    config: &'a OpenApiConfig,
    all: &'a [Operation<'_>],
) -> impl Iterator<Item = &'a String> {
    let (methods, tags) = (config.methods.iter(), config.tags.iter());
    let methods = methods.filter(|it| !all.iter().any(|one| one.has_method(it)));
    methods.chain(tags.filter(|it| !all.iter().any(|one| one.has_tag(it))))
}

/// Returns a unique name for each operation: its id, or else its route, or else its route and a
/// number.
fn names(operations: &[Operation<'_>]) -> Vec<String> {
    let mut taken = HashSet::new();
    let ids: Vec<_> = operations
        .iter()
        .map(|operation| {
            operation
                .id()
                .map(str::to_owned)
                .filter(|id| taken.insert(id.clone()))
        })
        .collect();
    let name = |(index, (operation, id)): (usize, (&Operation<'_>, Option<String>))| {
        id.unwrap_or_else(|| {
            let mut name = operation.name_from_route();
            while !taken.insert(name.clone()) {
                name = format!("{name}_{}", index + 1);
            }
            name
        })
    };
    operations.iter().zip(ids).enumerate().map(name).collect()
}
