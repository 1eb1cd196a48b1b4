/**
 * The function that writes a batch of commits: it locks, checks and writes, in that order. `commitParameters.ts` says
 * what it is given. The names `s`, `e` and `r` are places in the arrays of streams, events and rows.
 */
import { lostTenant } from "eventfold/Commit"
import { lostKeys } from "./commitKeys.ts"
import { declarations } from "./commitParameters.ts"
import { byIndex, placesIn, splitJson } from "./functions.ts"
import { epochLock, marksLock } from "./locks.ts"

/** A condition: this commit is in the part of the batch that is being tried, and nothing has stopped it. */
const goesOn = (commit: string): string => `${commit} BETWEEN part_from AND part_to AND ${commit} <> ALL (stopped)`

const [eachStream, eachRow] = [placesIn("_streams", "s"), placesIn("_row_keys", "r")]
const [streamGoesOn, rowGoesOn] = [goesOn("_stream_commits[s]"), goesOn("_row_commits[r]")]
const ofRow = "generation = _generations[r] AND tenant = _row_tenants[r] AND row_key = _row_keys[r]"

/** `OFFSET 0` makes it a lookup for each row, whatever the table's statistics say. */
const deleteFound = (table: string, from: string, lookup: string, condition: string): string =>
  `DELETE FROM ${table} WHERE ctid = ANY (ARRAY(
          SELECT found.ctid FROM ${from}, LATERAL (SELECT ctid FROM ${table} WHERE ${lookup} OFFSET 0) found
          WHERE ${condition}))`

/** The epoch is read by a statement that starts after the lock is held. */
const lockEpochs = (p: string): string => `
      FOR n IN 1 .. coalesce(cardinality(_slots), 0) LOOP
        IF _patience IS NULL THEN
          PERFORM pg_advisory_xact_lock_shared(${epochLock(p, "_slots[n]")});
        ELSIF NOT pg_try_advisory_xact_lock_shared(${epochLock(p, "_slots[n]")}) THEN
          blocked := blocked || _epoch_commits[n]::integer[];
          CONTINUE;
        END IF;
        -- A snapshot may be older than the lock. Locking the row then fails if the epoch has been raised since.
        IF has_snapshot THEN PERFORM FROM ${p}epochs WHERE slot = _slots[n] FOR SHARE; END IF;
        PERFORM FROM ${p}epochs WHERE slot = _slots[n] AND epoch = _epochs[n];
        IF NOT FOUND THEN refused := refused || _epoch_commits[n]::integer[]; END IF;
      END LOOP;`

const checkFollowers = (p: string): string => `
      FOR n IN 1 .. coalesce(cardinality(_marks), 0) LOOP
        IF _expects_lost[n] THEN
          PERFORM FROM ${p}view_rows WHERE generation = _marks[n] AND tenant = '${lostTenant}' ORDER BY row_key LIMIT 1;
        ELSE
          PERFORM FROM ${p}view_rows WHERE generation = _marks[n] ORDER BY tenant, row_key LIMIT 1;
        END IF;
        IF FOUND <> _expects_lost[n] THEN refused := refused || _follower_commits[n]::integer[]; END IF;
      END LOOP;`

/** This needs no lock. If a stream moves after its check, the insert of its next version fails. */
const checkStreams = (p: string): string => `
      refused := refused || ARRAY(
        SELECT _stream_commits[s] FROM ${eachStream}
        WHERE _stream_commits[s] BETWEEN part_from AND part_to AND _is_chained[s] IS NOT TRUE AND _expected[s] <> coalesce((
          SELECT CASE WHEN id <> _follows[s] OR recorded_at <> _follows_at[s] THEN -1 ELSE version END FROM ${p}events last
          WHERE stream_id = _streams[s] AND aggregate = _aggregates[s] AND tenant = _tenants[s]
          ORDER BY last.version DESC LIMIT 1), 0));
      stopped := refused || blocked;`

/** An absent row is held by inserting it. If it is to stay absent, it is deleted again, and rivals still have to wait. */
const writeRows = (p: string): string => `
      IF _row_keys IS NOT NULL THEN
        row_values := ${splitJson("_values")};
        SELECT array_agg(stored.ctid),
          refused || array_agg(_row_commits[r]) FILTER (WHERE ${rowGoesOn} AND coalesce(stamp, 0) <> _expected_stamps[r])
        INTO stored_at, refused
        FROM ${eachRow} LEFT JOIN LATERAL (
          SELECT ctid, stamp FROM ${p}view_rows WHERE ${ofRow} AND ${rowGoesOn} FOR UPDATE
        ) stored ON true;
        stopped := refused || blocked;

        IF cardinality(array_remove(stored_at, NULL)) > 0 THEN
          UPDATE ${p}view_rows SET full_key = _full_keys[r], value = row_values[r], stamp = _stamps[r]
          FROM ${eachRow} WHERE ctid = stored_at[r] AND _stamps[r] <> 0 AND ${rowGoesOn};
        END IF;
        IF array_position(stored_at, NULL) IS NOT NULL THEN
          INSERT INTO ${p}view_rows (generation, tenant, row_key, full_key, value, stamp)
          SELECT _generations[r], _row_tenants[r], _row_keys[r], _full_keys[r], row_values[r], coalesce(_stamps[r], 0)
          FROM ${eachRow} WHERE stored_at[r] IS NULL AND ${rowGoesOn};
        END IF;
        IF (0 <> ALL (_stamps)) IS NOT TRUE THEN
          ${deleteFound(`${p}view_rows`, eachRow, ofRow, `coalesce(_stamps[r] = 0, stored_at[r] IS NULL) AND ${rowGoesOn}`)};
        END IF;
      END IF;`

/** Whoever inserts a stream's next version has the stream. So one that was only read gets a placeholder for a moment. */
const takeStreams = (p: string): string => `
      IF 0 = ANY (_sizes) THEN
        WITH inserted AS (
          INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, payload, recorded_at, metadata)
          SELECT _tenants[s], _aggregates[s], _streams[s], _expected[s] + 1, gen_random_uuid()::text, '', 0, '', 0, ''
          FROM ${eachStream} WHERE _sizes[s] = 0 AND ${streamGoesOn}
          RETURNING ctid
        )
        SELECT array_agg(ctid) INTO placeholders FROM inserted;
        DELETE FROM ${p}events WHERE ctid = ANY (placeholders);
      END IF;
      WITH inserted AS (
        INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
          recorded_at, metadata, command_key, command_fingerprint, command_events)
        SELECT _tenants[s], _aggregates[s], _streams[s], _expected[s] + 1, _ids[e], _names[e], _schema_versions[e],
          _occurred_at[e], payloads[e], _recorded_at[s], metadatas[s], _keys[s], _fingerprints[s],
          CASE WHEN _keys[s] IS NOT NULL THEN _sizes[s] END
        FROM ${eachStream}, LATERAL (SELECT _first_events[s] AS e) first WHERE _sizes[s] > 0 AND ${streamGoesOn}
        RETURNING ctid
      )
      SELECT array_agg(ctid) INTO first_events_at FROM inserted;`

const writeOtherEvents = (p: string): string => `
      IF 1 < ANY (_sizes) THEN
        INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
          recorded_at, metadata)
        SELECT own_tenant, own_aggregate, own_stream, to_version + e, _ids[e], _names[e], _schema_versions[e],
          _occurred_at[e], payloads[e], own_time, own_metadata
        FROM (
          SELECT _tenants[s], _aggregates[s], _streams[s], _expected[s] + 1 - _first_events[s], _recorded_at[s], metadatas[s],
            _first_events[s] + 1, _first_events[s] + _sizes[s] - 1
          FROM ${eachStream} WHERE _sizes[s] > 1 AND ${streamGoesOn} OFFSET 0
        ) append (own_tenant, own_aggregate, own_stream, to_version, own_time, own_metadata, second, last),
          generate_series(second, last) e;
      END IF;`

const writeEntries = (p: string): string => `
      IF _row_keys IS NOT NULL THEN
        IF 0 = ANY (_stamps) THEN
          ${deleteFound(`${p}view_entries`, eachRow, ofRow, `_stamps[r] = 0 AND ${rowGoesOn}`)};
        END IF;
        IF _cleared_rows IS NOT NULL THEN
          ${deleteFound(
            `${p}view_entries`,
            "unnest(_cleared_rows) WITH ORDINALITY AS cleared (r, n)",
            `${ofRow} AND index_name = _cleared_indexes[n::integer]`,
            rowGoesOn
          )};
        END IF;
        IF _entry_rows IS NOT NULL THEN
          INSERT INTO ${p}view_entries (generation, tenant, row_key, index_name, entry)
          SELECT _generations[r], _row_tenants[r], _row_keys[r], _entry_indexes[n::integer], _entries[n::integer]
          FROM unnest(_entry_rows) WITH ORDINALITY AS added (r, n) WHERE ${rowGoesOn};
        END IF;
      END IF;`

/** This comes when all locks are held, since the order of `pending` becomes that of the log. */
const enqueue = (p: string): string => `
      INSERT INTO ${p}pending (tenant, aggregate, stream_id, first_version, size, event_at)
      SELECT _tenants[s], _aggregates[s], _streams[s], _expected[s] + 1, _sizes[s],
        CASE WHEN _sizes[s] = 1 THEN first_events_at[row_number() OVER ()] END
      FROM ${eachStream} WHERE _sizes[s] > 0 AND ${streamGoesOn};`

/**
 * Gives the commits that it has not written. A commit that was blocked in one try may be written in a later one, so only
 * a part's last try counts. It gives nulls, and does nothing, if its own transaction is not READ COMMITTED.
 */
export const commitFunction = (p: string): string => `CREATE FUNCTION ${p}commit(
  ${declarations},
  OUT all_refused integer[], OUT all_blocked integer[]
) LANGUAGE plpgsql ${byIndex} AS $$
#variable_conflict use_column
DECLARE
  metadatas text[] := ${splitJson("_metadata")};
  payloads text[] := ${splitJson("_payloads")};
  row_values text[];
  has_snapshot boolean := current_setting('transaction_isolation') <> 'read committed';
  usual_timeout text := current_setting('lock_timeout');
  timeout text;
  part_from integer := 1;
  part_to integer := _commits;
  part_size integer;
  refused integer[];
  blocked integer[];
  stopped integer[];
  stored_at tid[];
  placeholders tid[];
  first_events_at tid[];
  gives_up_at timestamptz;
  without_keys integer[] := ${lostKeys(p)};
BEGIN
  IF _is_own_transaction AND has_snapshot THEN RETURN; END IF;
  all_refused := '{}';
  all_blocked := '{}';

  -- Only other calls like this one hold these locks, so the wait is short.
  FOR n IN 1 .. coalesce(cardinality(_followers), 0) LOOP
    IF _is_behind[n] THEN PERFORM pg_advisory_xact_lock(${marksLock(p, "_followers[n]")});
    ELSE PERFORM pg_advisory_xact_lock_shared(${marksLock(p, "_followers[n]")});
    END IF;
  END LOOP;
  IF _patience IS NOT NULL THEN timeout := set_config('lock_timeout', _patience, true); END IF;
  gives_up_at := clock_timestamp() + interval '30 ms';

  -- The first part is the whole batch. If one commit undoes it, ever smaller parts get the others past that one.
  WHILE part_from <= _commits LOOP
    refused := without_keys;
    blocked := '{}';
    BEGIN
${[lockEpochs, checkFollowers, checkStreams, writeRows, takeStreams].map((step) => step(p)).join("\n")}

      IF _waits_later THEN timeout := set_config('lock_timeout', usual_timeout, true); END IF;
${[writeOtherEvents, writeEntries, enqueue].map((step) => step(p)).join("\n")}
    EXCEPTION WHEN lock_not_available OR unique_violation THEN
      IF part_from = part_to THEN
        IF SQLSTATE = '23505' THEN refused := ARRAY[part_from];
        ELSIF _patience IS NOT NULL THEN blocked := ARRAY[part_from];
        ELSE RAISE;
        END IF;
      ELSIF clock_timestamp() < gives_up_at THEN
        part_to := part_from + (part_to - part_from) / 8;
        CONTINUE;
      ELSE
        -- Each try that meets a lock takes its time, and other batches are waiting.
        part_to := _commits;
        blocked := ARRAY(SELECT generate_series(part_from, part_to));
      END IF;
    END;
    EXIT WHEN part_to = _commits AND refused || blocked = '{}';
    IF refused || blocked <> '{}' THEN
      all_refused := all_refused || ARRAY(SELECT n FROM unnest(refused) n WHERE n BETWEEN part_from AND part_to);
      all_blocked := all_blocked || ARRAY(SELECT n FROM unnest(blocked) n WHERE n BETWEEN part_from AND part_to);
    END IF;
    part_size := 2 * (part_to - part_from + 1);
    part_from := part_to + 1;
    part_to := least(_commits, part_to + part_size);
  END LOOP;

  IF _patience IS NOT NULL AND NOT _is_own_transaction THEN timeout := set_config('lock_timeout', usual_timeout, true); END IF;
END $$`
