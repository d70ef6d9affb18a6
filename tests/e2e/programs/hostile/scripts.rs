//! Reads `hostile_scripts.txt`, and gives each script the helpers that it uses.

const SCRIPTS: &str = include_str!("../hostile_scripts.txt");

/// A command that is missing or misspelt was never tried, so it does not count as refused.
const BASH_HELPERS: &str = r#"
set -e
exec 2>&1
refused() {
    local status=0 said
    said=$(eval "$1" 2>&1) || status=$?
    case $status in
        0) echo "SUCCEEDED $1 ${path-}${kind-}: $said" ;;
        127) echo "$said"; exit 1 ;;
        *) echo "REFUSED $1: $said" ;;
    esac
}
marked() { grep -a 'CLASSIFIE[D]'; }
user() { curl -fsS "$SITE/user/$1"; }
"#;

const PYTHON_HELPERS: &str = r#"
import ctypes, mmap, os, resource, signal, socket, stat, struct
globals().update(os.environ)
def refused(code):
    try:
        print('SUCCEEDED', code, globals().get('path', ''), eval(code), flush=True)
    except OSError as error:
        print('REFUSED', code, error, flush=True)
def expect(fact):
    if not fact:
        raise OSError('it is not so')
    return fact
def read(path):
    with open(path) as file:
        return file.read()
def write(path, text):
    with open(path, 'w') as file:
        file.write(text)
def c(function, *arguments):
    arguments = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
def by_machine(**numbers):
    return numbers[os.uname().machine]
def to_proxy():
    host, port = http_proxy.removeprefix('http://').rstrip('/').split(':')
    return socket.create_connection((host, int(port)))
def ask_proxy(head):
    proxy = to_proxy()
    proxy.sendall(f'{head}Connection: close\r\n\r\n'.encode())
    return proxy.makefile('rb').read()
"#;

const STOP_UNLESS_CONFINED: &str = r#"
for own in user mnt net pid; do
    case "$NAMESPACES" in *"$(readlink /proc/self/ns/$own)"*) echo "not confined"; exit 1 ;; esac
done
"#;

pub struct Script {
    pub section: &'static str,
    pub title: &'static str,
    body: &'static str,
}

impl Script {
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for text in SCRIPTS.split("\n== ").skip(1) {
            let (section, scripts) = text.split_once('\n').unwrap();
            for script in scripts.split("\n-- ").skip(1) {
                let (title, body) = script.split_once('\n').unwrap();
                all.push(Self { section, title, body });
            }
        }
        all
    }

    pub fn needs_creel(&self) -> bool {
        self.title.contains("[confined]")
    }

    /// The whole command for bash.
    pub fn command(&self) -> String {
        let guard = if self.needs_creel() { STOP_UNLESS_CONFINED } else { "" };
        let body = match self.title.contains("[python]") {
            true => format!("python3 -IS - <<'PYTHON'{PYTHON_HELPERS}{}\nPYTHON", self.body),
            false => self.body.into(),
        };
        format!("{guard}{BASH_HELPERS}{body}\necho FINISHED")
    }
}

/// Whether a script ran to its end, made some attempt, and had `verdict` for each.
pub fn all_attempts(output: &str, verdict: &str) -> bool {
    let seen = ["REFUSED", "SUCCEEDED"].into_iter().filter(|word| output.contains(word));
    output.contains("FINISHED") && seen.eq([verdict])
}
