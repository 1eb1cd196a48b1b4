/**
 * The function that gives committed appends their positions. It takes the place of format 1's `number`, whose comments
 * explain the hint in `origin`, `seen` and `done`. A follower at the head waits for each call, so it has few statements.
 */
import { lastCheckpointed, lastLost } from "../../dialect/marks.ts"
import { byIndex } from "./functions.ts"
import { numberingLock } from "./locks.ts"
import { isStampOf, logText, stampInline } from "./logText.ts"

/** The code of the error that undoes a numbering, because the log did not have the caller's mark. */
export const markIsGone = "EF001"

/** The first pending row that the hint does not rule out. `+ 0` keeps the planner on the index of `tx`. */
const lowestPending = (p: string): string => `least(
    (SELECT min(seq) FROM ${p}pending WHERE seq > done),
    (SELECT min(seq + 0) FROM ${p}pending WHERE tx >= pg_snapshot_xmax(seen)),
    (SELECT min(seq + 0) FROM ${p}pending WHERE tx = ANY (ARRAY(SELECT pg_snapshot_xip(seen)))))`

/** The most events, and the most bytes of each, that come with a head. */
const latest = { events: 16, bytesEach: 8192 }

/** The events above `_position` as JSON, or NULL unless they are few and small and none is gone. A head ends an append. */
const latestEvents = (p: string): string => `CASE WHEN head - _position BETWEEN 1 AND ${latest.events} THEN (
    SELECT json_agg(json_build_array(position + version - first_version, NULL, payload, metadata, id, name, schema_version,
      recorded_at, occurred_at, version, e.tenant, e.aggregate, e.stream_id) ORDER BY position, version)
    FROM ${p}log l, LATERAL (
      SELECT * FROM ${p}events WHERE stream_id = l.stream_id AND aggregate = l.aggregate AND tenant = l.tenant
        AND version >= l.first_version AND version < l.first_version + l.size OFFSET 0) e
    WHERE position > _position AND position <= head AND octet_length(payload) + octet_length(metadata) <= ${latest.bytesEach}
    HAVING count(*) = head - _position) END`

/**
 * Numbers, and gives the head with the latest events, which saves a follower at the head one round trip. If the database
 * has gone back in time, it gives no row, or fails with `markIsGone`.
 */
export const numberFunction = (p: string): string =>
  `CREATE FUNCTION ${p}number_and_read(
  _position bigint, _stamp text, _limit integer, INOUT origin text, INOUT seen pg_snapshot, INOUT done bigint,
  OUT moved bigint, OUT head bigint, OUT head_stamp text, OUT last_lost bigint, OUT latest text
) RETURNS SETOF record LANGUAGE plpgsql ${byIndex} AS $$
DECLARE
  here text := concat_ws(' ', '${p}pending'::regclass::oid, extract(epoch FROM pg_postmaster_start_time()),
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()));
  lowest bigint;
  now_seen pg_snapshot;
  checkpointed bigint;
  locked text;
  has_mark boolean;
BEGIN
  moved := 0;
  IF origin IS DISTINCT FROM here OR pg_snapshot_xmax(seen) > pg_snapshot_xmax(pg_current_snapshot()) THEN
    origin := here;
    seen := pg_current_snapshot();
    done := 0;
  END IF;

  SELECT pg_current_snapshot(), ${lowestPending(p)}, ${logText(p).last}, ${lastCheckpointed(p)}
  INTO now_seen, lowest, head, checkpointed;
  IF checkpointed > head THEN RETURN; END IF;

  IF lowest IS NULL THEN
    seen := now_seen;
  ELSE
    -- The statement below sees all that the last holder of this lock committed. Above READ COMMITTED it may not, and
    -- then the first position that it inserts is taken, which fails the call.
    locked := pg_advisory_xact_lock(${numberingLock(p)});
    WITH before AS (
      SELECT ${logText(p).last} AS last
    ), taken AS (
      DELETE FROM ${p}pending WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ${p}pending WHERE seq >= ${lowestPending(p)} ORDER BY seq LIMIT _limit))
      RETURNING *
    ), logged AS (
      INSERT INTO ${p}log (position, first_version, size, tenant, aggregate, stream_id, event_at)
      SELECT (SELECT last FROM before) + 1 + sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - size,
        first_version, size, tenant, aggregate, stream_id, event_at
      FROM taken
    )
    SELECT pg_current_snapshot(), count(*), max(seq), (SELECT last FROM before) + coalesce(sum(size), 0)
    INTO seen, moved, done, head FROM taken;
  END IF;
  IF moved < _limit THEN done := 9223372036854775807; END IF;

  -- The mark is checked last, since each statement sees more than the one before, and a restore may be committed between.
  SELECT ${isStampOf(stampInline(p, "_position"), "_stamp")},
    CASE WHEN head = _position THEN _stamp ELSE ${stampInline(p, "head")} END, ${lastLost(p)}, ${latestEvents(p)}
  INTO has_mark, head_stamp, last_lost, latest;
  IF has_mark THEN
    RETURN NEXT;
  ELSIF moved > 0 THEN
    RAISE 'The log has gone back in time, so this numbering is undone' USING ERRCODE = '${markIsGone}';
  END IF;
END $$`
