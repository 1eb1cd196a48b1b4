/** The commonest commit, of one event and one epoch, without the cost of arrays. */
import { epochLock } from "./locks.ts"

/**
 * Gives the `Outcome`, or NULL if the transaction is not READ COMMITTED. It never waits for long. The
 * statement that reads the epoch starts after the lock is held, and inserts into `pending` once it has the stream.
 */
export const commitOneFunction = (p: string): string => `CREATE FUNCTION ${p}commit_one(
  _slot integer, _epoch bigint,
  _tenant text, _aggregate text, _stream text, _expected bigint, _follows text, _follows_at bigint,
  _recorded_at bigint, _metadata text, _key text, _fingerprint text,
  _id text, _name text, _schema_version integer, _occurred_at bigint, _payload text
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '2ms' AS $$
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' THEN RETURN NULL; END IF;
  IF NOT pg_try_advisory_xact_lock_shared(${epochLock(p, "_slot")}) THEN RETURN 'blocked'; END IF;
  WITH event AS (
    INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata, command_key, command_fingerprint, command_events)
    SELECT _tenant, _aggregate, _stream, _expected + 1, _id, _name, _schema_version, _occurred_at, _payload,
      _recorded_at, _metadata, _key, _fingerprint, CASE WHEN _key IS NOT NULL THEN 1 END
    WHERE _epoch = (SELECT epoch FROM ${p}epochs WHERE slot = _slot) AND _expected = coalesce((
      SELECT CASE WHEN id <> _follows OR recorded_at <> _follows_at THEN -1 ELSE version END FROM ${p}events last
      WHERE stream_id = _stream AND aggregate = _aggregate AND tenant = _tenant ORDER BY last.version DESC LIMIT 1), 0)
    RETURNING version
  )
  INSERT INTO ${p}pending (tenant, aggregate, stream_id, first_version, size)
  SELECT _tenant, _aggregate, _stream, version, 1 FROM event;
  RETURN CASE WHEN FOUND THEN 'written' ELSE 'refused' END;
EXCEPTION
  WHEN unique_violation THEN RETURN 'refused';
  WHEN lock_not_available THEN RETURN 'blocked';
END $$`
