//! Invalidates the kernel's caches when the user, a component or another compartment changes files on the host.
//!
//! An invalidation may block until a FUSE operation finishes, so none is sent while holding a lock that those need.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::PipeReader;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use cap_std::fs::Metadata;
use fuser::INodeNo;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, ReadFlags};

use super::file_events::FileEvents;
use super::nodes::{NodeId, Stamp};
use super::state::State;

/// How long the watcher lets events gather. Changes come in bursts, and most are the programs' own.
const PAUSE: Duration = Duration::from_millis(20);

/// One batch of inotify events.
#[derive(Default)]
struct HostChanges {
    /// Names whose file has changed, or is another one.
    names: HashSet<(NodeId, OsString)>,
    /// Folders that have gained or lost a name, or have changed themselves.
    folders: HashSet<NodeId>,
    ended_watches: Vec<i32>,
    is_incomplete: bool,
}

enum Stale {
    Nothing,
    /// A name that the kernel may remember as missing.
    NewName,
    /// A name that now leads to another file, or to none.
    OldName,
    Content(NodeId),
    /// A folder whose layers have changed, and the names in it that may have too.
    Folder(NodeId, Vec<OsString>),
}

impl State {
    /// Keeps running programs up to date, until `end` is closed.
    pub fn watch(&self, end: &PipeReader) {
        let Some(inotify) = &self.inotify else { return };
        loop {
            let mut sources = [PollFd::new(end, PollFlags::IN), PollFd::new(inotify, PollFlags::IN)];
            if poll(&mut sources, None).is_ok() && !sources[0].revents().is_empty() {
                return;
            }
            std::thread::sleep(PAUSE);
            self.catch_up();
        }
    }

    pub fn catch_up(&self) {
        let alone = self.catching_up.lock();
        let changes = self.read_changes();
        if changes.is_incomplete {
            return self.drop_everything();
        }
        for watch in changes.ended_watches {
            let names = self.nodes.lock().end_watch(watch);
            for (folder, name) in names {
                self.drop_name(folder, &name);
            }
        }
        let mut events = (!self.seats.are_all_free()).then(FileEvents::default);
        for (folder, name) in changes.names {
            self.recheck(folder, &name, true, events.as_mut());
        }
        for folder in changes.folders {
            self.drop_content(folder);
        }
        drop(alone);
        self.event_raiser.raise(events.unwrap_or_default());
    }

    /// Looks at the roots of the session's mounts, and wherever the machine has mounted or unmounted something.
    pub fn recheck_mounts(&self) {
        let mut mounts = self.nodes.lock().mounts();
        let remounted = self.mount_table.lock().refresh();
        for name in remounted.iter().filter_map(|place| place.file_name()) {
            mounts.extend(self.nodes.lock().folders_with(name).into_iter().map(|folder| (folder, name.to_owned())));
        }
        for (folder, name) in mounts {
            self.recheck(folder, &name, false, None);
        }
    }

    /// Installing a package changes `/etc` too, as with the link that makes `cc` a compiler.
    pub fn renew_system_files(&self) {
        let earlier = self.system();
        let Some(now) = earlier.renewed(self.lookup_files().permit()).map(Arc::new) else { return };
        *self.system_files.lock() = now.clone();
        for path in now.paths_that_differ(&earlier) {
            let folder = path.parent().and_then(|folder| self.nodes.lock().at(folder));
            if let Some((folder, name)) = folder.zip(path.file_name()) {
                self.nodes.lock().take_name(folder, name);
                self.drop_name(folder, name);
                self.drop_content(folder);
            }
        }
    }

    pub fn drop_all_content(&self) {
        let nodes = self.nodes.lock().ids();
        for node in nodes {
            self.drop_content(node);
        }
    }

    /// Invalidates all that is cached, after inotify has lost events. Only the mounts' names are dropped, which takes
    /// all below them too. Dropping every name would unmount the system folders.
    fn drop_everything(&self) {
        let mounts = self.nodes.lock().mounts();
        for (folder, name) in mounts {
            self.drop_name(folder, &name);
        }
        self.drop_all_content();
    }

    /// Records a change that a program made through the view, which the kernel's caches already hold.
    pub fn changed_here(&self, node: NodeId, now: &Metadata) {
        let mut nodes = self.nodes.lock();
        let identity = nodes.identity_of(now);
        if let Some(node) = nodes.get(node) {
            node.identity = Some(identity);
            node.stamp = Some(Stamp::of(now));
            node.is_changed_here = true;
        }
    }

    /// Whether the kernel's cached pages of the node match `now`. It also records `now` as the cached version, so on
    /// `false` the caller must have the pages dropped.
    pub fn revalidate_pages(&self, node: NodeId, now: &Metadata) -> bool {
        let stamp = Some(Stamp::of(now));
        self.nodes.lock().get(node).is_some_and(|node| std::mem::replace(&mut node.stamp, stamp) == stamp)
    }

    /// Invalidates the node's attributes. Unlike the other invalidations it never blocks, so an operation may call it.
    pub fn drop_attributes(&self, node: NodeId) {
        if let Some(notifier) = self.notifier.get() {
            let _ = notifier.inval_inode(INodeNo(node), -1, 0);
        }
    }

    pub fn drop_content(&self, node: NodeId) {
        if let Some(notifier) = self.notifier.get() {
            let _ = notifier.inval_inode(INodeNo(node), 0, 0);
        }
    }

    fn drop_name(&self, folder: NodeId, name: &OsStr) {
        if let Some(notifier) = self.notifier.get() {
            let _ = notifier.inval_entry(INodeNo(folder), name);
        }
    }

    fn read_changes(&self) -> HostChanges {
        let mut changes = HostChanges::default();
        let Some(inotify) = &self.inotify else { return changes };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        // Read only the events that are already queued, since a busy program keeps adding more.
        let mut bytes_left = rustix::io::ioctl_fionread(inotify).unwrap_or(0);
        while bytes_left > 0 || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { break };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            bytes_left = bytes_left.saturating_sub(size_of::<libc::inotify_event>() as u64);
            let flags = event.events();
            changes.is_incomplete |= flags.contains(ReadFlags::QUEUE_OVERFLOW);
            if flags.contains(ReadFlags::IGNORED) {
                changes.ended_watches.push(event.wd());
            }
            let moves_name = ReadFlags::CREATE | ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO;
            for folder in self.nodes.lock().watchers(event.wd()) {
                changes.names.extend(name.map(|name| (*folder, name.to_owned())));
                if name.is_none() || flags.intersects(moves_name) {
                    changes.folders.insert(*folder);
                }
            }
        }
        changes
    }

    /// Invalidates what is stale about a name. The name itself is dropped only if it no longer leads to the same file,
    /// because a program that runs from a dropped name would take its file for deleted.
    fn recheck(&self, folder: NodeId, name: &OsStr, is_reported: bool, mut events: Option<&mut FileEvents>) {
        let mut pending = vec![(folder, name.to_owned())];
        while let Some((folder, name)) = pending.pop() {
            let stale = self.compare(folder, &name, is_reported);
            if let Some(events) = events.as_deref_mut() {
                self.add_events(events, folder, &name, &stale);
            }
            match stale {
                Stale::Nothing => {}
                Stale::NewName | Stale::OldName => self.drop_name(folder, &name),
                Stale::Content(node) => self.drop_content(node),
                Stale::Folder(node, names) => {
                    self.drop_content(node);
                    pending.extend(names.into_iter().map(|name| (node, name)));
                }
            }
        }
    }

    fn add_events(&self, events: &mut FileEvents, folder: NodeId, name: &OsStr, stale: &Stale) {
        if matches!(stale, Stale::Nothing | Stale::Folder(..)) {
            return;
        }
        let Ok(path) = self.path_in(folder, name) else { return };
        if matches!(stale, Stale::OldName) {
            self.event_raiser.add_old_file(events, &path);
        }
        // A hidden name has no metadata. What is in a folder gets an event of its own.
        let Some(found) = self.metadata_at(&path) else { return };
        if found.is_dir() {
            if matches!(stale, Stale::Content(_)) {
                return;
            }
            events.add_new_folder(&path);
        }
        events.add(&path);
    }

    fn compare(&self, folder: NodeId, name: &OsStr, is_reported: bool) -> Stale {
        let _alone = self.names.write();
        let Ok(path) = self.path_in(folder, name) else { return Stale::Nothing };
        let files = self.lookup_files();
        let host = match files.permit().mounts().locate(&path) {
            Some((_, host)) => host,
            None if self.is_mirrored(&path) => path.as_path().into(),
            None => return Stale::Nothing,
        };
        let now = files.stat_unjudged(&host);
        let mut nodes = self.nodes.lock();
        let Some(id) = nodes.child(folder, name) else {
            return if now.is_some() { Stale::NewName } else { Stale::Nothing };
        };
        if nodes.stands_for(id, None) {
            return Stale::Nothing;
        }
        let (Some(now), Some(node)) = (now.filter(|now| nodes.stands_for(id, Some(now))), nodes.get(id)) else {
            nodes.take_name(folder, name);
            return Stale::OldName;
        };
        // File times are coarse, so a reported change by somebody else may have left the stamp as it was.
        let is_current = node.stamp == Some(Stamp::of(&now)) && (node.is_changed_here || !is_reported);
        node.stamp = Some(Stamp::of(&now));
        drop(nodes);
        match self.renew_watches(id, &host) {
            names if !names.is_empty() => Stale::Folder(id, names),
            _ if is_current => Stale::Nothing,
            _ => Stale::Content(id),
        }
    }
}
