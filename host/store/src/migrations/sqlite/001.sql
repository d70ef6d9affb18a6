-- Times are milliseconds since the Unix epoch. Columns marked JSON hold creel's serde types.

CREATE TABLE sessions (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid        TEXT NOT NULL UNIQUE,
    key         TEXT NOT NULL,
    agent       TEXT NOT NULL,
    parent      INTEGER REFERENCES sessions ON DELETE CASCADE,
    tree        INTEGER NOT NULL,  -- the root's id
    depth       INTEGER NOT NULL,
    label       TEXT,
    model       TEXT,              -- the user's choice for this session
    status      TEXT NOT NULL,
    outcome     TEXT NOT NULL,     -- the status to take once no work is left
    owner       TEXT,              -- on a root with live work: the process that drives the tree
    deadline    INTEGER,
    input       INTEGER NOT NULL DEFAULT 0,
    output      INTEGER NOT NULL DEFAULT 0,
    usd         REAL NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL,
    active_at   INTEGER NOT NULL,
    archived_at INTEGER
) STRICT;
-- A key is free again once its session is archived.
CREATE UNIQUE INDEX sessions_current ON sessions (key) WHERE archived_at IS NULL;
CREATE INDEX sessions_key ON sessions (key);
CREATE INDEX sessions_parent ON sessions (parent);
CREATE INDEX sessions_tree ON sessions (tree);
CREATE INDEX sessions_live ON sessions (tree, status) WHERE status IN ('queued', 'running', 'waiting');
CREATE INDEX sessions_owner ON sessions (owner) WHERE owner IS NOT NULL;
CREATE INDEX sessions_deadline ON sessions (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX sessions_active ON sessions (active_at) WHERE archived_at IS NULL;
CREATE INDEX sessions_created ON sessions (created_at) WHERE archived_at IS NULL;
CREATE INDEX sessions_finished ON sessions (active_at)
    WHERE archived_at IS NULL AND parent IS NOT NULL AND status IN ('completed', 'failed', 'timeout', 'cancelled');

-- Large values that seldom change, kept apart so that a change of status does not rewrite them.
CREATE TABLE notes (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,         -- JSON
    PRIMARY KEY (session, name)
) STRICT;

CREATE TABLE entries (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    at      INTEGER NOT NULL,
    message TEXT NOT NULL          -- JSON
) STRICT;
CREATE INDEX entries_session ON entries (session);

-- Brought up to date by each search, so that turns do not pay for it.
CREATE VIRTUAL TABLE entry_words USING fts5 (words, content = '', contentless_delete = 1);
CREATE TABLE indexed (last_entry INTEGER NOT NULL) STRICT;
INSERT INTO indexed VALUES (0);

CREATE TABLE budgets (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    session    INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    max_calls  INTEGER,
    max_steps  INTEGER,            -- model calls and wasm steps together
    max_tokens INTEGER,
    max_usd    REAL,
    calls      INTEGER NOT NULL DEFAULT 0,
    steps      INTEGER NOT NULL DEFAULT 0,
    input      INTEGER NOT NULL DEFAULT 0,
    output     INTEGER NOT NULL DEFAULT 0,
    usd        REAL NOT NULL DEFAULT 0,
    refusal    TEXT,               -- set once the budget has stopped a call
    request    INTEGER,            -- with `agent`: what that agent may spend on another's request
    agent      TEXT
) STRICT;
CREATE UNIQUE INDEX budgets_agent ON budgets (request, agent) WHERE request IS NOT NULL;
CREATE INDEX budgets_session ON budgets (session);

-- One message from outside, and all that follows from it. It is settled when no row below names it.
CREATE TABLE requests (
    id     INTEGER PRIMARY KEY REFERENCES budgets ON DELETE CASCADE,
    status TEXT NOT NULL,
    reply  TEXT NOT NULL DEFAULT '',
    error  TEXT
) STRICT;

CREATE TABLE mail (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    session  INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    request  INTEGER NOT NULL,
    stack    TEXT NOT NULL,        -- JSON
    message  TEXT NOT NULL,        -- JSON
    steers   INTEGER NOT NULL,     -- may join a turn that is under way
    exchange INTEGER,
    aside    INTEGER NOT NULL,     -- the session is the exchange's target
    run      INTEGER               -- the run that an announce is about
) STRICT;
CREATE INDEX mail_session ON mail (session);
CREATE INDEX mail_request ON mail (request);

-- The turn that is under way. Every write of a turn checks that its row is still here.
CREATE TABLE turns (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    session  INTEGER NOT NULL UNIQUE REFERENCES sessions ON DELETE CASCADE,
    request  INTEGER NOT NULL,
    stack    TEXT NOT NULL,        -- JSON
    after    INTEGER NOT NULL,     -- the last entry before the turn
    exchange INTEGER,
    aside    INTEGER NOT NULL,
    waits_on INTEGER,              -- a session, or its own id for its children
    time_left INTEGER              -- of a root's timeout, while it waits
) STRICT;
CREATE INDEX turns_request ON turns (request);

CREATE TABLE runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid       TEXT NOT NULL UNIQUE,
    session    INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    waiter     INTEGER,            -- the parent, unless someone else started this run
    request    INTEGER NOT NULL,
    requester  TEXT,               -- JSON: the stack that the announce returns to
    batch      INTEGER,            -- the parent's entry that asked for the spawn; null for a follow-up
    work       INTEGER,            -- a hash of what was asked for
    task       TEXT NOT NULL,
    status     TEXT,               -- once ended
    reply      TEXT NOT NULL DEFAULT '',
    data       TEXT,               -- JSON
    error      TEXT,
    last_calls TEXT,               -- JSON
    input      INTEGER NOT NULL DEFAULT 0,
    output     INTEGER NOT NULL DEFAULT 0,
    usd        REAL NOT NULL DEFAULT 0,
    started_at INTEGER,
    ended_at   INTEGER
) STRICT;
CREATE UNIQUE INDEX runs_current ON runs (session) WHERE ended_at IS NULL;
CREATE INDEX runs_session ON runs (session);
CREATE INDEX runs_waiter ON runs (waiter, ended_at);
CREATE INDEX runs_work ON runs (waiter, work) WHERE ended_at IS NULL;
CREATE INDEX runs_request ON runs (request, ended_at);

-- `run` starts when every `prior` has succeeded.
CREATE TABLE waits (
    run   INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    prior INTEGER NOT NULL,
    PRIMARY KEY (run, prior)
) STRICT, WITHOUT ROWID;
CREATE INDEX waits_prior ON waits (prior);

CREATE TABLE claims (
    run   INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    claim TEXT NOT NULL,           -- JSON
    tree  INTEGER                  -- set if it binds only that tree
) STRICT;
CREATE INDEX claims_run ON claims (run);

-- A `sessions_send` whose replies are still going back and forth.
CREATE TABLE exchanges (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    request      INTEGER NOT NULL,
    sender       INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    target       INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    sender_stack TEXT NOT NULL,    -- JSON
    target_stack TEXT NOT NULL,    -- JSON
    replies      INTEGER NOT NULL DEFAULT 0,
    max_replies  INTEGER NOT NULL
) STRICT;
CREATE INDEX exchanges_sender ON exchanges (sender);
CREATE INDEX exchanges_target ON exchanges (target);
CREATE INDEX exchanges_request ON exchanges (request);

-- The newest changes of status and entries. One of `status` and `entry` is set.
CREATE TABLE events (
    id      INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    session INTEGER NOT NULL,
    status  TEXT,
    entry   INTEGER
) STRICT;

-- The ids of messages that have been taken, so that a repeat starts nothing.
CREATE TABLE seen (
    id      TEXT PRIMARY KEY,
    request INTEGER,
    at      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX seen_at ON seen (at);

-- Small values that belong to no session, such as where a channel's stream stands.
CREATE TABLE marks (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL            -- JSON
) STRICT, WITHOUT ROWID;

CREATE TABLE outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    nonce      TEXT NOT NULL,
    lane       TEXT NOT NULL,      -- the chat's address, without its thread
    chat       TEXT NOT NULL,      -- JSON
    bound      INTEGER,            -- the subagent in whose thread it belongs
    text       TEXT NOT NULL,
    parts_sent INTEGER NOT NULL DEFAULT 0,
    queued_at  INTEGER NOT NULL,
    refusal    TEXT
) STRICT;
CREATE INDEX outbox_waiting ON outbox (lane) WHERE refusal IS NULL;

CREATE TABLE threads (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    chat    TEXT NOT NULL,         -- JSON
    address TEXT UNIQUE            -- once the thread exists
) STRICT;

CREATE TABLE pairings (
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    sender  TEXT NOT NULL,
    name    TEXT NOT NULL,
    code    TEXT UNIQUE,           -- null once approved
    at      INTEGER NOT NULL,
    PRIMARY KEY (channel, account, sender)
) STRICT;

CREATE TABLE jobs (
    agent        TEXT NOT NULL,
    name         TEXT NOT NULL,
    spec         TEXT NOT NULL,    -- JSON
    maker        TEXT NOT NULL,    -- JSON
    next_at      INTEGER,
    last_at      INTEGER,
    last_request INTEGER,
    error        TEXT,
    PRIMARY KEY (agent, name)
) STRICT;
CREATE INDEX jobs_due ON jobs (next_at);
