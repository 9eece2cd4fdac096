//! GitHub: its REST API, and `git` for the push.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::redirect::Policy;
use reqwest::{Client, Method, StatusCode, Url};
use retro_agents::{Host, http};
use retro_orchestrator::{Cost, Job, Plan, Spec};
use retro_store::{At, Store};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::Parcel;
use crate::hypotheses::propose::is_id;

const TIME: Duration = Duration::from_mins(2);
const LARGEST_REPLY: usize = 8 << 20;
/// A new fork takes a moment to accept a push.
const WAITS_FOR_FORK: [u64; 3] = [1, 3, 10];

/// `[community]` in the user's settings.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Community {
    repository: String,
    api_url: String,
}

impl Default for Community {
    fn default() -> Self {
        Self { repository: "RetroCode-Org/swe-hypotheses".into(), api_url: "https://api.github.com".into() }
    }
}

#[derive(Clone)]
pub struct Forge {
    community: Community,
    client: Client,
    machine: Host,
    token: Option<String>,
}

impl Forge {
    pub fn new(community: Community, machine: Host) -> Result<Self> {
        let url =
            Url::parse(&community.api_url).context("community.api_url is not a URL\nhint: correct your config.toml")?;
        let token = machine.variable("GH_TOKEN").or(machine.variable("GITHUB_TOKEN")).map(String::from);
        Ok(Self { client: http::client(&url, Policy::limited(3))?, community, machine, token })
    }

    /// With no token in the environment, it takes that of `gh`.
    pub async fn signed_in(mut self) -> Result<Self> {
        if let (None, Some(gh)) = (&self.token, self.machine.program("gh")) {
            let said = Command::new(gh).args(["auth", "token"]).stdin(Stdio::null()).output().await?.stdout;
            self.token = Some(String::from_utf8_lossy(&said).trim().to_owned()).filter(|token| !token.is_empty());
        }
        ensure!(self.token.is_some(), "sharing needs a GitHub account\nhint: set GH_TOKEN, or run `gh auth login`");
        Ok(self)
    }

    pub fn repository(&self) -> &str {
        &self.community.repository
    }

    pub(super) async fn login(&self) -> Result<String> {
        text(&self.ask(Method::GET, "user", None).await?, "login")
    }

    /// The id of each, with that of its file's content.
    pub(super) async fn hypotheses(&self) -> Result<BTreeMap<String, String>> {
        let listing = self.ask(Method::GET, &format!("repos/{}/contents/hypotheses", self.repository()), None).await?;
        let entry = |it: &Value| {
            Some((it["name"].as_str()?.strip_suffix(".md").filter(|id| is_id(id))?.into(), it["sha"].to_string()))
        };
        Ok(listing
            .as_array()
            .context("GitHub sent no list of hypotheses\nhint: check community.repository")?
            .iter()
            .filter_map(entry)
            .collect())
    }

    pub(super) async fn hypothesis(&self, plan: &Plan, id: String, blob: String) -> Result<String> {
        Ok(String::clone(&*plan.run(Download { forge: self.clone(), id, blob }).await?))
    }

    /// Forks, pushes and opens the pull request. Returns its address.
    pub async fn send(&self, Parcel { repository, author, branch, title, body, files }: &Parcel) -> Result<String> {
        let upstream = self.ask(Method::GET, &format!("repos/{repository}"), None).await?;
        let fork = self.ask(Method::POST, &format!("repos/{repository}/forks"), Some(json!({}))).await?;
        let (folder, base) = (tempfile::tempdir()?, text(&upstream, "default_branch")?);
        let git = async |arguments: &[&str]| self.git(folder.path(), author, arguments).await;
        git(&["clone", "--quiet", "--depth=1", "--", &text(&upstream, "clone_url")?, "."]).await?;
        for (path, content) in files.iter().map(|(name, content)| (folder.path().join(name), content)) {
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content)).at(&path)?;
        }
        git(&["add", "--all", "--force"]).await?;
        git(&["commit", "--quiet", "--no-verify", "--message", title]).await?;
        let (url, target) = (text(&fork, "clone_url")?, format!("+HEAD:refs/heads/{branch}"));
        let mut waits = WAITS_FOR_FORK.into_iter();
        while let Err(error) = git(&["push", "--quiet", "--no-verify", "--", &url, &target]).await {
            tokio::time::sleep(Duration::from_secs(waits.next().ok_or(error)?)).await;
        }
        let request = json!({"title": title, "body": body, "head": format!("{author}:{branch}"), "base": base});
        text(&self.ask(Method::POST, &format!("repos/{repository}/pulls"), Some(request)).await?, "html_url")
    }

    /// The commit names the account, and not the user's own name or address.
    async fn git(&self, folder: &Path, author: &str, arguments: &[&str]) -> Result<()> {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(self.machine.0.iter().filter(|(name, _)| !name.starts_with("GIT_") || name.starts_with("GIT_SSL")));
        let secret = BASE64_STANDARD.encode(format!("x-access-token:{}", self.token.as_deref().unwrap_or_default()));
        let settings = [
            ("http.extraHeader", &*format!("Authorization: Basic {secret}")),
            ("user.name", author),
            ("user.email", &format!("{author}@users.noreply.github.com")),
            ("commit.gpgSign", "false"),
            // A link in the clone could lead a file out of it.
            ("core.symlinks", "false"),
        ]
        .map(|(key, value)| (key, value.to_owned()));
        for (number, (key, value)) in settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{number}"), key).env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        git.env("GIT_CONFIG_COUNT", settings.len().to_string()).env("GIT_TERMINAL_PROMPT", "0").env("TZ", "UTC");
        let running = git.args(arguments).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(TIME, running).await?.context("cannot start git\nhint: install it")?;
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        ensure!(
            output.status.success(),
            "git {} failed: {}\nhint: no pull request was opened; try again",
            arguments[0],
            said.trim()
        );
        Ok(())
    }

    async fn ask(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let url = format!("{}/{path}", self.community.api_url.trim_end_matches('/'));
        let unreachable =
            |error| anyhow!("cannot reach {url}: {}\nhint: check the network, and try again", http::cause(error));
        let mut request = self.client.request(method, &url).timeout(TIME).header("user-agent", "retro");
        request = request.header("accept", "application/vnd.github+json").header("content-type", "application/json");
        request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        let mut response = body
            .iter()
            .fold(request, |request, body| request.body(body.to_string()))
            .send()
            .await
            .map_err(unreachable)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            bytes.extend_from_slice(&chunk);
            ensure!(bytes.len() <= LARGEST_REPLY, "{url} sent over 8 MiB\nhint: check community.api_url");
        }
        let (reply, status): (Value, _) = (serde_json::from_slice(&bytes).unwrap_or_default(), response.status());
        let hint = match status {
            StatusCode::UNAUTHORIZED => "check GH_TOKEN",
            StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => "wait, or set GH_TOKEN for a higher limit",
            StatusCode::NOT_FOUND => "check community.repository in your config.toml",
            _ => "try again",
        };
        let said = reply["errors"][0]["message"].as_str().or(reply["message"].as_str()).unwrap_or_default();
        ensure!(status.is_success(), "{url} answered {status}: {said}\nhint: {hint}");
        Ok(reply)
    }
}

fn text(reply: &Value, key: &str) -> Result<String> {
    reply[key]
        .as_str()
        .map(String::from)
        .with_context(|| format!("GitHub's answer has no {key}\nhint: check community.api_url"))
}

/// Without a token, GitHub answers 60 requests an hour, so a file is fetched once.
struct Download {
    forge: Forge,
    id: String,
    blob: String,
}

impl Job for Download {
    type Output = String;
    const KIND: &str = "download";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.id.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("file", &(&self.forge.community.api_url, self.forge.repository(), &self.id, &self.blob));
    }

    async fn run(&self, _: &Store) -> Result<String> {
        let path = format!("repos/{}/contents/hypotheses/{}.md", self.forge.repository(), self.id);
        let content = text(&self.forge.ask(Method::GET, &path, None).await?, "content")?;
        Ok(String::from_utf8_lossy(&BASE64_STANDARD.decode(content.replace(char::is_whitespace, ""))?).into())
    }

    fn cost(&self) -> Cost {
        Cost::Unknown { pool: "network" }
    }
}
