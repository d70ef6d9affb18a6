-- How each turn ended. A message that was dropped before it had a turn has a row too, with no `turn`.
CREATE TABLE endings (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn    INTEGER,
    request INTEGER NOT NULL,
    opening INTEGER NOT NULL,      -- the first entry of the turn
    closing INTEGER NOT NULL,      -- its last entry
    at      INTEGER NOT NULL,
    status  TEXT NOT NULL,
    error   TEXT,
    stack   TEXT,                  -- JSON: what it ran under, unless it completed
    unfinished TEXT                -- what the model had written of a reply that is not in the transcript
) STRICT;
CREATE INDEX endings_session ON endings (session, closing);
CREATE INDEX endings_request ON endings (request);

CREATE TABLE job_runs (
    request INTEGER PRIMARY KEY REFERENCES requests ON DELETE CASCADE,
    agent   TEXT NOT NULL,
    name    TEXT NOT NULL,
    at      INTEGER NOT NULL
) STRICT;
CREATE INDEX job_runs_job ON job_runs (agent, name, request);
INSERT OR IGNORE INTO job_runs SELECT last_request, agent, name, last_at FROM jobs
    WHERE last_at IS NOT NULL AND last_request IN (SELECT id FROM requests);

-- What was spent in each quarter of an hour, of which a day in any time zone has a whole number. It outlives sessions.
CREATE TABLE spending (
    at     INTEGER NOT NULL,
    agent  TEXT NOT NULL,
    model  TEXT NOT NULL,          -- empty if it is not known
    input  INTEGER NOT NULL,
    output INTEGER NOT NULL,
    usd    REAL NOT NULL,
    PRIMARY KEY (at, agent, model)
) STRICT, WITHOUT ROWID;
-- Each stored reply names its model. What a session used beyond its replies counts at its last activity.
WITH replies AS MATERIALIZED (
    SELECT session, at, coalesce(message ->> '$.model', '') AS model,
           CAST(coalesce(message ->> '$.usage.input', 0) AS INTEGER) AS input,
           CAST(coalesce(message ->> '$.usage.output', 0) AS INTEGER) AS output,
           CAST(coalesce(message ->> '$.usage.usd', 0) AS REAL) AS usd
    FROM entries WHERE message LIKE '{"type":"assistant"%' AND json_valid(message)
), spent AS (
    SELECT * FROM replies
    UNION ALL
    SELECT id, active_at, '', max(0, s.input - coalesce(r.input, 0)), max(0, s.output - coalesce(r.output, 0)),
           max(0.0, s.usd - coalesce(r.usd, 0))
    FROM sessions s LEFT JOIN (
        SELECT session, sum(input) AS input, sum(output) AS output, sum(usd) AS usd FROM replies GROUP BY session
    ) r ON r.session = s.id
)
INSERT INTO spending
SELECT spent.at - spent.at % 900000, agent, spent.model, sum(spent.input), sum(spent.output), sum(spent.usd)
FROM spent JOIN sessions ON sessions.id = spent.session WHERE spent.input + spent.output > 0 GROUP BY 1, 2, 3;

CREATE INDEX sessions_archived ON sessions (active_at) WHERE archived_at IS NOT NULL;
