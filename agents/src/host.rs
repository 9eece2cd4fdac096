//! What the user's machine offers agents: keys, endpoints, installed CLIs and their folders.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// The environment, as the command line hands it down. None of it enters a sandbox.
#[derive(Clone)]
pub struct Host(pub BTreeMap<String, String>);

impl Host {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Fills in each `${NAME}` that is set.
    pub(crate) fn expand(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text: String, (name, value)| text.replace(&format!("${{{name}}}"), value))
    }

    pub fn home(&self) -> PathBuf {
        self.variable("HOME").unwrap_or("/nonexistent").into()
    }

    pub fn config_folder(&self) -> PathBuf {
        self.variable("XDG_CONFIG_HOME").map_or_else(|| self.home().join(".config"), PathBuf::from)
    }

    pub(crate) fn data_folder(&self) -> PathBuf {
        self.variable("XDG_DATA_HOME").map_or_else(|| self.home().join(".local/share"), PathBuf::from)
    }

    /// The folders that `variable` lists with commas, or else the usual ones. Never empty.
    pub(crate) fn folders(&self, variable: &str, usual: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let listed = self.variable(variable).unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty());
        let listed =
            Vec::from_iter(listed.map(|it| it.strip_prefix("~/").map_or(it.into(), |it| self.home().join(it))));
        if listed.is_empty() { usual.into_iter().collect() } else { listed }
    }

    pub(crate) fn claude_folders(&self) -> Vec<PathBuf> {
        self.folders("CLAUDE_CONFIG_DIR", [self.home().join(".claude"), self.config_folder().join("claude")])
    }

    pub(crate) fn codex_folders(&self) -> Vec<PathBuf> {
        self.folders("CODEX_HOME", [self.home().join(".codex")])
    }

    pub(crate) fn copilot_folders(&self) -> Vec<PathBuf> {
        let parents = [self.home()].into_iter().chain(self.variable("XDG_STATE_HOME").map(PathBuf::from));
        self.folders("COPILOT_HOME", parents.map(|parent| parent.join(".copilot")))
    }

    /// `RETRO_<NAME>_BIN`, or else the first on the `PATH`.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let named = self.variable(&format!("RETRO_{}_BIN", name.to_uppercase())).map(PathBuf::from);
        named.or_else(|| {
            std::env::split_paths(self.variable("PATH")?).map(|folder| folder.join(name)).find(|it| it.is_file())
        })
    }
}
