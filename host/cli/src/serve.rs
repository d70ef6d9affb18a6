//! `creel serve`.

use std::io::IsTerminal;

use clap::Args;
use creel_admin::Admin;
use creel_gateway::Gateway;
use tokio::signal::unix::SignalKind;

use crate::outcome::{Result, exit};
use crate::output::note;
use crate::{live, signals};

#[derive(Args)]
pub struct Serve {
    /// In place of gateway.port; 0 is any free port.
    #[arg(long)]
    port: Option<u16>,
}

pub async fn serve(admin: &Admin, Serve { port }: Serve) -> Result {
    let _programs = live::EndsPrograms(admin);
    let mut interrupts = live::interrupts()?;
    let ends = signals::first_of(&[SignalKind::terminate(), SignalKind::hangup()])?;
    let gateway = Gateway::bind(admin.clone(), port)?;
    let (address, config) = (gateway.address(), admin.config());
    note(format_args!("Listening on http://{address}"));
    if config.gateway.auth.token.is_none() {
        note(format_args!("The token is in {}", config.home.gateway_token().display()));
        // A log may be read by others; a terminal is the operator's own.
        if std::io::stderr().is_terminal() && config.gateway.control_ui.enabled {
            note(format_args!("Console: http://{address}/#token={}", gateway.token()?));
        }
    }
    if !address.ip().is_loopback() {
        note(
            "warning: other machines can reach this port, and its traffic is not encrypted; put a TLS proxy before it",
        );
    }
    for warning in admin.warnings() {
        note(format_args!("warning: {warning}"));
    }
    let stop = async {
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = ends => {}
        }
    };
    gateway.run(stop).await.map(|()| exit(true))
}
