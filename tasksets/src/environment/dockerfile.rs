//! A project's own Dockerfile, with only the files of the base that it copies. Commits that agree on those share
//! the image.

use std::collections::BTreeMap;

use anyhow::Result;
use globset::Glob;
use parse_dockerfile::{Instruction, Source};
use retro_containers::{Engine, Image, ImageBuild, LayerFile};
use retro_store::{Entry, Store, TreeId};
use serde::Serialize;

use super::config::DockerBuild;
use crate::package::{Package, folders_above, join};
use crate::{Code, Verdict};

#[derive(Clone, Serialize)]
pub struct ProjectImage {
    dockerfile: String,
    context: BTreeMap<String, Entry>,
    args: BTreeMap<String, String>,
}

impl ProjectImage {
    pub fn of(store: &Store, base: TreeId, build: &DockerBuild) -> Result<Verdict<Self>> {
        let (tree, path) = (base.load(store)?, join("", &build.dockerfile));
        let Some(dockerfile) = Package { store, tree: &tree, folder: "" }.text(&path)? else {
            return Ok(Err(Code::EnvironmentUnavailable.because(format!("the base has no {path}"))));
        };
        let (folder, copied) = (join("", &build.context), sources(&dockerfile));
        let globs: Vec<_> = copied.iter().filter_map(|it| Glob::new(it).ok()).map(|it| it.compile_matcher()).collect();
        let is_copied = |path: &str| {
            let mut places = folders_above(path).map(|it| it.trim_end_matches('/')).chain([path]);
            places.any(|place| globs.iter().any(|glob| glob.is_match(place)))
        };
        let prefix = if folder.is_empty() { folder } else { format!("{folder}/") };
        let inside = tree.iter().filter_map(|(path, entry)| Some((path.strip_prefix(&prefix)?, entry)));
        let context =
            inside.filter(|(path, _)| is_copied(path)).map(|(path, entry)| (path.to_owned(), entry)).collect();
        Ok(Ok(Self { dockerfile, context, args: build.args.clone() }))
    }

    /// The inner error is the end of the build's log.
    pub async fn build(
        &self,
        engine: &Engine,
        store: &Store,
        network: Option<String>,
    ) -> Result<Result<Image, String>> {
        let read = |(path, entry): (&String, &Entry)| Ok(LayerFile::new(path, entry.kind, store.get(entry.digest)?));
        let context = self.context.iter().map(read).collect::<Result<_>>()?;
        engine
            .build(ImageBuild { dockerfile: self.dockerfile.clone(), context, args: self.args.clone(), network })
            .await
    }
}

/// Patterns for all that the file may read from its context.
fn sources(dockerfile: &str) -> Vec<String> {
    let everything = || vec!["*".to_owned()];
    let Ok(parsed) = parse_dockerfile::parse(dockerfile) else { return everything() };
    let mut found = Vec::new();
    for instruction in &parsed.instructions {
        let sources = match instruction {
            Instruction::Copy(copy) if copy.options.iter().all(|it| it.name.value != "from") => &copy.src[..],
            Instruction::Add(add) => &add.src[..],
            _ => continue,
        };
        found.extend(
            sources
                .iter()
                .filter_map(|it| if let Source::Path(path) = it { Some(join("", &path.value)) } else { None }),
        );
    }
    if found.iter().any(|source| source.is_empty() || source.contains('$')) { everything() } else { found }
}
