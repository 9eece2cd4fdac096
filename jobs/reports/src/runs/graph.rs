//! Steps or jobs as a graph, in DOT and Mermaid.

use std::collections::HashMap;

use anyhow::Result;
use retro_orchestrator::history::{History, Run};
use retro_orchestrator::{Entry, Event};
use serde::Serialize;

use super::{RETRO_STAGE, Retro};

#[derive(Default, Serialize)]
pub struct Graph {
    nodes: Vec<Node>,
    /// From what is needed to what needs it, by place in `nodes`.
    edges: Vec<(usize, usize)>,
    #[serde(skip)]
    places: HashMap<String, usize>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    state: &'static str,
}

impl Graph {
    /// Of a batch's steps, unless it has none or `every_job` is asked for.
    pub fn of_run(history: &History, run: &Run, entries: &[Entry], every_job: bool) -> Result<Self> {
        let mut graph = Self::default();
        if !every_job && entries.iter().any(|entry| matches!(entry.event, Event::StagePlanned { .. })) {
            Retro::derive(run, entries).stages.iter().for_each(|stage| graph.set(&stage.stage_id, stage.status.name()));
            for entry in entries {
                if let (Some(stage), Event::StagePlanned { needs, .. }) = (&entry.stage, &entry.event) {
                    needs.iter().for_each(|need| graph.connect(need, stage));
                }
            }
        } else {
            for Entry { event, .. } in entries.iter().filter(|entry| entry.stage_id() != Some(RETRO_STAGE)) {
                let state = match event {
                    Event::Started { .. } | Event::Retrying { .. } | Event::Waiting { .. } => "started",
                    Event::Finished { .. } => "ran",
                    Event::Cached { .. } => "cached",
                    Event::Failed { .. } => "failed",
                    Event::Blocked { .. } => "blocked",
                    _ => "interrupted",
                };
                event.job().into_iter().for_each(|job| graph.set(job, state));
            }
            history.wiring(entries)?.iter().for_each(|(from, to)| graph.connect(from, to));
        }
        graph.edges.sort_unstable();
        graph.edges.dedup();
        Ok(graph)
    }

    pub fn set(&mut self, name: &str, state: &'static str) {
        let place = self.place(name);
        self.nodes[place].state = state;
    }

    pub fn connect(&mut self, from: &str, to: &str) {
        let edge = (self.place(from), self.place(to));
        self.edges.push(edge);
    }

    pub fn dot(&self) -> String {
        let quoted =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', r"\n");
        let node = |(place, it): (usize, &Node)| {
            format!("  n{place} [label=\"{}\", fillcolor=\"{}\"];\n", quoted(&it.label()), it.colour())
        };
        let (nodes, edges) =
            (self.nodes.iter().enumerate().map(node), self.edges.iter().map(|(a, b)| format!("  n{a} -> n{b};\n")));
        format!(
            "digraph {{\n  rankdir=LR;\n  node [shape=box, style=filled];\n{}}}",
            nodes.chain(edges).collect::<String>()
        )
    }

    pub fn mermaid(&self) -> String {
        let escape = |c: char| match c {
            '\n' => "<br>".into(),
            _ if c.is_alphanumeric() || " ./-_".contains(c) => c.to_string(),
            _ => format!("#{};", u32::from(c)),
        };
        let node = |(place, it): (usize, &Node)| {
            let label: String = it.label().chars().map(escape).collect();
            format!("\n  n{place}[\"{label}\"]\n  style n{place} fill:{},color:#000", it.colour())
        };
        let edges = self.edges.iter().map(|(a, b)| format!("\n  n{a} --> n{b}"));
        format!("flowchart LR{}", self.nodes.iter().enumerate().map(node).chain(edges).collect::<String>())
    }

    fn place(&mut self, name: &str) -> usize {
        *self.places.entry(name.into()).or_insert_with(|| {
            self.nodes.push(Node { name: name.into(), state: "" });
            self.nodes.len() - 1
        })
    }
}

impl Node {
    fn label(&self) -> String {
        format!("{}\n{}", self.name, self.state).trim_end().into()
    }

    fn colour(&self) -> &'static str {
        match self.state {
            "completed" | "ran" => "#c8e6c9",
            "failed" => "#ffcdd2",
            "running" | "started" => "#bbdefb",
            "blocked" | "interrupted" => "#ffe0b2",
            _ => "#eeeeee",
        }
    }
}
