//! `retro skills`.

use anyhow::Result;
use retro_learning::skills::{Export, Import, Strategy};

use super::Context;
use crate::ask::ask;
use crate::cli::Global;
use crate::cli::learning::{self as flags, Skills};
use crate::views::learning as views;
use crate::{Exit, output};

pub async fn run(global: &Global, command: Skills) -> Result<Exit> {
    match command {
        Skills::Export(flags) => {
            let (context, study) = Context::with_files(global, &flags.files)?;
            let export = Export { study, adviser: context.adviser_unless(flags.no_llm), bundle: flags.output };
            global.print(&context.run(async |plan| export.run(plan).await).await?, views::exported)
        }
        Skills::Import { folder, input, source, strategy, dry_run } => {
            let project = Context::in_folder(global, &folder.dir)?.1;
            let imported = Import { project, bundle: input, sources: source, is_dry_run: dry_run }.run(
                |name, diff| match strategy {
                    flags::Strategy::LocalFirst => Ok(Strategy::KeepLocal),
                    flags::Strategy::RetroFirst => Ok(Strategy::TakeShared),
                    flags::Strategy::Merge => Ok(Strategy::Merge),
                    flags::Strategy::Interactive => choose(name, diff),
                },
            )?;
            global.print(&imported, |imported| views::imported(imported, dry_run))
        }
    }
}

fn choose(name: &str, diff: &str) -> Result<Strategy> {
    loop {
        match ask(&format!("{name} differs. Keep [l]ocal, take [s]hared, [m]erge, or see the [d]iff? "))?.as_deref() {
            None | Some("l" | "local") => return Ok(Strategy::KeepLocal),
            Some("s" | "shared") => return Ok(Strategy::TakeShared),
            Some("m" | "merge") => return Ok(Strategy::Merge),
            Some("d" | "diff") => output::note(diff),
            Some(_) => {}
        }
    }
}
