//! The environments that a repository describes itself: a dev container, and a CI workflow.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use retro_store::{Store, TreeId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::DockerBuild;
use super::{Config, pattern};
use crate::package::{Package, entries, folder_of, join};
use crate::{Code, Verdict};

const DEFAULT_WORKDIR: &str = "/workspace/repo";

static TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(pytest|unittest|tox|nox|jest|mocha|vitest|nextest|ctest|rspec|tests?|run[-_]tests?)\b")
});
static INSTALLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)\b(pip3?|uv|poetry|pdm|npm|pnpm|yarn) (install|sync|ci|add|i)\b|^\s*yarn\s*$|go (mod download|get|install)|cargo (fetch|install)|rustup ",
    )
});
static SYSTEM_INSTALLS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(apt-get|apt|apk|dnf|yum) "));

/// Each with the file that it is from.
#[derive(Default, Serialize, Deserialize)]
pub struct Declared {
    pub container: Option<(String, Verdict<Config>)>,
    /// It has no image yet.
    pub workflow: Option<(String, Config)>,
}

impl Declared {
    pub fn in_tree(store: &Store, tree: TreeId) -> Result<Self> {
        let repository = Package { store, tree: &tree.load(store)?, folder: "" };
        let mut declared = Self::default();
        if let Some(path) = repository.nearest(&[".devcontainer/devcontainer.json", ".devcontainer.json"]) {
            let unfit = |error| Code::EnvironmentUnavailable.because(format!("cannot use {path}: {error:#}"));
            let config = dev_container(&repository.text(&path)?.unwrap_or_default(), folder_of(&path)).map_err(unfit);
            declared.container = config.transpose().map(|config| (path, config));
        }
        for path in
            repository.tree.below(".github/workflows").filter(|it| it.ends_with(".yml") || it.ends_with(".yaml"))
        {
            let file = serde_saphyr::from_str(&repository.text(path)?.unwrap_or_default()).unwrap_or_default();
            declared.workflow = declared.workflow.or(workflow(&file).map(|config| (path.into(), config)));
        }
        Ok(declared)
    }
}

impl Config {
    /// A workflow's steps expect a network. Here its system packages become a layer, and detection stands in for
    /// its other installs.
    pub fn with_installs_moved(&self) -> Self {
        let does = |argv: &Vec<String>, kind: &Regex| argv.last().is_some_and(|line| kind.is_match(line));
        let (system, rest): (Vec<_>, _) = self.setup.iter().cloned().partition(|it| does(it, &SYSTEM_INSTALLS));
        let as_root = |argv: Vec<String>| argv.iter().map(|word| word.replace("sudo ", "")).collect();
        Self {
            install: system.into_iter().map(as_root).collect(),
            setup: rest.into_iter().filter(|it| !does(it, &INSTALLS)).collect(),
            detect_dependencies: true,
            ..self.clone()
        }
    }
}

/// `None` unless it has a section for this tool.
fn dev_container(text: &str, folder: &str) -> Result<Option<Config>> {
    const SECTION: &str = "retro-task-scorer";
    let Some(file) = text.contains(SECTION).then(|| json5::from_str::<Value>(text)).transpose()? else {
        return Ok(None);
    };
    let Some(section) = file["customizations"].get(SECTION) else { return Ok(None) };
    let (mut config, build): (Config, _) = (serde_json::from_value(section.clone())?, &file["build"]);
    config.workdir.get_or_insert(DEFAULT_WORKDIR.into());
    config.image = file["image"].as_str().map(str::to_owned);
    config.build = build["dockerfile"].as_str().or(file["dockerFile"].as_str()).map(|dockerfile| DockerBuild {
        dockerfile: join(folder, dockerfile),
        context: join(folder, build["context"].as_str().or(file["context"].as_str()).unwrap_or(".")),
        args: entries(&build["args"]).filter_map(|(name, it)| Some((name.clone(), it.as_str()?.into()))).collect(),
    });
    config.checked().map(Some)
}

/// The first job with a step that runs tests. A step with an expression has no meaning outside the forge.
fn workflow(file: &Value) -> Option<Config> {
    entries(&file["jobs"]).find_map(|(_, job)| {
        let steps = job["steps"].as_array()?.iter().filter(|step| step["if"].is_null());
        let steps: Vec<_> =
            steps.filter_map(|step| Some((step, step["run"].as_str().filter(|it| !it.contains("${{"))?))).collect();
        let runs_tests =
            |line: &str| TESTS.is_match(line) && !INSTALLS.is_match(line) && !SYSTEM_INSTALLS.is_match(line);
        let last = steps.iter().position(|(_, script)| script.lines().any(runs_tests))?;
        let argv = |(step, script): &(&Value, &str)| {
            let folder = step["working-directory"].as_str().or(job["defaults"]["run"]["working-directory"].as_str());
            let enter =
                folder.and_then(|it| shlex::try_quote(it).ok()).map(|it| format!("cd {it}\n")).unwrap_or_default();
            // A login shell would reset the image's PATH.
            vec!["bash".into(), "-ec".into(), format!("{enter}{script}")]
        };
        let variables = [file, job, steps[last].0].into_iter().flat_map(|scope| entries(&scope["env"]));
        let variables = variables.map(|(name, it)| (name.clone(), it.as_str().map_or(it.to_string(), str::to_owned)));
        Some(Config {
            setup: steps[..last].iter().map(argv).collect(),
            test: vec![argv(&steps[last])],
            env: variables
                .filter(|(name, it)| !it.contains("${{") && !super::config::SECRET_NAME.is_match(name))
                .collect(),
            ..Config::default()
        })
    })
}
