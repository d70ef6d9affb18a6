//! Every operation of `wasi:filesystem`.

use wasip2::clocks::wall_clock::Datetime;
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, ErrorCode, NewTimestamp, OpenFlags, PathFlags};

use crate::{Outcome, shown};

const FOLLOW: PathFlags = PathFlags::SYMLINK_FOLLOW;
const READ: DescriptorFlags = DescriptorFlags::READ;
const WRITE: DescriptorFlags = DescriptorFlags::WRITE;
const PLAIN: OpenFlags = OpenFlags::empty();
const LONG_AGO: NewTimestamp = NewTimestamp::Timestamp(Datetime { seconds: 1, nanoseconds: 0 });

pub struct Files {
    /// Paths are relative to it: `/`, until a `cd`.
    pub base: Option<Descriptor>,
    /// Files that are left open, the newest last.
    held: Vec<Descriptor>,
}

impl Files {
    pub fn new() -> Self {
        Self { base: get_directories().pop().map(|(root, _)| root), held: Vec::new() }
    }

    pub fn run(&mut self, op: &[&str]) -> Outcome {
        let base = self.base.as_ref().ok_or("no preopen")?;
        if let ["cd", path] = op {
            self.base = Some(base.open_at(FOLLOW, path, OpenFlags::DIRECTORY, READ).map_err(shown)?);
            return Ok(String::new());
        }
        match *op {
            ["hold", path] => self.held.push(base.open_at(FOLLOW, path, PLAIN, WRITE).map_err(shown)?),
            ["create-and-hold", path] => {
                self.held
                    .push(base.open_at(FOLLOW, path, OpenFlags::CREATE | OpenFlags::TRUNCATE, WRITE).map_err(shown)?);
            }
            ["write-and-hold", path, content] => {
                let file = base.open_at(FOLLOW, path, OpenFlags::CREATE | OpenFlags::TRUNCATE, WRITE).map_err(shown)?;
                file.write(content.as_bytes(), 0).map_err(shown)?;
                // It is never closed, not even when the call returns.
                std::mem::forget(file);
            }
            ["append-to-held"] => {
                let stream = self.held.last().ok_or("nothing is held")?.append_via_stream().map_err(shown)?;
                stream.blocking_write_and_flush(b"more").map_err(shown)?;
            }
            ["await", path] => {
                while base.stat_at(FOLLOW, path).is_err() {
                    wasip2::clocks::monotonic_clock::subscribe_duration(5_000_000).block();
                }
            }
            _ => return attempt(base, op).map_err(|code| code.name().into()),
        }
        Ok(String::new())
    }
}

fn attempt(base: &Descriptor, op: &[&str]) -> Result<String, ErrorCode> {
    let open = |path: &str, how, flags| base.open_at(FOLLOW, path, how, flags);
    let text = |file: Descriptor| Ok(String::from_utf8_lossy(&file.read(4096, 0)?.0).into_owned());
    let stream = |stream: wasip2::io::streams::OutputStream| {
        stream.blocking_write_and_flush(b"changed").map_err(|_| ErrorCode::Io)
    };
    let number = |text: &str| text.parse::<u64>().unwrap_or_default();
    match *op {
        ["read", path] => return text(open(path, PLAIN, READ)?),
        ["read-no-follow", path] => return text(base.open_at(PathFlags::empty(), path, PLAIN, READ)?),
        ["read-without-flags", path] => return text(open(path, PLAIN, DescriptorFlags::empty())?),
        ["stat", path] => return Ok(base.stat_at(FOLLOW, path)?.size.to_string()),
        ["lstat", path] => return Ok(base.stat_at(PathFlags::empty(), path)?.size.to_string()),
        ["hash", path] => return Ok(base.metadata_hash_at(FOLLOW, path)?.lower.to_string()),
        ["readlink", path] => return base.readlink_at(path),
        ["list", path] => {
            let entries = open(path, OpenFlags::DIRECTORY, READ)?.read_directory()?;
            let mut names: Vec<_> =
                std::iter::from_fn(|| entries.read_directory_entry().ok()?).map(|entry| entry.name).collect();
            names.sort();
            return Ok(names.join(" "));
        }
        ["write", path, content] => {
            _ = open(path, OpenFlags::CREATE | OpenFlags::TRUNCATE, WRITE)?.write(content.as_bytes(), 0)?;
        }
        ["write-at", path, offset] => _ = open(path, OpenFlags::CREATE, WRITE)?.write(b"x", number(offset))?,
        ["append", path] => stream(open(path, PLAIN, WRITE)?.append_via_stream()?)?,
        ["resize", path, size] => open(path, OpenFlags::CREATE, WRITE)?.set_size(number(size))?,
        ["touch", path] => base.set_times_at(FOLLOW, path, LONG_AGO, LONG_AGO)?,
        // These ask only to read, and then try to change the file all the same.
        ["reader-truncates", path] => drop(open(path, OpenFlags::TRUNCATE, READ)?),
        ["reader-creates", path] => drop(open(path, OpenFlags::CREATE, READ)?),
        ["reader-touches", path] => open(path, PLAIN, READ)?.set_times(LONG_AGO, LONG_AGO)?,
        ["reader-resizes", path] => open(path, PLAIN, READ)?.set_size(0)?,
        ["reader-writes", path] => _ = open(path, PLAIN, READ)?.write(b"changed", 0)?,
        ["reader-streams", path] => stream(open(path, PLAIN, READ)?.write_via_stream(0)?)?,
        ["reader-appends", path] => stream(open(path, PLAIN, READ)?.append_via_stream()?)?,
        ["mkdir", path] => base.create_directory_at(path)?,
        ["rmdir", path] => base.remove_directory_at(path)?,
        ["unlink", path] => base.unlink_file_at(path)?,
        ["rename", from, to] => base.rename_at(from, base, to)?,
        ["link", from, to] => base.link_at(PathFlags::empty(), from, base, to)?,
        ["symlink", target, path] => base.symlink_at(target, path)?,
        ["log", text] => eprintln!("{text}"),
        _ => panic!("unknown op {op:?}"),
    }
    Ok(String::new())
}
