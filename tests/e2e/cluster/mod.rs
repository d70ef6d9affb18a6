//! Several gateways on one real PostgreSQL server.

mod database;
mod faults;
mod moving;
mod sharing;

use crate::support::postgres::Postgres;
use crate::support::*;

fn clustered(model: &Model, lease_seconds: u32) -> World {
    clustered_on(Postgres::shared(), model, lease_seconds)
}

fn clustered_on(server: &Postgres, model: &Model, lease_seconds: u32) -> World {
    World::with(model).on(&server.new_store()).config(json!({ "store": { "leaseSeconds": lease_seconds } }))
}

fn nodes(world: &World) -> Vec<Value> {
    world.creel(&["nodes", "--json"]).json().as_array().unwrap().clone()
}

fn is_ready(gateway: &Gateway) -> bool {
    gateway.ask("/readyz", &[], "").status == 200
}

/// Appends a line to the file `name`, so that the disk shows how often the call ran.
fn mark(name: &str) -> (&'static str, Value) {
    ("exec", json!({ "command": format!("echo ran >> {name}") }))
}

fn marks(world: &World, name: &str) -> usize {
    world.read(&format!("ws/{name}")).unwrap_or_default().lines().count()
}
