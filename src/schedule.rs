//! Runs `retro sync` periodically, through the user's systemd or launchd.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, bail};
use retro_agents::Host;

const TIMER: &str = "retro-sync.timer";
const LABEL: &str = "dev.retro.sync";
/// A scheduler starts it with none of the shell's variables. These say where things are.
const PASSED_ON: [&str; 11] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "COPILOT_SESSION_STATE_DIRS",
    "PATH",
    "RETRO_CONFIG_PATH",
    "RETRO_DATA_DIR",
    "VSCODE_COPILOT_USER_DIRS",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];

pub struct Schedule<'a>(pub &'a Host);

impl Schedule<'_> {
    pub fn files(&self) -> Vec<PathBuf> {
        if cfg!(target_os = "macos") {
            return vec![self.0.home().join(format!("Library/LaunchAgents/{LABEL}.plist"))];
        }
        ["retro-sync.service", TIMER].map(|name| self.0.config_folder().join("systemd/user").join(name)).into()
    }

    pub fn is_installed(&self) -> bool {
        self.files().iter().all(|file| file.exists())
    }

    pub fn install(&self, program: &str, seconds: u64) -> Result<()> {
        let variables = Vec::from_iter(PASSED_ON.iter().filter_map(|name| Some((*name, self.0.variable(name)?))));
        let is_mac = cfg!(target_os = "macos");
        let texts =
            if is_mac { vec![plist(program, seconds, &variables)] } else { units(program, seconds, &variables).into() };
        let earlier = Vec::from_iter(self.files().iter().map(fs::read));
        for (path, text) in self.files().iter().zip(texts) {
            retro_store::replace_users_file(path, text.as_bytes()).map_err(|error| {
                anyhow!("cannot write {}: {error}\nhint: check its folder's permissions", path.display())
            })?;
        }
        let started = if is_mac {
            let _ = run(&["launchctl", "bootout", &format!("{}/{LABEL}", domain())]);
            run(&["launchctl", "bootstrap", &domain(), &self.files()[0].to_string_lossy()])
        } else {
            run(&["systemctl", "--user", "daemon-reload"])
                .and_then(|()| run(&["systemctl", "--user", "enable", "--now", TIMER]))
        };
        started.map_err(|error| {
            // Files that nothing runs would look like a schedule.
            for (path, text) in self.files().iter().zip(earlier) {
                let _ = text.map_or_else(|_| fs::remove_file(path), |text| fs::write(path, text));
            }
            let when = if seconds < 3600 { format!("*/{} *", seconds / 60) } else { format!("0 */{}", (seconds / 3600).min(24)) };
            let line = format!("{when} * * * {} sync", shlex::try_quote(program).unwrap_or_default());
            anyhow!("cannot schedule `retro sync`: {error}\nhint: pass --no-schedule, and add this with `crontab -e`: {line}")
        })
    }

    /// Returns the files that were removed.
    pub fn uninstall(&self) -> Result<Vec<PathBuf>> {
        let files = Vec::from_iter(self.files().into_iter().filter(|file| file.exists()));
        if !files.is_empty() {
            // It may not be loaded.
            let _ = match cfg!(target_os = "macos") {
                true => run(&["launchctl", "bootout", &format!("{}/{LABEL}", domain())]),
                false => run(&["systemctl", "--user", "disable", "--now", TIMER]),
            };
        }
        for file in &files {
            fs::remove_file(file)
                .map_err(|error| anyhow!("cannot remove {}: {error}\nhint: remove it by hand", file.display()))?;
        }
        Ok(files)
    }
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn run(words: &[&str]) -> Result<()> {
    match Command::new(words[0]).args(&words[1..]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => bail!("`{}` failed: {}", words.join(" "), String::from_utf8_lossy(&output.stderr).trim()),
        Err(error) => bail!("cannot run {}: {error}", words[0]),
    }
}

fn units(program: &str, seconds: u64, variables: &[(&str, &str)]) -> [String; 2] {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
    };
    let environment =
        variables.iter().map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))));
    let heading = "[Unit]\nDescription=Archive coding agents' sessions\n";
    [
        format!(
            "{heading}\n[Service]\nType=oneshot\nNice=10\n{}ExecStart={} sync\n",
            environment.collect::<String>(),
            quoted(program)
        ),
        format!(
            "{heading}\n[Timer]\nOnActiveSec=5s\nOnUnitActiveSec={seconds}s\n\n[Install]\nWantedBy=timers.target\n"
        ),
    ]
}

fn plist(program: &str, seconds: u64, variables: &[(&str, &str)]) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let environment: String = variables.iter().map(|(name, it)| format!("<key>{name}</key>{}", string(it))).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n\
         <key>Label</key><string>{LABEL}</string>\n\
         <key>ProgramArguments</key><array>{}<string>sync</string></array>\n\
         <key>EnvironmentVariables</key><dict>{environment}</dict>\n\
         <key>StartInterval</key><integer>{seconds}</integer>\n\
         <key>RunAtLoad</key><true/>\n<key>ProcessType</key><string>Background</string>\n</dict></plist>\n",
        string(program)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text_in_both_formats() {
        let program = "/a b/<100%> & \"c\"/retro";
        let plist = plist(program, 60, &[("PATH", "&")]);
        assert!(roxmltree::Document::parse(&plist).unwrap().descendants().any(|node| node.text() == Some(program)));
        assert!(units(program, 60, &[])[0].contains(r#"ExecStart="/a b/<100%%> & \"c\"/retro" sync"#));
    }
}
