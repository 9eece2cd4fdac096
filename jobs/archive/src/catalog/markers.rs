//! Directives that a user types into a prompt, such as `#retro:ignore`.

use serde::{Deserialize, Serialize};

use super::rules::is_tag;

const PREFIX: &str = "#retro:";

#[derive(Clone, Serialize, Deserialize)]
pub struct Marker {
    pub directive: Directive,
    pub value: Option<String>,
    /// `None` if it is in the title.
    pub event_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Directive {
    Ignore,
    Keep,
    Tag,
    Project,
}

impl Marker {
    /// Not those in code or quotes.
    pub(crate) fn all_in(text: &str, event_id: Option<&str>) -> Vec<Self> {
        let (mut markers, mut fence) = (Vec::new(), None::<&str>);
        for line in text.lines().map(str::trim_start).take_while(|_| text.contains('#')) {
            let run = &line[..line.len() - line.trim_start_matches(['`', '~']).len()];
            match fence {
                Some(opened) => fence = fence.filter(|_| !run.starts_with(opened)),
                None if run.len() >= 3 && !line[run.len()..].contains('`') => fence = Some(run),
                None if line.starts_with('>') => {}
                None => {
                    let prose = without_code(line);
                    markers.extend(prose.split_whitespace().filter_map(|word| Self::parse(word, event_id)));
                }
            }
        }
        markers
    }

    fn parse(word: &str, event_id: Option<&str>) -> Option<Self> {
        let word = word.trim_start_matches('(').trim_end_matches(['.', ',', ';', ':', '!', '?', ')']);
        let (_, rest) = word.split_at_checked(PREFIX.len()).filter(|(start, _)| start.eq_ignore_ascii_case(PREFIX))?;
        let (name, value) = rest.split_once('=').map_or((rest, None), |(name, value)| (name, Some(value)));
        let (directive, value) = match (&*name.to_lowercase(), value) {
            ("ignore", None) => (Directive::Ignore, None),
            ("keep", None) => (Directive::Keep, None),
            ("tag", Some(tag)) if is_tag(tag) => (Directive::Tag, Some(tag.to_lowercase())),
            ("project", Some(project)) if !project.is_empty() => (Directive::Project, Some(project.into())),
            _ => return None,
        };
        Some(Self { directive, value, event_id: event_id.map(String::from) })
    }
}

/// A span runs from some backticks to as many again.
fn without_code(mut line: &str) -> String {
    let mut prose = String::new();
    while let Some(start) = line.find('`') {
        let rest = line[start..].trim_start_matches('`');
        let ticks = &line[start..line.len() - rest.len()];
        prose.extend([&line[..start], "`"]);
        line = rest.split_once(ticks).map_or(rest, |(_, after)| after);
    }
    prose + line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_counts_only_in_the_users_own_prose() {
        let found = |text| Vec::from_iter(Marker::all_in(text, None).into_iter().map(|it| (it.directive, it.value)));
        assert_eq!(
            found("a #Retro:IGNORE.\r\n#retro:tag=Demo"),
            [(Directive::Ignore, None), (Directive::Tag, Some("demo".into()))]
        );
        for text in [
            "` #retro:keep `",
            "`` #retro:keep ``",
            "> #retro:keep",
            "````\n```\n#retro:keep",
            "x#retro:keep",
            "#retro:keeps",
        ] {
            assert_eq!(found(text), [], "{text}");
        }
    }
}
