/**
 * An append inserts its events and one `pending` row. Before a reader reads, it moves the committed `pending` rows into
 * `log`, which gives them positions. So positions follow commits, and an open transaction holds up nobody.
 */
import type { Vendor } from "./dialect.ts"
import { sharedTables } from "./tables.ts"

const text = `text COLLATE "C"`

/** A function keeps its plans. One made while a table was nearly empty would otherwise scan that table for ever. */
const byIndex = "SET enable_seqscan = off SET jit = off"

/** The most appends that one call of `number` moves. */
export const numberingBatch = 10_000

export const migrations: Vendor["migrations"] = (p) => [
  [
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
  first_version bigint NOT NULL,
  size integer NOT NULL,
  tenant ${text} NOT NULL,
  aggregate ${text} NOT NULL,
  stream_id ${text} NOT NULL
)`,
    `CREATE TABLE ${p}log (
  position bigint PRIMARY KEY,
  first_version bigint NOT NULL,
  size integer NOT NULL,
  tenant ${text} NOT NULL,
  aggregate ${text} NOT NULL,
  stream_id ${text} NOT NULL
)`,
    ...sharedTables(p, { text, int: "bigint" }),

    `CREATE FUNCTION ${p}stream_version(_tenant text, _aggregate text, _stream text) RETURNS bigint
LANGUAGE plpgsql ${byIndex} AS $$
BEGIN
  RETURN coalesce((SELECT version FROM ${p}events
    WHERE stream_id = _stream AND aggregate = _aggregate AND tenant = _tenant ORDER BY version DESC LIMIT 1), 0);
END $$`,

    `CREATE FUNCTION ${p}append(
  _tenant text, _aggregate text, _stream text, _expected bigint, _recorded_at bigint, _metadata text,
  _key text, _fingerprint text,
  _ids text[], _names text[], _schema_versions integer[], _occurred_at bigint[], _payloads text[]
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  actual bigint := ${p}stream_version(_tenant, _aggregate, _stream);
BEGIN
  IF actual <> _expected THEN RETURN actual; END IF;
  INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
    recorded_at, metadata, command_key, command_fingerprint, command_size)
  SELECT _tenant, _aggregate, _stream, _expected + n, e.id, e.name, e.schema_version, e.occurred_at, e.payload,
    _recorded_at, _metadata, CASE WHEN n = 1 THEN _key END, CASE WHEN n = 1 THEN _fingerprint END,
    CASE WHEN n = 1 AND _key IS NOT NULL THEN cardinality(_ids) END
  FROM unnest(_ids, _names, _schema_versions, _occurred_at, _payloads)
    WITH ORDINALITY AS e (id, name, schema_version, occurred_at, payload, n);
  INSERT INTO ${p}pending (tenant, aggregate, stream_id, first_version, size)
  VALUES (_tenant, _aggregate, _stream, _expected + 1, cardinality(_ids));
  RETURN NULL;
EXCEPTION WHEN unique_violation THEN
  -- Above READ COMMITTED the winner of a race is invisible, but it has written at least one event.
  RETURN greatest(${p}stream_version(_tenant, _aggregate, _stream), _expected + 1);
END $$`,

    `CREATE FUNCTION ${p}head() RETURNS bigint LANGUAGE plpgsql ${byIndex} AS $$
BEGIN
  RETURN coalesce((SELECT position + size - 1 FROM ${p}log ORDER BY position DESC LIMIT 1), 0);
END $$`,

    `CREATE FUNCTION ${p}number(_limit integer, OUT moved bigint, OUT head bigint) LANGUAGE plpgsql ${byIndex} AS $$
BEGIN
  moved := 0;
  IF EXISTS (SELECT FROM ${p}pending) THEN
    -- Each statement below sees all that the last holder of this lock committed. Above READ COMMITTED it may not,
    -- and then the first position that it inserts is taken, which fails the call.
    PERFORM pg_advisory_xact_lock('${p}log'::regclass::oid::integer, 0);
    head := ${p}head();
    WITH taken AS (
      DELETE FROM ${p}pending WHERE seq = ANY (ARRAY(SELECT seq FROM ${p}pending ORDER BY seq LIMIT _limit))
      RETURNING *
    )
    INSERT INTO ${p}log (position, first_version, size, tenant, aggregate, stream_id)
    SELECT head + 1 + sum(size) OVER (ORDER BY seq) - size, first_version, size, tenant, aggregate, stream_id FROM taken;
    GET DIAGNOSTICS moved = ROW_COUNT;
  END IF;
  head := ${p}head();
END $$`,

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
END $$`,

    // New writers queue behind a waiting exclusive lock, so it waits only briefly.
    `CREATE FUNCTION ${p}lock_follower(_name text) RETURNS void LANGUAGE sql SET lock_timeout = '200ms' AS $$
  SELECT pg_advisory_xact_lock('${p}checkpoints'::regclass::oid::integer, hashtext(_name))
$$`
  ]
]
