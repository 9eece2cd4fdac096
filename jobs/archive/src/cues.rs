//! What words and commands suggest. The words are English.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// A pattern that ignores case, and is compiled when it is first used.
pub struct Cue(pub LazyLock<Regex>);

macro_rules! cues {
    ($($(#[$doc:meta])* $name:ident = $($part:literal)+;)*) => {
        $($(#[$doc])* pub static $name: $crate::cues::Cue =
            $crate::cues::Cue(std::sync::LazyLock::new(|| $crate::cues::compile(concat!($($part),+))));)*
    };
}
pub(crate) use cues;

pub fn compile(pattern: &str) -> Regex {
    let pattern = pattern
        .replace('\'', "(?:'|’)?")
        .replace(
            "CLAUSE",
            r"(?:^|[.,;:!?\n-]|—|\b(?:but|and|so|now|because)\b) *(?:(?:please|pls|just|then|can you|could you) )*",
        )
        .replace("START", r"(?:^|[;&|(\n]\s*)(?:\w+=\S*\s+|(?:sudo|time|do|then|else|xargs|timeout \S+) )*");
    RegexBuilder::new(&pattern).unicode(false).case_insensitive(true).build().expect("it is valid")
}

impl Cue {
    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }

    pub fn blank_out(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.0.replace_all(text.as_bytes(), b"_")).into()
    }
}

// An apostrophe may be curly or left out. START is where a shell command begins.
cues! {
    APPROVAL = r"^(?:thanks|thank you|great|perfect|lgtm|looks good|nice|excellent|awesome|ship it|that works)\b";
    GIVING_UP = r"\bi(?:'m| am| was)? (?:can't|cannot|couldn't|could not|unable to|wasn't able to|not able to) "
        r"(?:fix|complete|finish|solve|resolve|proceed|continue|do th|get|make)";
    NEXT_STEP = r"\b(?:next,? i(?:'ll| will)|now i(?:'ll| will)|i(?:'ll| will) (?:now|next)|let me (?:now|check|run|try|fix))\b";
    USAGE_LIMIT = r"usage limit|hit your limit|limit reached|quota|credit balance";
    VALIDATION = r"START(?:(?:uv|poetry|pipenv|pdm|hatch) run |npx |bunx |pnpm exec |bundle exec |\S*python[\d.]* -m )*(?:\S*/)?"
        r"(?:pytest|unittest|tox|nox|mypy|pyright|ruff check|flake8|pylint|jest|vitest|mocha|tsc|eslint|rspec|phpunit"
        r"|ctest|golangci-lint|make|mvnw?|gradlew?|(?:cargo|go|swift|dotnet|bazel|deno|mix|just)(?: \+\S+)? "
        r"(?:test|build|check|clippy|nextest|vet|lint)|(?:npm|pnpm|yarn|bun)(?: run)? (?:test|build|lint|check|typecheck)"
        r"|node --test)(?:[\s:;&|)]|$)";
    COMMIT = r"STARTgit(?: -c \S+)* commit\b";
    DESTRUCTIVE = r"(?:START|-exec )(?:rm(?: -\S+)* (?:-[a-z]*r[a-z]*|--recursive)\b|mkfs|dd [^;&|]*of=/dev/"
        r"|git(?: -c \S+)* (?:reset [^;&|]*--hard|clean [^;&|]*-[a-z]*f|push [^;&|]*(?:--force|-f\b|--delete)"
        r"|branch (?-i:-D)|checkout (?:-- )?\.(?:\s|$)|stash (?:drop|clear))|(?:npm|pnpm|yarn|cargo|poetry|uv) publish"
        r"|twine upload|terraform destroy|kubectl delete|docker (?:system|volume) prune)";
    DROPPING = r"(?s)\b(?:psql|mysql|mariadb|sqlite3|duckdb|clickhouse\S*)\b.*\b(?:drop|truncate) (?:table|database|schema)\b";
    /// They look like a validation or a commit, and are none.
    NO_WORK = r"\bmake (?:clean|install)\s*$|--dry-run";
    /// In a command's output.
    FAILURE = r"(?m)\b[1-9]\d* (?:failed|failing|errors?)\b|(?-i:\bFAIL(?:ED)?\b)|^error\b";
    NOTHING_FOUND = r"^\s*(?:no (?:files|matches|results) found\.?\s*)?$";
    READING = r"^(?:cd \S+ && )?(?:cat|head|tail|nl|bat|sed -n) [^>]*$";
    SEARCHING = r"^(?:cd \S+ && )?(?:rg|grep|git grep|git ls-files|find|fd|ls|tree)\b[^>]*$";
    COMMITTED = r"(?m)^\[[^\]\n]+ [0-9a-f]{7,}\] ";
    DEBUG = r"\b(?:fix|bug|debug|error|fail|crash|broken|exception|traceback|regression|wrong)";
    BUILD = r"\b(?:add|implement|create|build|support|feature|introduce|write an?)\b";
    REFACTOR = r"\b(?:refactor|rename|clean ?up|simplify|restructure|extract|migrate|faster|optimi[sz]e)";
    TEST = r"\b(?:(?:write|add|more|unit|integration) (?:\w+ )?tests?|coverage)\b";
    EXPLORE = r"\b(?:explain|how does|where is|what does|show me|understand|walk me)";
    REVIEW = r"\b(?:review|audit|critique)\b";
    DOCS = r"\b(?:document|docs|readme|docstring|changelog)";
    OPS = r"\b(?:deploy|docker|kubernetes|terraform|pipeline|release|install|ci)\b";
    RESEARCH = r"\b(?:research|compare|alternatives|look up|search the web)";
}

/// Whether a command, without its quoted text, tests, builds or lints.
pub fn is_validation(command: &str) -> bool {
    VALIDATION.is_in(command) && !NO_WORK.is_in(command)
}

pub fn is_destructive(command: &str) -> bool {
    DESTRUCTIVE.is_in(&unquoted(command)) || DROPPING.is_in(command)
}

/// Where a turn says what it wants. What follows is often pasted.
pub fn opening(text: &str) -> &str {
    text[..text.floor_char_boundary(300)].split("\n\n").next().unwrap_or_default()
}

pub fn closing(text: &str) -> &str {
    text[text.ceil_char_boundary(text.len().saturating_sub(300))..].trim_end().rsplit("\n\n").next().unwrap_or_default()
}

/// A command without its quoted text and its here-document.
pub fn unquoted(command: &str) -> String {
    let mut quote = None;
    let is_outside = |c: &char| {
        let was_inside = quote.is_some();
        quote =
            if was_inside { quote.filter(|quote| quote != c) } else { Some(*c).filter(|c| matches!(c, '"' | '\'')) };
        !was_inside && quote.is_none()
    };
    command.split("<<").next().unwrap_or_default().chars().filter(is_outside).collect()
}

/// The program that a shell command is mainly about, with its subcommand.
pub fn program(command: &str) -> Option<String> {
    const PRELUDES: [&str; 7] = ["cd", "export", "set", "source", ".", "#", "for"];
    const WRAPPERS: [&str; 8] = ["sudo", "time", "env", "timeout", "if", "while", "do", "then"];
    const SUITES: [&str; 12] =
        ["git", "cargo", "go", "npm", "pnpm", "yarn", "uv", "pip", "docker", "kubectl", "gh", "poetry"];
    let is_name =
        |word: &&str| word.len() < 40 && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"._+-".contains(&it));
    command.split(['&', ';', '\n', '|', '(']).find_map(|step| {
        let is_preamble =
            |word: &&str| word.contains('=') || WRAPPERS.contains(word) || word.starts_with(char::is_numeric);
        let mut words = step.split_whitespace().skip_while(is_preamble);
        let name = words.next()?.rsplit('/').next().filter(|name| !PRELUDES.contains(name)).filter(is_name)?;
        Some(match [words.next(), words.next(), words.next()].map(|word| word.unwrap_or_default()) {
            ["-m", module, _] if name.starts_with("python") && is_name(&module) => module.into(),
            ["-C" | "-c", _, verb] | [verb, ..]
                if SUITES.contains(&name) && is_name(&verb) && verb.starts_with(char::is_alphabetic) =>
            {
                format!("{name} {verb}")
            }
            _ => name.into(),
        })
    })
}

pub fn language(path: &str) -> Option<&'static str> {
    Some(match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
        "py" | "pyi" | "ipynb" => "python",
        "rs" => "rust",
        "go" => "go",
        "ts" | "tsx" | "mts" | "cts" => "typescript",
        "js" | "jsx" | "mjs" | "cjs" => "javascript",
        "java" => "java",
        "kt" | "kts" => "kotlin",
        "c" | "h" => "c",
        "cc" | "cpp" | "cxx" | "hpp" => "cpp",
        "cs" => "csharp",
        "rb" => "ruby",
        "php" => "php",
        "swift" => "swift",
        "sh" | "bash" | "zsh" => "shell",
        "sql" => "sql",
        "html" => "html",
        "css" | "scss" => "css",
        "md" | "mdx" => "markdown",
        "yml" | "yaml" => "yaml",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(is_match: impl Fn(&str) -> bool, matches: &[&str], others: &[&str]) {
        matches.iter().for_each(|text| assert!(is_match(text), "{text} should match"));
        others.iter().for_each(|text| assert!(!is_match(text), "{text} should not match"));
    }

    #[test]
    fn a_cue_needs_its_context() {
        let checks = ["cd a && CI=1 npm run test:unit", "uv run python3 -m pytest -q", ".venv/bin/mypy ."];
        check(|it| VALIDATION.is_in(it), &checks, &["cat pytest.ini", "rg make src", "pip install pytest"]);
        let harms = ["sudo rm -fr x", "git -C a push origin -f", "for d in a; do rm -r $d; done"];
        check(|it| DESTRUCTIVE.is_in(it), &harms, &["rm -f a", "git branch -d a", "git push origin my-fix"]);
    }

    #[test]
    fn a_command_is_named_by_its_program() {
        for (command, name) in [("cd a && A=1 git -C b status", "git status"), ("/bin/python3 -m pytest x", "pytest")] {
            assert_eq!(program(command).unwrap(), name);
        }
    }
}
