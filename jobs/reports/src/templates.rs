//! HTML and XML templates escape every value. Markdown has the filters `prose` and `code` for that.

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../templates/", $name)))),*] };
}

pub(crate) fn render(name: &str, context: impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_syntax(minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.add_filter("prose", prose);
    environment.add_filter("code", code);
    for (name, source) in templates!("base.html", "style.css", "benchmark.html", "benchmark.md", "junit.xml") {
        environment.add_template(name, source)?;
    }
    Ok(environment.get_template(name)?.render(Serde(context))?)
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
