/** The functions behind `Shortcuts`. Each takes arrays, and numbers its results by `n`, the place in them from 0. */
import { byIndex, placesIn, splitJson } from "./functions.ts"
import { viewFunctions } from "./viewFunctions.ts"

const streams = "_tenants text[], _aggregates text[], _streams text[]"
const ofStream = "stream_id = _streams[s] AND aggregate = _aggregates[s] AND tenant = _tenants[s]"
const eachStream = placesIn("_streams", "s")
const subjects = "_tenants text[], _kinds text[], _ids text[]"

const reading = (signature: string, columns: string, query: string, handler = ""): string =>
  `CREATE FUNCTION ${signature}
RETURNS TABLE (${columns}) LANGUAGE plpgsql STABLE ${byIndex} AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY ${query};${handler}
END $$`

export const shortcutFunctions = (p: string): Array<string> => [
  reading(
    `${p}read_streams(${streams}, _after bigint[], _counts bigint[], _max_bytes integer)`,
    `version bigint, bytes integer, payload text, metadata text, id text, name text, schema_version integer,
  recorded_at bigint, occurred_at bigint, n integer`,
    `SELECT version, CASE WHEN size > _max_bytes THEN size END, CASE WHEN size <= _max_bytes THEN payload END,
      CASE WHEN size <= _max_bytes THEN metadata END, id, name, schema_version, recorded_at, occurred_at, s - 1
    FROM ${eachStream}, LATERAL (
      SELECT *, octet_length(payload) + octet_length(metadata) AS size FROM ${p}events
      WHERE ${ofStream} AND version > _after[s] ORDER BY version LIMIT _counts[s]
    ) found`
  ),

  // With equalities, a plan from when the table was empty may read the whole stream by its primary key.
  reading(
    `${p}find_commands(${streams}, _keys text[])`,
    "n integer, version bigint, events integer, fingerprint text",
    `SELECT s - 1, version, command_events, command_fingerprint FROM ${eachStream}, LATERAL (
      SELECT * FROM ${p}events
      WHERE command_key IS NOT NULL
        AND (command_key, stream_id, aggregate, tenant) >= (_keys[s], _streams[s], _aggregates[s], _tenants[s])
        AND command_key <= _keys[s]
      ORDER BY command_key, stream_id, aggregate, tenant LIMIT 1
    ) found WHERE ${ofStream}`
  ),

  reading(
    `${p}latest_snapshots(${streams}, _shapes text[], _until bigint[])`,
    "n integer, version bigint, seal text, state text, problem text",
    `SELECT s - 1, version, checksum, state, NULL::text FROM ${eachStream}, LATERAL (
      SELECT * FROM ${p}snapshots WHERE ${ofStream} AND shape = _shapes[s] AND version <= _until[s]
      ORDER BY version DESC LIMIT 1
    ) found`,
    `
EXCEPTION WHEN OTHERS THEN
  -- Caught here, a failure does not abort the caller's transaction.
  problem := SQLERRM;
  RETURN NEXT;`
  ),

  reading(
    `${p}get_rows(_generations text[], _tenants text[], _keys text[])`,
    "n integer, full_key text, value text, stamp bigint",
    `SELECT r - 1, full_key, value, stamp FROM ${placesIn("_keys", "r")}, LATERAL (
      SELECT * FROM ${p}view_rows WHERE generation = _generations[r] AND tenant = _tenants[r] AND row_key = _keys[r] OFFSET 0
    ) found`
  ),

  reading(
    `${p}measure_rows(_generation text, _tenants text[], _keys text[], _max_bytes integer)`,
    "n integer, full_key text, value text, stamp bigint, bytes integer",
    `SELECT r - 1, CASE WHEN size <= _max_bytes THEN full_key END, CASE WHEN size <= _max_bytes THEN value END, stamp,
      CASE WHEN size > _max_bytes THEN size END
    FROM ${placesIn("_keys", "r")}, LATERAL (
      SELECT *, coalesce(octet_length(value), 0) + coalesce(octet_length(full_key), 0) AS size FROM ${p}view_rows
      WHERE generation = _generation AND tenant = _tenants[r] AND row_key = _keys[r] OFFSET 0
    ) found`
  ),

  reading(
    `${p}get_keys(${subjects})`,
    "n integer, value text",
    `SELECT s::integer - 1, value FROM unnest(_tenants, _kinds, _ids) WITH ORDINALITY given (tenant, kind, id, s), LATERAL (
      SELECT value FROM ${p}keys WHERE tenant = given.tenant AND kind = given.kind AND subject_id = given.id OFFSET 0
    ) found`
  ),

  // A later commit flushes all the log before it, and so these keys.
  `CREATE FUNCTION ${p}create_keys(${subjects}, _values text[], _skips_flush boolean) RETURNS integer LANGUAGE plpgsql ${byIndex} AS $$
DECLARE stored integer;
BEGIN
  IF _skips_flush THEN PERFORM set_config('synchronous_commit', 'off', true); END IF;
  INSERT INTO ${p}keys (tenant, kind, subject_id, value) SELECT * FROM unnest(_tenants, _kinds, _ids, _values)
  ON CONFLICT (tenant, kind, subject_id) DO NOTHING;
  GET DIAGNOSTICS stored = ROW_COUNT;
  RETURN stored;
END $$`,

  ...viewFunctions(p),

  `CREATE FUNCTION ${p}save_snapshots(
  ${streams}, _versions bigint[], _shapes text[], _seals text[], _states text, _keep integer[],
  _slots integer[], _epochs bigint[]
) RETURNS void LANGUAGE plpgsql ${byIndex} AS $$
DECLARE
  states text[] := ${splitJson("_states")};
BEGIN
  FOR s IN 1 .. cardinality(_streams) LOOP
    IF _epochs[s] IS NOT NULL THEN
      -- A row that is locked is getting a new epoch.
      PERFORM FROM ${p}epochs WHERE slot = _slots[s] AND epoch = _epochs[s] FOR SHARE SKIP LOCKED;
      CONTINUE WHEN NOT FOUND;
    END IF;
    INSERT INTO ${p}snapshots (tenant, aggregate, stream_id, version, shape, checksum, state)
    VALUES (_tenants[s], _aggregates[s], _streams[s], _versions[s], _shapes[s], _seals[s], coalesce(states[s], ''))
    ON CONFLICT (stream_id, aggregate, tenant, version)
    DO UPDATE SET shape = excluded.shape, checksum = excluded.checksum, state = excluded.state;
    DELETE FROM ${p}snapshots WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM ${p}snapshots WHERE ${ofStream} ORDER BY version DESC OFFSET _keep[s]));
  END LOOP;
END $$`
]
