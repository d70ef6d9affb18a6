//! What an outside agent asks to do. Each request is judged and audited as the built-in tool that does the same.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::v1::schema::{ToolCallContent, ToolCallUpdateFields, ToolKind};
use creel_core::path::GuestPath;
use creel_core::{ToolOutput, text};
use creel_grants::{FileOp, Mounts, outside};
use creel_sandbox::fs::{self, Files};
use creel_sandbox::{Call, Control};
use creel_tools::Gate;
use serde_json::{Value, json};

use super::view::View;

/// In one call.
const MAX_PATHS: usize = 256;
const MAX_PATH_BYTES: usize = 4096;
const MAX_URL_BYTES: usize = 16 << 10;

/// What a tool call of the agent's would do, as far as it has said.
#[derive(Clone, Default)]
pub(super) struct Intent {
    kind: Option<ToolKind>,
    pub paths: Vec<PathBuf>,
    pub url: Option<String>,
    /// Whether it named a path or URL that was too long to keep, and so cannot be judged.
    is_incomplete: bool,
}

/// What an [`Intent`] is judged as.
pub(super) enum Judged {
    Harmless,
    /// An access to each of its paths, and all below them.
    Files(FileOp),
    Fetch,
    /// A command, or anything else that cannot be held to paths or a URL.
    Command,
}

impl Intent {
    pub fn update(&mut self, fields: &ToolCallUpdateFields) {
        let diffs = fields.content.iter().flatten().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(&diff.path),
            _ => None,
        });
        for path in fields.locations.iter().flatten().map(|location| &location.path).chain(diffs) {
            if path.as_os_str().len() > MAX_PATH_BYTES {
                self.is_incomplete = true;
            } else if self.paths.len() <= MAX_PATHS && !self.paths.contains(path) {
                // One more than the limit is kept, to show that there are too many.
                self.paths.push(path.clone());
            }
        }
        self.kind = fields.kind.or(self.kind);
        if let Some(url) = fields.raw_input.as_ref().and_then(|input| input["url"].as_str()) {
            self.is_incomplete |= url.len() > MAX_URL_BYTES;
            self.url = Some(text::head(url, MAX_URL_BYTES).into());
        }
    }

    pub fn judged_as(&self, view: &View, mounts: &Mounts) -> Judged {
        let names_paths = (1..=MAX_PATHS).contains(&self.paths.len());
        let any_path = |is: fn(&Path) -> bool| {
            self.paths.iter().filter_map(|path| view.host_path(mounts, path)).any(|host| is(&host))
        };
        match self.kind {
            _ if self.is_incomplete => Judged::Command,
            Some(ToolKind::Think) if self.paths.is_empty() && self.url.is_none() => Judged::Harmless,
            // A verdict on a link's target is none on its name, and nothing says where a folder's files would land.
            Some(ToolKind::Delete | ToolKind::Move) if any_path(Path::is_symlink) => Judged::Command,
            Some(ToolKind::Move) if any_path(Path::is_dir) => Judged::Command,
            Some(ToolKind::Read | ToolKind::Search) if names_paths => Judged::Files(FileOp::Read),
            Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move) if names_paths => Judged::Files(FileOp::Write),
            Some(ToolKind::Fetch) => Judged::Fetch,
            _ => Judged::Command,
        }
    }
}

/// A request that has been judged and audited, as a call for the transcript.
pub(super) struct Handled {
    pub tool: &'static str,
    pub arguments: Value,
    pub output: ToolOutput,
    /// Whether it failed because there is no such file.
    pub is_missing: bool,
    /// The write limit, if it failed at that.
    pub met_limit: Option<String>,
}

/// Does something to a file that the agent names, under the permit of the `read` or the `write` tool.
/// `control` counts what it writes.
pub(super) fn on_file(
    gate: &Gate,
    view: &View,
    op: FileOp,
    path: &Path,
    control: Control,
    act: impl FnOnce(&Files, &GuestPath) -> fs::Result<String>,
) -> Handled {
    let (tool, arguments) = (op.verb(), json!({ "path": text::shorten(&path.to_string_lossy(), 4096) }));
    let (mut recording, admitted) = gate.stand_in_for(tool, &arguments.to_string());
    let control = Arc::new(control);
    let (mut is_missing, mut met_limit) = (false, None);
    let output = match admitted {
        Err(refused) => refused,
        Ok(Call { permit: None, .. }) => ToolOutput::error("there are no files here"),
        Ok(Call { permit: Some(permit), claims, footprint, author, .. }) => match view.guest_path(&permit, op, path) {
            Err(refusal) => recording.refuse(refusal),
            Ok(guest) => match act(&Files::for_guest(permit, claims, footprint, control).by(author), &guest) {
                Ok(text) => ToolOutput::text(text),
                // Finishing the recording adds the reason.
                Err(fs::Error::Refused(_)) => ToolOutput::error("Refused."),
                Err(error) => {
                    is_missing = error.is_missing();
                    met_limit = matches!(error, fs::Error::Quota(..)).then(|| error.to_string());
                    ToolOutput::error(error.to_string())
                }
            },
        },
    };
    Handled { tool, arguments, output: recording.finish(output), is_missing, met_limit }
}

/// Judges a fetch, as the `web_fetch` tool, or a command, as `exec`.
pub(super) async fn approve(gate: &Gate, view: &View, tool: &'static str, title: &str, intent: &Intent) -> Handled {
    let arguments = json!({ "title": title, "url": intent.url });
    let (mut recording, admitted) = gate.stand_in_for(tool, &arguments.to_string());
    let output = match admitted {
        Err(refused) => refused,
        Ok(call) => {
            let (setup, url) = (&gate.access.setup, intent.url.as_ref().and_then(|url| url.parse().ok()));
            let verdict = match (intent.kind, url) {
                (Some(ToolKind::Fetch), Some(url)) if !intent.is_incomplete => {
                    setup.network().check(&call, "GET", &url).await
                }
                (Some(ToolKind::Execute), _) => {
                    outside::check_command(&setup.config, &gate.access.chain, &view.agent, view.is_confined, title)
                }
                _ => Err(outside::too_vague(title)),
            };
            match verdict {
                Ok(()) => ToolOutput::text("Approved."),
                Err(refusal) => recording.refuse(refusal),
            }
        }
    };
    Handled { tool, arguments, output: recording.finish(output), is_missing: false, met_limit: None }
}
