//! A scorer package: how one is accepted from its builder, and how it is run.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use retro_containers::{Blueprint, Command, Engine, Exit, Files, GUEST_PATH, ROOT, Sandbox, Wrecked, confinement};
use retro_store::{Changes, Digest, Kind, Object, Store, Tree, TreeId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hashing::package_hash;
use super::workbench::{self, RUN_CANDIDATE};
use super::{Case, FaultKind, LARGEST_RECORD, Manifest, Reading, Scoring, Sides, Workbench};
use super::{breach, given_code, read, require, stored, stored_json, verdict};
use crate::mining::paths::is_source;
use crate::{Code, TaskKind, Verdict};

const FORMAT: u32 = 1;
const MANIFEST: &str = "scorer.json";
const REPORT: &str = "score-report.json";
/// A package that names these was written to compare with the answer.
const ANSWERS: [&str; 3] = ["repo/outcome", "reference.patch", "reference-state.tar.zst"];
/// A shorter file may be equal to one of the solution by chance.
const SHORTEST_COPY: usize = 20;

/// All that is needed to score candidates for one task.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScorerPackage {
    format: u32,
    pub manifest: Manifest,
    pub files: Tree,
    pub blueprint: Blueprint,
    pub base: TreeId,
    /// The public `task.json`.
    pub task: Value,
    /// The judge's, with its provider.
    pub model: Option<String>,
    pub rubric: Option<Digest>,
}

/// What a builder was asked for.
#[derive(Clone, Serialize)]
pub struct Commission {
    pub workbench: Workbench,
    pub sides: Sides,
    pub kind: TaskKind,
    /// `None` if the user has set up none for judging.
    pub model: Option<String>,
}

/// What a builder handed in.
#[derive(Serialize, Deserialize)]
pub struct Submission {
    /// A stored [`ScorerPackage`].
    pub scorer: Digest,
    pub cases: Vec<Case>,
    pub files: Tree,
}

/// What Python or a file manager leaves in a folder.
pub fn is_litter(path: &str) -> bool {
    path.split('/').any(|name| ["__pycache__", ".DS_Store"].contains(&name))
}

impl Commission {
    /// Why the builder gave up, if it did.
    pub fn refusal(store: &Store, output: &Tree) -> Option<crate::Rejection> {
        let given: Value = read(store, output, "scorer-rejection.json").ok()?;
        Some(
            given_code(given["code"].as_str(), Code::NoObservableOutcome)
                .because(given["detail"].as_str().unwrap_or_default()),
        )
    }

    pub fn accept(&self, store: &Store, output: &Tree) -> Result<Verdict<Submission>> {
        verdict(self.package(store, output.inside("scorer").filtered(|path| !is_litter(path))).and_then(|package| {
            let cases = Case::all_in(store, output, &self.sides, self.kind, &package.manifest)?;
            Ok(Submission { scorer: store.put_json(&package)?, cases, files: package.files })
        }))
    }

    fn package(&self, store: &Store, mut files: Tree) -> Result<ScorerPackage> {
        let Workbench { project, task } = &self.workbench;
        let mut manifest: Manifest = read(store, &files, MANIFEST)?;
        self.search_for_answers(store, &files)?;
        manifest
            .complete(task["task_id"].as_str().unwrap_or_default(), &project.image.id)
            .map_err(|why| why.about(MANIFEST))?;
        let (mut model, mut rubric) = (None, None);
        if let Some(judge) = &mut manifest.judge {
            require(self.model.is_some(), "no judge is available, so the `mode` must be deterministic")?;
            let path = judge.prompt.trim_start_matches("/scorer").trim_start_matches("./").trim_start_matches('/');
            let entry = files.get(path).ok_or_else(|| breach(format!("the package has no rubric {path:?}")))?;
            (model, rubric) = (self.model.clone(), Some(entry.digest));
            (judge.agent_config, judge.output_schema) = ("judge-agent.json".into(), "judge-output.json".into());
            let denied = json!({"bash": "deny", "edit": "deny", "external_directory": "deny"});
            let runtime = json!({"backend": "opencode", "model": model, "tools": {"bash": false, "webfetch": false}, "permission": denied});
            files.insert(&judge.agent_config, stored_json(store, &json!({"id": "judge", "runtime": runtime}))?);
            files.insert(&judge.output_schema, stored_json(store, &judge.answer_schema())?);
        }
        files.insert(RUN_CANDIDATE, self.workbench.run_candidate(store, manifest.runtime.timeout_seconds)?);
        manifest.package_sha256 = Some(package_hash(&files, &manifest));
        files.insert(MANIFEST, stored_json(store, &manifest)?);
        let (blueprint, base, task) = (project.moved(), self.sides.base, task.clone());
        Ok(ScorerPackage { format: FORMAT, manifest, files, blueprint, base, task, model, rubric })
    }

    fn search_for_answers(&self, store: &Store, files: &Tree) -> Result<()> {
        let solution = self.sides.changes(store)?;
        let sources = Vec::from_iter(
            solution.0.iter().filter(|(path, _)| is_source(path)).filter_map(|(path, it)| Some((path, (*it)?))),
        );
        for (path, entry) in files.iter() {
            let text = String::from_utf8_lossy(&store.get(entry.digest)?).into_owned();
            let copied =
                sources.iter().find(|(_, source)| source.digest == entry.digest && text.len() >= SHORTEST_COPY);
            let fault = match (ANSWERS.iter().find(|it| text.contains(**it) || path.contains(**it)), copied) {
                _ if entry.kind == Kind::Symlink => "is a link".into(),
                (Some(name), _) => format!("names {name}"),
                (_, Some((source, _))) => format!("is the solution's {source}"),
                _ => continue,
            };
            bail!(Code::ScorerUnsafe.because(format!("the package's {path} {fault}")));
        }
        Ok(())
    }
}

impl super::Judge {
    pub fn answer_schema(&self) -> Value {
        let object = |properties: Value| {
            let required = Vec::from_iter(properties.as_object().into_iter().flat_map(|it| it.keys().cloned()));
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
        };
        let verdict = object(json!({
            "id": {"type": "string", "enum": self.criteria},
            "evidence": {"type": "array", "items": {"type": "string"}},
            "verdict": {"type": "string", "enum": ["MET", "UNMET", "CANNOT_ASSESS"]},
            "value": {"type": "number"},
        }));
        object(json!({"criteria": {"type": "array", "items": verdict}}))
    }
}

impl Submission {
    pub fn objects(&self) -> Vec<Object> {
        let cases = self.cases.iter().flat_map(|case| case.changes.objects());
        cases.chain(self.files.objects()).chain([Object::Blob(self.scorer)]).collect()
    }
}

impl ScorerPackage {
    pub fn load(store: &Store, stored: Digest) -> Result<Self> {
        let package: Self = store.get_json(stored)?;
        ensure!(package.format == FORMAT, "a newer retro built this taskset\nhint: upgrade retro");
        Ok(package)
    }

    pub fn time(&self) -> Duration {
        Duration::from_secs(self.manifest.runtime.timeout_seconds)
    }

    pub fn candidate(&self, store: &Store, changes: &Changes) -> Result<Tree> {
        Ok(self.base.load(store)?.with(changes))
    }

    /// Runs the entrypoint. An `Err` is neither its doing nor the candidate's.
    pub async fn measure(
        &self,
        engine: &Engine,
        store: &Store,
        changes: &Changes,
        seed: u64,
    ) -> Result<Scoring<Vec<Reading>>> {
        match self.run(engine, store, changes, seed).await {
            Err(error) if error.is::<Wrecked>() => Ok(Err(FaultKind::ScorerError.because(error.to_string()))),
            report => Ok(report?.and_then(|report| self.manifest.readings(&report))),
        }
    }

    async fn run(&self, engine: &Engine, store: &Store, changes: &Changes, seed: u64) -> Result<Scoring<Value>> {
        let (mut tree, mut files, output) = (Tree::default(), Files::default(), format!("{ROOT}/output"));
        tree.insert("fixtures/.keep", stored(store, "")?);
        tree.add_below("candidate/repo", &self.candidate(store, changes)?);
        tree.add_below("scorer", &self.files.filtered(|path| !path.starts_with("fixtures/")));
        tree.add_below("fixtures", &self.files.inside("fixtures"));
        tree.add_below("input", &workbench::input(store, &self.task, seed)?);
        files.add_tree(ROOT, &tree, true);
        files.add_bytes(format!("{output}/.keep"), Vec::new());

        let mut sandbox = Sandbox::open(engine, &workbench::with_folders(self.blueprint.clone(), ROOT)).await?;
        sandbox.lay(store, &files).await?;
        let launcher = [GUEST_PATH, "confine"]
            .into_iter()
            .chain(confinement(&["/candidate", "/scorer", "/fixtures", "/input"], &["/output", "/tmp"]));
        let command = Command::new(launcher.chain(self.manifest.entrypoint.iter().map(String::as_str)), self.time());
        let finished = sandbox.run(Command { env: workbench::variables(), folder: output.clone(), ..command }).await?;
        let failed = |detail: String| Ok(Err(FaultKind::ScorerError.because(detail)));
        if finished.exit == Exit::TimedOut {
            return Ok(Err(FaultKind::ScorerTimeout.because(format!("the scorer took over {:?}", self.time()))));
        } else if finished.stderr.starts_with(b"error: the engine's kernel lacks") {
            bail!(
                "{}\nhint: a scorer package needs it, to keep the candidate's code from its fixtures",
                finished.last_words()
            );
        } else if !finished.succeeded() {
            return failed(format!("the scorer failed: {}", finished.last_words()));
        }
        let written = Tree::default().with(&sandbox.collect(store, &output, &[]).await?);
        let Some(entry) = written.get(REPORT) else { return failed(format!("the scorer wrote no {REPORT}")) };
        let report = store.get(entry.digest)?;
        serde_json::from_slice(&report[..report.len().min(LARGEST_RECORD)])
            .map_or_else(|error| failed(format!("{REPORT}: {error}")), |it| Ok(Ok(it)))
    }
}
