//! Source files, parsed with tree-sitter.

mod definitions;

use tree_sitter::{Language, Node, Parser, Tree};

pub(crate) use definitions::Definition;

/// A larger file is generated or minified.
const LARGEST: usize = 2 << 20;
const STRINGS: [&str; 6] =
    ["string", "string_literal", "raw_string_literal", "interpreted_string_literal", "template_string", "regex"];

pub(crate) struct Parsed {
    pub text: String,
    /// Whether code that calls it compiles only with the right types.
    pub is_typed: bool,
    tree: Tree,
}

impl Parsed {
    /// `None` for a file in no language that is known here.
    pub fn of(path: &str, text: String) -> Option<Self> {
        let (grammar, is_typed) = match path.rsplit_once('.')?.1 {
            _ if text.len() > LARGEST => return None,
            "py" => (tree_sitter_python::LANGUAGE, false),
            "js" | "cjs" | "mjs" | "jsx" => (tree_sitter_javascript::LANGUAGE, false),
            "ts" | "cts" | "mts" => (tree_sitter_typescript::LANGUAGE_TYPESCRIPT, true),
            "tsx" => (tree_sitter_typescript::LANGUAGE_TSX, true),
            "rs" => (tree_sitter_rust::LANGUAGE, true),
            "go" => (tree_sitter_go::LANGUAGE, true),
            _ => return None,
        };
        let mut parser = Parser::new();
        parser.set_language(&Language::new(grammar)).ok()?;
        Some(Self { tree: parser.parse(&text, None)?, text, is_typed })
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn text_of(&self, node: Node) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The text with its comments and docstrings blanked. Every other byte stays where it is.
    pub fn code(&self) -> String {
        let mut bytes = self.text.clone().into_bytes();
        for node in descendants(self.root()).filter(|node| is_prose(*node)) {
            bytes[node.byte_range()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The string literals below `node`, each with what is between its quotes.
    pub fn strings<'a>(&'a self, node: Node<'a>) -> impl Iterator<Item = (Node<'a>, &'a str)> {
        let literals = descendants(node).filter(|it| it.is_named() && STRINGS.contains(&it.kind()) && !is_prose(*it));
        literals.map(|literal| {
            let text = self.text_of(literal).trim_matches(|c: char| c.is_ascii_alphabetic() || c == '#');
            (literal, text.trim_matches(|c| text.starts_with(c)))
        })
    }
}

/// `node` and all below it, in the order of the text.
pub(crate) fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut pending = vec![node];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(children(node).into_iter().rev());
        Some(node)
    })
}

pub(crate) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn is_prose(node: Node) -> bool {
    let is_docstring = || node.parent().is_some_and(|it| it.kind() == "expression_statement");
    node.kind().ends_with("comment") || (node.kind() == "string" && is_docstring())
}
