//! What the user's machine offers agents: keys, endpoints and installed CLIs.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// The environment, as the command line hands it down. None of it enters a sandbox.
pub struct Host(pub BTreeMap<String, String>);

impl Host {
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// `RETRO_<NAME>_BIN`, or else the first on the `PATH`.
    pub(crate) fn program(&self, name: &str) -> Option<PathBuf> {
        let named = self.variable(&format!("RETRO_{}_BIN", name.to_uppercase())).map(PathBuf::from);
        named.or_else(|| {
            std::env::split_paths(self.variable("PATH")?).map(|folder| folder.join(name)).find(|it| it.is_file())
        })
    }
}
