//! What a file defines, each with its signature and never its body.

use tree_sitter::Node;

use super::{Parsed, children};

/// Kinds of node in any of the grammars. Those in the first list hold further definitions.
const SCOPES: &str = "abstract_class_declaration class_declaration class_definition enum_declaration enum_item impl_item \
                      interface_declaration mod_item struct_item trait_item type_spec";
const LEAVES: &str = "assignment assignment_expression associated_type const_item const_spec enum_variant \
                      field_declaration field_definition function_declaration function_definition function_item \
                      function_signature_item generator_function_declaration macro_definition method_declaration \
                      method_definition method_elem method_signature property_signature public_field_definition \
                      static_item type_alias type_alias_declaration type_item var_spec variable_declarator";
/// The text of these lacks their keyword, which may stand before a whole group.
const KEYWORDS: [(&str, &str); 5] = [
    ("const_spec", "const"),
    ("type_alias", "type"),
    ("type_spec", "type"),
    ("var_spec", "var"),
    ("variable_declarator", "const"),
];
const DEEPEST: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Definition {
    pub name: String,
    /// The signatures of the classes, types and modules around it, outermost first.
    pub within: Vec<String>,
    pub signature: String,
    pub parameters: Vec<String>,
}

impl Parsed {
    pub fn definitions(&self) -> Vec<Definition> {
        let (code, mut found) = (self.code(), Vec::new());
        let mut pending = vec![(self.root(), Vec::new(), 0)];
        while let Some((node, mut within, depth)) = pending.pop() {
            let is_among = |kinds: &str| kinds.split(' ').any(|kind| kind == node.kind());
            if is_among(SCOPES) || is_among(LEAVES) {
                let (name, signature) = (self.name_of(node), signature(node, &code, is_among(SCOPES)));
                let parameters = self.parameters_of(node);
                found.extend(name.map(|name| Definition {
                    name,
                    within: within.clone(),
                    signature: signature.clone(),
                    parameters,
                }));
                within.push(signature);
            }
            if !is_among(LEAVES) && depth < DEEPEST {
                pending.extend(children(node).into_iter().rev().map(|child| (child, within.clone(), depth + 1)));
            }
        }
        found
    }

    /// An implementation of a trait goes by the name of its type.
    fn name_of(&self, node: Node) -> Option<String> {
        let of_trait = node.child_by_field_name("trait").and(node.child_by_field_name("type"));
        let name = ["name", "left", "property"].iter().find_map(|it| node.child_by_field_name(it)).or(of_trait)?;
        let path = self.text_of(name).split('<').next()?;
        let name = path.rsplit(|c: char| !c.is_alphanumeric() && !"_$".contains(c)).next()?;
        (!name.is_empty()).then(|| name.to_owned())
    }

    fn parameters_of(&self, node: Node) -> Vec<String> {
        let list = node.child_by_field_name("parameters").map(children).unwrap_or_default();
        let name = |node| self.text_of(node).split(|c: char| !c.is_alphanumeric() && c != '_').next();
        list.into_iter().filter_map(name).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }
}

fn signature(node: Node, code: &str, is_scope: bool) -> String {
    let value = node.child_by_field_name("value").or(node.child_by_field_name("right"));
    let body = value.unwrap_or(node).child_by_field_name("body").filter(|_| node.kind() != "enum_variant");
    let end = body.or(value).map_or(node.end_byte(), |it| it.start_byte());
    let mut text = code.get(node.start_byte()..end).unwrap_or_default();
    if body.is_some_and(|it| it.kind() == "ordered_field_declaration_list") {
        text = code.get(node.byte_range()).unwrap_or_default();
    } else if is_scope || node.kind() == "macro_definition" {
        text = text.split('{').next().unwrap_or_default();
    }
    let before = match node.parent() {
        Some(parent) if parent.kind() == "decorated_definition" => {
            let decorators = code.get(parent.start_byte()..node.start_byte()).unwrap_or_default();
            decorators.split_whitespace().filter(|it| it.starts_with('@') && !it.contains('(')).collect()
        }
        _ => Vec::from_iter(KEYWORDS.iter().filter(|(kind, _)| *kind == node.kind()).map(|(_, keyword)| *keyword)),
    };
    let words: Vec<_> = before.into_iter().chain(text.split_whitespace()).collect();
    words.join(" ").replace("( ", "(").replace(", )", ")").trim_end_matches([' ', '=', ':', ';', ',']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signatures(path: &str, text: &str) -> Vec<String> {
        let found = Parsed::of(path, text.into()).unwrap().definitions();
        found.iter().map(|it| format!("{}: {}", it.name, it.signature)).collect()
    }

    #[test]
    fn a_signature_never_holds_a_body_or_a_value() {
        let python = "LIMIT: int = 7\nclass A(B):\n    @property\n    def f(\n  self,  # it\n  x=1,\n ) -> int:\n        # so\n        y = 2\n";
        assert_eq!(
            signatures("a.py", python),
            ["LIMIT: LIMIT: int", "A: class A(B)", "f: @property def f(self, x=1) -> int"]
        );
        let rust = "pub const N: u8 = 3;\nenum E { V(u8) }\nimpl<T> Buf for Q<T> { fn f(&self) -> u8 { 1 } }";
        assert_eq!(
            signatures("a.rs", rust),
            ["N: pub const N: u8", "E: enum E", "V: V(u8)", "Q: impl<T> Buf for Q<T>", "f: fn f(&self) -> u8"]
        );
        let go =
            "package a\nvar Err = New(\"x\")\ntype T struct { N int }\nfunc (t *T) F(a int) error { return nil }\n";
        assert_eq!(
            signatures("a.go", go),
            ["Err: var Err", "T: type T struct", "N: N int", "F: func (t *T) F(a int) error"]
        );
        let js = "const f = (a) => a + 1;\nexports.g = function (b) { return 1 };\nclass C { m(c) { return 2 } }";
        assert_eq!(
            signatures("a.js", js),
            ["f: const f = (a) =>", "g: exports.g = function (b)", "C: class C", "m: m(c)"]
        );
    }
}
