//! A blob, which is only data unless git-lfs could read it as its config.

use std::io;

use super::inflate::refuse;
use crate::Permit;
use crate::git::config::could_start_a_config;
use crate::git::lfs;

const MAX_HELD_BYTES: usize = 64 << 20;

/// Gathers a blob's pieces, until they show that it is no config. For nearly every blob the first line does.
#[derive(Default)]
pub(super) struct Blob {
    held: Vec<u8>,
    /// How much was held at the last look. Each look waits for twice as much, so that all of them take linear time.
    seen_bytes: usize,
    is_no_config: bool,
}

impl Blob {
    pub fn add(&mut self, piece: &[u8]) {
        if self.is_no_config || self.held.len() > MAX_HELD_BYTES {
            return;
        }
        self.held.extend(piece);
        // A look at less could cut a byte order mark in two.
        if self.held.len() > 2 * self.seen_bytes + 3 {
            self.seen_bytes = self.held.len();
            self.is_no_config = !could_start_a_config(&self.held);
        }
    }

    pub fn check(self, permit: &Permit) -> io::Result<()> {
        if self.is_no_config { Ok(()) } else { check(permit, &self.held) }
    }
}

pub(super) fn check(permit: &Permit, content: &[u8]) -> io::Result<()> {
    if content.len() > MAX_HELD_BYTES && could_start_a_config(content) {
        let most = MAX_HELD_BYTES >> 20;
        return Err(refuse(format!("it holds a file of over {most} MiB that git-lfs could read as its config")));
    }
    lfs::check_blob(permit, content)
        .map_err(|reason| refuse(format!("it holds a file that may become a .lfsconfig: {reason}")))
}
