-- A question to an owner. It is open while it has no answer and its turn still stands at `after`.
CREATE TABLE approvals (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    session    INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn       INTEGER NOT NULL,
    request    INTEGER NOT NULL,
    after      INTEGER NOT NULL,   -- the session's last entry when it was asked
    question   TEXT NOT NULL,      -- JSON
    is_access  INTEGER NOT NULL,
    asked_at   INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    answer     TEXT,               -- JSON
    is_taken   INTEGER NOT NULL DEFAULT 0  -- its turn has gone on, so the call may have run
) STRICT;
CREATE INDEX approvals_session ON approvals (session);
CREATE INDEX approvals_request ON approvals (request);
CREATE INDEX approvals_awaited ON approvals (turn) WHERE NOT is_taken;

ALTER TABLE events ADD approval INTEGER;  -- in place of `status` and `entry`
ALTER TABLE outbox ADD buttons TEXT NOT NULL DEFAULT '[]';  -- JSON
