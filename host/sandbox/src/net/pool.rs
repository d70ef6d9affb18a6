//! Bounds the connections that stay open between requests.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use url::Origin;

pub const MAX_IDLE_PER_ORIGIN: usize = 32;
pub const IDLE_TIME: Duration = Duration::from_secs(90);
const MAX_ORIGINS: usize = 64;

/// The origins that may have idle connections, and when each was last asked for.
#[derive(Default)]
pub struct PooledOrigins(HashMap<Origin, Instant>);

impl PooledOrigins {
    /// Whether the connection of a request to `origin` may stay open.
    pub fn admit(&mut self, origin: Origin, now: Instant) -> bool {
        self.0.retain(|_, used| now.duration_since(*used) < IDLE_TIME);
        let has_room = self.0.len() < MAX_ORIGINS || self.0.contains_key(&origin);
        if has_room {
            self.0.insert(origin, now);
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_origins_keep_connections_until_those_have_timed_out() {
        let (mut pooled, start) = (PooledOrigins::default(), Instant::now());
        let origin = |number| url::Url::parse(&format!("https://host{number}.test")).unwrap().origin();
        assert_eq!((0..100).filter(|number| pooled.admit(origin(*number), start)).count(), MAX_ORIGINS);
        assert!(pooled.admit(origin(0), start) && pooled.admit(origin(99), start + IDLE_TIME));
    }
}
