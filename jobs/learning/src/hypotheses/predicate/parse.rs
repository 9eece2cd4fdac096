//! Reads a predicate.

use std::sync::LazyLock;

use regex::Regex;

use super::{COMPARISONS, Condition, FUNCTIONS, KINDS, MARKS, MEASURES, Predicate, Quantity, Steps, Term, Word};
use crate::text::one_line;

/// In bytes. It bounds the nesting too.
const LONGEST: usize = 500;

struct Parser<'a> {
    /// The last comes next.
    tokens: Vec<&'a str>,
}

impl TryFrom<String> for Predicate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        static TOKEN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"[A-Za-z0-9_]+|[<>=!]=|"[ -~&&[^"`\\]]*"|[^ ]"#).expect("it is valid"));
        let text = one_line(&text);
        if text.len() > LONGEST {
            return Err(format!("a predicate has at most {LONGEST} characters"));
        }
        let mut parser = Parser { tokens: TOKEN.find_iter(&text).map(|token| token.as_str()).collect() };
        parser.tokens.reverse();
        let condition = parser.or()?;
        if parser.tokens.is_empty() {
            Ok(Self { condition, text })
        } else {
            Err(parser.expected("`and`, `or` or the end"))
        }
    }
}

impl Parser<'_> {
    fn expected(&self, what: &str) -> String {
        format!(
            "expected {what}, and found {}",
            self.tokens.last().map_or("the end".into(), |token| format!("`{token}`"))
        )
    }

    fn takes(&mut self, wanted: &str) -> bool {
        self.tokens.pop_if(|token| token.eq_ignore_ascii_case(wanted)).is_some()
    }

    fn need(&mut self, wanted: &str) -> Result<(), String> {
        if self.takes(wanted) { Ok(()) } else { Err(self.expected(&format!("`{wanted}`"))) }
    }

    fn word<T>(&mut self, words: &'static [Word<T>]) -> Option<&'static Word<T>> {
        words.iter().find(|(name, _)| self.takes(name))
    }

    fn list<T>(&mut self, separator: &str, item: fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = vec![item(self)?];
        while self.takes(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn or(&mut self) -> Result<Condition, String> {
        self.list("or", |parser| parser.list("and", Self::simple).map(Condition::And)).map(Condition::Or)
    }

    fn simple(&mut self) -> Result<Condition, String> {
        if self.takes("not") {
            return Ok(Condition::Not(self.simple()?.into()));
        } else if self.takes("(") {
            return self.or().and_then(|inner| self.need(")").map(|()| inner));
        }
        let left = self.quantity()?;
        Ok(match self.word(&COMPARISONS) {
            Some(comparison) => Condition::Compare(left, comparison, self.quantity()?),
            None => Condition::Compare(left, &COMPARISONS[0], Quantity { factor: 0, term: Term::One }),
        })
    }

    fn quantity(&mut self) -> Result<Quantity, String> {
        let Some(factor) = self.tokens.last().and_then(|token| token.parse().ok()) else {
            return Ok(Quantity { factor: 1, term: self.term()? });
        };
        self.tokens.pop();
        Ok(Quantity { factor, term: if self.takes("*") { self.term()? } else { Term::One } })
    }

    fn term(&mut self) -> Result<Term, String> {
        if let Some(measure) = self.word(&MEASURES) {
            return Ok(Term::Measure(measure));
        }
        let function @ (name, ([least, most], _)) = self.word(&FUNCTIONS).ok_or_else(|| self.expected("a quantity"))?;
        self.need("(")?;
        let arguments = self.list(",", Self::steps)?;
        if !(least..=most).contains(&&arguments.len()) {
            return Err(format!("`{name}` cannot take {} kinds of step", arguments.len()));
        }
        self.need(")").map(|()| Term::Call(function, arguments))
    }

    fn steps(&mut self) -> Result<Steps, String> {
        let kinds = self.list("|", |parser| parser.word(&KINDS).ok_or_else(|| parser.expected("a kind of step")))?;
        let mut steps = Steps { kinds, marks: Vec::new(), mention: String::new() };
        while self.takes(".") {
            let had = self.word(&MARKS).map(|mark| (mark, true));
            let lacked = || MARKS.iter().find(|(name, _)| self.takes(&format!("not_{name}"))).map(|mark| (mark, false));
            steps.marks.push(had.or_else(lacked).ok_or_else(|| self.expected("a mark"))?);
        }
        if self.takes("~") {
            let quoted = self.tokens.pop_if(|token| token.len() > 2 && token.starts_with('"'));
            steps.mention =
                quoted.ok_or_else(|| self.expected("plain text in quotes"))?.trim_matches('"').to_lowercase();
        }
        Ok(steps)
    }
}

#[cfg(test)]
mod tests {
    use retro_archive::rounds::{Deed, Round, Step};

    use super::*;

    fn round() -> Round {
        let step = |deed, subject: &str, failed| Step { deed, subject: subject.into(), failed, ..Step::default() };
        let edit = |path: &str, size| Step { deed: Deed::Edit, paths: vec![path.into()], size, ..Step::default() };
        let failure = || step(Deed::Check, "cargo test", true);
        let steps =
            vec![failure(), edit("a", 5), failure(), edit("tests/A", 9), step(Deed::Command, "git diff", false)];
        Round { steps, reply_chars: 600, ..Round::default() }
    }

    #[test]
    fn each_word_means_what_the_grammar_says() {
        let holds = |text: &str| Predicate::try_from(text.to_owned()).unwrap().holds(&round());
        for text in [
            "count(edit|check) == 4 and files(edit) == 2 and most_on_one_file(edit) == 1",
            "largest(edit) == 9 and rising(edit) and streak(command.failed) == 2 and streak(any.failed) == 1",
            "next(any.failed, edit) == 2 and in_order(check, edit, command.not_failed) and not in_order(write, edit)",
            r#"count(edit ~"tests/a") == 1 AND reply_chars > 100 * count(any)"#,
            "count(read) and count(edit) or (count(check) or messages)",
        ] {
            assert!(holds(text) && !holds(&format!("not ({text})")), "{text}");
        }
    }

    #[test]
    fn any_text_is_read_or_refused() {
        let parts = Vec::from_iter(
            r#"count next ( ( ) ) , edit any . failed | ~ "é" "x" " not and or > == 7 99999999999 * messages"#
                .split(' '),
        );
        let mut random = fastrand::Rng::with_seed(1);
        let texts = (0..20_000)
            .map(|_| Vec::from_iter((0..random.usize(..9)).map(|_| parts[random.usize(..parts.len())])).join(" "));
        let read =
            texts.chain(["(".repeat(LONGEST), "not ".repeat(9999)]).filter_map(|text| Predicate::try_from(text).ok());
        assert!(read.filter(|predicate| predicate.holds(&round())).count() > 10);
    }
}
