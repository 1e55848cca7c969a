//! Imports run one way between the modules of each crate. Cargo sees to that between crates.
//!
//! A module counts with all that is inside it, and may not import from a module that it is in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use syn::visit::{self, Visit};

const CRATES: [&str; 9] = [
    "crates/planner",
    "crates/host",
    "crates/rendezvous",
    "crates/records",
    "crates/diagnosis",
    "shim",
    "wrapper",
    "hooks",
    "spank",
];

/// Such as `["stack", "ucx"]`. The crate's root is empty.
type ModulePath = Vec<String>;

#[test]
fn no_crate_has_a_cycle_of_imports() {
    for name in CRATES {
        let mut sources = BTreeMap::new();
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("..")
            .join(name)
            .join("src");
        read_sources(&folder, &[], &mut sources);
        assert!(sources.len() > 4, "{name} was not read");
        assert_eq!(faults(&sources), Vec::<String>::new(), "in {name}");
    }
}

#[test]
fn a_cycle_is_found_however_it_is_spelled() {
    let faults_in = |files: &[(&str, &str)]| {
        let path = |name: &str| name.split('/').map(String::from).collect();
        faults(
            &files
                .iter()
                .map(|(name, text)| (path(name), text.to_string()))
                .collect(),
        )
    };
    let first = ("a", "use crate::{b::inner::X, c};");
    let others = [("b", "mod inner;"), ("c", "")];
    let with = |inner| faults_in(&[first, others[0], others[1], ("b/inner", inner)]);
    assert!(with("use crate::c::Y;").is_empty());
    assert_eq!(
        with("fn f() { crate::a::g() }"),
        ["a imports itself", "b imports itself"]
    );
    assert_eq!(
        with("use super::Z;"),
        ["b::inner imports from a module that it is in"]
    );
}

fn read_sources(folder: &Path, module: &[String], sources: &mut BTreeMap<ModulePath, String>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = [module, &[name.to_owned()]].concat();
        if path.is_dir() {
            read_sources(&path, &inner, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
            let owner = if ["mod", "lib"].contains(&name) {
                module.to_vec()
            } else {
                inner
            };
            sources.insert(owner, std::fs::read_to_string(&path).unwrap());
        }
    }
}

fn faults(sources: &BTreeMap<ModulePath, String>) -> Vec<String> {
    let mut faults = Vec::new();
    // An import counts between the two siblings that hold its ends.
    let mut imports: BTreeMap<ModulePath, BTreeSet<ModulePath>> = BTreeMap::new();
    for (from, text) in sources {
        for to in modules_named_in(text, from, sources) {
            let shared = from
                .iter()
                .zip(&to)
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            if shared == from.len() {
                continue;
            }
            if shared == to.len() {
                faults.push(format!(
                    "{} imports from a module that it is in",
                    from.join("::")
                ));
                continue;
            }
            imports
                .entry(from[..=shared].to_vec())
                .or_default()
                .insert(to[..=shared].to_vec());
        }
    }
    for module in imports.keys() {
        if reaches_itself(module, &imports) {
            faults.push(format!("{} imports itself", module.join("::")));
        }
    }
    faults
}

fn reaches_itself(
    start: &ModulePath,
    imports: &BTreeMap<ModulePath, BTreeSet<ModulePath>>,
) -> bool {
    let mut reached = BTreeSet::new();
    let mut to_visit = vec![start];
    while let Some(module) = to_visit.pop() {
        for next in imports.get(module).into_iter().flatten() {
            if reached.insert(next) {
                to_visit.push(next);
            }
        }
    }
    reached.contains(start)
}

fn modules_named_in(
    text: &str,
    from: &ModulePath,
    sources: &BTreeMap<ModulePath, String>,
) -> BTreeSet<ModulePath> {
    let mut paths = Paths::default();
    paths.visit_file(&syn::parse_file(text).unwrap());
    let mut modules = BTreeSet::new();
    for path in paths.found {
        if path.len() < 2 || !["crate", "super"].contains(&path[0].as_str()) {
            continue;
        }
        let mut module = from.clone();
        for word in path {
            match word.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                _ => module.push(word),
            }
        }
        // What is left over names an item.
        while !module.is_empty() && !sources.contains_key(&module) {
            module.pop();
        }
        modules.insert(module);
    }
    modules
}

/// Collects every path in a file, apart from those in its unit tests.
#[derive(Default)]
struct Paths {
    found: Vec<Vec<String>>,
    /// The start of the `use` that is being read.
    prefix: Vec<String>,
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            visit::visit_item_mod(self, module);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.found.push(
            path.segments
                .iter()
                .map(|segment| segment.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        let last = match tree {
            syn::UseTree::Path(step) => {
                self.prefix.push(step.ident.to_string());
                self.visit_use_tree(&step.tree);
                self.prefix.pop();
                return;
            }
            syn::UseTree::Group(_) => return visit::visit_use_tree(self, tree),
            syn::UseTree::Name(name) => name.ident.to_string(),
            syn::UseTree::Rename(rename) => rename.ident.to_string(),
            syn::UseTree::Glob(_) => "*".into(),
        };
        self.found.push([&self.prefix[..], &[last]].concat());
    }
}
