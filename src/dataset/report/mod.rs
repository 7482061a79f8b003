//! `tokmill report`: one HTML page, with no script and nothing to fetch.
//!
//! The template escapes every value, so users' text stays text.

mod documents;
mod dropped;
mod outliers;
mod samples;
mod tokens;

use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde_json::json;

use crate::base::error::IoContext;
use crate::base::progress::Interrupt;
use crate::base::terminal;
use crate::base::words::grouped;
use crate::io::stored;
use crate::{Dataset, Error, Result};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// What every report begins with.
const MARK: &str = r#"<!doctype html><html lang="en" data-made-by="tokmill">"#;

pub(crate) fn write(dataset: &Dataset, path: &Path, interrupt: &Interrupt) -> Result<()> {
    check_replaceable(path)?;
    let (documents, tokens) = rayon::join(
        || documents::survey(dataset, interrupt),
        || tokens::commonest(dataset, interrupt),
    );
    let (documents, tokens) = (documents?, tokens?);
    let samples = samples::of(dataset, &documents.samples)?;
    let context = json!({
        "name": dataset.name(), "manifest": dataset.manifest(), "is_foreign": dataset.is_foreign(),
        "has_mask": dataset.manifest().settings.has_mask(), "version": env!("CARGO_PKG_VERSION"),
        "documents": documents, "commonest": tokens, "samples": samples,
        "outliers": outliers::find(dataset, interrupt)?,
        "dropped": dropped::samples(dataset, interrupt)?,
    });
    let page = format!("{MARK}\n{}\n", render(Serde(context).into()));
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(path, page))
        .context("write it", path)
}

fn check_replaceable(path: &Path) -> Result<()> {
    if super::is_url(path) || path.is_dir() {
        return Err(Error::output(path, "is no local file", "give -o one, such as report.html"));
    }
    let head = || stored::read_range(path, 0..MARK.len() as u64).context("read it", path);
    if path.is_file() && !MARK.as_bytes().starts_with(&head()?) {
        return Err(Error::output(path, "exists, and is no report", "give -o another name"));
    }
    Ok(())
}

fn render(context: Value) -> String {
    let mut environment = Environment::new();
    environment.add_global("style", Value::from_safe_string(STYLE.into()));
    environment.add_filter("grouped", grouped);
    environment.add_filter("short", short);
    environment.add_filter("percent", percent);
    environment.add_filter("line", terminal::line);
    environment.add_filter("block", terminal::block);
    let page = environment.render_named_str("page.html", PAGE, context);
    page.unwrap_or_else(|error| panic!("the page's template is valid: {error:#}"))
}

/// `1500` as `1.5K`.
fn short(count: u64) -> String {
    let power = count.max(1).ilog10() / 3;
    let scaled = count as f64 / 1000_f64.powi(power as i32);
    let digits = format!("{scaled:.*}", usize::from(scaled < 100.0));
    digits.trim_end_matches(".0").to_owned() + ["", "K", "M", "B", "T", "P", "E"][power as usize]
}

/// Never 0% or 100% unless it is.
fn percent(part: f64, whole: f64) -> String {
    match 100.0 * part / whole.max(1.0) {
        share @ (0.0 | 100.0) => format!("{share}%"),
        ..0.01 => "<0.01%".into(),
        99.99..100.0 => ">99.99%".into(),
        share => format!("{share:.2}%"),
    }
}
