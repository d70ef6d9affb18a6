//! Deadlines are stored as times of day, and measure spans. When the wall clock is set, or the machine has slept, the
//! process that owns them moves them by as much.

use std::time::Instant;

use creel_core::Millis;

use crate::{Result, Tx};

/// The two clocks are read one after the other, so they never agree exactly.
const TOLERANCE: Millis = 100;

/// One moment, by the wall clock and by the clock that nobody can set.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub wall: Millis,
    pub steady: Instant,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: creel_core::now(), steady: Instant::now() }
    }

    /// How far the wall clock has been moved since `earlier`.
    pub fn jump_since(self, earlier: Self) -> Option<Millis> {
        let passed = self.steady.saturating_duration_since(earlier.steady).as_millis() as Millis;
        let jump = self.wall - earlier.wall - passed;
        (jump.abs() > TOLERANCE).then_some(jump)
    }
}

impl Tx<'_> {
    pub(crate) fn move_deadlines(&mut self, by: Millis) -> Result {
        let sql = "UPDATE sessions SET deadline = deadline + ?
                   WHERE deadline IS NOT NULL AND tree IN (SELECT id FROM sessions WHERE owner = ?)";
        self.execute(sql, (by, &self.owner.id)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::testing::Fixture;

    const HOUR: Millis = 3_600_000;

    #[test]
    fn a_turn_times_out_by_the_time_that_has_passed_wherever_the_wall_clock_is_set() {
        let fixture = Fixture::new();
        let session = fixture.begin_turn(60_000).session;
        let start = Moment::now();
        let is_overdue = |seconds: u32, jump: Millis| {
            let steady = start.steady + Duration::from_secs(seconds.into());
            let now = Moment { wall: start.wall + Millis::from(seconds) * 1000 + jump, steady };
            fixture.store.write_at(|| now, |tx| tx.is_overdue(session)).unwrap().0
        };
        let verdicts = [is_overdue(1, HOUR), is_overdue(2, 0), is_overdue(30, -HOUR), is_overdue(61, -HOUR)];
        assert_eq!(verdicts, [false, false, false, true]);
    }
}
