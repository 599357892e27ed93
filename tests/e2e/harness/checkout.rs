//! The repository's own files, so that the tests run what the docs say.

use std::fs;

use serde_json::Value;

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub fn read(file: &str) -> String {
    fs::read_to_string(format!("{CHECKOUT}/{file}")).unwrap()
}

/// The YAML blocks of a page of the docs.
pub fn examples(page: &str) -> Vec<String> {
    let page = read(&format!("docs/{page}"));
    let blocks = page.split("```yaml\n").skip(1);
    blocks.map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// The objects of one kind among a page's examples.
pub fn recipes(page: &str, kind: &str) -> Vec<Value> {
    let examples = examples(page);
    let objects = examples.iter().flat_map(|yaml| serde_saphyr::from_multiple(yaml).unwrap());
    objects.filter(|object: &Value| object["kind"] == kind).collect()
}
