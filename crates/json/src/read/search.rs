//! The requests of a STAC API search.

use marquet_flow::{Error, Result};
use marquet_geo::Bbox;
use marquet_store::{Location, Request};
use serde_json::{Map, Value, json};
use url::Url;

/// Servers' own pages are often of 10 items, and some refuse to serve many more than this.
const PAGE_ITEMS: u64 = 100;
const LISTS: [&str; 2] = ["collections", "ids"];
const OTHER_PARAMETERS: [&str; 9] =
    ["bbox", "datetime", "limit", "intersects", "query", "filter", "filter-lang", "filter-crs", "sortby"];

/// What is asked of the server. The job's own selection is applied to the answer as well.
#[derive(Debug, Clone, Default)]
pub struct Search {
    pub parameters: Vec<(String, String)>,
    /// In lon/lat. It holds `intersects`, if there is that.
    pub bbox: Option<Bbox>,
    /// A GeoJSON geometry.
    pub intersects: Option<String>,
    /// The most items that are needed.
    pub limit: Option<u64>,
}

pub fn is_api_url(location: &Location) -> bool {
    matches!(location, Location::Http(url) if ["/search", "/items"].iter().any(|end| url.path().trim_end_matches('/').ends_with(end)))
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.parameters.is_empty() && self.bbox.is_none()
    }

    /// A POST where a parameter is JSON and the endpoint `may_post`, and otherwise a GET.
    pub fn request(&self, url: &Url, may_post: bool) -> Result<Request> {
        let is_search = !url.path().trim_end_matches('/').ends_with("/items");
        let mut pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        pairs.retain(|(name, _)| self.parameters.iter().all(|(given, _)| given != name));
        pairs.extend(self.parameters.iter().cloned());
        let has = |pairs: &[(String, String)], name: &str| pairs.iter().any(|(known, _)| known == name);
        let shape = self
            .intersects
            .clone()
            .filter(|_| is_search && may_post)
            .map(|shape| ("intersects".into(), shape));
        let corners = self
            .bbox
            .map(|bbox| ("bbox".into(), format!("{},{},{},{}", bbox.xmin, bbox.ymin, bbox.xmax, bbox.ymax)));
        // A server refuses two places.
        let place = shape.or(corners).filter(|_| !has(&pairs, "bbox") && !has(&pairs, "intersects"));
        let limit = (!has(&pairs, "limit"))
            .then(|| ("limit".into(), self.limit.unwrap_or(PAGE_ITEMS).clamp(1, PAGE_ITEMS).to_string()));
        pairs.extend(place.into_iter().chain(limit));
        let is_post =
            is_search && may_post && pairs.iter().any(|(_, value)| value.trim_start().starts_with('{'));
        // What the spec does not name, such as a key, stays in the URL unless --search gave it.
        let is_in_body = |(name, _): &mut (String, String)| {
            is_post
                && (LISTS.contains(&name.as_str())
                    || OTHER_PARAMETERS.contains(&name.as_str())
                    || has(&self.parameters, name))
        };
        let mut body = pairs.extract_if(.., is_in_body).map(as_json).collect::<Result<Map<_, _>>>()?;
        if body.get("filter").is_some_and(Value::is_string) {
            body.entry("filter-lang").or_insert("cql2-text".into());
        }
        let mut url = url.clone();
        url.set_query(None);
        if !pairs.is_empty() {
            url.query_pairs_mut().extend_pairs(pairs);
        }
        Ok(Request { body: is_post.then(|| Value::Object(body).to_string()), ..Request::get(url) })
    }
}

fn as_json((name, value): (String, String)) -> Result<(String, Value)> {
    let parse = |text: &str| {
        serde_json::from_str(text)
            .map_err(|error| Error::usage(format!("the search's {name} is not valid ({error})")))
    };
    let sort_key = |key: &str| json!({"field": key.trim_start_matches(['-', '+', ' ']), "direction": if key.starts_with('-') { "desc" } else { "asc" }});
    let value = match name.as_str() {
        _ if value.trim_start().starts_with(['{', '[']) => parse(&value)?,
        list if LISTS.contains(&list) => value.split(',').map(str::trim).collect(),
        "bbox" => parse(&format!("[{value}]"))?,
        "limit" => parse(&value)?,
        "sortby" => value.split(',').map(sort_key).collect(),
        _ => value.into(),
    };
    Ok((name, value))
}

/// The request that a `next` link asks for, after `last` was answered from `base`.
pub fn next_request(link: &Value, last: Option<&Request>, base: &Location) -> Result<Request> {
    let Location::Http(url) = base.follow(link["href"].as_str().unwrap_or_default())? else {
        return Err(Error::data("its next page is not at an HTTP URL"));
    };
    let merged = last.filter(|_| link["merge"] == true);
    let mut headers = merged
        .filter(|last| last.url.origin() == url.origin())
        .map_or_else(Vec::new, |last| last.headers.clone());
    for (name, value) in link["headers"].as_object().into_iter().flatten() {
        headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        headers.extend(values.iter().filter_map(Value::as_str).map(|value| (name.clone(), value.to_owned())));
    }
    let mut body: Map<_, _> =
        merged.and_then(|last| serde_json::from_str(last.body.as_ref()?).ok()).unwrap_or_default();
    body.extend(link["body"].as_object().cloned().unwrap_or_default());
    let is_post = link["method"].as_str().is_some_and(|method| method.eq_ignore_ascii_case("POST"));
    Ok(Request { url, body: is_post.then(|| Value::Object(body).to_string()), headers })
}
