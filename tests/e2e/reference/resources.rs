//! The fields of the custom resources, from the chart's CRDs.

use std::fs;

use serde_json::Value;

use super::{code, literal, one_line, table};
use crate::harness::CHECKOUT;

/// Kubernetes' own shapes, whose parts need no telling.
const WELL_KNOWN: [&str; 2] = ["conditions", "matchExpressions"];

pub fn section() -> String {
    let files = fs::read_dir(format!("{CHECKOUT}/charts/lastcall/definitions")).unwrap();
    let mut kinds: Vec<_> = files
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .map(|yaml| kind(&serde_saphyr::from_str(&yaml).unwrap()))
        .collect();
    kinds.sort();
    format!("\n## Resources\n{}", kinds.concat())
}

fn kind(crd: &Value) -> String {
    let (spec, version) = (&crd["spec"], &crd["spec"]["versions"][0]);
    let schema = &version["schema"]["openAPIV3Schema"];
    let mut rows = Vec::new();
    for part in ["spec", "status"] {
        fields(part, &schema["properties"][part], &mut rows);
    }
    format!(
        "\n### {}\n\n`{}/{}`, {} scope. {}\n{}",
        text(&spec["names"]["kind"]),
        text(&spec["group"]),
        text(&version["name"]),
        text(&spec["scope"]).to_lowercase(),
        one_line(text(&schema["description"])),
        table(["Field", "Type", "Default", "Meaning"], &rows),
    )
}

fn fields(path: &str, schema: &Value, rows: &mut Vec<[String; 4]>) {
    if let Some(items) = schema.get("items") {
        return fields(&format!("{path}[]"), items, rows);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        let is_required =
            schema["required"].as_array().is_some_and(|it| it.contains(&name[..].into()));
        let default = if is_required { "required".into() } else { literal(&field["default"]) };
        rows.push([code(&path), type_of(field), default, text(&field["description"]).into()]);
        if !WELL_KNOWN.contains(&name.as_str()) {
            fields(&path, field, rows);
        }
    }
}

fn type_of(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        let choices: Vec<_> = choices.iter().filter(|it| !it.is_null()).map(literal).collect();
        return choices.join(", ");
    }
    match (text(&field["type"]), text(&field["format"])) {
        (_, "date-time") => "time",
        ("array", _) => "list",
        ("object", _) if field.get("additionalProperties").is_some() => "map",
        _ if field["x-kubernetes-int-or-string"] == true => "integer or string",
        (name, _) => name,
    }
    .into()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
