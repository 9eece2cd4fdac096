//! From what a session was found to have done to a source.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use futures_util::future::try_join_all;
use retro_archive::{Layout, signals};
use retro_orchestrator::Plan;
use retro_tasksets::git::History;
use retro_tasksets::mining::{
    Gates, Label, Labels, PromptProvenance, Provenance, Rejected, Scan, Source, SourceKind, SourceName, of_commits,
};
use retro_tasksets::{Code, Verdict, count};

use super::proof::{Findings, Piece};
use super::{Examined, SessionChoice, Sessions};

/// A source for each chosen session that can be proven, with the commits that each holds.
pub(crate) async fn as_sources(
    plan: &Plan,
    sessions: &Sessions,
    choice: &SessionChoice,
    gates: &Gates,
) -> Result<(Scan, HashMap<String, String>)> {
    let (mut chosen, rejected) = choice.among(&sessions.records);
    // A fork repeats the history of the session that it came from, which ended first.
    chosen.sort_by_key(|record| record.ended_at);
    let (mut scan, mut owners) = (Scan { rejected, ..Scan::default() }, HashMap::<String, String>::new());
    for (record, examined) in
        chosen.iter().zip(try_join_all(chosen.iter().map(|record| sessions.examine(plan, record))).await?)
    {
        let name = SourceName::of_session(&record.host, &record.session_id);
        let commits =
            Vec::from_iter(examined.iter().flat_map(|it| &it.found.pieces).flat_map(|piece| piece.commits.clone()));
        let source = match (examined, commits.iter().find_map(|commit| owners.get(commit))) {
            (Err(why), _) => Err(why),
            (Ok(_), Some(owner)) => Err(Code::DuplicateWork.because(format!("{owner} holds its work"))),
            (Ok(examined), None) => examined.whole(plan, sessions, gates)?,
        };
        match source {
            Ok(source) => {
                owners.extend(commits.into_iter().map(|commit| (commit, name.source_id.clone())));
                scan.passed.push(Source { name, source_kind: SourceKind::Session, ..source });
            }
            Err(why) => scan.rejected.push(Rejected { name, why, evidence: Vec::new() }),
        }
    }
    Ok((scan, owners))
}

impl Examined<'_> {
    fn whole(&self, plan: &Plan, sessions: &Sessions, gates: &Gates) -> Result<Verdict<Source>> {
        let Findings { pieces, start, .. } = &*self.found;
        let (first, last) = match self.span() {
            Ok(span) => span,
            Err(why) => return Ok(Err(why)),
        };
        let mut source = match self.source(plan, sessions, gates, (&first.base, last), 0..last.turns.end)? {
            Ok(source) => source,
            rejected => return Ok(rejected),
        };
        let head = start.head.as_ref().filter(|(head, _)| first.base.starts_with(head));
        source.base.resolution = head.map_or("first_commit_parent", |(_, how)| how).into();
        let edits = count(pieces.iter().map(|piece| piece.edits).sum(), "edit");
        source.base.evidence = vec![format!("{edits} of the session, done again on it, give the outcome")];
        Ok(Ok(source))
    }

    /// Its first and last pieces, if together they hold its work and nothing else.
    fn span(&self) -> Verdict<(&Piece, &Piece)> {
        let Findings { pieces, unproven, lost, start, edited, .. } = &*self.found;
        if start.is_clean == Some(false) {
            return Err(Code::DirtyStartState.because("the work tree had changes when it began"));
        }
        if let Some((_, why)) = unproven.first() {
            return Err(why.clone());
        }
        if let Some([before, after]) = pieces.array_windows().find(|[before, after]| before.outcome() != after.base) {
            let (from, to) = (&before.outcome()[..12], &after.base[..12]);
            return Err(
                Code::ReconstructionUnverifiableEdit.because(format!("other commits lie between {from} and {to}"))
            );
        }
        pieces.first().zip(pieces.last()).ok_or_else(|| match lost {
            Some(why) => why.clone(),
            None if start.head.is_none() && !edited.is_empty() => {
                Code::NoExactBaseSha.because("its log names no commit, and it made none")
            }
            None => Code::NoOutcomeSha.because("it made no commit, and none holds just its edits"),
        })
    }

    /// The work from `base` to the end of `piece`, with these turns as its prompt.
    pub(super) fn source(
        &self,
        plan: &Plan,
        sessions: &Sessions,
        gates: &Gates,
        (base, piece): (&str, &Piece),
        turns: Range<usize>,
    ) -> Result<Verdict<Source>> {
        let (repo, record) = (&self.known.repo, self.record);
        let Some(first) = self.found.turns.get(turns.start).filter(|_| !turns.is_empty()) else {
            return Ok(Err(Code::NoStableGoal.because("the user typed nothing before its commit")));
        };
        let mut source =
            match of_commits(repo, gates, &History::open(repo)?, self.known.branches()?, base, piece.outcome()) {
                Ok(source) => source,
                rejected => return Ok(rejected),
            };
        let prompt_provenance = PromptProvenance {
            mode: PromptProvenance::LINKED_SESSION.into(),
            prompt: self.prompt(turns.clone()),
            session_key: Some(record.key.to_string()),
            event_id: first.event_id.clone(),
        };
        let user_event_ids = self.found.turns[turns].iter().map(|turn| turn.event_id.clone()).collect();
        source.provenance =
            Provenance { prompt_provenance, user_event_ids, rollout_until: piece.ended_at, linked_prompt: None };
        source.outcome.resolution = piece.resolution.clone();
        source.outcome_labels = self.labels(plan, sessions, source.outcome_labels, piece)?;
        let (cwd, started_at) =
            (record.cwd.as_ref().map_or(source.cwd, Into::into), record.started_at.unwrap_or(source.started_at));
        Ok(Ok(Source { cwd, started_at, branch: record.git.branch.clone().or(source.branch), ..source }))
    }

    fn prompt(&self, asking: Range<usize>) -> String {
        let joined =
            |turns: Range<usize>| Vec::from_iter(self.found.turns[turns].iter().map(|turn| &*turn.text)).join("\n\n");
        match asking.start {
            0 => joined(asking),
            earlier => {
                let context = joined(0..earlier).replace('\n', "\n> ");
                format!("{}\n\nFor context only, the user had said this earlier:\n\n> {context}", joined(asking))
            }
        }
    }

    /// Work that met friction and survived tells most about an agent.
    fn labels(&self, plan: &Plan, sessions: &Sessions, mut labels: Labels, piece: &Piece) -> Result<Labels> {
        let Some(survey) = &sessions.survey else { return Ok(labels) };
        let values =
            signals::of_session(Layout(plan.store().root()), &survey.sessions, &self.record.key)?["values"].take();
        let pushback = [
            "friction.user_corrections",
            "friction.interruptions",
            "friction.permission_denied",
            "friction.edit_churn",
        ];
        let pushback = Vec::from_iter(pushback.into_iter().filter(|id| values[id].as_f64() > Some(0.0)));
        let status = values["outcome.status"].as_str().unwrap_or("unknown");
        labels.evidence.extend(pushback.iter().map(|id| format!("{id} is {}", values[id])));
        labels.evidence.push(format!(
            "{} for the last piece of work; outcome.status is {status}",
            count(piece.turns.len(), "turn")
        ));
        labels.label = match status {
            _ if !labels.survived => Label::Unlabeled,
            "failed" | "partial" | "abandoned" => Label::FailedThenFixed,
            _ if !pushback.is_empty() => Label::Corrected,
            "success" => Label::SuccessfulSurviving,
            _ => Label::Unlabeled,
        };
        Ok(labels)
    }
}
