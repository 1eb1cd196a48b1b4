/**
 * An append inserts its events and one `pending` row. Before a reader reads, it moves the committed `pending` rows into
 * `log`, which gives them positions. So positions follow commits, and an open transaction holds up nobody.
 */
import { lastCheckpointed, lastLost } from "../../dialect/marks.ts"
import type { Vendor } from "../../dialect/vendor.ts"
import { fillCatalog, stampCheckpoints, standardChanges } from "../format2.ts"
import { standardTables } from "../standardTables.ts"
import { appendFunctions, byIndex, snapshotFunction } from "./functions.ts"
import { logText, stampFunction } from "./logText.ts"

const text = `text COLLATE "C"`

/** The first pending row that the hint does not rule out. `+ 0` keeps the planner on the index of `tx`. */
const lowestPending = (p: string): string => `least(
    (SELECT min(seq) FROM ${p}pending WHERE seq > done),
    (SELECT min(seq + 0) FROM ${p}pending WHERE tx >= pg_snapshot_xmax(seen)),
    (SELECT min(seq + 0) FROM ${p}pending WHERE tx = ANY (ARRAY(SELECT pg_snapshot_xip(seen)))))`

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

    ...appendFunctions(p, 1),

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

    snapshotFunction(p, "seal"),

    // The SET clause gives the transaction its own timeout back afterwards.
    `CREATE FUNCTION ${p}lock_follower(_name text, _timeout text) RETURNS void LANGUAGE sql SET lock_timeout = 0 AS $$
  SELECT set_config('lock_timeout', _timeout, true);
  SELECT pg_advisory_xact_lock('${p}checkpoints'::regclass::oid::integer, hashtext(_name));
$$`
  ],
  [
    ...standardChanges(p, { text, int: "bigint" }),
    // Under their old names, the new functions would serve a process of 0.1.0 too.
    `DROP FUNCTION ${p}append, ${p}append_one, ${p}latest_snapshot`,
    ...appendFunctions(p, 2),
    snapshotFunction(p, "checksum"),
    `ALTER TABLE ${p}log ADD COLUMN numbered_at bigint NOT NULL DEFAULT date_part('epoch', statement_timestamp()) * 1000`,
    stampFunction(p),
    stampCheckpoints(p, logText(p)),
    // Gives no row if the database has gone back in time.
    `CREATE FUNCTION ${p}number_if_intact(
  _position bigint, _stamp text, _limit integer, INOUT origin text, INOUT seen pg_snapshot, INOUT done bigint,
  OUT moved bigint, OUT head bigint, OUT head_stamp text, OUT last_lost bigint
) RETURNS SETOF record LANGUAGE plpgsql ${byIndex} AS $$
BEGIN
  IF ${p}stamp(_position) <> _stamp OR ${lastCheckpointed(p)} > ${logText(p).last} THEN RETURN; END IF;
  SELECT * INTO origin, seen, done, moved, head FROM ${p}number(_limit, origin, seen, done);
  -- Each statement sees more than the last, so a restore may have been committed since the check above.
  SELECT CASE WHEN head = _position AND moved = 0 THEN _stamp WHEN ${p}stamp(_position) = _stamp THEN ${p}stamp(head) END,
    ${lastLost(p)} INTO head_stamp, last_lost;
  IF head_stamp IS NULL THEN RAISE serialization_failure; END IF;
  RETURN NEXT;
END $$`,
    fillCatalog(
      p,
      `concat('{"aggregate":', to_json(aggregate), ',"tenancy":"', tenancy, '","events":[', to_json(name), ']}')`
    ),
    `UPDATE ${p}failures f SET tenant = l.tenant, aggregate = l.aggregate, stream_id = l.stream_id
FROM ${p}log l WHERE l.position = (SELECT max(position) FROM ${p}log WHERE position <= f.position)`,
    // The planner's statistics keep samples of a column, so they are taken again.
    `DO $$
BEGIN
  UPDATE ${p}events
  SET command_fingerprint = chr(1) || 'sha256:' || encode(sha256(convert_to(command_fingerprint, 'UTF8')), 'hex')
  WHERE command_fingerprint IS NOT NULL;
  IF FOUND THEN ANALYZE ${p}events (command_fingerprint); END IF;
END $$`
  ]
]
