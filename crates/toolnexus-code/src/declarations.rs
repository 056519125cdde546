//! Writes the schemas of tools as TypeScript, which models know better and which is shorter.

use serde_json::{Value, json};
use toolnexus_core::ToolSpec;
use toolnexus_io::schema::pointer;

/// A reference is written out in its place, so a type can be far larger than its schema. One that
/// passes this many subschemas is written again, less deep.
const MAX_NODES: usize = 600;
const MAX_DEPTH: usize = 12;
const TOO_DEEP: &str = "any /* nested further */";
/// The keywords that no type can express, and that a model needs for a valid call.
const NOTED: [&str; 11] = [
    "default",
    "format",
    "pattern",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// Returns the TypeScript declaration of `tools`, with a method for each of these.
///
/// A method has the tool's description as its comment. Its result has a type if the tool has an
/// output schema. A type that contains itself, or is very large, ends in `any` with a comment.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::ToolSpec;
///
/// let spec = ToolSpec::new("get-sum", "Adds.")
///     .with_input_schema(json!({"properties": {"terms": {"type": "array", "items": {"type": "number"}}}, "required": ["terms"]}))
///     .with_output_schema(json!({"properties": {"sum": {"type": "number"}}}));
///
/// assert_eq!(toolnexus_code::declarations([&spec]), r#"declare const tools: {
/// /** Adds. */
/// "get-sum"(args: {terms: number[]}): Promise<{sum?: number}>;
/// };"#);
/// ```
pub fn declarations<'a>(tools: impl IntoIterator<Item = &'a ToolSpec>) -> String {
    let methods = String::from_iter(tools.into_iter().map(method));
    format!("declare const tools: {{\n{methods}}};")
}

fn method(spec: &ToolSpec) -> String {
    let (input, description) = (spec.input_schema(), spec.description().trim());
    let is_optional = list(&input["required"]).is_empty()
        && ["$ref", "allOf", "anyOf", "oneOf"]
            .iter()
            .all(|it| input.get(it).is_none());
    let result = spec.output_schema().map_or("any".to_owned(), type_of);
    let comment = match description {
        "" => String::new(),
        text => format!("{}\n", comment(text)),
    };
    let (name, optional) = (key(spec.name()), if is_optional { "?" } else { "" });
    format!(
        "{comment}{name}(args{optional}: {}): Promise<{result}>;\n",
        type_of(input)
    )
}

fn type_of(root: &Value) -> String {
    let within = |depth| {
        let mut writer = Writer {
            root,
            references: Vec::new(),
            // The top level is written whatever its size.
            nodes_left: if depth > 1 {
                MAX_NODES
            } else {
                MAX_NODES * 100
            },
        };
        let text = writer.write(root, depth).text;
        (writer.nodes_left > 0).then_some(text)
    };
    let text = (1..=MAX_DEPTH).rev().find_map(within);
    text.unwrap_or_else(|| TOO_DEEP.to_owned())
}

struct Type {
    text: String,
    /// Whether it is a union or an intersection, and so needs parentheses within another.
    is_compound: bool,
}

struct Writer<'a> {
    root: &'a Value,
    /// The references that are being written out.
    references: Vec<String>,
    nodes_left: usize,
}

impl Writer<'_> {
    /// `depth` is how many objects and arrays may still be nested.
    fn write(&mut self, schema: &Value, depth: usize) -> Type {
        self.nodes_left = self.nodes_left.saturating_sub(1);
        if *schema == false {
            return Type::from("never");
        } else if self.nodes_left == 0 {
            return Type::from(TOO_DEEP);
        }
        let mut all = vec![self.own(schema, depth)];
        all.extend(schema.get("$ref").map(|it| self.reference(it, depth)));
        all.extend(
            list(&schema["allOf"])
                .iter()
                .map(|it| self.write(it, depth)),
        );
        for branches in [list(&schema["anyOf"]), list(&schema["oneOf"])] {
            let branches = Vec::from_iter(branches.iter().map(|it| self.write(it, depth)));
            all.push(Type::union(branches));
        }
        // Beside other parts, one that allows anything says nothing.
        all.retain(|it| it.text != "any");
        if all.len() > 1 {
            all.retain(|it| it.text != "Record<string, any>");
        }
        let written = Type::joined(all, " & ");
        match schema["nullable"] == true {
            true => Type::union(vec![written, "null".into()]),
            false => written,
        }
    }

    fn reference(&mut self, reference: &Value, depth: usize) -> Type {
        let root = self.root;
        let target = pointer(reference).and_then(|it| Some((root.pointer(&it)?, it)));
        let Some((target, path)) = target else {
            return "any".into();
        };
        if self.references.contains(&path) || self.references.len() > 2 * MAX_DEPTH {
            return TOO_DEEP.into();
        }
        self.references.push(path);
        let written = self.write(target, depth);
        self.references.pop();
        written
    }

    /// The type that a schema has by its own keywords, without its references and branches.
    fn own(&mut self, schema: &Value, depth: usize) -> Type {
        let choices = schema.get("const").map(std::slice::from_ref);
        let choices = choices.unwrap_or(list(&schema["enum"]));
        if !choices.is_empty() {
            // The JSON of a value is its literal type too.
            return Type::union(choices.iter().map(|it| json(it).into()).collect());
        }
        let implied = match (schema.get("properties"), schema.get("items")) {
            (Some(_), _) => json!("object"),
            (_, Some(_)) => json!("array"),
            _ => Value::Null,
        };
        let kinds = schema.get("type").unwrap_or(&implied);
        let kinds = kinds
            .as_array()
            .map_or(std::slice::from_ref(kinds), Vec::as_slice);
        let write = |kind: &Value| match kind.as_str().unwrap_or_default() {
            "integer" => "number".into(),
            kind @ ("boolean" | "null" | "number" | "string") => kind.into(),
            "array" | "object" if depth == 0 => TOO_DEEP.into(),
            "array" => self.array(schema, depth - 1),
            "object" => self.object(schema, depth - 1),
            _ => "any".into(),
        };
        Type::union(kinds.iter().map(write).collect())
    }

    fn array(&mut self, schema: &Value, depth: usize) -> Type {
        match list(schema.get("prefixItems").unwrap_or(&schema["items"])) {
            [] => format!("{}[]", self.write(&schema["items"], depth).nested()).into(),
            items => {
                let items = Vec::from_iter(items.iter().map(|it| self.write(it, depth).text));
                format!("[{}]", items.join(", ")).into()
            }
        }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Type {
        let (mut fields, others) = (Vec::new(), &schema["additionalProperties"]);
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = list(&schema["required"]).iter().any(|it| it == name);
            let (note, optional) = (self.note(field), if is_required { "" } else { "?" });
            let written = self.write(field, depth).text;
            fields.push(format!("{note}{}{optional}: {written}", key(name)));
        }
        if fields.is_empty()
            && *others != false
            && (others.is_object() || schema["properties"].is_null())
        {
            return format!("Record<string, {}>", self.write(others, depth).text).into();
        }
        // With any narrower type, TypeScript would demand it of the named fields too.
        fields.extend(
            (others.is_object() || *others == true).then(|| "[key: string]: any".to_owned()),
        );
        format!("{{{}}}", fields.join("; ").replace("; \n", ";\n")).into()
    }

    /// The comment before a field. What the field's schema lacks may be in the one that it refers to.
    fn note(&self, field: &Value) -> String {
        let target = pointer(&field["$ref"]).and_then(|it| self.root.pointer(&it));
        let get = |key: &str| field.get(key).or(target?.get(key));
        let get = |key| {
            field
                .get(key)
                .or_else(|| get(key))
                .filter(|it| !it.is_null())
        };
        let description = get("description").and_then(Value::as_str).map(str::trim);
        // Zod gives every integer these bounds.
        let is_news = |it: &&Value| it.as_f64().is_none_or(|it| it.abs() < 9e15);
        let bounds = NOTED
            .iter()
            .filter_map(|key| Some(format!("@{key} {}", get(key).filter(is_news)?)));
        let words = Vec::from_iter(description.map(str::to_owned).into_iter().chain(bounds));
        match words.join(" ").trim() {
            "" => String::new(),
            text => format!("\n{} ", comment(text)),
        }
    }
}

impl Type {
    fn union(branches: Vec<Self>) -> Self {
        match branches.iter().any(|it| it.text == "any") {
            true => "any".into(),
            false => Self::joined(branches, " | "),
        }
    }

    fn joined(mut parts: Vec<Self>, operator: &str) -> Self {
        parts.dedup_by(|a, b| a.text == b.text);
        if parts.len() < 2 {
            return parts.pop().unwrap_or("any".into());
        }
        let text = |part: Self| {
            if operator == " | " {
                part.text
            } else {
                part.nested()
            }
        };
        Self {
            text: Vec::from_iter(parts.into_iter().map(text)).join(operator),
            is_compound: true,
        }
    }

    fn nested(self) -> String {
        match self.is_compound {
            true => format!("({})", self.text),
            false => self.text,
        }
    }
}

impl<T: Into<String>> From<T> for Type {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            is_compound: false,
        }
    }
}

/// `new` would declare a constructor.
fn key(name: &str) -> String {
    let is_part = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '$';
    let starts_well = name.starts_with(|it: char| is_part(it) && !it.is_ascii_digit());
    match starts_well && name.chars().all(is_part) && name != "new" {
        true => name.to_owned(),
        false => json(&name.into()),
    }
}

fn json(value: &Value) -> String {
    // TypeScript takes these two for the end of a line.
    value
        .to_string()
        .replace('\u{2028}', "\\u2028")
        .replace('\u{2029}', "\\u2029")
}

fn comment(text: &str) -> String {
    format!("/** {} */", text.replace("*/", "*\\/"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
