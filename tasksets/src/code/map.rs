//! The graphs of files and of functions.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use serde::Serialize;

use super::folder_of;
use super::outline::{Item, Role};
use super::resolve::{Index, Resolver, Target, Trail};
use super::{Outline, javascript, python, rust};
use crate::mining::is_test;
use crate::package::file_name;
use crate::package::join;

/// In both graphs, an edge leads from what depends to what it depends on.
pub struct CodeMap {
    /// Those that are analysed, by path.
    files: Vec<(String, Arc<Outline>)>,
    links: DiGraph<(), Link>,
    /// A node for each item, file after file.
    calls: DiGraph<(), ()>,
    first_items: Vec<usize>,
    programs: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Uses,
    /// The file only hands a name on, as a `mod.rs` does, or is run on the way, as an `__init__.py` is. A change to it
    /// counts, but not one to all else that it uses.
    Passes,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Function {
    /// How many calls away it is.
    pub distance: usize,
    pub path: String,
    pub name: String,
    pub line: u32,
    pub is_test: bool,
}

/// What one file depends on.
#[derive(Default)]
struct Needs {
    files: HashMap<usize, Link>,
    /// Each with the item that needs it.
    items: Vec<(usize, (usize, usize))>,
}

impl CodeMap {
    pub fn new(mut files: Vec<(String, Arc<Outline>)>) -> Self {
        let manifests = Vec::from_iter(files.extract_if(.., |(_, outline)| outline.items.is_empty()));
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let resolver = Resolver::new(Index::new(&files, &manifests));
        let (mut links, mut calls, mut first_items) = (DiGraph::new(), DiGraph::new(), Vec::new());
        for (_, outline) in &files {
            links.add_node(());
            first_items.push(calls.node_count());
            outline.items.iter().for_each(|_| _ = calls.add_node(()));
        }
        let needs = |places: std::ops::Range<usize>| Vec::from_iter(places.map(|place| Needs::of(&resolver, place)));
        let halves = std::thread::scope(|scope| {
            let first = scope.spawn(|| needs(0..files.len() / 2));
            let second = needs(files.len() / 2..files.len());
            [first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second]
        });
        for (place, needs) in halves.into_iter().flatten().enumerate() {
            let others = needs.files.into_iter().filter(|(other, _)| *other != place);
            links.extend_with_edges(others.map(|(other, link)| (place as u32, other as u32, link)));
            let node = |file: usize, item: usize| (first_items[file] + item) as u32;
            calls.extend_with_edges(
                needs.items.into_iter().map(|(from, (file, item))| (node(place, from), node(file, item))),
            );
        }
        let named = resolver
            .index
            .manifests("package.json")
            .flat_map(|(folder, it)| it.programs.iter().map(move |path| (folder, path)));
        let programs =
            named.filter_map(|(folder, path)| javascript::module_at(&resolver.index, folder, path)).collect();
        Self { files, links, calls, first_items, programs }
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// `None` if it is not analysed.
    pub fn place(&self, path: &str) -> Option<usize> {
        self.files.binary_search_by(|(other, _)| (**other).cmp(path)).ok()
    }

    pub fn path(&self, place: usize) -> &str {
        &self.files[place].0
    }

    pub fn lines(&self, place: usize) -> u32 {
        self.files[place].1.lines
    }

    pub fn is_entry_point(&self, place: usize) -> bool {
        let is_run = self.files[place].1.is_entry_point
            || self.programs.contains(&place)
            || file_name(self.path(place)) == "__main__.py";
        is_run && !is_test(self.path(place))
    }

    pub fn has_tests(&self, place: usize) -> bool {
        let (path, outline) = &self.files[place];
        let has_own = outline.items.iter().any(|item| item.1 == Role::Test);
        match path.rsplit('.').next() {
            Some("rs") => has_own,
            Some("py" | "go") => has_own && (is_test(path) || file_name(path) == "tests.py"),
            _ => is_test(path),
        }
    }

    /// Each file, with one that it uses.
    pub fn edges(&self) -> BTreeSet<(&str, &str)> {
        let uses = self.links.edge_references().filter(|edge| *edge.weight() == Link::Uses);
        uses.map(|edge| (self.path(edge.source().index()), self.path(edge.target().index()))).collect()
    }

    /// The files that depend on any of `changed`, and are none of them. Each has its distance, and the nearest come first.
    pub fn dependents(&self, changed: &[usize]) -> Vec<(usize, usize)> {
        reach(&self.links, changed, |link, distance| *link == Link::Uses || distance == 0)
    }

    /// The functions that have these lines of these files, or with no lines any, and those that lead to them.
    pub fn callers(&self, changes: &[(usize, Option<&[RangeInclusive<u32>]>)]) -> Vec<Function> {
        let items = |&(place, lines): &(usize, Option<&[RangeInclusive<u32>]>)| {
            let items = &self.files[place].1.items;
            let innermost =
                |line: u32| items.iter().rposition(|Item(_, _, [first, last], _)| (first..=last).contains(&&line));
            let changed = match lines {
                Some(ranges) => BTreeSet::from_iter(ranges.iter().cloned().flatten().filter_map(innermost)),
                None => (0..items.len()).collect(),
            };
            changed.into_iter().map(move |item| self.first_items[place] + item)
        };
        let changed = Vec::from_iter(changes.iter().flat_map(items));
        let reached = changed.iter().map(|node| (*node, 0)).chain(reach(&self.calls, &changed, |(), _| true));
        let function = |(node, distance): (usize, usize)| {
            let file = self.first_items.partition_point(|first| *first <= node) - 1;
            let Item(name, role, [line, _], _) = &self.files[file].1.items[node - self.first_items[file]];
            let (path, name, is_test) = (
                self.path(file).into(),
                name.trim_start_matches("!.").into(),
                *role == Role::Test && self.has_tests(file),
            );
            (*role != Role::Other).then_some(Function { distance, path, name, line: *line, is_test })
        };
        let mut functions = Vec::from_iter(reached.filter_map(function));
        functions.sort();
        functions
    }
}

fn reach<E>(graph: &DiGraph<(), E>, from: &[usize], follows: fn(&E, usize) -> bool) -> Vec<(usize, usize)> {
    let (mut is_seen, mut reached) = (vec![false; graph.node_count()], Vec::new());
    let mut pending = VecDeque::from_iter(from.iter().map(|node| (*node, 0)));
    from.iter().for_each(|node| is_seen[*node] = true);
    while let Some((node, distance)) = pending.pop_front() {
        for edge in graph.edges_directed(NodeIndex::new(node), Incoming).filter(|edge| follows(edge.weight(), distance))
        {
            if !std::mem::replace(&mut is_seen[edge.source().index()], true) {
                reached.push((edge.source().index(), distance + 1));
                pending.push_back((edge.source().index(), distance + 1));
            }
        }
    }
    reached.sort_by_key(|(node, distance)| (*distance, *node));
    reached
}

impl Needs {
    fn of(resolver: &Resolver, place: usize) -> Self {
        let (index, mut needs) = (&resolver.index, Self::default());
        let (outline, runs_imports) = (&index.files[place].1, index.language(place).runs_imports);
        let mut packages = Vec::new();
        for (number, (origin, _)) in
            resolver.origins[place].iter().enumerate().filter_map(|(number, it)| Some((number, (*it)?)))
        {
            if runs_imports {
                needs.link(origin, Link::Uses);
                needs.pass_folders(index, origin, python::PACKAGE_FILE);
            } else if index.package_of(origin).is_empty() {
                let trail = &mut Trail::default();
                let target = resolver.import(place, number, false, trail);
                needs.arrive(target, trail);
            } else {
                packages.push(index.package_of(origin));
            }
        }
        if runs_imports && is_test(index.path(place)) {
            needs.pass_folders(index, place, "conftest.py");
        }

        let (mut known, mut members) = (HashMap::default(), Vec::new());
        for (number, item) in outline.items.iter().enumerate() {
            for path in item.3.split(' ').filter(|path| !path.is_empty()) {
                let owner = item.names().0.filter(|_| path.starts_with("Self"));
                let target = *known.entry((owner, path)).or_insert_with(|| {
                    let trail = &mut Trail::default();
                    let target =
                        (!path.starts_with('.')).then(|| resolver.mention(place, owner, path, trail)).flatten();
                    needs.arrive(target.filter(|_| !runs_imports), trail);
                    target
                });
                match target {
                    Some(Target::Item(file, item)) => needs.items.push((number, (file, item))),
                    // A default export most often has the name that it is imported by.
                    Some(Target::File(file)) => {
                        needs.items.extend(
                            index.files[file]
                                .1
                                .items
                                .iter()
                                .position(|it| it.0 == path)
                                .map(|item| (number, (file, item))),
                        );
                    }
                    None => {}
                }
                members
                    .extend((target.is_none() || path.contains('.') && !packages.is_empty()).then_some((number, path)));
            }
        }
        members.into_iter().for_each(|(number, path)| needs.guess_member(resolver, (place, number), path, &packages));

        for package in packages {
            // It is imported for what it does when it starts.
            let link = if package.iter().any(|file| needs.files.get(file) == Some(&Link::Uses)) {
                Link::Passes
            } else {
                Link::Uses
            };
            package.iter().filter(|file| !is_test_file(index.path(**file))).for_each(|file| needs.link(*file, link));
        }
        needs
    }

    fn link(&mut self, file: usize, link: Link) {
        let known = self.files.entry(file).or_insert(link);
        *known = link.min(*known);
    }

    fn arrive(&mut self, target: Option<Target>, trail: &Trail) {
        let Some(target) = target else { return };
        self.link(target.file(), if matches!(target, Target::Item(..)) { Link::Uses } else { Link::Passes });
        trail.passed.iter().for_each(|file| self.link(*file, Link::Passes));
    }

    /// The Python files of this name that are run before `file`.
    fn pass_folders(&mut self, index: &Index, file: usize, name: &str) {
        let path = Some(index.path(file)).filter(|path| path.ends_with(".py"));
        let folders = std::iter::successors(path, |it| (!it.is_empty()).then(|| folder_of(it))).skip(1);
        folders.filter_map(|folder| index.place(&join(folder, name))).for_each(|file| self.link(file, Link::Passes));
    }

    /// A member of a value whose type is not known, or a macro. It counts if just one is in sight.
    fn guess_member(
        &mut self,
        resolver: &Resolver,
        (place, number): (usize, usize),
        path: &str,
        packages: &[&[usize]],
    ) {
        let (index, is_member) = (&resolver.index, path.contains('.'));
        let name = path.rsplit(['.', ':']).next().unwrap_or_default();
        let is_in_sight = |&&(file, item): &&(usize, usize)| match index.files[file].1.items[item].names().0 {
            Some("!") => !is_member && (path.contains(':') || resolver.crate_root(file) == resolver.crate_root(place)),
            _ if !is_member || is_test_file(index.path(file)) && !is_test_file(index.path(place)) => false,
            _ if index.language(place).runs_imports && index.files[file].1.items[item].1 == Role::Other => false,
            owner => {
                let is_near = [index.package_of(place)].iter().chain(packages).any(|package| package.contains(&file));
                // As a trait is that a prelude brings in.
                let is_in_scope = |owner| {
                    resolver.mention(place, None, owner, &mut Trail::default()).is_some_and(|it| it.file() == file)
                };
                file == place
                    || is_near
                    || self.files.get(&file) == Some(&Link::Uses)
                    || index.language(place).is(&rust::LANGUAGE) && owner.is_some_and(is_in_scope)
            }
        };
        let all = resolver.members.get(name).map_or(&[][..], |all| all);
        // One as common as `get` tells nothing.
        let mut in_sight = all.iter().filter(|_| all.len() <= 50).filter(is_in_sight);
        if let (Some(&(file, item)), None) = (in_sight.next(), in_sight.next()) {
            self.items.push((number, (file, item)));
            self.link(file, Link::Uses);
        }
    }
}

fn is_test_file(path: &str) -> bool {
    path.ends_with("_test.go")
}
