use tree_sitter::Node;

use super::folder_of;
use super::walk::{Definition, field};
use super::{Import, Index, Language};
use crate::package::join;
use crate::syntax::Parsed;

pub(super) static LANGUAGE: Language = Language {
    extensions: &["py"],
    manifests: &[],
    manifest: |_| None,
    imports,
    definition,
    locate,
    runs_imports: true,
    is_entry_point: |text| text.lines().any(|line| line.starts_with("if __name__ ==") && line.contains("__main__")),
};

pub(super) const PACKAGE_FILE: &str = "__init__.py";

fn imports(parsed: &Parsed, node: Node) -> Option<Vec<Import>> {
    let from = match node.kind() {
        "import_statement" => None,
        "import_from_statement" => Some(field(parsed, node, "module_name")?.replace(char::is_whitespace, "")),
        _ => return None,
    };
    let mut imports = Vec::new();
    for name in node.children_by_field_name("name", &mut node.walk()) {
        let (path, alias) = (field(parsed, name, "name").unwrap_or(parsed.text_of(name)), field(parsed, name, "alias"));
        imports.push(match &from {
            Some(from) => Import::new(alias.unwrap_or(path), from, path),
            None => Import::new(alias.unwrap_or(path), path, ""),
        });
    }
    imports.extend(from.filter(|_| imports.is_empty()).map(|from| Import::new("*", &from, "")));
    Some(imports)
}

fn definition(parsed: &Parsed, node: Node) -> Option<Definition> {
    let name = || field(parsed, node, "name").map(String::from);
    match node.kind() {
        "function_definition" => {
            name().map(|name| Definition::Function { owner: None, is_test: name.starts_with("test"), name })
        }
        "class_definition" => name().map(Definition::Type),
        "assignment" => field(parsed, node, "left")
            .filter(|it| !it.contains(['.', ',', '[']))
            .map(|it| Definition::Value(it.into())),
        _ => None,
    }
}

fn module_at(index: &Index, folder: &str, dotted: &str) -> Option<usize> {
    let path = join(folder, &dotted.replace('.', "/"));
    index
        .place(&join(&path, PACKAGE_FILE))
        .or_else(|| index.place(&format!("{path}.py")).filter(|_| !dotted.is_empty()))
}

/// An absolute import starts at a folder that is no package: one above the file, or one that holds packages.
fn locate(index: &Index, from: usize, module: &str) -> Option<usize> {
    let (folder, dotted) = (folder_of(index.path(from)), module.trim_start_matches('.'));
    if let Some(ups) = (module.len() - dotted.len()).checked_sub(1) {
        return module_at(index, &join(folder, &"../".repeat(ups)), dotted);
    }
    let above = std::iter::successors(Some(folder), |it| (!it.is_empty()).then(|| folder_of(it)));
    let above = above.filter(|folder| folder.is_empty() || !index.is_python_package(folder));
    above
        .chain(["src", "lib"])
        .chain(index.python_roots(dotted.split('.').next()?))
        .find_map(|root| module_at(index, root, dotted))
}
