//! Compares merges with those of `git merge` in a real checkout.

use std::cell::Cell;
use std::fs;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::config::Environment;
use crate::git::Git;

/// Each path's mode and contents.
type Files = BTreeMap<String, (u32, String)>;

const PATHS: &[&str] =
    &["a", "b", "d/a", "d/b", "d/e/a", "d/new", "f/a", "f/new", "d", "a/x", "g/a"];
const FOLDERS: &[&str] = &["d", "d/e", "f", "g", "h/i"];
const ATTRIBUTES: &[&str] =
    &["a -merge", "* merge=union", "b binary", "* merge=text", "* conflict-marker-size=3"];

#[derive(Clone, Debug)]
enum Step {
    Add(&'static str),
    /// Gives one line of a file a new version.
    Edit(&'static str, usize, u8),
    Mode(&'static str, u32),
    Remove(&'static str),
    /// Renames a file or a folder.
    Move(&'static str, &'static str),
    Attributes(&'static str, &'static str),
}

fn steps(most: usize) -> impl Strategy<Value = Vec<Step>> {
    let (path, folder) = (|| select(PATHS), || select(FOLDERS));
    let step = prop_oneof![
        4 => path().prop_map(Step::Add),
        7 => (select(&PATHS[..3]), select(&[0, 5, 9][..]), 0..3u8)
            .prop_map(|(path, line, version)| Step::Edit(path, line, version)),
        1 => (path(), select(&[Entry::PROGRAM, Entry::LINK][..]))
            .prop_map(|(path, mode)| Step::Mode(path, mode)),
        1 => path().prop_map(Step::Remove),
        2 => (path(), path()).prop_map(|(from, to)| Step::Move(from, to)),
        3 => (folder(), folder()).prop_map(|(from, to)| Step::Move(from, to)),
        2 => (select(&["", "d/"][..]), select(ATTRIBUTES))
            .prop_map(|(folder, line)| Step::Attributes(folder, line)),
    ];
    prop::collection::vec(step, 1..=most)
}

fn after(files: &Files, steps: &[Step]) -> Files {
    let mut files = files.clone();
    let put = |files: &mut Files, path: String, file| {
        let new = Path::new(&path);
        files.retain(|old, _| !new.starts_with(old) && !Path::new(old).starts_with(new));
        files.insert(path, file);
    };
    for step in steps {
        match *step {
            Step::Add(path) => {
                let text = (0..10).map(|line| format!("{line}{}\n", path.repeat(6))).collect();
                put(&mut files, path.into(), (Entry::FILE, text));
            }
            Step::Edit(path, at, version) => {
                let Some((_, text)) = files.get_mut(path) else { continue };
                let mut lines: Vec<_> = text.lines().map(|line| format!("{line}\n")).collect();
                lines[at] = format!("line {at} in version {version}\n");
                *text = lines.concat();
            }
            Step::Mode(path, mode) => {
                if let Some(file) = files.get_mut(path) {
                    file.0 = mode;
                }
            }
            Step::Remove(path) => files.retain(|old, _| !Path::new(old).starts_with(path)),
            Step::Move(from, to) => {
                let moved = files.extract_if(.., |old, _| Path::new(old).starts_with(from));
                for (old, file) in moved.collect::<Vec<_>>() {
                    put(&mut files, old.replacen(from, to, 1), file);
                }
            }
            Step::Attributes(folder, line) => {
                let file = (Entry::FILE, format!("{line}\n"));
                put(&mut files, format!("{folder}.gitattributes"), file);
            }
        }
    }
    files
}

fn start() -> Files {
    after(&Files::new(), &["a", "b", "d/a", "d/b", "d/e/a", "f/a"].map(Step::Add))
}

/// A real repository with a checkout.
struct Checkout {
    repo: Repo,
    folder: tempfile::TempDir,
}

impl Checkout {
    fn new(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (home, checkout) = (folder.path(), folder.path().join("checkout"));
        git2::Repository::init(&checkout).unwrap();
        let identity = "[user]\nname = Test\nemail = test@example.invalid\n";
        fs::write(home.join(".gitconfig"), format!("{identity}{config}")).unwrap();
        let environment = Environment::new(&checkout)
            .with_var("PATH", std::env::var_os("PATH").unwrap())
            .with_var("HOME", home)
            .with_var("GIT_CONFIG_NOSYSTEM", "1");
        let git = Git::open(&environment, &checkout).unwrap();
        Self { repo: Repo::with_view(&environment, Some(git), home.join("view")).unwrap(), folder }
    }

    fn commit(&self, files: &Files, parents: &[Id]) -> Id {
        let objects = self.repo.objects().unwrap();
        let edits = files.iter().map(|(path, (mode, text))| {
            let id = objects.write_blob(text.as_bytes()).unwrap();
            (Path::new(path), Some(Entry { id, mode: *mode }))
        });
        objects.keep_tree(objects.edit(None, edits).unwrap(), parents, "test\n").unwrap()
    }

    /// Merges what two lists of steps make of `ancestor`.
    fn merge(&self, ancestor: &Files, ours: &[Step], theirs: &[Step]) -> Merged {
        let root = self.commit(ancestor, &[]);
        let [ours, theirs] = [ours, theirs].map(|it| self.commit(&after(ancestor, it), &[root]));
        self.repo.merge_commits(ours, theirs).unwrap()
    }

    fn text(&self, merged: &Merged, path: &str) -> String {
        let file = self.repo.objects().unwrap().file(merged.tree, Path::new(path));
        String::from_utf8(file.unwrap()).unwrap()
    }

    /// Holds a merge against `git merge`, and says whether it had conflicts.
    fn compare(&self, ours: Id, theirs: Id) -> Result<bool, TestCaseError> {
        let git = self.repo.git().unwrap();
        // The checkout is still at the last case, with other attributes.
        let merged = self.repo.merge_commits(ours, theirs);
        git.call(["reset", "-q", "--hard", &ours.to_string()]).run().unwrap();
        git.call(["clean", "-qfdx"]).run().unwrap();
        let real = git.call(["merge", "--no-commit", "--no-ff", &theirs.to_string()]).output();
        let real = real.unwrap();
        let output_text = String::from_utf8_lossy(&real.stdout);
        // Git itself gives up on a few tangles of renames.
        prop_assume!(matches!(real.status.code(), Some(0 | 1)));
        let merged = merged.unwrap();
        prop_assert_eq!(merged.conflicts.is_empty(), real.status.success(), "{}", output_text);
        if real.status.success() {
            prop_assert_eq!(merged.tree, git.call(["write-tree"]).id().unwrap());
            return Ok(false);
        }
        let bare = |path: &str| path.split('~').next().unwrap().to_owned();
        let named: BTreeSet<_> =
            merged.conflicts.iter().map(|path| bare(path.to_str().unwrap())).collect();
        let listed = git.call(["ls-files", "--unmerged"]).text().unwrap();
        let unmerged: BTreeSet<_> =
            listed.lines().map(|line| bare(line.split_once('\t').unwrap().1)).collect();
        if output_text.contains("rename split") || output_text.contains("implicit dir rename") {
            prop_assert!(named.is_superset(&unmerged), "{:?} {}", named, output_text);
        } else {
            prop_assert_eq!(named, unmerged, "{}", output_text);
        }
        for path in &merged.conflicts {
            let text = self.repo.objects().unwrap().file(merged.tree, path).unwrap_or_default();
            for line in String::from_utf8(text).unwrap().lines() {
                prop_assert!(
                    !line.starts_with('<') || line.starts_with("<<<<<<< base"),
                    "{}",
                    line
                );
                prop_assert!(
                    !line.starts_with('>') || line.starts_with(">>>>>>> task"),
                    "{}",
                    line
                );
                prop_assert!(!line.starts_with('|'), "{}", line);
            }
        }
        Ok(true)
    }
}

fn cases(count: u32) -> ProptestConfig {
    let more = std::env::var("PROPTEST_CASES").ok().and_then(|count| count.parse().ok());
    ProptestConfig { cases: more.unwrap_or(count), ..crate::seeded() }
}

#[test]
fn a_merge_gives_what_git_merge_gives() {
    let checkout = Checkout::new("[merge]\nconflictStyle = diff3\n");
    let seen = Cell::new([0; 3]);
    proptest!(cases(120), |(first in steps(3), ours in steps(3), theirs in steps(3))| {
        let ancestor = after(&start(), &first);
        let root = checkout.commit(&ancestor, &[]);
        let [ours, theirs] = [ours, theirs].map(|it| checkout.commit(&after(&ancestor, &it), &[root]));
        let has_conflicts = checkout.compare(ours, theirs)?;
        let objects = checkout.repo.objects().unwrap();
        let [root, ours, theirs] = [root, ours, theirs].map(|id| objects.tree_of(id).unwrap());
        let needs_git = !Sides::compare(&objects, root, ours, theirs).unwrap().overlap().is_empty();
        let mut counts = seen.get();
        counts[usize::from(needs_git) + usize::from(has_conflicts)] += 1;
        seen.set(counts);
    });
    // The shortcut, clean merges by git, and conflicts.
    assert!(seen.get().iter().all(|&count| count >= 10), "{seen:?}");
}

#[test]
fn a_merge_with_several_bases_gives_what_git_merge_gives() {
    let checkout = Checkout::new("");
    proptest!(cases(30), |(left in steps(2), right in steps(2), ours in steps(1), theirs in steps(1))| {
        let root = checkout.commit(&start(), &[]);
        let marked = |steps: &[Step], name| [steps, &[Step::Add(name)]].concat();
        let (left, right) = (marked(&left, "left"), marked(&right, "right"));
        let bases = [&left, &right].map(|it| checkout.commit(&after(&start(), it), &[root]));
        let ours = after(&start(), &[&left[..], &right, &ours].concat());
        let theirs = after(&start(), &[&right[..], &left, &theirs].concat());
        checkout.compare(checkout.commit(&ours, &bases), checkout.commit(&theirs, &bases))?;
    });
}

#[test]
fn a_file_added_to_a_folder_that_was_split_is_named() {
    let split = [Step::Remove("d/e"), Step::Move("d/a", "f/x"), Step::Move("d/b", "g/x")];
    let ours = [&split[..], &[Step::Edit("a", 0, 1)]].concat();
    let theirs = [Step::Add("d/new"), Step::Edit("a", 0, 2), Step::Add("other")];
    let merged = Checkout::new("").merge(&start(), &ours, &theirs);
    assert_eq!(merged.conflicts, ["a", "d/new"].map(PathBuf::from));
}

#[test]
fn the_users_own_attributes_and_rename_settings_count() {
    let checkout =
        Checkout::new("[core]\nattributesFile = ~/mine\n[merge]\ndirectoryRenames = true");
    fs::write(checkout.folder.path().join("mine"), "/a merge=union\n").unwrap();
    fs::write(checkout.folder.path().join("checkout/.git/info/attributes"), "/b -merge").unwrap();
    let ours = [Step::Edit("a", 0, 1), Step::Edit("b", 0, 1), Step::Move("f", "g")];
    let theirs = [Step::Edit("a", 0, 2), Step::Edit("b", 9, 2), Step::Add("f/new")];
    let merged = checkout.merge(&start(), &ours, &theirs);
    assert_eq!(merged.conflicts, [Path::new("b")]);
    assert!(checkout.text(&merged, "a").starts_with("line 0 in version 1\nline 0 in version 2\n"));
    assert!(checkout.text(&merged, "g/new").contains("f/new"));
    let marked = checkout.text(&merged, "b");
    assert!(marked.starts_with("<<<<<<< base\nline 0 in version 1\n"), "{marked}");
    assert!(marked.ends_with("line 9 in version 2\n>>>>>>> task\n"), "{marked}");
}

#[test]
fn a_file_that_both_sides_renamed_and_edited_has_the_usual_markers() {
    let checkout = Checkout::new("");
    let ours = [Step::Edit("a", 0, 1), Step::Move("a", "x")];
    let theirs = [Step::Edit("a", 0, 2), Step::Move("a", "y")];
    let merged = checkout.merge(&start(), &ours, &theirs);
    assert_eq!(merged.conflicts, ["a", "x", "y"].map(PathBuf::from));
    let marked =
        "<<<<<<< base:x\nline 0 in version 1\n=======\nline 0 in version 2\n>>>>>>> task:y\n";
    for path in ["x", "y"] {
        assert!(
            checkout.text(&merged, path).starts_with(marked),
            "{}",
            checkout.text(&merged, path)
        );
    }
}
