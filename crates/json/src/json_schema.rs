//! JSON Schemas, read only for the types that they give keys. Nothing else in them is enforced.

use std::collections::{BTreeMap, BTreeSet};

use marquet_flow::{Context, Error, Result};
use marquet_store::{Request, Storage};
use serde_json::Value;
use url::Url;

use crate::rule::{Expect, Rule};

const MOST_DEPTH: usize = 12;
/// Bounds the work that references, which may form circles, can ask for.
const MOST_STEPS: usize = 200_000;
/// The types of STAC's own numbers, which no extension describes.
const CORE: &str = r#"{"properties": {"properties": {"properties": {"gsd": {"type": "number"}}},
    "assets": {"additionalProperties": {"properties": {"gsd": {"type": "number"}}}}}}"#;

#[derive(Debug, Clone, Default)]
pub struct JsonSchemas {
    /// Each describes a whole record.
    pub given: Vec<Value>,
    /// Local copies, by their paths below `--schema-dir`.
    pub copies: Vec<(String, Value)>,
    /// Also use those that the items' `stac_extensions` name.
    pub uses_extensions: bool,
}

/// What the schemas allow at one path.
#[derive(Default)]
struct Described {
    types: BTreeSet<String>,
    keys: BTreeMap<String, Described>,
    others: Option<Box<Described>>,
}

impl JsonSchemas {
    pub(crate) fn add_given(&self, rule: &mut Rule) {
        let core = self.uses_extensions.then(|| serde_json::from_str(CORE).expect("it is valid"));
        self.given.iter().chain(&core).for_each(|schema| self.add(schema, rule));
    }

    /// Items name the URL, so it is fetched only over HTTP, and without credentials unless it is on an input's host.
    pub(crate) fn add_extension(
        &self,
        url: &str,
        rule: &mut Rule,
        storage: &Storage,
        context: &Context,
    ) -> Result<()> {
        let fetched =
            match (self.copy_of(url), Url::parse(url).ok().filter(|url| url.scheme().starts_with("http"))) {
                (Some(copy), _) => Ok(copy.clone()),
                (None, Some(url)) => storage
                    .request(&Request::get(url.clone()), context)
                    .and_then(|answer| {
                        serde_json::from_slice(&answer.wait()?.successful()?.body)
                            .map_err(|_| Error::data("it is not JSON"))
                    })
                    .map_err(|error| {
                        error
                            .in_file(marquet_store::Location::Http(url))
                            .with_hint("Put a copy of this STAC extension in --schema-dir")
                    }),
                (None, None) => {
                    context.progress.warn(
                        "unknown_extension",
                        format!(
                            "the STAC extension {} is not a URL, so its keys are inferred",
                            marquet_table::excerpt(url)
                        ),
                    );
                    return Ok(());
                }
            };
        fetched.map(|schema| self.add(&schema, rule))
    }

    /// By its `$id`, or by a path that ends the URL.
    fn copy_of(&self, url: &str) -> Option<&Value> {
        let url = url.trim_end_matches('#');
        let has_id =
            |schema: &&Value| schema["$id"].as_str().is_some_and(|id| id.trim_end_matches('#') == url);
        let by_id = self.copies.iter().map(|(_, schema)| schema).chain(&self.given).find(has_id);
        let is_named = |(path, schema): &&(String, Value)| {
            url.ends_with(&format!("/{path}")) && (path.contains('/') || schema["$id"].is_null())
        };
        by_id.or_else(|| self.copies.iter().find(is_named).map(|(_, schema)| schema))
    }

    fn add(&self, schema: &Value, rule: &mut Rule) {
        let mut described = Described::default();
        Walk { schemas: self, steps: 0 }.visit(schema, schema, &mut described, 0, 0);
        described.impose(rule);
    }
}

struct Walk<'a> {
    schemas: &'a JsonSchemas,
    steps: usize,
}

impl<'a> Walk<'a> {
    /// `depth` counts the keys on the path, and `hops` the references since the last of them.
    fn visit(
        &mut self,
        schema: &'a Value,
        root: &'a Value,
        described: &mut Described,
        depth: usize,
        hops: usize,
    ) {
        self.steps += 1;

        if depth.max(hops) > MOST_DEPTH || self.steps > MOST_STEPS {
            return;
        }
        if let Some(reference) = schema["$ref"].as_str() {
            match self.resolve(reference, root) {
                Some((target, root)) => self.visit(target, root, described, depth, hops + 1),
                None => drop(described.types.insert("unknown".into())),
            }
        }
        let listed = |key| schema[key].as_array().into_iter().flatten();
        described
            .types
            .extend(listed("type").chain([&schema["type"]]).filter_map(Value::as_str).map(String::from));
        let branches = ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .flat_map(listed)
            .chain(["then", "else"].into_iter().filter_map(|key| schema.get(key)));
        for branch in branches.filter(|branch| !is_of_other_type(branch, depth)) {
            self.visit(branch, root, described, depth, hops + 1);
        }
        for (key, child) in schema["properties"].as_object().into_iter().flatten() {
            self.visit(child, root, described.keys.entry(key.clone()).or_default(), depth + 1, 0);
        }
        for child in
            [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|child| child.is_object())
        {
            self.visit(child, root, described.others.get_or_insert_default(), depth + 1, 0);
        }
    }

    fn resolve(&self, reference: &str, root: &'a Value) -> Option<(&'a Value, &'a Value)> {
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let url = || Url::parse(root["$id"].as_str().unwrap_or("file:///")).ok()?.join(file).ok();
        let root = if file.is_empty() { root } else { self.schemas.copy_of(url()?.as_str())? };
        Some((root.pointer(pointer)?, root))
    }
}

/// Extensions describe Collections beside Items, in a branch that requires another type.
fn is_of_other_type(branch: &Value, depth: usize) -> bool {
    let requires = |part: &Value| {
        part["properties"]["type"]["const"]
            .as_str()
            .is_some_and(|kind| ["Collection", "Catalog"].contains(&kind))
    };
    depth == 0 && branch["allOf"].as_array().into_iter().flatten().chain([branch]).any(requires)
}

impl Described {
    fn impose(&self, rule: &mut Rule) {
        // STAC's own timestamps, geometries and boxes stay what they are.
        if rule.is_lenient
            || rule.is_closed
            || matches!(rule.expect, Expect::Geometry | Expect::Corners | Expect::Feature | Expect::Instant)
        {
            return;
        }
        let types: Vec<_> = self.types.iter().map(String::as_str).filter(|name| *name != "null").collect();
        let expect = match types[..] {
            ["boolean"] => Expect::Boolean,
            ["integer"] => Expect::Integer,
            ["number"] | ["integer", "number"] => Expect::Float,
            ["string"] => Expect::Text,
            ["array"] => Expect::List,
            // An object's keys may be too many for a struct, so only theirs are fixed.
            [] | ["object"] => Expect::Any,
            _ if types.contains(&"unknown") => Expect::Any,
            _ => Expect::Json,
        };
        rule.expect = match (rule.expect, expect) {
            (known, Expect::Any) | (known @ Expect::Record, _) => known,
            (Expect::Any, new) => new,
            (Expect::Integer, Expect::Float) | (Expect::Float, Expect::Integer) => Expect::Float,
            (known, new) => {
                if known == new {
                    known
                } else {
                    Expect::Json
                }
            }
        };
        if let Some(others) = &self.others {
            others.impose(rule.other());
        }
        self.keys.iter().for_each(|(key, described)| described.impose(rule.key(key)));
    }
}
