//! Chromium, driven over the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use retro_test_support::*;
use serde_json::{Value, json};

/// It reads from descriptor 3 and writes to 4, and can look up no name. Root cannot use its sandbox.
const START: &str = "exec chromium --headless --no-sandbox --disable-gpu --disable-background-networking --hide-scrollbars \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --user-data-dir=chromium --remote-debugging-pipe 3<&0 4>&1 1>&2";
const IS_DRAWN: &str = "document.readyState == 'complete' && (it => !it || it.dataset.drawn == location.hash)(document.getElementById('view'))";

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    calls: u64,
    tab: Option<Value>,
}

impl Browser {
    pub fn start(world: &World) -> Self {
        let mut shell = world.command("sh");
        let mut child = shell.args(["-c", START]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut it = Self { answers: BufReader::new(child.stdout.take().unwrap()), child, calls: 0, tab: None };
        let target = it.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        it.tab =
            Some(it.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            it.call(&format!("{domain}.enable"), json!({}));
        }
        it.look(1280, "light");
        it
    }

    /// Fails on an error in the console, a dialog, and a request for anything but a file or loopback.
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        let _ = write!(self.child.stdin.as_mut().unwrap(), "{call}\0");
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "this test needs `chromium`, such as Debian's");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            let params = &message["params"];
            let is_fault = match message["method"].as_str().unwrap_or_default() {
                "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Page.javascriptDialogOpening" => true,
                "Log.entryAdded" => params["entry"]["level"] == "error",
                "Network.requestWillBeSent" => !["file:", "data:", "http://127.0.0.1:"]
                    .iter()
                    .any(|it| text(&params["request"]["url"]).starts_with(it)),
                _ => false,
            };
            assert!(!is_fault, "{message:#}");
            if message["id"] == self.calls {
                return message["result"].take();
            }
        }
    }

    pub fn eval(&mut self, expression: &str) -> Value {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer:#}");
        answer["result"]["value"].take()
    }

    pub fn wait_until(&mut self, expression: &str) {
        wait_for(|| (self.eval(expression) == true).then_some(()));
    }

    pub fn open(&mut self, url: &str) {
        let answer = self.call("Page.navigate", json!({"url": url}));
        assert!(answer["errorText"].is_null(), "{url}: {answer}");
        self.wait_until(IS_DRAWN);
    }

    /// Runs a script that changes the URL.
    fn leave_by(&mut self, action: impl FnOnce(&mut Self)) {
        let before = self.eval("location.href");
        action(self);
        self.wait_until(&format!("location.href != {before} && {IS_DRAWN}"));
    }

    /// Follows a link with the keyboard.
    pub fn follow(&mut self, selector: &str) {
        self.eval(&format!("document.querySelector({selector:?}).focus()"));
        let enter = json!({"type": "keyDown", "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"});
        self.leave_by(|it| drop(it.call("Input.dispatchKeyEvent", enter)));
    }

    pub fn fill(&mut self, name: &str, value: &str) {
        let change = format!("it.value = {value:?}; it.dispatchEvent(new Event(it.options ? 'change' : 'input'))");
        self.leave_by(|it| {
            drop(it.eval(&format!("{{ const it = document.querySelector('[name={name}]'); {change} }}")))
        });
    }

    pub fn text(&mut self, selector: &str) -> String {
        text(&self.eval(&format!("document.querySelector({selector:?}).textContent"))).into()
    }

    pub fn look(&mut self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub fn photograph(&mut self, file: &Path) {
        let picture = self.call("Page.captureScreenshot", json!({}));
        std::fs::write(file, BASE64_STANDARD.decode(text(&picture["data"])).unwrap()).unwrap();
    }
}

impl Drop for Browser {
    /// It ends when its pipe closes.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}
