//! Which of the command's modules use which, and what they use of core.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each module by its path, such as `crate::commands::run`, with its code. Unit tests are left out.
struct Modules(BTreeMap<String, TokenStream>);

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|end| end == "rs")).collect()
}

/// Every path in some code, with the braces of a `use` multiplied out.
fn paths(code: TokenStream, prefix: &[String], found: &mut Vec<Vec<String>>) {
    let (mut path, mut colons) = (prefix.to_vec(), 2);
    for token in code {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
            TokenTree::Ident(name) if colons == 2 => {
                path.push(name.to_string());
                colons = 0;
            }
            TokenTree::Group(list) if colons == 2 && list.delimiter() == Delimiter::Brace => {
                paths(list.stream(), &std::mem::replace(&mut path, prefix.to_vec()), found);
            }
            other => {
                found.push(std::mem::replace(&mut path, prefix.to_vec()));
                colons = 2;
                match other {
                    TokenTree::Group(inner) => paths(inner.stream(), &[], found),
                    TokenTree::Ident(name) => {
                        path.push(name.to_string());
                        colons = 0;
                    }
                    _ => {}
                }
            }
        }
    }
    found.push(path);
}

impl Modules {
    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let modules = rust_files(&root).into_iter().map(|file| {
            let name = file.strip_prefix(&root).unwrap().with_extension("");
            let name = format!("crate::{}", name.display()).replace('/', "::");
            let text = fs::read_to_string(file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().parse().unwrap();
            (name.trim_end_matches("::mod").replace("crate::lib", "crate"), code)
        });
        Self(modules.collect())
    }

    /// The other modules whose items `module` names.
    fn used_by(&self, module: &str) -> BTreeSet<String> {
        let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
        let mut imported = BTreeMap::from(
            [("crate", "crate"), ("self", module), ("super", parent)]
                .map(|(name, path)| (name.to_owned(), path.to_owned())),
        );
        let (mut all, mut used) = (Vec::new(), BTreeSet::new());
        paths(self.0[module].clone(), &[], &mut all);
        for path in all.into_iter().filter(|path| path.len() > 1) {
            let child = format!("{module}::{}", path[0]);
            let mut target = imported.get(&path[0]).cloned().unwrap_or(child);
            for name in &path[1..] {
                let inner = format!("{target}::{name}");
                if self.0.contains_key(&inner) {
                    imported.insert(name.clone(), inner.clone());
                    target = inner;
                }
            }
            used.insert(target);
        }
        used.retain(|name| name != module && self.0.contains_key(name));
        used
    }
}

#[test]
fn the_modules_form_no_cycle() {
    let modules = Modules::read();
    let mut left: BTreeMap<_, _> =
        modules.0.keys().map(|name| (name.clone(), modules.used_by(name))).collect();
    assert!(left["crate::dispatch"].contains("crate::commands::run"));
    // A module that uses none of the rest, or that none of the rest uses, is on no cycle.
    let is_off_cycle = |name: &String, left: &BTreeMap<String, BTreeSet<String>>| {
        left[name].iter().all(|used| !left.contains_key(used))
            || left.values().all(|used| !used.contains(name))
    };
    while let Some(name) = left.keys().find(|name| is_off_cycle(name, &left)).cloned() {
        left.remove(&name);
    }
    assert!(left.is_empty(), "these modules use one another: {:#?}", left.keys());
}

/// Collects the names of the items that some code marks `#[doc(hidden)]`.
fn hidden_names(code: TokenStream, found: &mut BTreeSet<String>) {
    let mut tokens = code.into_iter();
    while let Some(token) = tokens.next() {
        let TokenTree::Group(group) = token else { continue };
        if group.to_string().replace(' ', "") != "[doc(hidden)]" {
            hidden_names(group.stream(), found);
            continue;
        }
        let keywords = ["pub", "async", "const", "fn", "struct", "enum", "trait", "type", "mod"];
        let words = tokens.by_ref().filter(|token| matches!(token, TokenTree::Ident(_)));
        let name = words.map(|word| word.to_string()).find(|word| !keywords.contains(&&**word));
        match name.unwrap() {
            name if name == "use" => {
                let (list, mut all) =
                    (tokens.by_ref().take_while(|it| it.to_string() != ";"), Vec::new());
                paths(list.collect(), &[], &mut all);
                found.extend(all.iter().filter_map(|path| path.last().cloned()));
            }
            name => drop(found.insert(name)),
        }
    }
}

/// It goes by names, so give a hidden item of core one that these modules use for nothing else.
#[test]
fn the_dashboard_and_the_mcp_server_need_no_hidden_item_of_core() {
    let mut hidden = BTreeSet::new();
    let core = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("praetor-core").join("src");
    for file in rust_files(&core) {
        hidden_names(fs::read_to_string(file).unwrap().parse().unwrap(), &mut hidden);
    }
    let modules = Modules::read();
    let hidden_in = |module: &str| {
        let (code, mut all) = (&modules.0[module], Vec::new());
        paths(code.clone(), &[], &mut all);
        // A module of the command's own may be named like a hidden method.
        all.retain(|path| {
            path.first().is_some_and(|first| {
                first == "praetor_core" || first.starts_with(char::is_uppercase)
            })
        });
        let text = code.to_string().replace(' ', "");
        let is_used = |name: &&String| {
            text.contains(&format!(".{name}(")) || all.iter().any(|path| path[1..].contains(name))
        };
        hidden
            .iter()
            .filter(is_used)
            .map(|name| format!("{module} uses {name}"))
            .collect::<Vec<_>>()
    };
    assert!(hidden_in("crate::dispatch").contains(&"crate::dispatch uses unpark".into()));

    let mut needed = vec!["crate::dashboard".to_owned(), "crate::commands::mcp".to_owned()];
    let mut next = 0;
    while let Some(module) = needed.get(next) {
        let new: Vec<_> =
            modules.used_by(module).into_iter().filter(|it| !needed.contains(it)).collect();
        needed.extend(new);
        next += 1;
    }
    assert!(needed.contains(&"crate::providers::programs".into()));
    let found: Vec<_> = needed.iter().flat_map(|module| hidden_in(module)).collect();
    assert!(found.is_empty(), "{found:#?}");
}
