//! Skills: listed in the prompt, and read by the model when it needs one. They are found where OpenClaw finds them.

mod front_matter;

use std::collections::VecDeque;

use creel_core::path::GuestPath;
use creel_core::text;
use creel_grants::PROTECTED_LINK_LEVELS;
use creel_sandbox::fs::{Entry, Files};

use crate::workspace_text;

/// Of two skills with one name, the one in the earlier folder counts.
const ROOTS: [&str; 2] = ["skills", ".agents/skills"];
const FILE_NAME: &str = "SKILL.md";
const MAX_SKILLS: usize = 200;
/// How far below a root a skill's folder may be.
const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 2000;

pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: String,
}

/// What a workspace offers.
#[derive(Default)]
pub struct Skills {
    /// Those that a prompt may list.
    pub listed: Vec<Skill>,
    /// A line for each skill that is not listed against its author's wish, with the cause.
    pub left_out: Vec<String>,
}

/// A folder that is to be searched.
struct Folder {
    path: String,
    /// Below its root.
    depth: usize,
    is_behind_a_link: bool,
}

impl Folder {
    /// Otherwise a subagent could write to what a link here leads to, and so to its parent's prompt.
    fn protects_link_targets(&self) -> bool {
        !self.is_behind_a_link && self.path.split('/').count() <= PROTECTED_LINK_LEVELS as usize
    }
}

impl Skills {
    /// The workspace's skills, by folder name. One that cannot be used does not keep the others out.
    pub fn find(files: &Files) -> Self {
        let mut skills = Self::default();
        for root in ROOTS {
            let mut pending = VecDeque::from([Folder { path: root.into(), depth: 0, is_behind_a_link: false }]);
            for _ in 0..MAX_FOLDERS {
                let Some(folder) = pending.pop_front() else { break };
                pending.extend(skills.look_in(files, &folder));
            }
            if let Some(folder) = pending.front() {
                skills.leave_out(&folder.path, format!("only the first {MAX_FOLDERS} folders of {root} are searched"));
            }
        }
        skills
    }

    /// Adds the skill that `folder` is. If it is none, returns the folders in it, which may be.
    fn look_in(&mut self, files: &Files, folder: &Folder) -> Vec<Folder> {
        let mut entries: Vec<Entry> =
            files.list(&GuestPath::new(&folder.path)).into_iter().flatten().flatten().collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let is_skill_file = |entry: &Entry| entry.name.eq_ignore_ascii_case(FILE_NAME);
        let may_be_a_skill = |entry: &&Entry| {
            !(entry.is_file() || is_skill_file(entry) || entry.name.starts_with('.') || entry.name == "node_modules")
        };
        let own_file = entries.iter().find(|entry| is_skill_file(entry));
        // A root that is a skill itself may hold others too. Any other skill's folders are its own material.
        let is_searched = folder.depth == 0 || own_file.is_none();
        let mut inner = Vec::new();
        for entry in own_file.into_iter().chain(entries.iter().filter(may_be_a_skill).filter(|_| is_searched)) {
            let path = format!("{}/{}", folder.path, entry.name);
            let is_link = entry.kind().is_some_and(|kind| kind.is_symlink());
            if is_link && !folder.protects_link_targets() {
                self.leave_out(&path, "a link this deep, or behind another, is not followed; link to it from `skills`");
            } else if is_skill_file(entry) {
                self.add(files, &folder.path, path);
            } else if folder.depth == MAX_DEPTH {
                self.leave_out(&path, format!("a skill may be at most {MAX_DEPTH} folders deep"));
            } else {
                inner.push(Folder {
                    path,
                    depth: folder.depth + 1,
                    is_behind_a_link: folder.is_behind_a_link || is_link,
                });
            }
        }
        inner
    }

    fn add(&mut self, files: &Files, folder: &str, path: String) {
        let content = workspace_text::read(files, &GuestPath::new(&path), front_matter::MAX_CHARS);
        let front = content.map_err(|why| why.to_string()).and_then(|text| Ok(front_matter::parse(&text)?));
        let front = match front {
            Ok(front) if front.is_unlisted => return,
            Ok(front) => front,
            Err(why) => return self.leave_out(&path, why),
        };
        let folder_name = folder.rsplit('/').next().unwrap_or_default();
        let name = as_line(front.name.as_deref().unwrap_or(folder_name), 100);
        if let Some(other) = self.listed.iter().find(|skill| skill.name == name) {
            return self.leave_out(&path, format!("{} has the name {name} too", other.path));
        }
        if self.listed.len() == MAX_SKILLS {
            return self.leave_out(&path, format!("the prompt lists at most {MAX_SKILLS} skills"));
        }
        let path = text::one_line(&path).into_owned();
        self.listed.push(Skill { name, description: as_line(&front.description, 1024), path });
    }

    fn leave_out(&mut self, path: &str, why: impl std::fmt::Display) {
        self.left_out.push(text::one_line(&format!("{path} is left out of the prompt: {why}")).into_owned());
    }
}

fn as_line(words: &str, max_bytes: usize) -> String {
    text::shorten(&words.split_whitespace().collect::<Vec<_>>().join(" "), max_bytes).into_owned()
}
