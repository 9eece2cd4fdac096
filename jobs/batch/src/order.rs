//! Which steps wait for which: those that `needs` names, that make its inputs, and that come before it on its taskset.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::files::{Pattern, ancestors, tidy};
use crate::{Action, Batch, BuiltIn, Step, Verb, nearest};

/// The step that makes each file or folder, by its real path, so that all the spellings of one meet.
struct Makers<'a> {
    folder: &'a Path,
    by_path: BTreeMap<String, usize>,
    real_paths: HashMap<PathBuf, PathBuf>,
}

pub(crate) fn connect(batch: &mut Batch) -> Result<()> {
    let places: HashMap<_, _> = batch.steps.iter().enumerate().map(|(place, step)| (&*step.name, place)).collect();
    let built_ins =
        Vec::from_iter(batch.steps.iter().enumerate().filter_map(|(place, step)| Some((place, step.built_in()?))));
    let (mut makers, mut links) = (Makers::of(batch)?, Vec::new());
    for (place, step) in batch.steps.iter().enumerate() {
        let (named, line) = &step.named_needs;
        let unknown = |name| {
            batch.fault(
                *line,
                format!("there is no step {name}\nhint: did you mean {}?", nearest(name, places.keys().copied())),
            )
        };
        let mut needs = named
            .iter()
            .map(|name| places.get(&**name).copied().ok_or_else(|| unknown(name)))
            .collect::<Result<BTreeSet<_>>>()?;
        let mut made = match &step.action {
            Action::Command(command) => {
                if let Some(input) = command.inputs.iter().find(|input| command.outputs.0.contains(&input.text)) {
                    return Err(batch.fault(
                        step.line,
                        format!("{} is an input and an output\nhint: write to another file", input.text),
                    ));
                }
                Vec::from_iter(
                    command
                        .inputs
                        .iter()
                        .flat_map(|input| makers.of_input(input).into_iter().map(|maker| (&input.text, maker))),
                )
            }
            Action::BuiltIn(ours) => {
                if ours.verb.has_taskset() {
                    needs.extend(earlier_on_taskset(batch, place, ours, &built_ins)?);
                }
                needs.extend(built_ins.iter().filter(|(_, other)| ours.learns_from(other.verb)).map(|(at, _)| *at));
                let paths = ours.settings.iter().flat_map(|setting| &setting.values);
                paths.filter_map(|path| Some((path, makers.holding(path)?))).collect()
            }
        };
        made.retain(|(_, maker)| *maker != place);
        needs.extend(made.iter().map(|(_, maker)| *maker));
        links.push((Vec::from_iter(needs), Vec::from_iter(made.into_iter().map(|(input, _)| input.clone()))));
    }
    batch.steps.iter_mut().zip(links).for_each(|(step, links)| (step.needs, step.made_inputs) = links);
    refuse_cycles(batch)
}

/// Those of the last stage before this one.
fn earlier_on_taskset(batch: &Batch, place: usize, ours: &BuiltIn, all: &[(usize, &BuiltIn)]) -> Result<Vec<usize>> {
    let kin = || all.iter().filter(|(_, other)| other.taskset == ours.taskset);
    if let Some((twin, _)) = kin().find(|(at, other)| *at < place && other.verb == ours.verb && ours.verb < Verb::Run) {
        let (step, twin) = (&batch.steps[place], &batch.steps[*twin].name);
        return Err(batch.fault(
            step.line,
            format!("{twin} does `{}` already\nhint: remove one, or give each its own taskset", step.label()),
        ));
    }
    let last = kin().map(|(_, other)| other.verb).filter(|verb| *verb < ours.verb).max();
    Ok(kin().filter(|(_, other)| Some(other.verb) == last).map(|(at, _)| *at).collect())
}

fn refuse_cycles(batch: &Batch) -> Result<()> {
    let edges = batch
        .steps
        .iter()
        .enumerate()
        .flat_map(|(place, step)| step.needs.iter().map(move |need| (place as u32, *need as u32)));
    let graph = DiGraph::<(), ()>::from_edges(edges);
    let is_cycle = |knot: &&Vec<NodeIndex>| knot.len() > 1 || graph.contains_edge(knot[0], knot[0]);
    let Some(first) = kosaraju_scc(&graph).iter().filter(is_cycle).flatten().min().copied() else { return Ok(()) };
    let way_back =
        graph.neighbors(first).filter_map(|next| astar(&graph, next, |node| node == first, |_| 1, |_| 0)).min();
    let path = [first].into_iter().chain(way_back.into_iter().flat_map(|(_, path)| path));
    let path = Vec::from_iter(path.map(|node| &*batch.steps[node.index()].name)).join(" -> ");
    let hint = "each needs the next, by its needs, inputs or taskset; remove one of those links";
    Err(batch.fault(batch.steps[first.index()].line, format!("these steps form a cycle: {path}\nhint: {hint}")))
}

impl Batch {
    /// Keeps only the steps in `names`, and those that they need.
    pub fn narrow(&mut self, names: &[String]) -> Result<()> {
        let place = |name: &String| {
            let known = self.steps.iter().map(|step| &*step.name);
            let unknown = || anyhow!("{} has no step {name}\nhint: did you mean {}?", self.shown, nearest(name, known));
            self.steps.iter().position(|step| step.name == *name).ok_or_else(unknown)
        };
        let kept = self.with_all_needs(names.iter().map(place).collect::<Result<_>>()?);
        let new_places: HashMap<_, _> = kept.iter().enumerate().map(|(new, old)| (*old, new)).collect();
        let steps = std::mem::take(&mut self.steps).into_iter().enumerate().filter(|(place, _)| kept.contains(place));
        self.steps = steps
            .map(|(_, step)| Step { needs: step.needs.iter().map(|need| new_places[need]).collect(), ..step })
            .collect();
        Ok(())
    }

    pub(crate) fn with_all_needs(&self, mut pending: Vec<usize>) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        while let Some(place) = pending.pop() {
            if reached.insert(place) {
                pending.extend(&self.steps[place].needs);
            }
        }
        reached
    }
}

impl BuiltIn {
    /// Whether it reads the sessions or the lessons that such a step leaves.
    fn learns_from(&self, other: Verb) -> bool {
        let is_set = |key: &str| self.settings.iter().any(|it| it.key == key && it.values == ["true"]);
        match other {
            _ if self.verb == Verb::Dashboard => other != self.verb,
            Verb::Sync => self.verb > other && !self.verb.has_taskset(),
            Verb::Mine => self.verb == Verb::Reindex || is_set("with_memory"),
            Verb::Playbook => matches!(self.verb, Verb::Skills | Verb::Evaluate) || is_set("with_playbook"),
            _ => false,
        }
    }
}

impl Step {
    pub fn built_in(&self) -> Option<&BuiltIn> {
        if let Action::BuiltIn(built_in) = &self.action { Some(built_in) } else { None }
    }

    fn outputs(&self) -> &[String] {
        match &self.action {
            Action::Command(command) => &command.outputs.0,
            Action::BuiltIn(built_in) => built_in.output.as_slice(),
        }
    }
}

impl<'a> Makers<'a> {
    fn of(batch: &'a Batch) -> Result<Self> {
        let mut makers = Self { folder: batch.folder(), by_path: BTreeMap::new(), real_paths: HashMap::new() };
        for (place, step) in batch.steps.iter().enumerate() {
            for output in step.outputs() {
                let mut rivals =
                    makers.holding(output).into_iter().chain(makers.below(output).into_iter().map(|(_, maker)| maker));
                if let Some(rival) = rivals.find(|rival| *rival != place) {
                    let cause = format!(
                        "{output} is made by the step {} too\nhint: give each step its own outputs",
                        batch.steps[rival].name
                    );
                    return Err(batch.fault(step.line, cause));
                }
                let real = makers.real(output);
                makers.by_path.insert(real, place);
            }
        }
        Ok(makers)
    }

    fn of_input(&mut self, input: &Pattern) -> Vec<usize> {
        let below = self.below(&input.base).into_iter().filter(|(path, _)| input.may_reach(path));
        below.map(|(_, maker)| maker).chain(self.holding(&input.base)).collect()
    }

    /// The maker of `path`, or of a folder that it is in.
    fn holding(&mut self, path: &str) -> Option<usize> {
        ancestors(&self.real(path)).find_map(|path| self.by_path.get(path).copied())
    }

    /// The outputs inside `folder`, spelled from it.
    fn below(&mut self, folder: &str) -> Vec<(String, usize)> {
        let prefix = self.real(folder) + "/";
        let from = self.by_path.range(prefix.clone()..);
        from.map_while(|(path, maker)| Some((tidy(&format!("{folder}/{}", path.strip_prefix(&prefix)?)), *maker)))
            .collect()
    }

    fn real(&mut self, path: &str) -> String {
        self.resolve(&self.folder.join(tidy(path))).to_string_lossy().into()
    }

    /// As far as it exists.
    fn resolve(&mut self, path: &Path) -> PathBuf {
        if let Some(known) = self.real_paths.get(path) {
            return known.clone();
        }
        let real = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if !path.is_symlink() => self.resolve(parent).join(name),
            _ => path.canonicalize().unwrap_or(path.into()),
        };
        self.real_paths.entry(path.into()).or_insert(real).clone()
    }
}
