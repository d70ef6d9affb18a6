//! Running creel in production: traces, logs, backups, cost, deleting, and systemd.

mod archives;
mod backup;
mod deleting;
mod service;
mod store_file;
mod traces;
mod usage;
