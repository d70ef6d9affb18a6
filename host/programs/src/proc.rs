//! Reads what the host's `/proc` says of a process.

/// Reads the process's `file` in `/proc`, from a thread whose copy has `field`. Once the main thread has exited, only
/// the other threads show the process's memory.
pub(crate) fn read_of_a_live_thread(pid: u32, file: &str, field: &str) -> String {
    let read = |folder: std::path::PathBuf| {
        // A process chooses its own name, which need not be UTF-8.
        let text = String::from_utf8_lossy(&std::fs::read(folder.join(file)).ok()?).into_owned();
        text.lines().any(|line| line.starts_with(field)).then_some(text)
    };
    let of_another =
        || std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().find_map(|task| read(task.path()));
    read(format!("/proc/{pid}").into()).or_else(of_another).unwrap_or_default()
}

/// Adds up the numbers on the lines that start with one of `fields`.
pub(crate) fn sum_of_fields(text: &str, fields: &[&str]) -> u64 {
    let value = |line: &str| {
        let rest = fields.iter().find_map(|field| line.trim_start().strip_prefix(field))?;
        rest.split_whitespace().next()?.parse::<u64>().ok()
    };
    text.lines().filter_map(value).sum()
}
