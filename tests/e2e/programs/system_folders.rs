//! Programs see `/usr` without any verdict, so what is private there must be covered.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;

use super::Session;
use crate::support::*;

fn system_folder() -> Option<TempDir> {
    let folder = tempfile::tempdir_in("/usr/local");
    let folder = folder.inspect_err(|_| eprintln!("Skipped: only root can make a folder in /usr/local.")).ok()?;
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    Some(folder)
}

#[test]
fn a_workspace_inside_a_system_folder_keeps_its_rules_under_that_name() {
    let Some(folder) = system_folder() else { return };
    std::fs::write(folder.path().join(".env"), "hidden text").unwrap();
    std::fs::write(folder.path().join("notes"), "open text").unwrap();
    let world =
        World::new().programs(&["*"]).defaults(json!({ "workspace": folder.path(), "grants": { "hide": [".env"] } }));
    let printed = world.exec(&format!("cd {}; cat notes .env; echo new > made", folder.path().display())).text;
    assert!(printed.contains("open text") && !printed.contains("hidden text"), "{printed}");
    assert!(folder.path().join("made").exists());
}

#[test]
fn no_program_starts_while_a_private_file_in_a_system_folder_cannot_be_covered() {
    let Some(folder) = system_folder() else { return };
    let world = World::new().programs(&["*"]);
    let config = folder.path().join("creel.json5");
    std::fs::copy(world.path("home/creel.json5"), &config).unwrap();
    let call = ["--config", config.to_str().unwrap(), "call", "exec", r#"{"command": "touch ran"}"#];
    world.creel(&call).ends(1, &["creel.json5, which is private", "move that out of /usr"]);
    assert!(!world.path("ws/ran").exists());

    std::os::unix::fs::symlink(folder.path(), world.path("home/plugins")).unwrap();
    assert_eq!(world.exec(&format!("ls {}", folder.path().display())).ok(), "");
}

#[test]
fn a_program_is_stopped_when_a_workspace_in_a_system_folder_is_replaced() {
    let Some(folder) = system_folder() else { return };
    let workspace = folder.path().join("app");
    std::fs::create_dir(&workspace).unwrap();
    let world = World::new().programs(&["*"]).defaults(json!({ "workspace": workspace }));
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": "touch up; sleep 20" }));
    eventually(|| workspace.join("up").exists());
    std::fs::remove_dir_all(&workspace).unwrap();
    std::fs::create_dir(&workspace).unwrap();
    session.outcome().fails(&["in a system folder was moved or removed"]);
}

#[test]
fn a_program_is_stopped_when_a_hidden_link_comes_to_lead_to_another_folder() {
    let Some(folder) = system_folder() else { return };
    let [one, two, link, next] = ["one", "two", "link", "next"].map(|name| folder.path().join(name));
    for (target, name) in [(one, &link), (two, &next)] {
        std::fs::create_dir(&target).unwrap();
        std::os::unix::fs::symlink(target, name).unwrap();
    }
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [link] } }));
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": "touch up; sleep 20" }));
    eventually(|| world.path("ws/up").exists());
    std::fs::rename(next, link).unwrap();
    session.outcome().fails(&["two in a system folder has become private"]);
}

#[test]
fn a_hidden_folder_that_programs_cannot_reach_needs_no_cover_until_they_can() {
    let Some(folder) = system_folder() else { return };
    let [keys, missing] = ["closed/keys", "missing"].map(|name| folder.path().join(name));
    std::fs::create_dir_all(&keys).unwrap();
    let set_mode = |mode| std::fs::set_permissions(keys.parent().unwrap(), PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o700);
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [keys] } }));
    let mut session = world.session(&[]);
    session.begin("exec", json!({ "command": format!("ls {keys:?} || touch up; sleep 20") }));
    eventually(|| world.path("ws/up").exists());
    set_mode(0o755);
    session.outcome().fails(&["has become private"]);
    world
        .defaults(json!({ "grants": { "fs": [{ "host": "../ws", "guest": missing }] } }))
        .exec("/bin/true")
        .fails(&["does not exist"]);
}

/// Gives these rights to the user of root's programs, and to others. The owner, the group and the mask may read and enter.
fn set_access_list(path: &Path, for_programs: u8, for_others: u8) {
    let entry = |(tag, rights, id): (u8, u8, u32)| [[tag, 0, rights, 0], id.to_le_bytes()].concat();
    let entries = [(1, 5, !0), (2, for_programs, 65_533), (4, 5, !0), (16, 5, !0), (32, for_others, !0)].map(entry);
    let list = [vec![2, 0, 0, 0], entries.concat()].concat();
    rustix::fs::setxattr(path, "system.posix_acl_access", &list, rustix::fs::XattrFlags::empty()).unwrap();
}

#[test]
fn a_hidden_folder_is_covered_if_only_the_user_of_roots_programs_can_reach_it() {
    let Some(folder) = system_folder() else { return };
    for way in ["owner", "group", "acl"] {
        let (closed, keys) = (folder.path().join(way), folder.path().join(way).join("keys"));
        std::fs::create_dir_all(keys.join("hidden")).unwrap();
        std::fs::set_permissions(&closed, PermissionsExt::from_mode(0o750)).unwrap();
        match way {
            "owner" => std::os::unix::fs::chown(&closed, Some(65_533), None).unwrap(),
            "group" => std::os::unix::fs::chown(&closed, None, Some(65_533)).unwrap(),
            _ => set_access_list(&closed, 5, 0),
        }
        let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [keys] } }));
        assert_eq!(world.exec(&format!("ls {keys:?}")).ok(), "", "{way}");
    }
}

/// A server that any user may reach, and a command that connects to it.
fn serve_at(path: &Path) -> (UnixListener, String) {
    let server = UnixListener::bind(path).unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
    (server, format!("python3 -ISc 'import socket; socket.socket(socket.AF_UNIX).connect({path:?})'"))
}

/// A session whose creel has a `/proc` mounted in `folder`, which rules out an overlay of `/usr`.
fn session_with_a_mirror(world: &World, folder: &Path) -> Session {
    let place = folder.join("mounted");
    std::fs::create_dir(&place).unwrap();
    let mut session = Session::over(world.start_after_mounting(&format!("mount -t proc test {place:?}"), "mcp"));
    assert_eq!(session.exec("stat -fc %T /usr").ok().trim_end().trim_end_matches("blk"), "fuse");
    session
}

/// Runs `test` once with an overlay of `/usr`, and once with a mirror.
fn with_either_view(test: impl Fn(&World, &mut Session, &Path)) {
    for has_overlay in [true, false] {
        let Some(folder) = system_folder() else { return };
        let world = World::new().programs(&["*"]);
        let mut session = if has_overlay { world.session(&[]) } else { session_with_a_mirror(&world, folder.path()) };
        test(&world, &mut session, folder.path());
    }
}

#[test]
fn no_socket_or_fifo_in_a_system_folder_leads_outside() {
    with_either_view(|world, session, folder| {
        let [socket, fifo] = ["socket", "fifo"].map(|name| folder.join(name));
        session.begin("exec", json!({ "command": "touch up; until test -s connect; do sleep 0.02; done; sh connect" }));
        eventually(|| world.path("ws/up").exists());
        let (_server, connect) = serve_at(&socket);
        world.write("ws/connect", connect);
        session.outcome().fails(&["Connection refused"]);

        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o666.into()).unwrap();
        std::fs::set_permissions(&fifo, PermissionsExt::from_mode(0o666)).unwrap();
        let _reader = std::fs::File::options().read(true).write(true).open(&fifo).unwrap();
        session.exec(&format!("dd if=/dev/null of={fifo:?} oflag=nonblock")).fails(&["No such device or address"]);
    });
}

#[test]
fn the_next_command_sees_a_package_that_was_installed_or_replaced_while_another_used_it() {
    with_either_view(|world, session, folder| {
        let package = folder.join("package");
        let show = format!("cat {package:?}/file");
        session.exec(&show).fails(&["No such file"]);
        for version in ["one", "two"] {
            std::fs::create_dir(&package).unwrap();
            std::fs::write(package.join("file"), version).unwrap();
            assert_eq!(session.exec(&show).ok(), version);
            let user = format!("exec 3< {package:?}/file; touch {version}; sleep 60");
            session.call("exec", json!({ "command": user, "background": true })).ok();
            eventually(|| world.path("ws").join(version).exists());
            std::fs::remove_dir_all(&package).unwrap();
        }
        session.exec(&show).fails(&["No such file"]);
    });
}

#[test]
fn roots_programs_change_nothing_in_a_system_folder_and_read_only_what_any_user_can() {
    with_either_view(|_, session, folder| {
        for (file, mode) in
            [("closed/file", 0o644), ("unlisted/file", 0o644), ("private", 0o640), ("barred", 0o604), ("open", 0o666)]
        {
            let file = folder.join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(&file, "text").unwrap();
            std::fs::set_permissions(file, PermissionsExt::from_mode(mode)).unwrap();
        }
        for (name, mode) in [("closed", 0o750), ("unlisted", 0o751)] {
            std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        std::fs::write(folder.join("listed"), "text").unwrap();
        set_access_list(&folder.join("listed"), 0, 4);
        std::os::unix::fs::chown(folder.join("barred"), None, Some(65_533)).unwrap();
        std::os::unix::fs::symlink("open", folder.join("link")).unwrap();
        assert_eq!(session.exec(&format!("cd {folder:?}; flock link cat link unlisted/file")).ok(), "texttext");
        for script in ["cat closed/file", "cat private", "cat barred", "cat listed", "ls unlisted"] {
            session.exec(&format!("cd {folder:?}; {script}")).fails(&["Permission denied"]);
        }
        for script in ["echo >> open", "echo > new", "rm open", "chmod 600 open", "touch open", "mv open /workspace"] {
            session.exec(&format!("cd {folder:?}; {script}")).fails(&["Read-only file system"]);
        }
        holds(
            &session.exec("touch /usr/new; unshare -U true; true").text,
            &["are read-only in the sandbox", "no privileges"],
        );
        assert_eq!(std::fs::read_to_string(folder.join("open")).unwrap(), "text");
    });
}

#[test]
fn a_mirror_shows_no_hidden_folder_and_nothing_of_creels_own_process() {
    let Some(folder) = system_folder() else { return };
    let [keys, workspace] = ["above/keys", "app"].map(|name| folder.path().join(name));
    for (folder, name) in
        [(&keys, "key"), (&folder.path().join("above/KEYS"), "key"), (&workspace, ".env"), (&workspace, "notes")]
    {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join(name), name).unwrap();
    }
    let grants = json!({ "hide": [keys, ".env"] });
    let world = World::new().programs(&["*"]).defaults(json!({ "workspace": workspace, "grants": grants }));
    let mut session = session_with_a_mirror(&world, folder.path());
    let show_all = "cat mounted/self/status app/{notes,.env} above/{keys,KEYS}/key; ls mounted; ls above/keys";
    let wait = "touch /workspace/up; until test -e /workspace/go; do sleep 0.02; done";
    let script = format!("{wait}; sleep 0.2; cd {:?}; {show_all}", folder.path());
    session.begin("exec", json!({ "command": script }));
    eventually(|| workspace.join("up").exists());
    // After more changes than inotify can queue, the view makes the kernel forget its names, and so the mounts on them.
    session.creel.signal(Signal::STOP);
    let most: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    for name in ["one", "two"].iter().cycle().take(most) {
        std::fs::write(workspace.join(name), "").unwrap();
    }
    std::fs::write(workspace.join("go"), "").unwrap();
    session.creel.signal(Signal::CONT);
    assert_eq!(session.outcome().stdout, "notes");
}

#[test]
fn the_rules_of_a_grant_of_the_whole_machine_hold_in_the_system_folders() {
    let Some(folder) = system_folder() else { return };
    std::fs::write(folder.path().join(".env"), "hidden text").unwrap();
    std::fs::write(folder.path().join("notes"), "open text").unwrap();
    let grants = json!({ "hide": [".env"], "fs": [{ "host": "/", "guest": "/host" }] });
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": grants }));
    let printed = world.exec(&format!("cd {}; cat notes .env", folder.path().display())).text;
    assert!(printed.contains("open text") && !printed.contains("hidden text"), "{printed}");
}

#[test]
fn a_rule_that_hides_a_whole_path_holds_in_the_system_folders_and_in_etc() {
    let Some(folder) = system_folder() else { return };
    let key = folder.path().join("a.key").display().to_string();
    std::fs::write(&key, "hidden text").unwrap();
    let hiding = |pattern: &str| World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [pattern] } }));
    for pattern in [folder.path().display().to_string(), key.replace("a.key", "*.key")] {
        let world = hiding(&pattern);
        world.exec(&format!("cat {key}")).fails(&["No such file"]);
        assert_ne!(world.creel(&["explain", "read", &key]).code, 0);
    }
    for pattern in [&key, &key.replace("usr", "USR"), "/usr/**/*.key", "/**/a.key", "/u*"] {
        hiding(pattern).exec(&format!("cat {key}")).fails(&["only a whole folder below /usr can be hidden"]);
    }
    // Where `/lib` is a link, the folder that it leads to is hidden, and no program runs without that.
    assert!(hiding("/li*/os-release").exec("cat /lib/os-release").is_error);
    hiding("/PROC/cpuinfo").exec("cat /proc/cpuinfo").fails(&["no rule holds"]);
    hiding("/**/a.key").creel(&["explain", "program", "git"]).ends(1, &["it could read /usr,", "no leading slash"]);
    for pattern in ["/etc/other", "**/a.key", "/srv*/key"] {
        hiding(pattern).exec("cat /etc/ld.so.conf").ok();
    }
    hiding("/etc/*.conf").exec("cat /etc/ld.so.conf").fails(&["No such file"]);
}

#[test]
fn check_says_so_if_a_rule_lets_no_program_start_and_a_call_says_it_once() {
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": ["/proc/cpuinfo"] } }));
    world.creel(&["check"]).ends(0, &["refused: start a program", "from grants.hide"]);
    assert_eq!(world.exec("true").text.matches("refused: start a program").count(), 1);
}

#[test]
fn a_hidden_folder_is_covered_in_every_letter_case() {
    let Some(folder) = system_folder() else { return };
    let keys = ["a/keys", "a/KEYS", "A/keys"].map(|name| folder.path().join(name));
    for folder in &keys {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join("key"), "hidden text").unwrap();
    }
    let world = World::new().programs(&["*"]).defaults(json!({ "grants": { "hide": [keys[0]] } }));
    for key in keys.map(|folder| folder.join("key").display().to_string()) {
        world.exec(&format!("cat {key}")).fails(&["No such file", "hidden by grants.hide"]);
        world.creel(&["explain", "read", &key]).ends(1, &["grants.hide"]);
    }
}

#[test]
fn a_bind_mount_gives_no_private_folder_a_second_path_in_a_system_folder() {
    let Some(folder) = system_folder() else { return };
    let world = World::new()
        .programs(&["*"])
        .defaults(json!({ "grants": { "hide": [".env"], "fs": [{ "host": "../read-only" }] } }));
    world.write("ws/part/.env", "hidden text");
    world.write("read-only/.env", "hidden text");
    let (place, [top, workspace]) = (folder.path().join("a place"), ["", "ws"].map(|name| world.path(name)));
    std::fs::create_dir(&place).unwrap();
    std::fs::set_permissions(&top, PermissionsExt::from_mode(0o755)).unwrap();
    for (mounts, files) in [
        (format!("mount --bind {top:?} {place:?}"), "ws/part/.env home/creel.json5"),
        (format!("mount --bind {workspace:?}/part {place:?}"), ".env"),
        (format!("mount --bind {top:?}/read-only {place:?}"), ".env"),
        (format!("cp {workspace:?}/part/.env {place:?}; mount --bind {place:?} {workspace:?}/part"), ".env"),
    ] {
        let mut session = Session::over(world.start_after_mounting(&mounts, "mcp"));
        assert_eq!(session.exec(&format!("cd {place:?}; cat {files}; true")).ok(), "", "{mounts}");
    }

    let mut session = session_with_a_mirror(&world, folder.path());
    let creel = session.creel.child().id().to_string();
    let mut mount = world.command("/usr/bin/nsenter");
    Running::of(mount.args(["--mount", "--target", &creel, "/bin/mount", "--bind"]).args([&workspace, &place]))
        .finish()
        .ok();
    assert_eq!(session.exec(&format!("cat {place:?}/part/.env; true")).ok(), "");
}

#[test]
fn the_next_command_sees_an_alternative_that_was_installed_or_switched() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("Skipped: only root can mount.");
    }
    let world = World::new().programs(&["*"]);
    let mut session = Session::over(world.start_after_mounting("mount -t tmpfs test /etc/alternatives", "mcp"));
    let link = format!("/proc/{}/root/etc/alternatives/tool", session.creel.child().id());
    session.exec("ls /etc/alternatives; /etc/alternatives/tool").fails(&["No such file"]);
    for (program, printed) in [("/usr/bin/basename", "b\n"), ("/usr/bin/dirname", "a\n")] {
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(program, &link).unwrap();
        assert_eq!(session.exec("cd /etc/alternatives; ./$(ls) a/b").ok(), printed);
    }
}

#[test]
fn a_file_of_etc_that_is_replaced_stays_readable_where_it_is_open() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("Skipped: only root can mount.");
    }
    let world = World::new().programs(&["*"]);
    let mounts = "mount -t tmpfs test /etc/alternatives && echo old > /etc/alternatives/file";
    let mut session = Session::over(world.start_after_mounting(mounts, "mcp"));
    let reader =
        "exec 3< /etc/alternatives/file; : > up; until test -e go; do sleep 0.02; done; cat <&3 > read; mv read done";
    session.call("exec", json!({ "command": reader, "background": true })).ok();
    eventually(|| world.path("ws/up").exists());
    let file = format!("/proc/{}/root/etc/alternatives/file", session.creel.child().id());
    std::fs::remove_file(&file).unwrap();
    std::fs::write(&file, "newer\n").unwrap();
    assert_eq!(session.exec("cat /etc/alternatives/file; : > go").ok(), "newer\n");
    eventually(|| world.path("ws/done").exists());
    assert_eq!(world.read("ws/done").unwrap(), "old\n");
}
