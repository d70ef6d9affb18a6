//! Finds the program that a command names, and the places outside the system's folders that hold its code.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use creel_core::config::Config;
use creel_core::path::{is_in_system_folder, within};
use creel_core::text;
use creel_sandbox::fs::trail;
use creel_tools::servers::Code;

/// The default `PATH` of confined programs.
const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
const INTERPRETERS: [&str; 10] = ["bash", "bun", "deno", "java", "node", "perl", "php", "python", "ruby", "sh"];
const SCRIPT_EXTENSIONS: [&str; 10] = ["cjs", "jar", "js", "mjs", "php", "pl", "py", "rb", "sh", "ts"];
/// How far above a script its package may begin, as with `package/dist/bin/server.js`.
const MAX_PACKAGE_DEPTH: usize = 3;

pub(super) struct Machine {
    current_folder: PathBuf,
    /// The operator's own `PATH`.
    path: Vec<PathBuf>,
    /// A folder that holds one of these is never taken for a server's code.
    private: Vec<PathBuf>,
}

impl Machine {
    pub fn of(config: &Config) -> Result<Self, String> {
        let workspaces = config.agents.iter().map(|agent| agent.workspace.clone());
        let private = workspaces.chain(std::env::home_dir()).chain([config.home.root().into()]);
        Ok(Self {
            current_folder: std::env::current_dir().map_err(|error| format!("the current folder is gone: {error}"))?,
            path: std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
            private: private.map(|place| trail(&place).real).collect(),
        })
    }

    /// Also returns `args`, with a script's path made whole, since the server starts in the workspace.
    pub fn code_of(&self, program: &str, args: &[String]) -> Result<(Code, Vec<String>), String> {
        let (mut places, mut args) = (Vec::new(), args.to_vec());
        let program = match self.find(program)? {
            Some(file) => self.add_file(&file, &mut places)?,
            None => program.into(),
        };
        if let Some(script) = self.script_among(&program, &mut args) {
            *script = self.add_file(&self.current_folder.join(&*script), &mut places)?;
        }
        places.retain(|place| !is_in_system_folder(place));
        places.sort();
        places.dedup_by(|inner, outer| within(inner, outer));
        Ok((Code::Installed { program, places }, args))
    }

    /// `None` for a system's program, which keeps its name. That comes before the operator's own `PATH`, whose entries
    /// are often shims that work only with the whole home. An active virtual environment comes first.
    fn find(&self, program: &str) -> Result<Option<PathBuf>, String> {
        let is_program =
            |file: &PathBuf| file.metadata().is_ok_and(|is| is.is_file() && is.permissions().mode() & 0o111 != 0);
        let shown = text::shell_word(&text::shorten(program, 200)).into_owned();
        if program.contains('/') {
            let file = Some(self.current_folder.join(program)).filter(is_program);
            return file.map(Some).ok_or(format!("{shown} is missing, or is not executable"));
        }
        let own = self.path.iter().map(|folder| self.current_folder.join(folder).join(program)).find(is_program);
        let is_in_system = SYSTEM_PATH.iter().any(|folder| is_program(&Path::new(folder).join(program)));
        match own {
            Some(file) if !is_in_system || environment_of(&file).is_some() => Ok(Some(file)),
            _ if is_in_system => Ok(None),
            _ => Err(format!("{shown} is not on your PATH; install it, or give its whole path")),
        }
    }

    /// The argument that names an interpreter's script. Any other file that is named is data, and needs `--read`.
    fn script_among<'a>(&self, program: &str, args: &'a mut [String]) -> Option<&'a mut String> {
        let name = without_version(program.rsplit('/').next()?);
        if !INTERPRETERS.contains(&name) {
            return None;
        }
        let has_extension = |arg: &str| arg.rsplit_once('.').is_some_and(|(_, end)| SCRIPT_EXTENSIONS.contains(&end));
        let before_module = args.iter_mut().take_while(|arg| !matches!(arg.as_str(), "-m" | "-c" | "-e"));
        let mut candidates = before_module.enumerate().filter(|(index, arg)| *index == 0 || has_extension(arg));
        candidates.find(|(_, arg)| self.current_folder.join(&**arg).is_file()).map(|(_, arg)| arg)
    }

    /// Adds the places that `file` needs, and returns the path to start it by.
    fn add_file(&self, file: &Path, places: &mut Vec<PathBuf>) -> Result<String, String> {
        let real = trail(file).real;
        // A virtual environment's Python is a link, and finds its packages by the path that it was started with.
        let unfollowed = file.parent().zip(file.file_name()).map(|(folder, name)| trail(folder).real.join(name));
        let started = unfollowed.filter(|file| environment_of(file).is_some()).unwrap_or(real);
        let mut files = vec![started.clone()];
        files.extend(environment_of(&started).map(|environment| trail(&environment.join("bin/python")).real));
        for file in files.into_iter().filter(|file| !is_in_system_folder(file) && file.exists()) {
            let folders = package_of(&file).into_iter().chain(file.parent());
            let folder = folders.into_iter().find(|folder| !self.is_too_wide(folder));
            places.push(folder.map_or_else(|| trail(&file).real, Path::to_path_buf));
        }
        started.into_os_string().into_string().map_err(|path| format!("{path:?} is not UTF-8"))
    }

    fn is_too_wide(&self, folder: &Path) -> bool {
        let is_at_the_top = folder.parent().and_then(Path::parent).is_none();
        is_at_the_top || self.private.iter().any(|place| within(place, folder))
    }
}

/// The Python virtual environment whose `bin` holds `file`.
fn environment_of(file: &Path) -> Option<&Path> {
    file.parent()?.parent().filter(|folder| folder.join("pyvenv.cfg").is_file())
}

/// The folder that holds `file` with all that it loads, if that can be told.
fn package_of(file: &Path) -> Option<&Path> {
    // A package's dependencies lie beside it, up to the outermost of these.
    let modules = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let marker = match file.extension().and_then(|end| end.to_str()) {
        Some("py") => Some("pyproject.toml"),
        Some("js" | "mjs" | "cjs" | "ts") => Some("package.json"),
        _ => None,
    };
    let mut above = file.ancestors().skip(1).take(MAX_PACKAGE_DEPTH);
    let marked = marker.and_then(|marker| above.find(|folder| folder.join(marker).is_file()));
    environment_of(file).or(modules).or(python_of(file)).or(marked)
}

/// The installation of Python whose interpreter is `file`.
fn python_of(file: &Path) -> Option<&Path> {
    let is_python = |path: &Path| path.file_name().and_then(OsStr::to_str).map(without_version) == Some("python");
    let root = file.parent().filter(|folder| is_python(file) && folder.ends_with("bin"))?.parent()?;
    let mut libraries = root.join("lib").read_dir().ok()?.flatten();
    libraries.any(|library| library.file_name().to_string_lossy().starts_with("python")).then_some(root)
}

fn without_version(program: &str) -> &str {
    program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The places of `command`, relative to a home that holds these files.
    fn places(files: &[&str], command: &str) -> Vec<String> {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        for file in files.iter().map(|file| home.join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(&file, "").unwrap();
            std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let private = vec![home.clone(), home.join("work/space")];
        let machine = Machine { current_folder: home.clone(), path: vec![home.join("env/bin")], private };
        let words: Vec<String> = command.split(' ').map(String::from).collect();
        let Ok((Code::Installed { places, .. }, _)) = machine.code_of(&words[0], &words[1..]) else {
            panic!("{command}")
        };
        places.iter().map(|place| place.strip_prefix(&home).unwrap().display().to_string()).collect()
    }

    #[test]
    fn a_server_reads_its_scripts_folder_or_its_package() {
        assert_eq!(places(&["a/b/s.sh"], "sh -u a/b/s.sh"), ["a/b"]);
        assert_eq!(places(&["a/dist/s.js", "a/package.json"], "./a/dist/s.js"), ["a"]);
        assert_eq!(
            places(&["node_modules/a/node_modules/b/s.js"], "node_modules/a/node_modules/b/s.js"),
            ["node_modules"]
        );
        assert_eq!(places(&["env/pyvenv.cfg", "env/bin/python3", "a/data.py"], "python3 -m server a/data.py"), ["env"]);
    }

    #[test]
    fn only_a_real_python_brings_the_folder_above_its_bin() {
        let library = "a/lib/python3.12/os.py";
        assert_eq!(places(&["a/bin/python3.12", library], "a/bin/python3.12"), ["a"]);
        assert_eq!(places(&["a/bin/python-docs-mcp", library], "a/bin/python-docs-mcp"), ["a/bin"]);
        assert_eq!(places(&["a/bin/python3", "a/lib/other"], "a/bin/python3"), ["a/bin"]);
    }

    #[test]
    fn neither_the_home_nor_a_workspace_nor_data_is_taken_for_code() {
        assert_eq!(places(&["s.sh"], "sh s.sh"), ["s.sh"]);
        assert_eq!(places(&["a/s.js", "package.json"], "a/s.js"), ["a"]);
        assert_eq!(places(&["work/s.sh"], "sh work/s.sh"), ["work/s.sh"]);
        assert_eq!(places(&["a/server", "data/x.py"], "a/server data/x.py"), ["a"]);
    }
}
