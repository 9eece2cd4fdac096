//! One pass over a syntax tree, for any of the languages.

use std::collections::{BTreeSet, HashSet};

use tree_sitter::{Node, TreeCursor};

use super::Language;
use super::outline::{Import, Item, Role};
use crate::syntax::Parsed;

const DEEPEST: usize = 200;
/// What a path starts with when it starts at the type that its item belongs to.
pub(super) const OWN_TYPE: &str = "Self";

pub(super) enum Definition {
    Function {
        owner: Option<String>,
        name: String,
        is_test: bool,
    },
    /// Its members belong to it.
    Type(String),
    /// More members of a type.
    Members(String),
    /// A field, a constant or the like.
    Value(String),
    /// Its items count as its file's.
    Module(String),
}

#[derive(Clone, Copy, Default)]
struct Place {
    item: usize,
    /// The item whose members are defined here.
    owner: Option<usize>,
    is_in_body: bool,
    modules: usize,
    depth: usize,
    /// Of text that was parsed by itself.
    first_line: u32,
}

#[derive(Default)]
struct Draft {
    name: String,
    role: Option<Role>,
    lines: [u32; 2],
    mentions: BTreeSet<String>,
    locals: HashSet<String>,
}

struct Walker<'a> {
    language: &'static Language,
    path: &'a str,
    imports: Vec<Import>,
    drafts: Vec<Draft>,
}

pub(super) fn read(language: &'static Language, path: &str, parsed: &Parsed) -> (Vec<Import>, Vec<Item>) {
    let mut walker = Walker { language, path, imports: Vec::new(), drafts: vec![Draft::default()] };
    walker.children(parsed, &mut parsed.root().walk(), Place::default());
    let Walker { imports, drafts, .. } = walker;

    // Where every name must be imported, any other is a built-in, and not worth keeping.
    let names = imports.iter().map(|import| &*import.0).chain(drafts.iter().map(|draft| &*draft.name));
    let known = HashSet::<_>::from_iter(names.chain([OWN_TYPE, ""]));
    let may_resolve = |head: &str| !language.runs_imports || known.contains("*") || known.contains(head);
    let item = |draft: &Draft| {
        let kept = draft.mentions.iter().filter_map(|path| {
            let head = path.split('.').next().unwrap_or_default();
            let is_unknown = draft.locals.contains(head) || !may_resolve(head);
            if is_unknown { path.rfind('.').map(|last| &path[last..]) } else { Some(&**path) }
        });
        let mentions = Vec::from_iter(BTreeSet::from_iter(kept)).join(" ");
        Item(draft.name.clone(), draft.role.unwrap_or(Role::Other), draft.lines, mentions)
    };
    let items = drafts.iter().map(item).collect();
    (imports, items)
}

/// Whether a node in this field of its parent gives a name to a variable.
fn binds(parent: &str, field: Option<&str>) -> bool {
    match parent {
        "parameters" | "formal_parameters" | "closure_parameters" | "lambda_parameters" | "typed_parameter" => {
            field.is_none()
        }
        "parameter_declaration"
        | "var_spec"
        | "default_parameter"
        | "typed_default_parameter"
        | "variable_declarator" => field == Some("name"),
        "short_var_declaration" | "range_clause" | "assignment" | "for_statement" => field == Some("left"),
        _ => field == Some("pattern"),
    }
}

impl Walker<'_> {
    fn children(&mut self, parsed: &Parsed, cursor: &mut TreeCursor, place: Place) {
        let parent = cursor.node().kind();
        if place.depth >= DEEPEST || !cursor.goto_first_child() {
            return;
        }
        loop {
            let node = cursor.node();
            let is_own_name = parent == "function_item" && cursor.field_name() == Some("name");
            if node.is_named() && !is_own_name {
                let names_local =
                    place.is_in_body && matches!(node.kind(), "identifier" | "expression_list" | "pattern_list");
                if names_local && binds(parent, cursor.field_name()) {
                    let names = parsed.text_of(node).split(',').map(|name| name.trim().to_owned());
                    // In a pattern, a name with a capital is a constant.
                    self.drafts[place.item].locals.extend(names.filter(|name| !name.starts_with(char::is_uppercase)));
                }
                self.visit(parsed, cursor, Place { depth: place.depth + 1, ..place });
            }
            if !cursor.goto_next_sibling() {
                break;
            }
        }
        cursor.goto_parent();
    }

    fn visit(&mut self, parsed: &Parsed, cursor: &mut TreeCursor, mut place: Place) {
        let node = cursor.node();
        match node.kind() {
            "identifier" | "type_identifier" | "shorthand_property_identifier" => {
                return self.mention(parsed.text_of(node), place);
            }
            "comment" | "line_comment" | "block_comment" | "attribute_item" | "string_content" | "lifetime" => return,
            "token_tree" => self.tokens(parsed, node, place),
            "macro_invocation" => {
                self.mention(&format!("{}!", field(parsed, node, "macro").unwrap_or_default()), place)
            }
            "attribute"
            | "member_expression"
            | "selector_expression"
            | "qualified_type"
            | "nested_type_identifier"
            | "field_expression"
            | "scoped_identifier"
            | "scoped_type_identifier" => {
                let text = parsed.text_of(node);
                let is_plain = text.len() < 200 && text.chars().all(|c| c.is_alphanumeric() || "_$.:#".contains(c));
                let own = ["self.", "this.", "cls."]
                    .iter()
                    .find_map(|it| text.strip_prefix(it))
                    .filter(|it| !it.contains('.'));
                match own {
                    Some(member) if is_plain => return self.mention(&format!("{OWN_TYPE}.{member}"), place),
                    _ if is_plain && node.kind() != "field_expression" => return self.mention(text, place),
                    _ => {
                        self.mention(&format!(".{}", text.rsplit(['.', ':']).next().unwrap_or_default().trim()), place)
                    }
                }
            }
            _ => {
                if let Some(imports) = (self.language.imports)(parsed, node) {
                    let unnested =
                        imports.into_iter().map(|Import(name, from, path)| Import(name, from, unnested(&path, place)));
                    self.imports.extend(unnested);
                    if !self.language.runs_imports || node.kind().starts_with("import") {
                        return;
                    }
                }
                if let Some(definition) =
                    (!place.is_in_body).then(|| (self.language.definition)(parsed, node)).flatten()
                {
                    place = self.define(definition, node, place);
                }
            }
        }
        if node.kind() != "token_tree" {
            self.children(parsed, cursor, place);
        }
    }

    fn define(&mut self, definition: Definition, node: Node, place: Place) -> Place {
        let around = place
            .owner
            .map(|owner| self.drafts[owner].name.trim_start_matches('+').rsplit('.').next().unwrap_or_default());
        let member = |owner: Option<&str>, name: &str| owner.map_or(name.into(), |owner| format!("{owner}.{name}"));
        let here = Some(self.drafts.len());
        let (name, role, owner) = match definition {
            Definition::Function { owner, name, is_test } => {
                (member(owner.as_deref().or(around), &name), if is_test { Role::Test } else { Role::Function }, None)
            }
            Definition::Value(name) => (member(around, &name), Role::Other, None),
            Definition::Type(name) => (member(around, &name), Role::Other, here),
            // No name can be found as this.
            Definition::Members(name) => (format!("+{name}"), Role::Other, here),
            Definition::Module(name) => {
                self.imports.push(Import::new(&name, "", "self"));
                return Place { modules: place.modules + 1, ..place };
            }
        };
        let lines = [node.start_position(), node.end_position()].map(|at| place.first_line + at.row as u32 + 1);
        self.drafts.push(Draft { name, role: Some(role), lines, ..Draft::default() });
        Place { item: self.drafts.len() - 1, owner, is_in_body: owner.is_none(), ..place }
    }

    fn mention(&mut self, path: &str, place: Place) {
        let mentions = &mut self.drafts[place.item].mentions;
        if !mentions.contains(path) && !path.contains(char::is_whitespace) {
            mentions.insert(unnested(path, place));
        }
    }

    /// What a Rust macro is given. Outside a function, that is often items.
    fn tokens(&mut self, parsed: &Parsed, node: Node, place: Place) {
        let inside = parsed.text_of(node).strip_prefix('{').and_then(|text| text.strip_suffix('}'));
        let items = inside.filter(|_| !place.is_in_body).and_then(|text| Parsed::of(self.path, text.into()));
        if let Some(items) = items.filter(|items| !items.root().has_error()) {
            let first_line = place.first_line + node.start_position().row as u32;
            // Each is parsed again, so few may nest.
            return self.children(
                &items,
                &mut items.root().walk(),
                Place { first_line, depth: place.depth + 40, ..place },
            );
        }
        let (mut path, mut cursor) = (String::new(), node.walk());
        for token in node.children(&mut cursor) {
            let text = if token.child_count() == 0 { parsed.text_of(token) } else { "" };
            let is_name = matches!(token.kind(), "identifier" | "crate" | "super" | "self") || text == "$crate";
            if is_name && (path.ends_with([':', '.']) || path.is_empty()) || text == "::" {
                path += text.trim_start_matches('$');
                continue;
            }
            self.mention(&if text == "!" { path + text } else { path }, place);
            path = if is_name || text == "." { text.trim_start_matches('$').into() } else { String::new() };
            if token.kind() == "token_tree" && place.depth < DEEPEST {
                self.tokens(parsed, token, Place { depth: place.depth + 1, ..place });
            }
        }
    }
}

/// Inside a module that shares its parent's file, `super` is that file.
fn unnested(path: &str, place: Place) -> String {
    let rest = (0..place.modules).fold(path, |rest, _| {
        rest.strip_prefix("super")
            .filter(|it| it.is_empty() || it.starts_with(':'))
            .map_or(rest, |it| it.trim_start_matches(':'))
    });
    if rest.len() == path.len() { path.into() } else { format!("self::{rest}") }
}

/// The text of a node's field.
pub(super) fn field<'a>(parsed: &'a Parsed, node: Node, name: &str) -> Option<&'a str> {
    node.child_by_field_name(name).map(|child| parsed.text_of(child))
}

/// The name of a type as it is written, without its path, its pointers and its parameters.
pub(super) fn type_name(text: &str) -> String {
    let bare = text.split(['<', '[']).next().unwrap_or_default().trim_end_matches(')');
    bare.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default().into()
}
