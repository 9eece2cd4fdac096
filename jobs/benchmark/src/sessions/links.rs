//! Links commits to the sessions that they came from.

use std::collections::HashMap;

use anyhow::Result;
use futures_util::future::try_join_all;
use jiff::SignedDuration;
use retro_orchestrator::Plan;
use retro_tasksets::git::{History, Repo};
use retro_tasksets::mining::{Gates, Rejected, Scan, Source, SourceName};
use retro_tasksets::{Code, Rejection};

use super::{Examined, SessionChoice, Sessions};

/// Gives each commit that a session made the turns that asked for it. With `is_strict`, one that a session made but
/// that holds more than its edits is rejected. Otherwise its message stays its prompt, as any other commit's does.
pub(crate) async fn link(
    plan: &Plan,
    (sessions, choice): (&Sessions, &SessionChoice),
    repo: &Repo,
    scan: &mut Scan,
    (gates, window, is_strict): (&Gates, SignedDuration, bool),
) -> Result<()> {
    let is_here = |known: &Repo, root: Option<&str>| known.id == repo.id || root == repo.root.to_str();
    let records = choice.among(&sessions.records).0.into_iter();
    let records =
        records.filter(|it| sessions.known(it).is_ok_and(|known| is_here(&known.repo, it.git.root.as_deref())));
    let mut examined =
        Vec::from_iter(try_join_all(records.map(|record| sessions.examine(plan, record))).await?.into_iter().flatten());
    if examined.is_empty() {
        return Ok(());
    }
    examined.sort_by_key(|it| it.record.ended_at);

    let scanned = scan.passed.iter().map(|it| &it.name).chain(scan.rejected.iter().map(|it| &it.name));
    let mut names: HashMap<_, _> = scanned.map(|name| (name.session_id.clone(), name.clone())).collect();
    for session in &examined {
        for piece in &session.found.pieces {
            let Some(name) = names.get(piece.outcome()).cloned() else { continue };
            let Ok(source) = session.source(plan, sessions, gates, (&piece.base, piece), piece.turns.clone())? else {
                continue;
            };
            for name in piece.commits.iter().filter_map(|commit| names.remove(commit)) {
                let why =
                    Code::DuplicateWork.because(format!("it is one piece of work with {}", &piece.outcome()[..12]));
                replace(scan, &name, (name.session_id != piece.outcome()).then_some(why));
            }
            scan.passed.push(Source { name, ..source });
        }
        for (commit, why) in session.found.unproven.iter().filter(|_| is_strict) {
            names.remove(commit).iter().for_each(|name| replace(scan, name, Some(why.clone())));
        }
    }

    let history = History::open(repo)?;
    for source in scan.passed.iter_mut().filter(|source| !source.is_from_session()) {
        let near = Vec::from_iter(examined.iter().rev().filter(|session| session.is_near(source, window)));
        let paths =
            if near.is_empty() { Vec::new() } else { history.changed_paths(&source.base.sha, &source.outcome.sha)? };
        if let Some(session) = near.into_iter().find(|it| paths.iter().any(|path| it.found.edited.contains(path))) {
            source.provenance.prompt_provenance.session_key = Some(session.record.key.to_string());
            source.provenance.linked_prompt = session.found.turns.first().map(|turn| turn.text.clone());
        }
    }
    Ok(())
}

fn replace(scan: &mut Scan, name: &SourceName, with: Option<Rejection>) {
    scan.passed.retain(|it| it.name != *name);
    scan.rejected.retain(|it| it.name != *name);
    scan.rejected.extend(with.map(|why| Rejected { name: name.clone(), why, evidence: Vec::new() }));
}

impl Examined<'_> {
    fn is_near(&self, commit: &Source, window: SignedDuration) -> bool {
        let times = self.record.started_at.zip(self.record.ended_at);
        times.is_some_and(|(began, ended)| {
            began.as_second() <= commit.ended_at.as_second() && commit.ended_at.duration_since(ended) <= window
        })
    }
}
