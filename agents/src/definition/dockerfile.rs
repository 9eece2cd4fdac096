//! A Dockerfile that adds an agent's own tools to a task's image.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use parse_dockerfile::{Instruction, Source};
use retro_containers::{Engine, Image, LayerFile, LayerName};
use retro_store::{Digest, Store};
use serde::Serialize;

use super::files::{self, Entries};

/// A snapshot of it and of its whole folder. What is built is this, not what is on the disk by then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Dockerfile {
    text: String,
    /// Where `text` names its base.
    from: Range<usize>,
    context: Entries,
}

impl Dockerfile {
    pub(super) fn snapshot(path: &Path, store: &Store) -> Result<Self> {
        let about = || format!("cannot use {}", path.display());
        let text = files::read_text(path).with_context(about)?;
        let from = base_of(&text).with_context(about)?;
        let mut context = Entries::new();
        let folder = path.with_file_name("");
        ensure!(
            !store.root().starts_with(&folder),
            "{} holds the archive; give the Dockerfile a folder of its own",
            folder.display()
        );
        files::copy(&folder, ".", store, &mut context)?;
        Ok(Self { text, from, context })
    }

    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }

    pub fn ensure_starts_from(&self, image: &Image) -> Result<()> {
        let named = &self.text[self.from.clone()];
        ensure!(
            named == image.id,
            "its Dockerfile starts from {named}, not from the tasks' image\nhint: write FROM {}",
            image.id
        );
        Ok(())
    }

    pub async fn build(&self, engine: &Engine, store: &Store, base: &Image, name: &LayerName) -> Result<Image> {
        let read = |(path, entry): (&String, &retro_store::Entry)| {
            Ok(LayerFile::new(path, entry.kind, store.get(entry.digest)?))
        };
        let context = self.context.iter().map(read).collect::<Result<_>>()?;
        let with_base = |base: &str| [&self.text[..self.from.start], base, &self.text[self.from.end..]].concat();
        engine.build_onto(base, name, with_base, context).await
    }
}

/// Refuses whatever would bring in something that is neither the base nor in the context.
fn base_of(text: &str) -> Result<Range<usize>> {
    let parsed = parse_dockerfile::parse(text)?;
    ensure!(parsed.parser_directives.syntax.is_none(), "a `# syntax` line would fetch another builder");
    for instruction in &parsed.instructions {
        let options = match instruction {
            Instruction::Copy(copy) => &copy.options[..],
            Instruction::Run(run) => &run.options[..],
            Instruction::From(from) => &from.options[..],
            Instruction::Add(add) => {
                let is_remote = |source: &Source| matches!(source, Source::Path(it) if it.value.contains([':', '$']));
                ensure!(!add.src.iter().any(is_remote), "ADD may take only files of the context");
                continue;
            }
            Instruction::Onbuild(_) => bail!("it may not use ONBUILD"),
            _ => continue,
        };
        if let Some(option) =
            options.iter().find(|it| ["from", "mount", "network", "platform"].contains(&&*it.name.value))
        {
            bail!("it may not use --{}", option.name.value);
        }
    }
    let stages: Vec<_> = parsed.stages().collect();
    let [stage] = &stages[..] else { bail!("it must have a single stage") };
    Ok(stage.from.image.span.start..stage.from.image.span.end)
}
