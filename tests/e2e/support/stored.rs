//! Long pasts, written straight into a store that exists.

use super::World;

fn numbers(count: u32) -> String {
    format!("WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})")
}

const NOW: &str = "unixepoch() * 1000";
const COLUMNS: &str = "uuid, key, agent, parent, tree, depth, label, status, outcome, created_at, active_at";
const MAIN: &str = "(SELECT id FROM sessions WHERE key = 'agent:main:main')";

impl World {
    /// The sessions `old-1` and so on, each older than the one before, and each with one message.
    pub fn store_sessions(&self, count: u32) {
        let numbers = numbers(count);
        let sql = format!(
            "{numbers} INSERT INTO sessions ({COLUMNS})
             SELECT 'old-' || n, 'agent:main:old-' || n, 'main', NULL, 0, 0, NULL, 'idle', 'idle', {NOW}, {NOW} - n * 1000
             FROM numbers;
             UPDATE sessions SET tree = id WHERE tree = 0;
             INSERT INTO entries (session, at, message)
             SELECT id, active_at, json_object('type', 'user', 'text', 'A note in ' || uuid, 'sender', 'requester')
             FROM sessions WHERE uuid LIKE 'old-%'"
        );
        self.store().execute_batch(&sql).unwrap();
    }

    /// Adds `Question 1`, `Answer 2` in Markdown, and so on to `main`.
    pub fn store_messages(&self, count: u32) {
        let numbers = numbers(count);
        let sql = format!(
            "{numbers} INSERT INTO entries (session, at, message) SELECT {MAIN}, {NOW}, iif(n % 2,
                 json_object('type', 'user', 'text', 'Question ' || n || '?', 'sender', 'requester'),
                 json_object('type', 'assistant', 'model', 'mock/big', 'usage', json_object('input', 0, 'output', 0, 'usd', 0),
                     'parts', json_array(json_object('text', 'Answer ' || n || ' has **bold** and `code`.\n\n- one\n- two'))))
             FROM numbers"
        );
        self.store().execute_batch(&sql).unwrap();
    }

    /// Gives `main` the subagents `child 1` and so on, which have completed.
    pub fn store_children(&self, count: u32) {
        let numbers = numbers(count);
        let sql = format!(
            "{numbers} INSERT INTO sessions ({COLUMNS})
             SELECT 'child-' || n, 'agent:main:subagent:' || n, 'main', {MAIN}, {MAIN}, 1, 'child ' || n, 'completed',
                 'completed', {NOW}, {NOW} FROM numbers;
             INSERT INTO runs (uuid, session, waiter, request, task, status, started_at, ended_at)
             SELECT uuid, id, parent, 1, label, status, {NOW} - 9000 + id % 5000, {NOW} FROM sessions WHERE uuid LIKE 'child-%'"
        );
        self.store().execute_batch(&sql).unwrap();
    }
}
