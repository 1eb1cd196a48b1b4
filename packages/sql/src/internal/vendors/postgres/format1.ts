/** The first migration. It has been released, so its text never changes. */
import { standardTables } from "../standardTables.ts"

const text = `text COLLATE "C"`

/** A function keeps its plans. One made while a table was nearly empty would otherwise scan that table for ever. */
const byIndex = "SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan"

/** Selects from a stream's last event. A bare `version` in ORDER BY would mean the result, and sort the whole stream. */
const ofLastEvent = (p: string, result: string, [tenant, aggregate, id]: ReadonlyArray<string>): string =>
  `(SELECT ${result} FROM ${p}events last
      WHERE stream_id = ${id} AND aggregate = ${aggregate} AND tenant = ${tenant} ORDER BY last.version DESC LIMIT 1)`

const member = (m: string): Array<string> => [`_tenants[${m}]`, `_aggregates[${m}]`, `_streams[${m}]`]

const appendFunctions = (p: string): Array<string> => [
  // Gives for each append from `_from` to `_to`: -1 if it wrote it, the stream's version if it refused it, or NULL if it
  // is blocked. `m` counts the appends, and `e` their events. JSON comes as lines, which need no escaping.
  // With `_impatient` it waits only 2 ms for a lock. With `_relents` too, it waits as usual once it has its stream.
  `CREATE FUNCTION ${p}append(
  _impatient boolean, _relents boolean,
  _tenants text[], _aggregates text[], _streams text[], _expected bigint[], _follows text[], _sizes integer[],
  _recorded_at bigint[],
  _metadata_lines text, _keys text[], _fingerprints text[], _firsts integer[],
  _members integer[], _ids text[], _names text[], _schema_versions integer[], _occurred_at bigint[], _payload_lines text,
  _from integer, _to integer
) RETURNS bigint[] LANGUAGE plpgsql ${byIndex} AS $$
DECLARE
  _metadata text[] := string_to_array(_metadata_lines, chr(10));
  _payloads text[] := string_to_array(_payload_lines, chr(10));
  usual_timeout text := current_setting('lock_timeout');
  timeout text;
  outcomes bigint[];
  step integer := (_to - _from) / 8 + 1;
BEGIN
  IF _impatient THEN timeout := set_config('lock_timeout', '2ms', true); END IF;

  -- Whoever inserts a stream's next version has the stream, so each append's first event goes in first.
  WITH checked AS MATERIALIZED (
    SELECT m::integer, e, expected, coalesce(
      ${ofLastEvent(p, "CASE WHEN id <> _follows[m] AND version = expected THEN version + 1 ELSE version END", member("m"))},
      0) AS actual
    FROM unnest(_expected, _firsts) WITH ORDINALITY AS given (expected, e, m) WHERE m BETWEEN _from AND _to
  ), first_events AS (
    INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata, command_key, command_fingerprint, command_size)
    SELECT _tenants[m], _aggregates[m], _streams[m], expected + 1, _ids[e], _names[e], _schema_versions[e],
      _occurred_at[e], _payloads[e], _recorded_at[m], _metadata[m], _keys[m], _fingerprints[m],
      CASE WHEN _keys[m] IS NOT NULL THEN _sizes[m] END
    FROM checked WHERE actual = expected
  ), queued AS (
    INSERT INTO ${p}pending (tenant, aggregate, stream_id, first_version, size)
    SELECT _tenants[m], _aggregates[m], _streams[m], expected + 1, _sizes[m] FROM checked WHERE actual = expected
  )
  SELECT ARRAY(SELECT CASE WHEN actual = expected THEN -1 ELSE actual END FROM checked) INTO outcomes;

  IF cardinality(_ids) > cardinality(_streams) THEN
    IF _relents THEN timeout := set_config('lock_timeout', usual_timeout, true); END IF;
    INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata)
    SELECT _tenants[m], _aggregates[m], _streams[m], _expected[m] + 1 + e - _firsts[m], id, name, schema_version,
      occurred_at, payload, _recorded_at[m], _metadata[m]
    FROM unnest(_members, _ids, _names, _schema_versions, _occurred_at, _payloads)
      WITH ORDINALITY AS given (m, id, name, schema_version, occurred_at, payload, e)
    WHERE e > _firsts[m] AND outcomes[m - _from + 1] = -1;
  END IF;
  RETURN outcomes;
EXCEPTION WHEN lock_not_available OR unique_violation THEN
  IF _from < _to THEN
    -- Each offender that waits costs 2 ms, which many of them may not add up to for the groups behind.
    IF clock_timestamp() > statement_timestamp() + interval '30 ms' THEN
      RETURN array_fill(NULL::bigint, ARRAY[_to - _from + 1]);
    END IF;
    -- One append has undone all. Ever smaller parts get the others past it, still in one commit.
    outcomes := '{}';
    FOR part IN _from .. _to BY step LOOP
      outcomes := outcomes || ${p}append(_impatient, _relents, _tenants, _aggregates, _streams, _expected, _follows,
        _sizes, _recorded_at, _metadata_lines, _keys, _fingerprints, _firsts, _members, _ids, _names, _schema_versions,
        _occurred_at, _payload_lines, part, least(_to, part + step - 1));
    END LOOP;
    RETURN outcomes;
  ELSIF SQLSTATE = '23505' THEN
    -- Above READ COMMITTED the winner of a race is invisible, but it has written at least one event.
    RETURN ARRAY[greatest(_expected[_from] + 1, ${ofLastEvent(p, "version", member("_from"))})];
  ELSIF _impatient THEN
    RETURN '{NULL}';
  END IF;
  RAISE;
END $$`,

  // The commonest case, without the cost of arrays or of catching errors. It runs outside transactions.
  `CREATE FUNCTION ${p}append_one(
  _tenant text, _aggregate text, _stream text, _expected bigint, _follows text, _recorded_at bigint, _metadata text,
  _key text, _fingerprint text, _id text, _name text, _schema_version integer, _occurred_at bigint, _payload text
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '2ms' AS $$
BEGIN
  WITH event AS (
    INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata, command_key, command_fingerprint, command_size)
    SELECT _tenant, _aggregate, _stream, _expected + 1, _id, _name, _schema_version, _occurred_at, _payload,
      _recorded_at, _metadata, _key, _fingerprint, CASE WHEN _key IS NOT NULL THEN 1 END
    WHERE _expected = coalesce(
      ${ofLastEvent(p, "CASE WHEN id <> _follows THEN -1 ELSE version END", ["_tenant", "_aggregate", "_stream"])}, 0)
    RETURNING version
  )
  INSERT INTO ${p}pending (tenant, aggregate, stream_id, first_version, size)
  SELECT _tenant, _aggregate, _stream, version, 1 FROM event;
  RETURN FOUND;
END $$`
]

const snapshotFunction = (p: string): string =>
  `CREATE FUNCTION ${p}latest_snapshot(_tenant text, _aggregate text, _stream text, _shape text, _until bigint)
RETURNS TABLE (version bigint, seal text, state text, problem text) LANGUAGE plpgsql ${byIndex} AS $$
BEGIN
  RETURN QUERY SELECT s.version, s.seal, s.state, NULL::text FROM ${p}snapshots s
    WHERE stream_id = _stream AND aggregate = _aggregate AND tenant = _tenant AND shape = _shape AND s.version <= _until
    ORDER BY s.version DESC LIMIT 1;
EXCEPTION WHEN OTHERS THEN
  -- Caught here, a failure does not abort the caller's transaction.
  problem := SQLERRM;
  RETURN NEXT;
END $$`

/** The first pending row that the hint does not rule out. `+ 0` keeps the planner on the index of `tx`. */
const lowestPending = (p: string): string => `least(
    (SELECT min(seq) FROM ${p}pending WHERE seq > done),
    (SELECT min(seq + 0) FROM ${p}pending WHERE tx >= pg_snapshot_xmax(seen)),
    (SELECT min(seq + 0) FROM ${p}pending WHERE tx = ANY (ARRAY(SELECT pg_snapshot_xip(seen)))))`

export const format1 = (p: string): Array<string> => [
  `CREATE TABLE ${p}events (
  version bigint NOT NULL,
  recorded_at bigint NOT NULL,
  occurred_at bigint,
  schema_version integer NOT NULL,
  command_size integer,
  tenant ${text} NOT NULL,
  aggregate ${text} NOT NULL,
  stream_id ${text} NOT NULL,
  id ${text} NOT NULL,
  name ${text} NOT NULL,
  command_key ${text},
  command_fingerprint ${text},
  metadata ${text} NOT NULL,
  payload ${text} NOT NULL,
  PRIMARY KEY (stream_id, aggregate, tenant, version)
)`,
  `CREATE TABLE ${p}pending (
  seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  tx xid8 NOT NULL DEFAULT pg_current_xact_id(),
  first_version bigint NOT NULL,
  size integer NOT NULL,
  tenant ${text} NOT NULL,
  aggregate ${text} NOT NULL,
  stream_id ${text} NOT NULL
)`,
  `CREATE INDEX ${p}pending_tx ON ${p}pending (tx)`,
  `CREATE TABLE ${p}log (
  position bigint PRIMARY KEY,
  first_version bigint NOT NULL,
  size integer NOT NULL,
  tenant ${text} NOT NULL,
  aggregate ${text} NOT NULL,
  stream_id ${text} NOT NULL
)`,
  ...standardTables(p, { text, int: "bigint" }),

  ...appendFunctions(p),

  `CREATE FUNCTION ${p}head() RETURNS bigint LANGUAGE plpgsql ${byIndex} AS $$
BEGIN
  RETURN coalesce((SELECT position + size - 1 FROM ${p}log ORDER BY position DESC LIMIT 1), 0);
END $$`,

  // Moved rows stay in the way until a vacuum, which an old transaction holds off. So each call gives the next a hint:
  // every row up to `done` that the snapshot `seen` could see has been moved. It holds for one table on one server,
  // until a restart or a crash, after which transaction ids may be used again. A crash resets the statistics.
  `CREATE FUNCTION ${p}number(
  _limit integer, INOUT origin text, INOUT seen pg_snapshot, INOUT done bigint, OUT moved bigint, OUT head bigint
) LANGUAGE plpgsql ${byIndex} AS $$
DECLARE
  here text := concat_ws(' ', '${p}pending'::regclass::oid, extract(epoch FROM pg_postmaster_start_time()),
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()));
  lowest bigint;
  now_seen pg_snapshot;
BEGIN
  moved := 0;
  IF origin IS DISTINCT FROM here OR pg_snapshot_xmax(seen) > pg_snapshot_xmax(pg_current_snapshot()) THEN
    origin := here;
    seen := pg_current_snapshot();
    done := 0;
  END IF;

  SELECT pg_current_snapshot(), ${lowestPending(p)} INTO now_seen, lowest;
  IF lowest IS NULL THEN
    seen := now_seen;
  ELSE
    -- Each statement below sees all that the last holder of this lock committed. Above READ COMMITTED it may not,
    -- and then the first position that it inserts is taken, which fails the call.
    PERFORM pg_advisory_xact_lock('${p}log'::regclass::oid::integer, 0);
    head := ${p}head();
    WITH taken AS (
      DELETE FROM ${p}pending WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ${p}pending WHERE seq >= ${lowestPending(p)} ORDER BY seq LIMIT _limit))
      RETURNING *
    ), logged AS (
      INSERT INTO ${p}log (position, first_version, size, tenant, aggregate, stream_id)
      SELECT head + 1 + sum(size) OVER (ORDER BY seq) - size, first_version, size, tenant, aggregate, stream_id FROM taken
    )
    SELECT pg_current_snapshot(), count(*), max(seq) INTO seen, moved, done FROM taken;
  END IF;
  IF moved < _limit THEN done := 9223372036854775807; END IF;
  head := ${p}head();
END $$`,

  snapshotFunction(p),

  // The SET clause gives the transaction its own timeout back afterwards.
  `CREATE FUNCTION ${p}lock_follower(_name text, _timeout text) RETURNS void LANGUAGE sql SET lock_timeout = 0 AS $$
  SELECT set_config('lock_timeout', _timeout, true);
  SELECT pg_advisory_xact_lock('${p}checkpoints'::regclass::oid::integer, hashtext(_name));
$$`
]
