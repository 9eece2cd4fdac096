//! Finds what a name stands for. A file is known by its place in the list of files.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::folder_of;
use super::outline::{Import, Manifest};
use super::walk::OWN_TYPE;
use super::{Language, Outline, go, python, rust};
use crate::package::file_name;
use crate::package::join;

/// A name is followed through this many files.
const MOST_STEPS: usize = 500;

/// The files, and the packages that they are in.
pub(super) struct Index<'a> {
    pub files: &'a [(String, Arc<Outline>)],
    places: HashMap<&'a str, usize>,
    /// By their file's name, each with its folder.
    manifests: HashMap<&'a str, Vec<(&'a str, &'a Manifest)>>,
    /// The folders that have a package of each name, and are none themselves.
    python_roots: HashMap<&'a str, Vec<&'a str>>,
    python_packages: HashSet<&'a str>,
    /// By their folder and name.
    go_packages: HashMap<(&'a str, &'a str), Vec<usize>>,
    go_folders: HashMap<&'a str, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Target {
    File(usize),
    Item(usize, usize),
}

pub(super) struct Resolver<'a> {
    pub index: Index<'a>,
    /// For each import of each file, the file that it comes from, and what is left of its path.
    pub origins: Vec<Vec<Option<(usize, &'a str)>>>,
    /// The items at the top of each file. A Go package's are all with its first file.
    items: HashMap<(usize, &'a str), (usize, usize)>,
    bindings: HashMap<(usize, &'a str), Vec<usize>>,
    /// By their own name.
    pub members: HashMap<&'a str, Vec<(usize, usize)>>,
    /// The file whose `mod` declares each.
    parents: HashMap<usize, usize>,
    crates: HashMap<&'a str, usize>,
    homes: Vec<usize>,
}

/// One search.
#[derive(Default)]
pub(super) struct Trail<'a> {
    visited: HashSet<(usize, &'a str, bool)>,
    /// The files that handed the name on.
    pub passed: Vec<usize>,
}

impl Target {
    pub fn file(self) -> usize {
        let (Self::File(file) | Self::Item(file, _)) = self;
        file
    }
}

impl<'a> Index<'a> {
    pub fn new(files: &'a [(String, Arc<Outline>)], manifests: &'a [(String, Arc<Outline>)]) -> Self {
        let places = HashMap::from_iter(files.iter().enumerate().map(|(place, (path, _))| (&**path, place)));
        let python_packages =
            places.keys().filter(|path| file_name(path) == python::PACKAGE_FILE).map(|path| folder_of(path)).collect();
        let (python_roots, go_packages, go_folders) = Default::default();
        let mut index = Self {
            files,
            places,
            manifests: HashMap::default(),
            python_roots,
            python_packages,
            go_packages,
            go_folders,
        };
        for (path, manifest) in manifests.iter().filter_map(|(path, outline)| Some((path, outline.manifest.as_ref()?)))
        {
            index.manifests.entry(file_name(path)).or_default().push((folder_of(path), manifest));
        }
        for (place, (path, _)) in files.iter().enumerate() {
            let folder = folder_of(path);
            if file_name(path) == python::PACKAGE_FILE && !index.is_python_package(folder_of(folder)) {
                index.python_roots.entry(file_name(folder)).or_default().push(folder_of(folder));
            } else if let Some(name) = index.go_name(place) {
                index.go_packages.entry((folder, name)).or_default().push(place);
                if !path.ends_with("_test.go") && name != "main" {
                    index.go_folders.entry(folder).or_insert(place);
                }
            }
        }
        index
    }

    pub fn path(&self, place: usize) -> &'a str {
        &self.files[place].0
    }

    pub fn place(&self, path: &str) -> Option<usize> {
        self.places.get(path).copied()
    }

    pub fn language(&self, place: usize) -> &'static Language {
        Language::of_source(self.path(place)).expect("only such a file has items")
    }

    pub fn manifests(&self, name: &str) -> impl Iterator<Item = (&'a str, &'a Manifest)> {
        self.manifests.get(name).into_iter().flatten().copied()
    }

    pub fn is_python_package(&self, folder: &str) -> bool {
        self.python_packages.contains(folder)
    }

    pub fn python_roots(&self, package: &str) -> impl Iterator<Item = &'a str> {
        self.python_roots.get(package).into_iter().flatten().copied()
    }

    pub fn go_package(&self, folder: &str) -> Option<usize> {
        self.go_folders.get(folder).copied()
    }

    fn go_name(&self, place: usize) -> Option<&'a str> {
        self.files[place]
            .1
            .imports
            .first()
            .filter(|it| it.0 == go::PACKAGE && self.path(place).ends_with(".go"))
            .map(|it| &*it.2)
    }

    /// The files of its Go package. In another language there are none.
    pub fn package_of(&self, place: usize) -> &[usize] {
        self.go_name(place)
            .and_then(|name| self.go_packages.get(&(folder_of(self.path(place)), name)))
            .map_or(&[], |it| it)
    }

    fn origin(&self, place: usize, Import(_, from, path): &'a Import) -> Option<(usize, &'a str)> {
        let language = self.language(place);
        if from.is_empty() {
            return language.is(&rust::LANGUAGE).then_some((place, path));
        }
        // `from a import b` may name a module.
        let inner = (language.is(&python::LANGUAGE) && !path.is_empty())
            .then(|| format!("{from}{}{path}", if from.ends_with('.') { "" } else { "." }));
        let locate = |from: &str| (language.locate)(self, place, from);
        inner.and_then(|inner| Some((locate(&inner)?, ""))).or_else(|| Some((locate(from)?, &**path)))
    }
}

impl<'a> Resolver<'a> {
    pub fn new(index: Index<'a>) -> Self {
        let places = 0..index.files.len();
        let origins =
            |place: usize| index.files[place].1.imports.iter().map(|import| index.origin(place, import)).collect();
        let library = |(folder, it): (&str, &'a Manifest)| Some((&*it.name, index.place(&join(folder, &it.mains[0]))?));
        let (items, bindings, members, parents) = Default::default();
        let (origins, crates) =
            (places.clone().map(origins).collect(), index.manifests("Cargo.toml").filter_map(library).collect());
        let homes = places.map(|place| index.package_of(place).first().copied().unwrap_or(place)).collect();
        let mut it = Self { origins, crates, homes, index, items, bindings, members, parents };
        for (place, (_, outline)) in it.index.files.iter().enumerate() {
            for (number, item) in outline.items.iter().enumerate() {
                match item.names() {
                    (None, name) => drop(it.items.entry((it.homes[place], name)).or_insert((place, number))),
                    (_, name) => it.members.entry(name).or_default().push((place, number)),
                }
            }
            for (number, (Import(name, from, _), origin)) in outline.imports.iter().zip(&it.origins[place]).enumerate()
            {
                let Some((origin, _)) = *origin else { continue };
                let name = if name == go::UNNAMED { it.index.go_name(origin).unwrap_or_default() } else { name };
                it.bindings.entry((place, name)).or_default().push(number);
                if !from.is_empty() && it.index.language(place).is(&rust::LANGUAGE) {
                    it.parents.entry(origin).or_insert(place);
                }
            }
        }
        it
    }

    pub fn crate_root(&self, place: usize) -> usize {
        std::iter::successors(Some(place), |it| self.parents.get(it).copied()).take(64).last().unwrap_or(place)
    }

    pub fn import(&self, place: usize, number: usize, wants_file: bool, trail: &mut Trail<'a>) -> Option<Target> {
        let (origin, path) = self.origins[place][number]?;
        if self.index.files[place].1.imports[number].1.is_empty() {
            return self.start(place, path, wants_file, trail);
        }
        self.descend(Target::File(origin), path, wants_file, trail)
    }

    /// A path as an item of a file has it.
    pub fn mention(
        &self,
        place: usize,
        owner: Option<&'a str>,
        path: &'a str,
        trail: &mut Trail<'a>,
    ) -> Option<Target> {
        if let Some((owner, rest)) = owner.zip(path.strip_prefix(OWN_TYPE).filter(|rest| rest.starts_with(['.', ':'])))
        {
            return self.descend(self.name(place, owner, false, trail)?, rest, false, trail);
        }
        // Python's `import a.b` binds the whole of that.
        let prefixes = path.rmatch_indices('.').map(|(at, _)| path.split_at(at)).filter(|(head, _)| head.contains('.'));
        let mut bound = prefixes.filter_map(|(head, rest)| Some((self.bindings.get(&(place, head))?[0], rest)));
        match bound.next() {
            Some((import, rest)) => self.descend(self.import(place, import, true, trail)?, rest, false, trail),
            None => self.start(place, path, false, trail),
        }
    }

    fn start(&self, place: usize, path: &'a str, wants_file: bool, trail: &mut Trail<'a>) -> Option<Target> {
        let path = path.trim_start_matches(':');
        let (head, rest) = path.split_at(path.find(['.', ':']).unwrap_or(path.len()));
        let (wants_first, is_rust) =
            (wants_file || rest.starts_with(':'), self.index.language(place).is(&rust::LANGUAGE));
        let library = || self.crates.get(head).filter(|_| is_rust && wants_first).map(|root| Target::File(*root));
        let first = self.name(place, head, wants_first, trail).or_else(library)?;
        self.descend(first, rest, wants_file, trail)
    }

    fn descend(&self, mut target: Target, path: &'a str, wants_file: bool, trail: &mut Trail<'a>) -> Option<Target> {
        let mut names = path.split(['.', ':']).filter(|name| !name.is_empty()).peekable();
        while let Some(name) = names.next() {
            target = match target {
                Target::File(file) => {
                    trail.passed.push(file);
                    self.name(file, name, wants_file || names.peek().is_some(), trail)?
                }
                Target::Item(file, item) => {
                    return Some(self.member(file, &self.index.files[file].1.items[item].0, name).unwrap_or(target));
                }
            };
        }
        Some(target)
    }

    /// Of the type `owner`, which is in `file`.
    fn member(&self, file: usize, owner: &str, name: &str) -> Option<Target> {
        let owned = self
            .members
            .get(name)?
            .iter()
            .filter(|(place, item)| self.index.files[*place].1.items[*item].names().0 == Some(owner));
        let shared = |place: usize| {
            self.index.path(place).bytes().zip(self.index.path(file).bytes()).take_while(|(a, b)| a == b).count()
        };
        let is_kin =
            |place: usize| self.homes[place] == self.homes[file] || self.crate_root(place) == self.crate_root(file);
        owned
            .filter(|(place, _)| is_kin(*place))
            .max_by_key(|(place, _)| shared(*place))
            .map(|(place, item)| Target::Item(*place, *item))
    }

    /// A module and a function can have one name. `wants_file` says which is meant.
    fn name(&self, place: usize, name: &'a str, wants_file: bool, trail: &mut Trail<'a>) -> Option<Target> {
        if self.index.path(place).ends_with(".rs") {
            match name {
                "self" => return Some(Target::File(place)),
                "super" => return self.parents.get(&place).copied().map(Target::File),
                "crate" => return Some(Target::File(self.crate_root(place))),
                _ => {}
            }
        }
        let item = self.items.get(&(self.homes[place], name)).map(|(file, item)| Target::Item(*file, *item));
        let (bound, globs) = (self.bindings.get(&(place, name)), self.bindings.get(&(place, "*")));
        let is_settled = item.is_some() && !wants_file || bound.or(globs).is_none();
        if is_settled || trail.visited.len() > MOST_STEPS || !trail.visited.insert((place, name, wants_file)) {
            return item;
        }
        let imported = bound.into_iter().flatten().filter_map(|import| self.import(place, *import, wants_file, trail));
        let found =
            imported.chain(item).min_by_key(|target| matches!(target, Target::File(_)) != wants_file).or_else(|| {
                globs?.iter().find_map(|glob| match self.import(place, *glob, true, trail)? {
                    Target::File(file) => self.name(file, name, wants_file, trail),
                    Target::Item(..) => None,
                })
            });
        if found.is_some() {
            // Only a search that is under way, or has failed, need not be made again.
            trail.visited.remove(&(place, name, wants_file));
        }
        found
    }
}
