/** PostgreSQL's SQL for stamps. A row of `log` covers all the events of one append. */
import { lastCheckpointed, type LogText, stampText } from "../../dialect/marks.ts"
import { byIndex } from "./functions.ts"

const last = (p: string): string =>
  `coalesce((SELECT position + size - 1 FROM ${p}log ORDER BY position DESC LIMIT 1), 0)`

const ofItsStream = "e.stream_id = l.stream_id AND e.aggregate = l.aggregate AND e.tenant = l.tenant"

const ofEvent = (p: string, position: string): string => `(
    SELECT l.numbered_at || ' ' || e.id
    FROM (SELECT * FROM ${p}log WHERE position <= ${position} ORDER BY position DESC LIMIT 1) l
    JOIN ${p}events e ON ${ofItsStream} AND e.version = l.first_version + ${position} - l.position
    WHERE ${position} < l.position + l.size)`

const ofPurged = (p: string): string => `(
    SELECT stamp FROM (SELECT * FROM ${p}purged WHERE first_position <= _position ORDER BY first_position DESC LIMIT 1) nearest
    WHERE _position <= last_position)`

const purgedStamp = (stamp: string): string => `split_part(${stamp}, ' ', 1)`

/** The function `isStampOf` of `EventStore`, as a condition. */
export const isStampOf = (present: string, stamp: string): string => `${present} IN (${stamp}, ${purgedStamp(stamp)})`

/** The stamp at the position in a variable. In the usual case it spares the call of the function below. */
export const stampInline = (p: string, position: string): string =>
  `coalesce(${ofEvent(p, position)}, ${p}stamp(${position}))`

/**
 * It is STABLE, so that it sees just what the statement that calls it sees. The usual case has a statement of its own,
 * because a statement sets up even those of its subqueries that it does not run.
 */
export const stampFunction = (p: string): string =>
  `CREATE FUNCTION ${p}stamp(_position bigint) RETURNS text LANGUAGE plpgsql STABLE ${byIndex} AS $$
DECLARE
  of_event text := ${ofEvent(p, "_position")};
BEGIN
  IF of_event IS NOT NULL THEN RETURN of_event; END IF;
  RETURN ${stampText(p, "_position", "NULL", last(p), ofPurged(p))};
END $$`

export const logText = (p: string): LogText => ({
  last: last(p),
  lastReferred: lastCheckpointed(p),
  stampAt: (position) => `${p}stamp(${position})`,
  purgedStamp,
  lastEventUpTo: (position) => `(
    SELECT l.position + found.version - l.first_version FROM ${p}log l, LATERAL (
      SELECT version FROM ${p}events e WHERE ${ofItsStream}
        AND version BETWEEN l.first_version AND l.first_version + least(l.size - 1, ${position} - l.position)
      ORDER BY version DESC LIMIT 1) found
    WHERE l.position <= ${position} ORDER BY l.position DESC LIMIT 1)`
})
