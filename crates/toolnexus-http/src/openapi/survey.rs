//! Goes through a document once: which operations become tools, and what is wrong with it. No I/O.

use std::collections::HashSet;
use std::sync::Arc;

use toolnexus_core::{Notice, NoticeKind, Origin, Tool, ToolFilter, ToolSpec, name};
use toolnexus_io::fields::Problem;
use toolnexus_io::http::{self, Http};
use url::Url;

use super::access::Access;
use super::config::OpenApiConfig;
use super::document::Document;
use super::inputs::Inputs;
use super::keywords::Patterns;
use super::operation::Operation;
use super::operation_tool::{Api, Endpoint, NO_SERVER, OperationTool};
use super::paths::Paths;
use super::schema::Converter;
use crate::Output;
use crate::tool::{Service, hints};

/// The limit on the descriptions of all tools together. Through references, a small document can
/// give each of many operations a long one.
const MAX_DESCRIPTIONS: usize = 64 << 20;

pub(super) struct Survey {
    access: Access,
    found: Vec<(ToolSpec, Operation, Option<Url>)>,
    notices: Vec<Notice>,
}

pub(super) struct Loaded {
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) notices: Vec<Notice>,
    /// The server URL of the first tool, with secrets hidden.
    pub(super) server: Option<String>,
}

impl Survey {
    /// It follows every reference that a tool will, so that the document then knows which files it
    /// lacks.
    pub(super) fn of(
        document: &Document,
        patterns: &Patterns,
        config: &OpenApiConfig,
        mut access: Access,
    ) -> Result<Self, Problem> {
        access.place_keys(document)?;
        let mut survey = Self {
            access,
            found: Vec::new(),
            notices: Vec::new(),
        };
        document.warnings.iter().for_each(|it| survey.warn(it));
        let paths = Paths::of(document);
        for (what, problem) in &paths.skipped {
            survey.skip(what, problem);
        }
        // All operations are named before any is filtered out, so that a name does not depend on the
        // filters.
        let names = paths.names();
        let exposed = name::expose(&Vec::from_iter(names.iter().map(|it| config.prefixed(it))));
        let unvalidated = config.validation.filter()?;
        let filters = [&config.filter].into_iter().chain(&unvalidated);
        let unmatched = filters.flat_map(|it| it.unmatched(names.iter().chain(&exposed)));
        for filter in unmatched.chain(unmatched_methods_and_tags(config, &paths.operations)) {
            survey.warn(&format!("the filter `{filter}` matches no operation"));
        }

        let mut converter = Converter::for_checks(document, patterns);
        let (source, mut described, mut warned) = (config.id(), 0, HashSet::new());
        for ((operation, name), exposed) in paths.operations.iter().zip(&names).zip(&exposed) {
            let is_allowed = |filter: &ToolFilter| filter.allows_known_as(&[name, exposed]);
            if !is_wanted(config, operation) || !is_allowed(&config.filter) {
                continue;
            }
            let (route, mut inputs) = (operation.route(), Inputs::new(document));
            if described > MAX_DESCRIPTIONS {
                let problem = format!(
                    "the descriptions so far have over {} MiB; take fewer operations with a filter",
                    MAX_DESCRIPTIONS >> 20
                );
                survey.skip(&format!("everything from {route} on"), &problem);
                break;
            }
            let server = survey.access.server(operation.server(document));
            if let Ok(Some(server)) = &server {
                survey.access.allow_credentials(server)?;
            }
            let planned = server.and_then(|server| {
                operation.plan(server.as_ref(), &survey.access, &mut inputs)?;
                Ok(server)
            });
            let server = match planned {
                Ok(server) => server,
                Err(problem) => {
                    survey.skip(&route, &problem);
                    continue;
                }
            };
            let spec = ToolSpec::new(exposed, operation.description(&mut inputs))
                .with_hints(hints(&operation.method))
                .with_timeout(config.remote.timeout)
                .with_validation(!unvalidated.as_ref().is_some_and(is_allowed))
                .with_origin(Origin::new(source.clone(), name));
            described += spec.description().len();
            survey.found.push((spec, operation.clone(), server));

            // A fault that many operations share is named once, with the first of them.
            inputs.check(&mut converter);
            let mut is_new = |fault: &String| warned.insert(fault.clone());
            for repair in converter.repairs.drain(..).filter(&mut is_new) {
                survey.warn(&format!("in a schema of {route}, {repair}"));
            }
            for problem in converter.problems.drain(..).filter(&mut is_new) {
                survey.warn(&format!("{route} takes any value in one place: {problem}"));
            }
            for warning in inputs.warnings {
                survey.warn(&format!("{route} {warning}"));
            }
        }
        if survey.found.is_empty() {
            let count = paths.operations.len();
            survey.warn(&format!("none of its {count} operations is a tool"));
        }
        survey.warn_of_missing_servers();
        Ok(survey)
    }

    pub(super) fn into_tools(
        self,
        document: Document,
        patterns: Patterns,
        config: &OpenApiConfig,
    ) -> Loaded {
        let server = self.found.iter().find_map(|(.., server)| server.as_ref());
        let server = server.map(|server| self.access.secrets.hide(http::shown(server)));
        let service = Service {
            http: Http::new(&self.access.options),
            credentials: self.access.credentials.clone(),
            secrets: self.access.secrets.clone(),
            output: Output::Text,
            max_response: config.max_response,
        };
        let api = Arc::new(Api {
            document,
            patterns,
            access: self.access,
            service,
        });
        let tool = |(spec, operation, server): (ToolSpec, _, _)| {
            let endpoint = Endpoint {
                api: Arc::clone(&api),
                operation,
                server,
                is_open: !spec.is_validated(),
            };
            Arc::new(OperationTool::new(spec, endpoint)) as _
        };
        Loaded {
            tools: self.found.into_iter().map(tool).collect(),
            notices: self.notices,
            server,
        }
    }

    fn warn_of_missing_servers(&mut self) {
        let lacking = self.found.iter().filter(|(.., server)| server.is_none());
        let routes = Vec::from_iter(lacking.map(|(_, operation, _)| operation.route()));
        let message = match &routes[..] {
            [] => return,
            all if all.len() == self.found.len() => NO_SERVER.to_owned(),
            [one] => format!("for {one}, {NO_SERVER}"),
            [first, more @ ..] => format!("for {first} and {} more, {NO_SERVER}", more.len()),
        };
        let notice = Notice::new(NoticeKind::Warning, message);
        self.notices.insert(0, notice);
    }

    fn warn(&mut self, message: &str) {
        self.note(NoticeKind::Warning, message.to_owned());
    }

    fn skip(&mut self, what: &str, problem: &str) {
        self.note(
            NoticeKind::Skipped,
            format!("{what} is left out: {problem}"),
        );
    }

    /// A message may name a file by its URL, which may hold a secret.
    fn note(&mut self, kind: NoticeKind, message: String) {
        let message = self.access.secrets.hide(message);
        self.notices.push(Notice::new(kind, message));
    }
}

/// Whether the config wants an operation's method and tags.
fn is_wanted(config: &OpenApiConfig, operation: &Operation) -> bool {
    let OpenApiConfig { methods, tags, .. } = config;
    (methods.is_empty() || methods.iter().any(|it| operation.has_method(it)))
        && (tags.is_empty() || tags.iter().any(|it| operation.has_tag(it)))
}

/// The config's methods and tags that none of the operations has.
fn unmatched_methods_and_tags<'a>(
    config: &'a OpenApiConfig,
    all: &'a [Operation],
) -> impl Iterator<Item = &'a String> {
    let (methods, tags) = (config.methods.iter(), config.tags.iter());
    let methods = methods.filter(|it| !all.iter().any(|one| one.has_method(it)));
    methods.chain(tags.filter(|it| !all.iter().any(|one| one.has_tag(it))))
}
