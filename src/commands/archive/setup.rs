//! `retro setup`.

use std::path::{self, PathBuf};

use anyhow::Result;
use retro_archive::Layout;
use retro_store::Store;
use serde_json::json;

use super::Context;
use super::capture::{conclude, own_path};
use crate::Exit;
use crate::cli::archive::{HookEdit, Setup};
use crate::schedule::Schedule;
use crate::views::capture as views;

impl Context<'_> {
    pub(super) fn setup(mut self, flags: Setup) -> Result<Exit> {
        let schedule = Schedule(&self.machine);
        let shown = |files: &[PathBuf]| Vec::from_iter(files.iter().map(|file| file.display().to_string()));
        if flags.undo {
            let (removed, hooks) = (shown(&schedule.uninstall()?), self.edit_hooks(&HookEdit::default(), false)?);
            let lines: String = removed.iter().map(|file| format!("Removed {file}\n")).collect();
            self.global.print(&json!({"removed": removed, "hooks": hooks}), |_| lines + &views::changes(&hooks))?;
            return Ok(conclude(&hooks));
        }

        let root = path::absolute(flags.archive_root.as_ref().unwrap_or(&self.settings.root))?;
        Layout(Store::open(&root)?.root()).make_private()?;
        let seconds = flags.periodic.unwrap_or(self.settings.sync_interval_seconds);
        self.settings.user_file.change(|keys| {
            keys.insert("archive_root".into(), root.to_string_lossy().into());
            keys.insert("sync_interval_seconds".into(), seconds.into());
            Ok(())
        })?;
        // The hooks now find the archive through the settings.
        self.settings.is_root_given = false;
        let hooks = flags.capture_hooks.then(|| self.edit_hooks(&HookEdit::default(), true)).transpose()?;
        let scheduled = (!flags.no_schedule).then(|| schedule.install(&own_path()?, seconds)).transpose();

        let (root, settings) = (root.display().to_string(), self.settings.user_file.path.display().to_string());
        let files = matches!(scheduled, Ok(Some(()))).then(|| shown(&schedule.files()));
        let mut lines = vec![format!("The archive is {root}. That is saved in {settings}.")];
        lines.extend(files.iter().map(|files| {
            let interval = jiff::SignedDuration::from_secs(seconds as i64);
            format!("`retro sync` runs every {interval:#}, from:\n  {}", files.join("\n  "))
        }));
        lines.extend(hooks.as_deref().map(views::changes));
        lines.push(match files.is_some() || hooks.is_some() {
            true => "To undo this, run `retro setup --undo`. The archive and the settings stay.".into(),
            false if schedule.is_installed() => "The schedule is as it was. `retro setup --undo` removes it.".into(),
            false => "Nothing was installed. Run `retro sync` before the hosts delete their logs.".into(),
        });
        let result = json!({"archive_root": root, "settings": settings, "sync_interval_seconds": seconds, "schedule": files, "hooks": hooks});
        self.global.print(&result, |_| lines.join("\n\n"))?;
        let exit = conclude(hooks.as_deref().unwrap_or_default());
        scheduled.map(|_| exit)
    }
}
