//! JavaScript and TypeScript.

use serde_json::Value;
use tree_sitter::Node;

use super::folder_of;
use super::walk::{Definition, field};
use super::{Import, Index, Language, Manifest};
use crate::package::join;
use crate::syntax::{Parsed, children};

const EXTENSIONS: &[&str] = &["js", "ts", "tsx", "jsx", "mjs", "mts", "cjs", "cts"];
const CONFIGS: [&str; 3] = ["tsconfig.json", "tsconfig.base.json", "jsconfig.json"];

pub(super) static LANGUAGE: Language = Language {
    extensions: EXTENSIONS,
    manifests: &["package.json", CONFIGS[0], CONFIGS[1], CONFIGS[2]],
    manifest,
    imports,
    definition,
    locate,
    runs_imports: true,
    is_entry_point: |text| text.contains("require.main === module") || text.contains("import.meta.main"),
};

/// Every string in it.
fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn manifest(text: &str) -> Option<Manifest> {
    let keys: Value = json5::from_str(text).ok()?;
    let (options, exports) = (&keys["compilerOptions"], &keys["exports"]);
    let base = options["baseUrl"].as_str();
    let patterns = [&options["paths"], &keys["imports"]].into_iter().filter_map(Value::as_object).flatten();
    let alias = |(pattern, paths): (&String, &Value)| {
        Vec::from_iter(strings(paths).iter().map(|path| (pattern.clone(), format!("{}/{path}", base.unwrap_or(".")))))
    };
    let mains =
        [&keys["source"], exports.get(".").unwrap_or(exports), &keys["module"], &keys["main"]].map(strings).concat();
    Some(Manifest {
        name: keys["name"].as_str().unwrap_or_default().into(),
        mains: [mains, vec!["src".into(), ".".into()]].concat(),
        programs: strings(&keys["bin"]),
        aliases: patterns.flat_map(alias).chain(base.map(|base| ("*".into(), format!("{base}/*")))).collect(),
    })
}

fn quoted<'a>(parsed: &'a Parsed, node: Node) -> Option<&'a str> {
    (node.kind() == "string").then(|| parsed.text_of(node).trim_matches(['"', '\'']))
}

fn imports(parsed: &Parsed, node: Node) -> Option<Vec<Import>> {
    let (from, mut pending) = match node.kind() {
        "import_statement" | "export_statement" => {
            let required = || node.named_child(0)?.child_by_field_name("source");
            (quoted(parsed, node.child_by_field_name("source").or_else(required)?)?, children(node))
        }
        "call_expression" if matches!(field(parsed, node, "function")?, "require" | "import") => {
            let bound = node
                .parent()
                .filter(|it| it.kind() == "variable_declarator")
                .and_then(|it| it.child_by_field_name("name"));
            (quoted(parsed, node.child_by_field_name("arguments")?.named_child(0)?)?, Vec::from_iter(bound))
        }
        _ => return None,
    };
    let mut imports = Vec::new();
    while let Some(part) = pending.pop() {
        let text = parsed.text_of(part);
        match part.kind() {
            "identifier" => imports.push(Import::new(text, from, "")),
            "shorthand_property_identifier_pattern" => imports.push(Import::new(text, from, text)),
            "pair_pattern" => {
                imports.push(Import::new(field(parsed, part, "value")?, from, field(parsed, part, "key")?))
            }
            "import_specifier" | "export_specifier" => {
                let name = field(parsed, part, "name")?;
                imports.push(Import::new(field(parsed, part, "alias").unwrap_or(name), from, name));
            }
            _ => pending.extend(children(part)),
        }
    }
    let all = if node.kind() == "export_statement" { "*" } else { "" };
    Some(if imports.is_empty() { vec![Import::new(all, from, "")] } else { imports })
}

fn definition(parsed: &Parsed, node: Node) -> Option<Definition> {
    let function = |name: &str| Definition::Function { owner: None, name: name.into(), is_test: false };
    let valued = |name: &str, value: Node| match value.kind() {
        "arrow_function" | "function_expression" => Some(function(name)),
        "class" | "object" => Some(Definition::Type(name.into())),
        _ if parsed.text_of(value).starts_with("require(") => None,
        _ => Some(Definition::Value(name.into())),
    };
    match node.kind() {
        "function_declaration" | "generator_function_declaration" | "method_definition" => {
            field(parsed, node, "name").map(function)
        }
        "class_declaration"
        | "abstract_class_declaration"
        | "interface_declaration"
        | "enum_declaration"
        | "type_alias_declaration" => Some(Definition::Type(field(parsed, node, "name")?.into())),
        "variable_declarator" | "public_field_definition" => valued(
            field(parsed, node, "name").filter(|name| !name.starts_with(['{', '[']))?,
            node.child_by_field_name("value")?,
        ),
        "assignment_expression" => {
            let name = field(parsed, node, "left")?.trim_start_matches("module.").strip_prefix("exports.")?;
            node.child_by_field_name("right")
                .filter(|it| it.kind() != "identifier")
                .and_then(|value| valued(name, value))
        }
        // Such as `describe(..)`, whose variables are its own.
        "call_expression" if node.parent()?.kind() == "expression_statement" => Some(Definition::Value(String::new())),
        _ => None,
    }
}

/// TypeScript's sources are imported by the names that they compile to.
pub(super) fn module_at(index: &Index, folder: &str, relative: &str) -> Option<usize> {
    let path = join(folder, relative);
    let stem =
        path.rsplit_once('.').filter(|(_, extension)| EXTENSIONS.contains(extension)).map_or(&*path, |(stem, _)| stem);
    let with_extension =
        |stem: &str| EXTENSIONS.iter().chain(&["d.ts"]).find_map(|it| index.place(&format!("{stem}.{it}")));
    index.place(&path).or_else(|| with_extension(stem)).or_else(|| with_extension(&join(&path, "index")))
}

fn locate(index: &Index, from: usize, module: &str) -> Option<usize> {
    let (path, module) = (index.path(from), module.split('?').next()?);
    let main =
        |(folder, manifest): (&str, &Manifest)| manifest.mains.iter().find_map(|main| module_at(index, folder, main));
    let packages = || index.manifests("package.json");
    if module.starts_with('.') {
        let target = join(folder_of(path), module);
        return module_at(index, "", &target)
            .or_else(|| packages().find(|(folder, _)| *folder == target).and_then(main));
    }
    let aliased = |(folder, manifest): (&str, &Manifest)| {
        let is_above = folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        manifest.aliases.iter().filter(|_| is_above).find_map(|(pattern, target)| {
            let (before, after) = pattern.split_once('*').unwrap_or((pattern, ""));
            let rest = module
                .strip_prefix(before)?
                .strip_suffix(after)
                .filter(|rest| rest.is_empty() || pattern.contains('*'))?;
            Some((folder.len(), module_at(index, folder, &target.replace('*', rest))?))
        })
    };
    let in_package = |(folder, manifest): (&str, &Manifest)| match module
        .strip_prefix(&manifest.name)
        .filter(|_| !manifest.name.is_empty())?
    {
        "" => main((folder, manifest)),
        rest => [rest.strip_prefix('/')?, &format!("src{rest}")].iter().find_map(|it| module_at(index, folder, it)),
    };
    let nearest = CONFIGS
        .iter()
        .flat_map(|name| index.manifests(name))
        .chain(packages())
        .filter_map(aliased)
        .max_by_key(|it| it.0);
    nearest.map(|(_, place)| place).or_else(|| packages().find_map(in_package))
}
