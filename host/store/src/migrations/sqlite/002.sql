-- SQLite builds a table for a list of three or more values each time that it runs `status IN (…)`, which in an index is
-- at every change of status.
ALTER TABLE sessions ADD live INTEGER AS (status = 'queued' OR status = 'running' OR status = 'waiting');
DROP INDEX sessions_live;
CREATE INDEX sessions_live ON sessions (tree, status) WHERE live;
DROP INDEX sessions_finished;
CREATE INDEX sessions_finished ON sessions (active_at)
    WHERE archived_at IS NULL AND parent IS NOT NULL AND NOT live AND status != 'idle';

-- With these, a spawn takes the same time however many children its parent has.
CREATE INDEX sessions_label ON sessions (parent, label) WHERE label IS NOT NULL;
ALTER TABLE sessions ADD awaited_runs INTEGER NOT NULL DEFAULT 0;  -- live runs whose `waiter` it is; none is deleted live
UPDATE sessions SET awaited_runs = (SELECT count(*) FROM runs WHERE waiter = sessions.id AND ended_at IS NULL)
    WHERE id IN (SELECT waiter FROM runs WHERE ended_at IS NULL);
CREATE TRIGGER run_started AFTER INSERT ON runs WHEN new.ended_at IS NULL BEGIN
    UPDATE sessions SET awaited_runs = awaited_runs + 1 WHERE id = new.waiter;
END;
CREATE TRIGGER run_ended AFTER UPDATE OF ended_at ON runs WHEN old.ended_at IS NULL AND new.ended_at IS NOT NULL BEGIN
    UPDATE sessions SET awaited_runs = awaited_runs - 1 WHERE id = old.waiter;
END;
