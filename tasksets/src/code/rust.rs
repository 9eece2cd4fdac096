use tree_sitter::Node;

use super::folder_of;
use super::walk::{Definition, field, type_name};
use super::{Import, Index, Language, Manifest};
use crate::package::file_name;
use crate::package::join;
use crate::syntax::{Parsed, children};

pub(super) static LANGUAGE: Language = Language {
    extensions: &["rs"],
    manifests: &["Cargo.toml"],
    manifest,
    imports,
    definition,
    locate,
    runs_imports: false,
    is_entry_point: |text| text.lines().any(|line| line.trim_start_matches("async ").starts_with("fn main(")),
};

fn manifest(text: &str) -> Option<Manifest> {
    let keys: toml::Table = text.parse().ok()?;
    let key = |table: &str, key: &str| keys.get(table)?.get(key)?.as_str();
    let name = key("lib", "name").or(key("package", "name"))?.replace('-', "_");
    Some(Manifest { name, mains: vec![key("lib", "path").unwrap_or("src/lib.rs").into()], ..Manifest::default() })
}

fn attributes<'a>(parsed: &'a Parsed, node: Node<'a>) -> impl Iterator<Item = &'a str> {
    let above = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling);
    above.take_while(|it| it.kind() == "attribute_item" || it.kind().ends_with("comment")).map(|it| parsed.text_of(it))
}

/// `mod x;` is an import from the file `x`.
fn imports(parsed: &Parsed, node: Node) -> Option<Vec<Import>> {
    let mut imports = Vec::new();
    match node.kind() {
        "mod_item" if node.child_by_field_name("body").is_none() => {
            let name = field(parsed, node, "name")?.trim_start_matches("r#");
            let given = attributes(parsed, node).find_map(|it| it.strip_prefix("#[path")?.split('"').nth(1));
            let around = std::iter::successors(node.parent(), Node::parent).filter(|it| it.kind() == "mod_item");
            let nested = around
                .filter_map(|it| field(parsed, it, "name"))
                .fold(name.to_owned(), |path, it| format!("{it}/{path}"));
            imports.push(Import::new(name, given.unwrap_or(&nested), ""));
        }
        "extern_crate_declaration" => {
            let name = field(parsed, node, "name")?;
            imports.push(Import::new(field(parsed, node, "alias").unwrap_or(name), "", name));
        }
        "use_declaration" => {
            let mut pending = vec![(String::new(), node.child_by_field_name("argument")?)];
            while let Some((prefix, tree)) = pending.pop() {
                let path =
                    |text: &str| format!("{prefix}::{text}").trim_end_matches("::self").trim_matches(':').to_owned();
                match tree.kind() {
                    "use_list" => pending.extend(children(tree).into_iter().map(|it| (prefix.clone(), it))),
                    "scoped_use_list" => pending.push((
                        path(field(parsed, tree, "path").unwrap_or_default()),
                        tree.child_by_field_name("list")?,
                    )),
                    "use_as_clause" => imports.push(Import::new(
                        field(parsed, tree, "alias")?,
                        "",
                        &path(field(parsed, tree, "path")?),
                    )),
                    "use_wildcard" => {
                        imports.push(Import::new("*", "", &path(parsed.text_of(tree).trim_end_matches('*'))))
                    }
                    "line_comment" | "block_comment" => {}
                    _ => imports.push(Import::new(
                        path(parsed.text_of(tree)).rsplit(':').next()?,
                        "",
                        &path(parsed.text_of(tree)),
                    )),
                }
            }
        }
        _ => return None,
    }
    Some(imports)
}

fn definition(parsed: &Parsed, node: Node) -> Option<Definition> {
    let name = || field(parsed, node, "name").map(String::from);
    match node.kind() {
        "function_item" | "function_signature_item" => {
            let is_test = attributes(parsed, node)
                .any(|it| it.starts_with("#[") && it.split(['(', ']']).next().is_some_and(|it| it.ends_with("test")));
            Some(Definition::Function { owner: None, name: name()?, is_test })
        }
        // A macro is found by its name anywhere in its crate.
        "macro_definition" => {
            Some(Definition::Function { owner: Some("!".into()), name: name()? + "!", is_test: false })
        }
        "struct_item" | "enum_item" | "union_item" | "trait_item" => name().map(Definition::Type),
        "impl_item" => Some(Definition::Members(type_name(field(parsed, node, "type")?))),
        "const_item" | "static_item" | "type_item" | "field_declaration" => name().map(Definition::Value),
        "mod_item" => name().map(Definition::Module),
        _ => None,
    }
}

fn locate(index: &Index, from: usize, module: &str) -> Option<usize> {
    let (path, folder) = (index.path(from), folder_of(index.path(from)));
    if module.ends_with(".rs") {
        return index.place(&join(folder, module));
    }
    // A crate's root, whatever its name, has its modules beside it.
    let own = (!["mod.rs", "lib.rs", "main.rs"].contains(&file_name(path))).then(|| path.trim_end_matches(".rs"));
    let at = |folder: &str| {
        [format!("{module}.rs"), format!("{module}/mod.rs")].iter().find_map(|it| index.place(&join(folder, it)))
    };
    own.into_iter().chain([folder]).find_map(at)
}
