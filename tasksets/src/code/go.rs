use tree_sitter::Node;

use super::walk::{Definition, field, type_name};
use super::{Import, Index, Language, Manifest};
use crate::package::join;
use crate::syntax::Parsed;

pub(super) static LANGUAGE: Language = Language {
    extensions: &["go"],
    manifests: &["go.mod"],
    manifest,
    imports,
    definition,
    locate,
    runs_imports: false,
    is_entry_point: |text| text.lines().any(|line| line.starts_with("func main(")),
};

/// The name of an import that gives none, and so has its package's.
pub(super) const UNNAMED: &str = "?";
/// That of the import that records a file's own package.
pub(super) const PACKAGE: &str = "package";

fn manifest(text: &str) -> Option<Manifest> {
    let name = text.lines().find_map(|line| line.trim().strip_prefix("module")?.split_whitespace().next())?;
    Some(Manifest { name: name.trim_matches('"').into(), ..Manifest::default() })
}

fn imports(parsed: &Parsed, node: Node) -> Option<Vec<Import>> {
    let import = match node.kind() {
        "package_clause" => Import::new(PACKAGE, "", parsed.text_of(node.named_child(0)?)),
        "import_spec" => {
            let name = match field(parsed, node, "name") {
                Some(".") => "*",
                Some("_") => "",
                name => name.unwrap_or(UNNAMED),
            };
            Import::new(name, field(parsed, node, "path")?.trim_matches(['"', '`']), "")
        }
        _ => return None,
    };
    Some(vec![import])
}

fn definition(parsed: &Parsed, node: Node) -> Option<Definition> {
    let name = || field(parsed, node, "name").map(String::from);
    match node.kind() {
        "function_declaration" => {
            name().map(|name| Definition::Function { owner: None, is_test: name.starts_with("Test"), name })
        }
        "method_declaration" | "method_elem" => Some(Definition::Function {
            owner: field(parsed, node, "receiver").map(type_name),
            name: name()?,
            is_test: false,
        }),
        "type_spec" | "type_alias" => name().map(Definition::Type),
        "var_spec" | "const_spec" | "field_declaration" => name().map(Definition::Value),
        _ => None,
    }
}

/// Any file of a package stands for all of it.
fn locate(index: &Index, _: usize, package: &str) -> Option<usize> {
    let inside = |(folder, manifest): (&str, &Manifest)| {
        let rest = package.strip_prefix(&manifest.name).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some((manifest.name.len(), index.go_package(&join(folder, rest))?))
    };
    index.manifests("go.mod").filter_map(inside).max().map(|(_, place)| place)
}
