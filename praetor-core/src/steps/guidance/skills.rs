//! Skills, commands and subagents.

use std::path::Path;

use praetor_turn::guidance::{Skill, SkillFile, Subagent};

use super::document::Document;
use super::loader::Loader;
use super::settings;
use super::tree::Found;
use crate::git::Entry;

const SKILL_FILE: &str = "SKILL.md";
/// How deep folders may be nested to group skills.
const MAX_DEPTH: usize = 3;

/// Keys of front matter that would have a program start something of its own accord.
const UNUSED_KEYS: [&str; 3] = ["hooks", "mcpServers", "mcp-servers"];

impl Loader<'_> {
    pub(super) fn skills_and_subagents(&mut self, folder: &Path) {
        let (conventions, known) = (self.conventions, self.guidance.skills.len());
        let mut skills = Vec::new();
        for place in conventions.skills {
            self.skills_in(&folder.join(place), 0, &mut skills);
        }
        for place in conventions.commands {
            for (name, file) in self.files_in(&folder.join(place), &["md"]) {
                let name = name.with_extension("").to_string_lossy().replace('/', ":");
                skills.extend(self.skill(&file, name));
            }
        }
        for mut skill in skills {
            let mut all = self.guidance.skills.iter();
            let is_sibling = |other: &Skill| {
                let [one, two] = [&other.folder, &skill.folder].map(Path::new);
                one != two && one.parent() == two.parent()
            };
            match all.rposition(|other| other.name == skill.name) {
                Some(at) if is_sibling(&self.guidance.skills[at]) => {
                    let own_folder = skill.folder.rsplit('/').next().unwrap_or_default();
                    skill.name = format!("{own_folder}:{}", skill.name);
                }
                // Projects keep copies of one skill for several programs.
                Some(at) if at >= known || self.guidance.skills[at].text == skill.text => continue,
                Some(_) => skill.name = format!("{}:{}", self.shown(folder), skill.name),
                None => {}
            }
            if self.guidance.skills.iter().all(|other| other.name != skill.name) {
                self.guidance.skills.push(skill);
            }
        }
        for place in conventions.subagents {
            for (name, file) in self.files_in(&folder.join(place), &["md", "toml"]) {
                if let Some(subagent) = self.subagent(&file, &name)
                    && self.guidance.subagents.iter().all(|other| other.name != subagent.name)
                {
                    self.guidance.subagents.push(subagent);
                }
            }
        }
    }

    fn skills_in(&mut self, path: &Path, depth: usize, skills: &mut Vec<Skill>) {
        let Some(folder) = self.find(path).filter(|it| it.entry.folder().is_some()) else { return };
        let Some(file) = self.find(&folder.path.join(SKILL_FILE)) else {
            for name in self.tree.names(&folder).into_iter().filter(|_| depth < MAX_DEPTH) {
                self.skills_in(&folder.path.join(name), depth + 1, skills);
            }
            return;
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let Some(mut skill) = self.skill(&file, name) else { return };
        skill.folder = self.shown_folder(&folder.path);
        // A project that is itself a skill is no set of files to copy.
        let is_project = self.prefix.starts_with(&folder.path);
        let files = if is_project { Vec::new() } else { self.tree.files(&folder) };
        let is_alone = files.len() == 1;
        for (path, file) in files.into_iter().filter(|_| !is_alone) {
            let Some(file) = self.note_missing(&folder.path.join(&path), file) else { continue };
            let Some(contents) = self.tree.bytes(&file, self.optional_room) else {
                self.leave_out(&file.path, "too large");
                continue;
            };
            self.take_room(&file.path, contents.len(), true);
            self.sources.insert(file.path);
            let is_executable = file.entry.mode == Entry::PROGRAM;
            skill.files.push(SkillFile { path, contents, is_executable });
        }
        skills.push(skill);
    }

    fn skill(&mut self, file: &Found, usual_name: String) -> Option<Skill> {
        let text = self.optional_text(file)?;
        let document = self.document(file, &text);
        let first_line = document.body.lines().map(|line| line.trim_matches(['#', ' ']));
        let first_line = first_line.map(str::to_owned).find(|line| !line.is_empty());
        let description =
            [document.text("description").or(first_line), document.text("when_to_use")];
        Some(Skill {
            name: document.text("name").unwrap_or(usual_name),
            description: description.into_iter().flatten().collect::<Vec<_>>().join(" "),
            text: document.body.trim().into(),
            folder: self.shown_folder(file.path.parent()?),
            files: Vec::new(),
            is_explicit: document.is_on("disable-model-invocation"),
        })
    }

    /// `None` for a file without a description, such as a folder's README.
    fn subagent(&mut self, file: &Found, name: &Path) -> Option<Subagent> {
        let text = self.optional_text(file)?;
        let usual_name = name.file_stem()?.to_string_lossy().trim_end_matches(".agent").to_owned();
        if name.extension()? == "toml" {
            let Some(fields) = settings::parse(&text, name) else {
                self.leave_out(&file.path, "not valid TOML");
                return None;
            };
            let field = |key: &str| fields[key].as_str().map(str::to_owned);
            return Some(Subagent {
                name: field("name").unwrap_or(usual_name),
                description: field("description")?,
                prompt: field("developer_instructions").unwrap_or_default(),
                ..Subagent::default()
            });
        }
        let document = self.document(file, &text);
        let mut prompt = document.body.trim().to_owned();
        // A subagent starts with the text of the skills that it lists.
        for name in document.list("skills") {
            let skill = self.guidance.skills.iter().find(|skill| skill.name == name);
            prompt.extend(skill.map(|skill| format!("\n\n# The skill {name}\n\n{}", skill.text)));
        }
        Some(Subagent {
            name: document.text("name").unwrap_or(usual_name),
            description: document.text("description")?,
            prompt,
            model: document.text("model"),
            tools: document.list("tools"),
            denied_tools: document.list("disallowedTools"),
        })
    }

    fn shown_folder(&self, folder: &Path) -> String {
        Some(self.shown(folder)).filter(|shown| !shown.is_empty()).unwrap_or_else(|| ".".into())
    }

    fn optional_text(&mut self, file: &Found) -> Option<String> {
        self.text(file).filter(|text| self.take_room(&file.path, text.len(), true))
    }

    fn document<'t>(&mut self, file: &Found, text: &'t str) -> Document<'t> {
        let document = Document::parse(text);
        for key in UNUSED_KEYS.into_iter().filter(|key| document.has(key)) {
            self.left_out.insert(format!("`{key}` in {}", self.shown(&file.path)));
        }
        document
    }
}
