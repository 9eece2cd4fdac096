//! `retro capture`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::panic::AssertUnwindSafe;
use std::{env, path};

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use retro_agents::Host;
use retro_agents::hooks::{HOOKS, Hooks as HostHooks, Moment, Payload};
use retro_archive::repo_state::{self, RepoState};
use retro_archive::{Key, Layout};
use retro_store::Store;
use serde_json::json;

use super::{Context, keep_files_private};
use crate::cli::Global;
use crate::cli::archive::{Capture, Captured, Hook, HookEdit, HookEvent, HookHosts, Hooks};
use crate::settings::{self, Settings};
use crate::views::capture::{self as views, HookChange, HookState};
use crate::{Exit, output};

/// The log begins again at this size.
const LONGEST_LOG: u64 = 1 << 20;

/// What an installed hook runs. A host shows its output to the model, so whatever goes wrong goes to a log.
pub fn hook(arguments: Result<(Global, Hook)>) {
    keep_files_private();
    std::panic::set_hook(Box::new(|_| ()));
    let Err(error) =
        std::panic::catch_unwind(AssertUnwindSafe(|| record(arguments?))).unwrap_or_else(|_| bail!("it panicked"))
    else {
        return;
    };
    let path = settings::log_folder().join("capture-hooks.log");
    let is_full = path.metadata().is_ok_and(|log| log.len() > LONGEST_LOG);
    let _ = fs::create_dir_all(path.with_file_name(""));
    let log = File::options().create(true).write(true).append(!is_full).truncate(is_full).open(path);
    let line = format!("{:.0} {}\n", Timestamp::now(), output::one_line(&format!("{error:#}")));
    let _ = log.and_then(|mut log| log.write_all(line.as_bytes()));
}

fn record((global, Hook { host, event }): (Global, Hook)) -> Result<()> {
    let moment = event.map(|event| if matches!(event, HookEvent::Start) { Moment::Start } else { Moment::End });
    let payload = Payload::read(io::stdin(), host, moment)?;
    let (key, store) = (Key::new(&payload.host, &payload.session_id)?, Store::open(&Settings::root_alone(&global)?)?);
    repo_state::note_firing(&store, key.host())?;
    if let Some(state) = RepoState::of(&payload.cwd, payload.trigger).with_context(|| key.clone())? {
        state.save(&store, &key, payload.moment)?;
    }
    Ok(())
}

pub fn hook_states(machine: &Host, layout: Layout) -> Vec<HookState> {
    let state = |hooks: &HostHooks| {
        let installation = hooks.installation(machine);
        HookState {
            host: hooks.host,
            path: hooks.file(machine).display().to_string(),
            installed: installation.as_ref().is_ok_and(|it| it.installed),
            disabled: installation.as_ref().is_ok_and(|it| it.disabled),
            trusted: installation.as_ref().ok().and_then(|it| it.trusted),
            last_fired_at: repo_state::last_firing(layout, hooks.host),
            error: installation.err().map(|error| error.to_string()),
        }
    };
    HOOKS.iter().map(state).collect()
}

impl HookHosts {
    fn has(&self, host: &str) -> bool {
        self.host.is_empty() || self.host.iter().any(|it| it == host)
    }
}

impl Context<'_> {
    pub(super) fn capture(&self, command: Capture) -> Result<Exit> {
        let changes = match command {
            Capture::Start(flags) => return self.record(&flags, Moment::Start),
            Capture::End(flags) => return self.record(&flags, Moment::End),
            Capture::Hook(_) => unreachable!("main runs it"),
            Capture::Hooks(Hooks::Status(hosts)) => {
                let mut states = hook_states(&self.machine, self.layout());
                states.retain(|state| hosts.has(state.host));
                return self.global.print(&states, |states| views::states(states));
            }
            Capture::Hooks(Hooks::Install(flags)) => self.edit_hooks(&flags, true)?,
            Capture::Hooks(Hooks::Uninstall(flags)) => self.edit_hooks(&flags, false)?,
        };
        self.global.print(&changes, |changes| views::changes(changes))?;
        Ok(conclude(&changes))
    }

    fn record(&self, Captured { host, session_id, cwd }: &Captured, moment: Moment) -> Result<Exit> {
        self.require_host(Some(host))?;
        let key = Key::new(host, session_id)?;
        let Some(state) = RepoState::of(cwd, None)? else {
            bail!("{} is not in a git repository that has a commit\nhint: name one with --cwd", cwd.display());
        };
        let is_saved = state.save(&Store::open(&self.settings.root)?, &key, moment)?;
        let path = repo_state::path(self.layout(), &key, moment).display().to_string();
        self.global.print(&json!({"key": key, "path": path, "saved": is_saved, "state": state}), |_| match is_saved {
            true => format!("Recorded {} ({}) in {path}", state.head_sha, if state.clean { "clean" } else { "dirty" }),
            false => format!("Kept the start that {path} already has."),
        })
    }

    /// A host whose file cannot be used does not hold up the others.
    pub(super) fn edit_hooks(&self, flags: &HookEdit, install: bool) -> Result<Vec<HookChange>> {
        // A hook has neither this command's flags nor, for certain, its variables.
        let root = self.settings.is_root_given.then(|| path::absolute(&self.settings.root)).transpose()?;
        let root = Vec::from_iter(root.iter().flat_map(|root| ["--root".into(), root.to_string_lossy()]));
        let program = own_path()?;
        let change = |hooks: &HostHooks| {
            let command = |moment: Moment| {
                let words = [&*program, "capture", "hook", "--host", hooks.host, "--event", moment.name()];
                shlex::try_join(words.into_iter().chain(root.iter().map(|word| &**word))).unwrap_or_default()
            };
            let edit = if install { hooks.install(&self.machine, command) } else { hooks.uninstall(&self.machine) };
            let done = edit.and_then(|edit| Ok((edit.is_needed(), if flags.dry_run { None } else { edit.apply()? })));
            let action = match (&done, install, flags.dry_run) {
                (Err(_), ..) => "failed",
                (Ok((false, _)), ..) => "unchanged",
                (_, true, true) => "would install",
                (_, true, false) => "installed",
                (_, false, true) => "would remove",
                (_, false, false) => "removed",
            };
            HookChange {
                host: hooks.host,
                path: hooks.file(&self.machine).display().to_string(),
                action,
                backup: done.as_ref().ok().and_then(|(_, backup)| Some(backup.as_ref()?.display().to_string())),
                needs_trust: hooks.installation(&self.machine).is_ok_and(|it| it.trusted == Some(false)),
                error: done.err().map(|error| error.to_string()),
            }
        };
        Ok(HOOKS.iter().filter(|hooks| flags.hosts.has(hooks.host)).map(change).collect())
    }
}

pub(super) fn conclude(changes: &[HookChange]) -> Exit {
    changes.iter().filter_map(|change| change.error.as_ref()).for_each(|error| output::note(format!("error: {error}")));
    Exit::done_if(changes.iter().all(|change| change.error.is_none()))
}

/// The link on the `PATH`, if there is one: a package manager moves the file behind it at each upgrade.
pub(super) fn own_path() -> Result<String> {
    let program = env::current_exe().and_then(|it| it.canonicalize()).context("cannot find this program's own file")?;
    let mut on_path =
        Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|it| it.join("retro")));
    on_path.retain(|link| link.is_absolute() && link.canonicalize().is_ok_and(|it| it == program));
    Ok(on_path.first().unwrap_or(&program).to_string_lossy().into())
}
