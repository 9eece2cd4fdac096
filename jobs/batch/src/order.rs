//! Which steps wait for which: those that `needs` names, that make its inputs, and that come before it on its taskset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, anyhow};
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::files::{Pattern, ancestors, tidy};
use crate::{Action, Batch, BuiltIn, Step, Verb, nearest};

/// The step that makes each file or folder.
#[derive(Default)]
struct Makers<'a>(BTreeMap<&'a str, usize>);

pub(crate) fn connect(batch: &mut Batch) -> Result<()> {
    let places: HashMap<_, _> = batch.steps.iter().enumerate().map(|(place, step)| (&*step.name, place)).collect();
    let (makers, mut all_needs) = (Makers::of(batch)?, Vec::new());
    let built_ins =
        Vec::from_iter(batch.steps.iter().enumerate().filter_map(|(place, step)| Some((place, step.built_in()?))));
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
        match &step.action {
            Action::Command(command) => {
                if let Some(input) = command.inputs.iter().find(|input| command.outputs.contains(&input.text)) {
                    return Err(batch.fault(
                        step.line,
                        format!("{} is an input and an output\nhint: write to another file", input.text),
                    ));
                }
                needs.extend(
                    command.inputs.iter().flat_map(|input| makers.of_input(input)).filter(|maker| *maker != place),
                );
            }
            Action::BuiltIn(ours) => {
                let paths = ours.settings.iter().flat_map(|setting| &setting.values);
                needs.extend(paths.filter_map(|path| makers.holding(&tidy(path))).filter(|maker| *maker != place));
                needs.extend(earlier_on_taskset(batch, place, ours, &built_ins)?);
            }
        }
        all_needs.push(Vec::from_iter(needs));
    }
    batch.steps.iter_mut().zip(all_needs).for_each(|(step, needs)| step.needs = needs);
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

impl Step {
    pub fn built_in(&self) -> Option<&BuiltIn> {
        if let Action::BuiltIn(built_in) = &self.action { Some(built_in) } else { None }
    }

    fn outputs(&self) -> &[String] {
        match &self.action {
            Action::Command(command) => &command.outputs,
            Action::BuiltIn(built_in) => built_in.output.as_slice(),
        }
    }
}

impl<'a> Makers<'a> {
    fn of(batch: &'a Batch) -> Result<Self> {
        let mut makers = Self::default();
        for (place, step) in batch.steps.iter().enumerate() {
            for output in step.outputs() {
                if let Some(rival) =
                    makers.holding(output).into_iter().chain(makers.inside(output)).find(|it| *it != place)
                {
                    let cause = format!(
                        "{output} is made by the step {} too\nhint: give each step its own outputs",
                        batch.steps[rival].name
                    );
                    return Err(batch.fault(step.line, cause));
                }
                makers.0.insert(output, place);
            }
        }
        Ok(makers)
    }

    /// The maker of `path`, or of a folder that it is in.
    fn holding(&self, path: &str) -> Option<usize> {
        ancestors(path).find_map(|path| self.0.get(path).copied())
    }

    fn below(&self, folder: &str) -> Vec<(&'a str, usize)> {
        let prefix = if folder == "." { String::new() } else { format!("{folder}/") };
        let from = self.0.range::<str, _>((std::ops::Bound::Included(&*prefix), std::ops::Bound::Unbounded));
        from.take_while(|(path, _)| path.starts_with(&prefix)).map(|(path, place)| (*path, *place)).collect()
    }

    fn inside(&self, folder: &str) -> impl Iterator<Item = usize> {
        self.below(folder).into_iter().map(|(_, place)| place)
    }

    fn of_input(&self, input: &Pattern) -> impl Iterator<Item = usize> {
        let inside =
            self.below(&input.base).into_iter().filter(|(path, _)| input.may_reach(path)).map(|(_, place)| place);
        self.holding(&input.base).into_iter().chain(inside)
    }
}
