//! Which paths are a project's own source, in any language.

use crate::package::{file_name, folder_of};

const SOURCE_EXTENSIONS: &str = "bash c cc cjs clj cpp cs css cts cxx dart erl ex exs go groovy h hh hpp hs html j2 java \
                                 jinja jinja2 jl js jsx kt lua m mjs ml mm mts php pl proto pxd py pyi pyx r rb rs \
                                 scala scss sh sql svelte swift ts tsx vue zig";
const VENDORED: [&str; 6] = ["_vendor", "node_modules", "third-party", "third_party", "vendor", "vendored"];
const TESTS: [&str; 4] = ["__tests__", "test_data", "testdata", "tests"];
/// Deeper down, these are as likely to be part of the product.
const TOP_LEVEL_TESTS: [&str; 3] = ["spec", "test", "testing"];
const TOP_LEVEL_DOCS: [&str; 3] = ["doc", "docs", "documentation"];

/// False for tests, docs, lockfiles, configuration and vendored code.
pub fn is_source(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let folders = || folder_of(&path).split('/');
    let Some((_, extension)) = file_name(&path).rsplit_once('.') else { return false };
    SOURCE_EXTENSIONS.split(' ').any(|known| known == extension)
        && !is_test(&path)
        && !folders().take(1).any(|top| TOP_LEVEL_DOCS.contains(&top))
        && !folders().any(|part| VENDORED.contains(&part))
}

/// Whether the name or the place of a file or folder says that it belongs to tests.
pub fn is_test(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let folders = || folder_of(&path).split('/');
    let stem = file_name(&path).rsplit_once('.').map_or("", |(stem, _)| stem);
    stem == "conftest"
        || stem.starts_with("test_")
        || ["_test", ".test", ".spec", "_spec"].iter().any(|suffix| stem.ends_with(suffix))
        || folders().take(1).any(|top| TOP_LEVEL_TESTS.contains(&top))
        || folders().any(|part| TESTS.contains(&part))
        || path.contains("src/test/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_products_own_code_is_source() {
        for path in ["a.py", "src/click/testing.py", "django/test/client.py", "pkg/docs/render.py", "Main.JAVA"] {
            assert!(is_source(path), "{path}");
        }
        for path in
            ["docs/conf.py", "uv.lock", "README.md", "a/vendor/b.go", "Tests/util.py", "a/b_test.go", "Makefile"]
        {
            assert!(!is_source(path), "{path}");
        }
    }
}
