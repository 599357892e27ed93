//! The chart's values, each with the comment above it.

use serde_json::Value;

use super::{code, literal, table};
use crate::harness::read;

pub fn section() -> String {
    let yaml = read("charts/lastcall/values.yaml");
    let defaults: Value = serde_saphyr::from_str(&yaml).unwrap();
    let schema: Value = serde_json::from_str(&read("charts/lastcall/values.schema.json")).unwrap();

    let (mut rows, mut path, mut comment) = (Vec::new(), Vec::new(), String::new());
    for line in yaml.lines() {
        let text = line.trim_start();
        if let Some(words) = text.strip_prefix('#') {
            comment += words;
            continue;
        }
        let Some((key, _)) = text.split_once(':') else { continue };
        path.truncate((line.len() - text.len()) / 2);
        path.push(key);
        let (name, comment) = (path.join("."), std::mem::take(&mut comment));

        // What the schema does not name, such as one of the spot labels, is part of a default.
        let Some(rules) = path.iter().try_fold(&schema, |at, key| at["properties"].get(key)) else {
            continue;
        };
        let default = path.iter().fold(&defaults, |at, key| &at[key]);
        let is_group = rules.get("properties").is_some() && *default != serde_json::json!({});
        assert!(is_group || !comment.is_empty(), "{name} has no comment in values.yaml");
        if !comment.is_empty() {
            let default = if is_group { String::new() } else { literal(default) };
            rows.push([code(&name), default, comment]);
        }
    }
    format!("\n## Chart values\n{}", table(["Value", "Default", "Meaning"], &rows))
}
