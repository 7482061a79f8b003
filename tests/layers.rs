//! Each top-level module imports only from those that `src/lib.rs` declares before it.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// Returns the name that a path begins with.
fn first_name(path: &str) -> &str {
    path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// Returns the names that a path such as `a::b` or `{a::{b, c}, D}` begins with: `a`, and `D`.
fn first_names(path: &str) -> Vec<&str> {
    let (mut names, mut depth) = (vec![first_name(path)], 0);
    for (at, character) in path.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first_name(&path[at + 1..])),
            _ => {}
        }
    }
    names
}

/// Numbers the top-level modules in order. What the root exports has the number of its module.
fn layers(root: &str) -> HashMap<&str, usize> {
    let modules = root
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    let mut layers: HashMap<_, _> = modules.zip(0..).collect();
    for export in root.split("\npub use ").skip(1) {
        let path = &export[..export.find(';').unwrap()];
        let last = path.find('{').unwrap_or_else(|| path.rfind(':').unwrap() + 1);
        let layer = layers[first_name(path)];
        layers.extend(first_names(&path[last..]).into_iter().map(|name| (name, layer)));
    }
    layers.insert("config", layers["job"]);
    layers.remove("");
    layers
}

/// Lists what a file at `path`, below `src`, takes from a later module.
fn upward_imports(layers: &HashMap<&str, usize>, path: &Path, source: &str) -> Vec<String> {
    let Some(own) = layers.get(first_name(path.to_str().unwrap())) else { return Vec::new() };
    let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let names = roots.iter().flat_map(|root| code.split(root).skip(1)).flat_map(first_names);
    let later = names.filter(|name| layers.get(name).is_some_and(|layer| layer > own));
    later.map(|name| format!("{} uses {name}", path.display())).collect()
}

#[test]
fn imports_run_one_way() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(src.join("lib.rs")).unwrap().replace('\r', "");
    let (layers, mut faults) = (layers(&root), Vec::new());
    for entry in walkdir::WalkDir::new(&src).min_depth(1) {
        let entry = entry.unwrap();
        let path = entry.path().strip_prefix(&src).unwrap();
        let module = first_name(path.to_str().unwrap());
        assert!(layers.contains_key(module) || ["lib", "main"].contains(&module), "{module}");
        // A unit test may use the whole crate, to build the dataset that it reads.
        if entry.file_type().is_file() && !path.ends_with("tests.rs") {
            let source = String::from_utf8_lossy(&fs::read(entry.path()).unwrap()).into_owned();
            faults.extend(upward_imports(&layers, path, &source));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn an_upward_import_is_found_however_it_is_spelled() {
    let layers = layers("mod job;\npub mod engine;\npub use engine::{Summary, build};");
    for (source, count) in [
        ("use crate::engine::run;", 1),
        ("use crate::{job::{a, build}, Summary,\n build};", 2),
        ("super::super::engine::run()", 1),
        ("use crate::job::engine;\n// See crate::engine.\nuse super::build;", 0),
    ] {
        assert_eq!(upward_imports(&layers, Path::new("job/a.rs"), source).len(), count, "{source}");
    }
}
