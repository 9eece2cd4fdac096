//! HTML and XML templates escape every value. Markdown has the filters `prose` and `code` for that.

use std::sync::LazyLock;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use minijinja::value::Serde;
use minijinja::{Environment, HtmlEscape, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use retro_store::Digest;
use serde::Serialize;

use crate::figures::{self, shortened};

macro_rules! templates {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../templates/", $name)))),*] };
}

static TEMPLATES: &[(&str, &str)] = templates!(
    "base.html" "charts.html" "style.css" "benchmark.html" "benchmark.md" "junit.xml" "blast.html" "wrapped.html"
    "site/app.js" "site/browser.html" "site/overview.html" "site/projects.html" "site/quality.html" "site/lessons.html"
    "site/benchmarks.html" "site/taskset.html" "site/task.html" "site/runs.html" "site/run.html"
);

type Show = fn(f64) -> String;

const NO_FIGURE: &str = "–";

/// Changes with any template.
pub(crate) fn digest() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| Digest::of_json(&(TEMPLATES, env!("CARGO_PKG_VERSION"))));
    *DIGEST
}

pub(crate) fn source(name: &str) -> &'static str {
    TEMPLATES.iter().find(|it| it.0 == name).map_or("", |it| it.1)
}

pub(crate) fn render(name: &str, context: impl Serialize) -> Result<String> {
    static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(environment);
    Ok(ENVIRONMENT.get_template(name)?.render(Serde(context))?)
}

fn environment() -> Environment<'static> {
    let (mut environment, mut syntax) = (Environment::new(), minijinja::syntax::SyntaxConfig::builder());
    environment.set_syntax(syntax.trim_blocks(true).lstrip_blocks(true).build().expect("it is valid"));
    environment.set_loader(|name| Ok(Some(source(name).to_owned())));
    let figures: [(_, Show); 6] = [
        ("dollars", figures::dollars),
        ("tokens", figures::tokens),
        ("score", figures::score),
        ("duration", figures::duration),
        ("percent", figures::percent),
        ("signed", |difference| format!("{difference:+.2}")),
    ];
    for (name, show) in figures {
        environment.add_filter(name, move |value: Option<f64>| value.map_or(NO_FIGURE.into(), show));
    }
    environment.add_filter("time", |at: Option<&str>| {
        let at = at.and_then(|at| at.parse::<Timestamp>().ok());
        at.map_or(NO_FIGURE.into(), |at| TimeZone::system().to_datetime(at).strftime("%Y-%m-%d %H:%M").to_string())
    });
    environment.add_filter("counted", retro_tasksets::count);
    environment.add_filter("short", |text: Option<&str>, width: usize| shortened(text.unwrap_or_default(), width));
    environment.add_filter("words", |name: &str| name.replace('_', " "));
    environment.add_filter("url", url);
    environment.add_filter("diff", coloured);
    environment.add_filter("prose", prose);
    environment.add_filter("code", code);
    environment
}

/// As one part of a path or a query.
fn url(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn coloured(diff: &str) -> Value {
    let line = |line: &str| {
        let tag = match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@' | b'd' | b'i' | b'a', ..] => "b",
            [b'+', ..] => "ins",
            [b'-', ..] => "del",
            _ => "span",
        };
        format!("<{tag}>{}</{tag}>\n", HtmlEscape(line))
    };
    Value::from_safe_string(diff.lines().map(line).collect())
}

/// An invisible space keeps a forge from making a mention, a reference or a link.
fn prose(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        '@' | '#' => format!("{c}\u{200b}"),
        '\n' | '\r' => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escape).collect::<String>().replace("://", ":\u{200b}//")
}

/// For a table's cell.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(['\n', '\r'], " ").replace('`', "'").replace('|', "\\|"))
}
