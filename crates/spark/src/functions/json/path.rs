//! The paths of `get_json_object`.

use itertools::Itertools;
use serde_json::value::RawValue;

use super::{compact, elements, pairs, string};
use crate::limits::MAX_NESTING;

/// Follows a path such as `$.a['b'][0]`. At each `[*]` it follows the rest in every element, and
/// gives what it finds as an array; but the outermost gives a single find as it is.
pub fn follow(mut json: &RawValue, mut path: &str, depth: usize) -> Option<String> {
    while !path.is_empty() {
        let (step, rest) = match path.strip_prefix('.') {
            Some(name) => name.split_at(name.find(['.', '[']).unwrap_or(name.len())),
            None => path.strip_prefix('[')?.split_once(']')?,
        };
        json = if path.starts_with('.') || path.starts_with("['") {
            let mut members = pairs(json)?.into_iter();
            members.find(|(key, json)| key == step.trim_matches('\'') && json.get() != "null")?.1
        } else if step == "*" && depth < MAX_NESTING {
            let found =
                elements(json)?.into_iter().filter_map(|item| follow(item, rest, depth + 1));
            return match found.collect_vec().as_slice() {
                [] => None,
                [only] if depth == 0 => Some(only.clone()),
                all => Some(format!("[{}]", all.join(","))),
            };
        } else {
            elements(json)?.get(step.parse::<usize>().ok()?)?
        };
        path = rest;
    }
    string(json).filter(|_| depth == 0).or_else(|| compact(json))
}
