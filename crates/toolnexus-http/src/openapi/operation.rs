//! Turns one operation of a document into a tool's spec and a template for its requests.

use std::collections::HashSet;

use reqwest::Method;
use reqwest::header::{ACCEPT, HeaderMap, HeaderName};
use serde_json::{Value, json};
use toolnexus_core::ToolSpec;
use toolnexus_io::fields::Problem;
use url::{Position, Url};

use super::access::Access;
use super::body;
use super::document::Document;
use super::inputs::{Input, Inputs};
use super::style::read_style;
use crate::request::{self, Field, ParameterLocation, RequestTemplate, Style, UrlTemplate};
use crate::tool;

const METHODS: [Method; 8] = [
    Method::GET,
    Method::PUT,
    Method::POST,
    Method::DELETE,
    Method::OPTIONS,
    Method::HEAD,
    Method::PATCH,
    Method::TRACE,
];

pub(super) struct Operation<'a> {
    method: Method,
    path: &'a str,
    item: &'a Value,
    fields: &'a Value,
}

impl<'a> Operation<'a> {
    /// Returns the operations of one path, in the document's order.
    pub(super) fn of_path(path: &'a str, item: &'a Value) -> impl Iterator<Item = Self> {
        item.as_object()
            .into_iter()
            .flatten()
            .filter_map(move |(key, fields)| {
                let method = METHODS
                    .into_iter()
                    .find(|method| method.as_str().eq_ignore_ascii_case(key))?;
                Some(Self {
                    method,
                    path,
                    item,
                    fields,
                })
            })
    }

    /// Returns the method and the path, such as `GET /pets/{id}`.
    pub(super) fn route(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub(super) fn id(&self) -> Option<&'a str> {
        self.fields["operationId"]
            .as_str()
            .filter(|id| !id.is_empty())
    }

    /// Returns a name made from the route, such as `get_pets_id`.
    pub(super) fn name_from_route(&self) -> String {
        let words = self
            .path
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty());
        words.fold(self.method.as_str().to_ascii_lowercase(), |name, word| {
            name + "_" + word
        })
    }

    pub(super) fn has_method(&self, method: &str) -> bool {
        self.method.as_str().eq_ignore_ascii_case(method)
    }

    pub(super) fn has_tag(&self, wanted: &str) -> bool {
        let tags = self.fields["tags"].as_array().into_iter().flatten();
        tags.filter_map(Value::as_str)
            .any(|tag| tag.eq_ignore_ascii_case(wanted))
    }

    pub(super) fn servers(&self, document: &'a Document) -> &'a Value {
        let mut levels = [self.fields, self.item, &document.root]
            .into_iter()
            .map(|level| &level["servers"]);
        levels
            .find(|servers| servers.get(0).is_some())
            .unwrap_or(&Value::Null)
    }

    pub(super) fn spec(&self, name: String, schema: Value) -> ToolSpec {
        let text = |key| {
            self.fields[key]
                .as_str()
                .or(self.item[key].as_str())
                .map(str::trim)
                .filter(|text| !text.is_empty())
        };
        let mut texts =
            Vec::from_iter((self.fields["deprecated"] == true).then_some("Deprecated."));
        texts.extend(text("summary").into_iter().chain(text("description")));
        texts.dedup();
        let description = if texts.is_empty() {
            self.route()
        } else {
            texts.join("\n\n")
        };
        ToolSpec::new(name, description)
            .with_input_schema(schema)
            .with_hints(tool::hints(&self.method))
    }

    pub(super) fn plan(
        &self,
        document: &'a Document,
        server: &Url,
        access: &Access,
        inputs: &mut Inputs<'a>,
    ) -> Result<RequestTemplate, Problem> {
        let url = format!(
            "{}/{}",
            server[..Position::AfterPath].trim_end_matches('/'),
            self.path.trim_start_matches('/')
        );
        let query = server.query().map_or(String::new(), |query| {
            format!("{}{query}", if url.contains('?') { '&' } else { '?' })
        });
        let url = UrlTemplate::parse(&(url + &query), |text| Ok(text.to_owned()))?;

        let (mut declared, mut seen) = (Vec::new(), HashSet::new());
        // The operation's own parameters override those that its path declares.
        for parameter in [self.fields, self.item]
            .iter()
            .filter_map(|level| level["parameters"].as_array())
            .flatten()
        {
            let parameter = document.resolve(parameter)?;
            let (name, place) = (
                parameter["name"]
                    .as_str()
                    .ok_or("a parameter has no name")?,
                parameter["in"].as_str().unwrap_or_default(),
            );
            declared.extend(
                seen.insert((name, place))
                    .then_some((name, place, parameter)),
            );
        }
        let mut with_colon = self
            .path
            .split('/')
            .filter_map(|step| step.strip_prefix(':'));
        if let Some(name) = with_colon.find(|name| seen.contains(&(*name, "path"))) {
            return Err(format!(
                "its path has `:{name}`, which OpenAPI writes as `{{{name}}}`"
            ));
        }
        // Some documents forget to declare a placeholder, or declare one that the path does not
        // have. The path decides.
        let placeholders: Vec<&str> = url.placeholders().collect();
        declared.retain(|(name, place, _)| *place != "path" || placeholders.contains(name));
        declared.extend(
            placeholders
                .iter()
                .filter(|name| seen.insert((name, "path")))
                .map(|name| (*name, "path", &Value::Null)),
        );
        declared.sort_by_key(|(_, place, _)| *place != "path");

        let mut parameters = Vec::new();
        for (name, written, parameter) in declared {
            let place = ParameterLocation::parse(written).ok_or_else(|| format!("the parameter `{name}` is in `{written}`, which OpenAPI 3.0 and 3.1 do not have"))?;
            if access.supplies(place, name)
                || place == ParameterLocation::Header && request::is_reserved_header(name)
            {
                continue;
            }
            let (mut field, schema) = read_parameter(name, place, parameter)?;
            let schema = schema.map_or(json!({"type": "string"}), |schema| {
                inputs.converter.convert(schema)
            });
            let is_required = place == ParameterLocation::Path || parameter["required"] == true;
            field.argument = inputs.add(Input {
                name,
                place: written,
                schema,
                description: &parameter["description"],
                is_required,
            });
            parameters.push((place, field));
        }
        let body = body::read(document, &self.fields["requestBody"], inputs)?;
        Ok(RequestTemplate {
            method: self.method.clone(),
            headers: self.accept(document),
            url,
            parameters,
            body,
        })
    }

    /// Returns an `Accept` header that prefers JSON, if the operation can respond with it.
    fn accept(&self, document: &Document) -> HeaderMap {
        let responses = self.fields["responses"].as_object().into_iter().flatten();
        let successes = responses
            .filter(|(status, _)| status.starts_with('2'))
            .filter_map(|(_, response)| document.resolve(response).ok());
        let mut offers = successes
            .filter_map(|response| response["content"].as_object())
            .flat_map(|content| content.keys());
        let json = offers
            .find(|offer| body::is_json(offer))
            .and_then(|json| format!("{json}, */*;q=0.8").try_into().ok());
        json.map(|json| (ACCEPT, json)).into_iter().collect()
    }
}

fn read_parameter<'a>(
    name: &str,
    place: ParameterLocation,
    parameter: &'a Value,
) -> Result<(Field, Option<&'a Value>), Problem> {
    if place == ParameterLocation::Header && HeaderName::try_from(name).is_err() {
        return Err(format!("`{name}` is not the name of a header"));
    }
    let usual = if matches!(place, ParameterLocation::Query | ParameterLocation::Cookie) {
        Style::Form
    } else {
        Style::Simple
    };
    let (mut field, schema) = match parameter["content"]
        .as_object()
        .and_then(|content| content.iter().next())
    {
        Some((media_type, media)) if body::is_json(media_type) => (
            Field::new(name, Style::Json(usual.has_pairs())),
            media.get("schema"),
        ),
        Some(_) => (Field::new(name, usual), None),
        None => (read_style(name, parameter, usual)?, parameter.get("schema")),
    };
    field.allow_reserved &= place == ParameterLocation::Query;
    Ok((field, schema))
}
