SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.eventfold_append(_impatient boolean, _relents boolean, _tenants text[], _aggregates text[], _streams text[], _expected bigint[], _follows text[], _sizes integer[], _recorded_at bigint[], _metadata_lines text, _keys text[], _fingerprints text[], _firsts integer[], _members integer[], _ids text[], _names text[], _schema_versions integer[], _occurred_at bigint[], _payload_lines text, _from integer, _to integer) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
      (SELECT CASE WHEN id <> _follows[m] AND version = expected THEN version + 1 ELSE version END FROM eventfold_events last
      WHERE stream_id = _streams[m] AND aggregate = _aggregates[m] AND tenant = _tenants[m] ORDER BY last.version DESC LIMIT 1),
      0) AS actual
    FROM unnest(_expected, _firsts) WITH ORDINALITY AS given (expected, e, m) WHERE m BETWEEN _from AND _to
  ), first_events AS (
    INSERT INTO eventfold_events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata, command_key, command_fingerprint, command_size)
    SELECT _tenants[m], _aggregates[m], _streams[m], expected + 1, _ids[e], _names[e], _schema_versions[e],
      _occurred_at[e], _payloads[e], _recorded_at[m], _metadata[m], _keys[m], _fingerprints[m],
      CASE WHEN _keys[m] IS NOT NULL THEN _sizes[m] END
    FROM checked WHERE actual = expected
  ), queued AS (
    INSERT INTO eventfold_pending (tenant, aggregate, stream_id, first_version, size)
    SELECT _tenants[m], _aggregates[m], _streams[m], expected + 1, _sizes[m] FROM checked WHERE actual = expected
  )
  SELECT ARRAY(SELECT CASE WHEN actual = expected THEN -1 ELSE actual END FROM checked) INTO outcomes;

  IF cardinality(_ids) > cardinality(_streams) THEN
    IF _relents THEN timeout := set_config('lock_timeout', usual_timeout, true); END IF;
    INSERT INTO eventfold_events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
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
      outcomes := outcomes || eventfold_append(_impatient, _relents, _tenants, _aggregates, _streams, _expected, _follows,
        _sizes, _recorded_at, _metadata_lines, _keys, _fingerprints, _firsts, _members, _ids, _names, _schema_versions,
        _occurred_at, _payload_lines, part, least(_to, part + step - 1));
    END LOOP;
    RETURN outcomes;
  ELSIF SQLSTATE = '23505' THEN
    -- Above READ COMMITTED the winner of a race is invisible, but it has written at least one event.
    RETURN ARRAY[greatest(_expected[_from] + 1, (SELECT version FROM eventfold_events last
      WHERE stream_id = _streams[_from] AND aggregate = _aggregates[_from] AND tenant = _tenants[_from] ORDER BY last.version DESC LIMIT 1))];
  ELSIF _impatient THEN
    RETURN '{NULL}';
  END IF;
  RAISE;
END $$;

CREATE FUNCTION public.eventfold_append_one(_tenant text, _aggregate text, _stream text, _expected bigint, _follows text, _recorded_at bigint, _metadata text, _key text, _fingerprint text, _id text, _name text, _schema_version integer, _occurred_at bigint, _payload text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET lock_timeout TO '2ms'
    AS $$
BEGIN
  WITH event AS (
    INSERT INTO eventfold_events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata, command_key, command_fingerprint, command_size)
    SELECT _tenant, _aggregate, _stream, _expected + 1, _id, _name, _schema_version, _occurred_at, _payload,
      _recorded_at, _metadata, _key, _fingerprint, CASE WHEN _key IS NOT NULL THEN 1 END
    WHERE _expected = coalesce(
      (SELECT CASE WHEN id <> _follows THEN -1 ELSE version END FROM eventfold_events last
      WHERE stream_id = _stream AND aggregate = _aggregate AND tenant = _tenant ORDER BY last.version DESC LIMIT 1), 0)
    RETURNING version
  )
  INSERT INTO eventfold_pending (tenant, aggregate, stream_id, first_version, size)
  SELECT _tenant, _aggregate, _stream, version, 1 FROM event;
  RETURN FOUND;
END $$;

CREATE FUNCTION public.eventfold_head() RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
  RETURN coalesce((SELECT position + size - 1 FROM eventfold_log ORDER BY position DESC LIMIT 1), 0);
END $$;

CREATE FUNCTION public.eventfold_latest_snapshot(_tenant text, _aggregate text, _stream text, _shape text, _until bigint) RETURNS TABLE(version bigint, seal text, state text, problem text)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
  RETURN QUERY SELECT s.version, s.seal, s.state, NULL::text FROM eventfold_snapshots s
    WHERE stream_id = _stream AND aggregate = _aggregate AND tenant = _tenant AND shape = _shape AND s.version <= _until
    ORDER BY s.version DESC LIMIT 1;
EXCEPTION WHEN OTHERS THEN
  -- Caught here, a failure does not abort the caller's transaction.
  problem := SQLERRM;
  RETURN NEXT;
END $$;

CREATE FUNCTION public.eventfold_lock_follower(_name text, _timeout text) RETURNS void
    LANGUAGE sql
    SET lock_timeout TO '0'
    AS $$
  SELECT set_config('lock_timeout', _timeout, true);
  SELECT pg_advisory_xact_lock('eventfold_checkpoints'::regclass::oid::integer, hashtext(_name));
$$;

CREATE FUNCTION public.eventfold_number(_limit integer, INOUT origin text, INOUT seen pg_snapshot, INOUT done bigint, OUT moved bigint, OUT head bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
  here text := concat_ws(' ', 'eventfold_pending'::regclass::oid, extract(epoch FROM pg_postmaster_start_time()),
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

  SELECT pg_current_snapshot(), least(
    (SELECT min(seq) FROM eventfold_pending WHERE seq > done),
    (SELECT min(seq + 0) FROM eventfold_pending WHERE tx >= pg_snapshot_xmax(seen)),
    (SELECT min(seq + 0) FROM eventfold_pending WHERE tx = ANY (ARRAY(SELECT pg_snapshot_xip(seen))))) INTO now_seen, lowest;
  IF lowest IS NULL THEN
    seen := now_seen;
  ELSE
    -- Each statement below sees all that the last holder of this lock committed. Above READ COMMITTED it may not,
    -- and then the first position that it inserts is taken, which fails the call.
    PERFORM pg_advisory_xact_lock('eventfold_log'::regclass::oid::integer, 0);
    head := eventfold_head();
    WITH taken AS (
      DELETE FROM eventfold_pending WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM eventfold_pending WHERE seq >= least(
    (SELECT min(seq) FROM eventfold_pending WHERE seq > done),
    (SELECT min(seq + 0) FROM eventfold_pending WHERE tx >= pg_snapshot_xmax(seen)),
    (SELECT min(seq + 0) FROM eventfold_pending WHERE tx = ANY (ARRAY(SELECT pg_snapshot_xip(seen))))) ORDER BY seq LIMIT _limit))
      RETURNING *
    ), logged AS (
      INSERT INTO eventfold_log (position, first_version, size, tenant, aggregate, stream_id)
      SELECT head + 1 + sum(size) OVER (ORDER BY seq) - size, first_version, size, tenant, aggregate, stream_id FROM taken
    )
    SELECT pg_current_snapshot(), count(*), max(seq) INTO seen, moved, done FROM taken;
  END IF;
  IF moved < _limit THEN done := 9223372036854775807; END IF;
  head := eventfold_head();
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.eventfold_checkpoints (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    role text NOT NULL COLLATE pg_catalog."C",
    definition text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    revision bigint NOT NULL,
    error text COLLATE pg_catalog."C"
);

CREATE TABLE public.eventfold_events (
    version bigint NOT NULL,
    recorded_at bigint NOT NULL,
    occurred_at bigint,
    schema_version integer NOT NULL,
    command_size integer,
    tenant text NOT NULL COLLATE pg_catalog."C",
    aggregate text NOT NULL COLLATE pg_catalog."C",
    stream_id text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    command_key text COLLATE pg_catalog."C",
    command_fingerprint text COLLATE pg_catalog."C",
    metadata text NOT NULL COLLATE pg_catalog."C",
    payload text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE public.eventfold_failures (
    subscriber text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    handler text NOT NULL COLLATE pg_catalog."C",
    event text NOT NULL COLLATE pg_catalog."C",
    error text NOT NULL COLLATE pg_catalog."C",
    failed_at bigint NOT NULL,
    open bigint NOT NULL
);

CREATE TABLE public.eventfold_leases (
    name text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL
);

CREATE TABLE public.eventfold_log (
    "position" bigint NOT NULL,
    first_version bigint NOT NULL,
    size integer NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    aggregate text NOT NULL COLLATE pg_catalog."C",
    stream_id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE public.eventfold_migrations (
    migration_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL
);

CREATE TABLE public.eventfold_pending (
    seq bigint NOT NULL,
    tx xid8 DEFAULT pg_current_xact_id() NOT NULL,
    first_version bigint NOT NULL,
    size integer NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    aggregate text NOT NULL COLLATE pg_catalog."C",
    stream_id text NOT NULL COLLATE pg_catalog."C"
);

ALTER TABLE public.eventfold_pending ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.eventfold_pending_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.eventfold_snapshots (
    tenant text NOT NULL COLLATE pg_catalog."C",
    aggregate text NOT NULL COLLATE pg_catalog."C",
    stream_id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    shape text NOT NULL COLLATE pg_catalog."C",
    seal text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE public.eventfold_view_entries (
    generation text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    row_key text NOT NULL COLLATE pg_catalog."C",
    index_name text NOT NULL COLLATE pg_catalog."C",
    entry text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE public.eventfold_view_rows (
    generation text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    row_key text NOT NULL COLLATE pg_catalog."C",
    full_key text COLLATE pg_catalog."C",
    stream_version bigint NOT NULL,
    value text COLLATE pg_catalog."C"
);

INSERT INTO public.eventfold_checkpoints VALUES ('inline@1#c136961e', 'inline', 1, 'live', '{"kind":"view","version":1,"events":["noted","paid"],"dropped":[],"inline":["account"],"layout":"[true]"}', 0, 1, NULL);
INSERT INTO public.eventfold_checkpoints VALUES ('eventfold.tenant-workflows@1#ceb7779c', 'eventfold.tenant-workflows', 1, 'live', '{"kind":"view","version":1,"events":["eventfold.workflow.attributes-changed","eventfold.workflow.deleted","eventfold.workflow.finished","eventfold.workflow.interrupting","eventfold.workflow.parent-joined","eventfold.workflow.requested","eventfold.workflow.signal-received","eventfold.workflow.started","eventfold.workflow.status-changed","eventfold.workflow.step-recorded","eventfold.workflow.step-started","eventfold.workflow.timer-set"],"dropped":[],"inline":["eventfold.workflow"],"layout":"[true,\"attributes\",\"completed\",\"due\",\"failed\",\"finished\",\"inFlight\",\"interrupted\",\"pending\",\"progress\",\"running\",\"started\",\"suspended\",\"workflow\"]"}', 4, 2, NULL);
INSERT INTO public.eventfold_checkpoints VALUES ('eventfold.tenant-workflows.agenda@1#80a35504', 'eventfold.tenant-workflows.agenda', 1, 'live', '{"kind":"view","version":1,"events":["eventfold.workflow.finished","eventfold.workflow.requested","eventfold.workflow.signal-received","eventfold.workflow.started","eventfold.workflow.status-changed","eventfold.workflow.timer-set"],"dropped":[],"inline":[],"layout":"[\"shared\",\"due\",\"running\",\"workflow\"]"}', 14, 5, NULL);
INSERT INTO public.eventfold_checkpoints VALUES ('totals@1#f7febc5e', 'totals', 1, 'live', '{"kind":"view","version":1,"events":["noted","paid"],"dropped":[],"inline":[],"layout":"[true,\"size\",\"total\"]"}', 14, 1, NULL);
INSERT INTO public.eventfold_checkpoints VALUES ('journal', 'journal', 1, 'live', '{"kind":"projection","version":1,"events":["paid"],"dropped":[],"inline":[],"layout":""}', 14, 1, NULL);
INSERT INTO public.eventfold_checkpoints VALUES ('mail', 'mail', 1, 'live', '{"kind":"subscriber","version":1,"events":["noted"],"dropped":[],"inline":[],"layout":""}', 14, 1, NULL);

INSERT INTO public.eventfold_events VALUES (1, 1798772516662, NULL, 1, NULL, 'acme', 'account', 'a', '01a2cf32-6736-7636-a0d6-357c35e5fb25', 'paid', NULL, NULL, '{}', '{"euros":1}');
INSERT INTO public.eventfold_events VALUES (2, 1798772516674, 0, 1, NULL, 'acme', 'account', 'a', 'note', 'noted', NULL, NULL, '{"userId":"é"}', '{"text":"NUL \u0000, half \ud800, \"é😀\\","at":"1970-01-02T00:00:00.000Z","big":"1180591620717411303424"}');
INSERT INTO public.eventfold_events VALUES (3, 1798772516693, NULL, 2, 1, 'acme', 'account', 'a', '01a2cf32-6755-7024-9fcf-53901a0abaa9', 'paid', 'key', 'kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk58a053c2442e173f76e90412229aa9f8946f9b80ce79176a3265ba345fbbff91', '{}', '{"cents":20}');
INSERT INTO public.eventfold_events VALUES (1, 1798772516713, NULL, 2, NULL, 'globex', 'account', 'a', '01a2cf32-6769-711b-b19a-2c1df6323063', 'paid', NULL, NULL, '{}', '{"cents":3}');
INSERT INTO public.eventfold_events VALUES (1, 1798772516769, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-67a1-7643-b8ce-cc81db0ae9bb', 'eventfold.workflow.started', NULL, NULL, '{"traceparent":"00-112ec5cfaddfe9c93bc2f30e9ed6a211-534c49ec9370b4bd-01","eventfold-unpublished":"true"}', '{"at":1798772516769,"id":"7d16f450c32c2bb89f7728aa45bf162f","workflow":"order","payload":"{\"key\":\"k\"}","parent":null,"correlationId":null}');
INSERT INTO public.eventfold_events VALUES (2, 1798772516769, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-67a1-7643-b8ce-cc81db0ae9bc', 'eventfold.workflow.status-changed', NULL, NULL, '{"traceparent":"00-112ec5cfaddfe9c93bc2f30e9ed6a211-534c49ec9370b4bd-01","eventfold-unpublished":"true"}', '{"at":1798772516769,"status":"running","worker":"worker/e72fe3e45a8d1935","error":null}');
INSERT INTO public.eventfold_events VALUES (3, 1798772516801, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-67c1-7baa-8950-5db762c2907c', 'eventfold.workflow.attributes-changed', NULL, NULL, '{"correlationId":"7d16f450c32c2bb89f7728aa45bf162f","eventfold-unpublished":"true"}', '{"at":1798772516801,"attributes":{"city":"Oslo"},"call":"1{\"city\":\"Oslo\"}"}');
INSERT INTO public.eventfold_events VALUES (4, 1798772516869, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-6805-7ac5-88d9-9c7e902a1888', 'eventfold.workflow.timer-set', NULL, NULL, '{"correlationId":"7d16f450c32c2bb89f7728aa45bf162f","eventfold-unpublished":"true"}', '{"at":1798772516865,"name":"DurableClock/nap","dueAt":1798772516866}');
INSERT INTO public.eventfold_events VALUES (5, 1798772516869, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-6805-7ac5-88d9-9c7e902a1889', 'eventfold.workflow.status-changed', NULL, NULL, '{"correlationId":"7d16f450c32c2bb89f7728aa45bf162f","eventfold-unpublished":"true"}', '{"at":1798772516869,"status":"suspended","worker":null,"error":null}');
INSERT INTO public.eventfold_events VALUES (6, 1798772516912, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-682f-79bc-b631-5c69fd8c5140', 'eventfold.workflow.signal-received', NULL, NULL, '{"eventfold-unpublished":"true"}', '{"at":1798772516911,"name":"DurableClock/nap","exit":"{\"_tag\":\"Success\",\"value\":null}"}');
INSERT INTO public.eventfold_events VALUES (7, 1798772516912, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-682f-79bc-b631-5c69fd8c5141', 'eventfold.workflow.status-changed', NULL, NULL, '{"eventfold-unpublished":"true"}', '{"at":1798772516911,"status":"running","worker":"worker/e72fe3e45a8d1935","error":null}');
INSERT INTO public.eventfold_events VALUES (8, 1798772516926, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-683e-7720-93c9-9d22a089c08a', 'eventfold.workflow.step-started', NULL, NULL, '{"traceparent":"00-67e08022646f283fc1b97384b5acc820-d212e34c394946bd-01","correlationId":"7d16f450c32c2bb89f7728aa45bf162f","eventfold-unpublished":"true"}', '{"at":1798772516923,"step":"step","attempt":1}');
INSERT INTO public.eventfold_events VALUES (9, 1798772516926, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-683e-7720-93c9-9d22a089c08b', 'eventfold.workflow.step-recorded', NULL, NULL, '{"traceparent":"00-67e08022646f283fc1b97384b5acc820-d212e34c394946bd-01","correlationId":"7d16f450c32c2bb89f7728aa45bf162f","eventfold-unpublished":"true"}', '{"at":1798772516926,"step":"step","attempt":1,"exit":"{\"_tag\":\"Success\",\"value\":\"a\"}"}');
INSERT INTO public.eventfold_events VALUES (10, 1798772516930, NULL, 1, NULL, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f', '01a2cf32-6842-75c0-a2d6-3e87d8227f4a', 'eventfold.workflow.status-changed', NULL, NULL, '{"correlationId":"7d16f450c32c2bb89f7728aa45bf162f","eventfold-unpublished":"true"}', '{"at":1798772516930,"status":"suspended","worker":null,"error":null}');
INSERT INTO public.eventfold_events VALUES (1, 1798772517119, NULL, 2, NULL, 'acme', 'account', 'a ', '01a2cf32-68ff-776b-b7f3-6327c3fcb700', 'paid', NULL, NULL, '{}', '{"cents":4}');

INSERT INTO public.eventfold_failures VALUES ('mail', 2, 'mail', 'noted', 'no mail today', 1798772517111, 1);

INSERT INTO public.eventfold_leases VALUES ('lease', 'owner', 4952372517117);

INSERT INTO public.eventfold_log VALUES (1, 1, 1, 'acme', 'account', 'a');
INSERT INTO public.eventfold_log VALUES (2, 2, 1, 'acme', 'account', 'a');
INSERT INTO public.eventfold_log VALUES (3, 3, 1, 'acme', 'account', 'a');
INSERT INTO public.eventfold_log VALUES (4, 1, 1, 'globex', 'account', 'a');
INSERT INTO public.eventfold_log VALUES (5, 1, 2, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f');
INSERT INTO public.eventfold_log VALUES (7, 3, 1, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f');
INSERT INTO public.eventfold_log VALUES (8, 4, 2, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f');
INSERT INTO public.eventfold_log VALUES (10, 6, 2, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f');
INSERT INTO public.eventfold_log VALUES (12, 8, 2, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f');
INSERT INTO public.eventfold_log VALUES (14, 10, 1, 'acme', 'eventfold.workflow', '7d16f450c32c2bb89f7728aa45bf162f');

INSERT INTO public.eventfold_migrations VALUES (1, '2027-01-01 03:01:56.527197+00', 'eventfold');

INSERT INTO public.eventfold_pending OVERRIDING SYSTEM VALUE VALUES (11, '2189939', 1, 1, 'acme', 'account', 'a ');

INSERT INTO public.eventfold_snapshots VALUES ('acme', 'account', 'a', 3, '1:8b8da9ff9d4c704a', '82ef0c87', '120');

INSERT INTO public.eventfold_view_entries VALUES ('eventfold.tenant-workflows@1#ceb7779c', 'acme', '7d16f450c32c2bb89f7728aa45bf162f', 'workflow', 'sorder');
INSERT INTO public.eventfold_view_entries VALUES ('eventfold.tenant-workflows@1#ceb7779c', 'acme', '7d16f450c32c2bb89f7728aa45bf162f', 'attributes', 's["city","Oslo"]');
INSERT INTO public.eventfold_view_entries VALUES ('eventfold.tenant-workflows@1#ceb7779c', 'acme', '7d16f450c32c2bb89f7728aa45bf162f', 'started', 'nc27a2cf3267a1000');
INSERT INTO public.eventfold_view_entries VALUES ('eventfold.tenant-workflows@1#ceb7779c', 'acme', '7d16f450c32c2bb89f7728aa45bf162f', 'inFlight', 'nc27a2cf3267a1000');
INSERT INTO public.eventfold_view_entries VALUES ('eventfold.tenant-workflows@1#ceb7779c', 'acme', '7d16f450c32c2bb89f7728aa45bf162f', 'suspended', 'nc27a2cf3267a1000');
INSERT INTO public.eventfold_view_entries VALUES ('eventfold.tenant-workflows.agenda@1#80a35504', '', '["acme","7d16f450c32c2bb89f7728aa45bf162f"]', 'workflow', 'sorder');
INSERT INTO public.eventfold_view_entries VALUES ('totals@1#f7febc5e', 'acme', 'a', 'total', 'nc05e000000000000');
INSERT INTO public.eventfold_view_entries VALUES ('totals@1#f7febc5e', 'acme', 'a', 'size', 'slarge');
INSERT INTO public.eventfold_view_entries VALUES ('totals@1#f7febc5e', 'acme', 'kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk58a053c2442e173f76e90412229aa9f8946f9b80ce79176a3265ba345fbbff91', 'total', 'n8000000000000000');
INSERT INTO public.eventfold_view_entries VALUES ('totals@1#f7febc5e', 'acme', 'kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk58a053c2442e173f76e90412229aa9f8946f9b80ce79176a3265ba345fbbff91', 'size', 'ssmall');
INSERT INTO public.eventfold_view_entries VALUES ('totals@1#f7febc5e', 'globex', 'a', 'total', 'nc008000000000000');
INSERT INTO public.eventfold_view_entries VALUES ('totals@1#f7febc5e', 'globex', 'a', 'size', 'ssmall');

INSERT INTO public.eventfold_view_rows VALUES ('inline@1#c136961e', 'acme', 'a', NULL, 3, '120');
INSERT INTO public.eventfold_view_rows VALUES ('inline@1#c136961e', 'globex', 'a', NULL, 1, '3');
INSERT INTO public.eventfold_view_rows VALUES ('eventfold.tenant-workflows@1#ceb7779c', 'acme', '7d16f450c32c2bb89f7728aa45bf162f', NULL, 10, '{"id":"7d16f450c32c2bb89f7728aa45bf162f","workflow":"order","status":"suspended","worker":null,"error":null,"parent":null,"startedAt":1798772516769,"progressAt":1798772516000,"finishedAt":null,"timers":[],"attributes":{"city":"Oslo"}}');
INSERT INTO public.eventfold_view_rows VALUES ('eventfold.tenant-workflows.agenda@1#80a35504', '', '["acme","7d16f450c32c2bb89f7728aa45bf162f"]', NULL, 0, '{"id":"7d16f450c32c2bb89f7728aa45bf162f","workflow":"order","status":"suspended","worker":null,"error":null,"parent":null,"startedAt":1798772516769,"progressAt":1798772516000,"finishedAt":null,"timers":[],"attributes":{}}');
INSERT INTO public.eventfold_view_rows VALUES ('totals@1#f7febc5e', 'acme', 'a', NULL, 0, '120');
INSERT INTO public.eventfold_view_rows VALUES ('totals@1#f7febc5e', 'acme', 'kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk58a053c2442e173f76e90412229aa9f8946f9b80ce79176a3265ba345fbbff91', '"kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk\u0000"', 0, '0');
INSERT INTO public.eventfold_view_rows VALUES ('totals@1#f7febc5e', 'globex', 'a', NULL, 0, '3');
INSERT INTO public.eventfold_view_rows VALUES ('inline@1#c136961e', 'acme', 'a ', NULL, 1, '4');

SELECT pg_catalog.setval('public.eventfold_pending_seq_seq', 11, true);

ALTER TABLE ONLY public.eventfold_checkpoints
    ADD CONSTRAINT eventfold_checkpoints_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.eventfold_events
    ADD CONSTRAINT eventfold_events_pkey PRIMARY KEY (stream_id, aggregate, tenant, version);

ALTER TABLE ONLY public.eventfold_failures
    ADD CONSTRAINT eventfold_failures_pkey PRIMARY KEY (subscriber, "position", handler);

ALTER TABLE ONLY public.eventfold_leases
    ADD CONSTRAINT eventfold_leases_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.eventfold_log
    ADD CONSTRAINT eventfold_log_pkey PRIMARY KEY ("position");

ALTER TABLE ONLY public.eventfold_migrations
    ADD CONSTRAINT eventfold_migrations_pkey PRIMARY KEY (migration_id);

ALTER TABLE ONLY public.eventfold_pending
    ADD CONSTRAINT eventfold_pending_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY public.eventfold_snapshots
    ADD CONSTRAINT eventfold_snapshots_pkey PRIMARY KEY (stream_id, aggregate, tenant, version);

ALTER TABLE ONLY public.eventfold_view_entries
    ADD CONSTRAINT eventfold_view_entries_pkey PRIMARY KEY (generation, tenant, row_key, index_name, entry);

ALTER TABLE ONLY public.eventfold_view_rows
    ADD CONSTRAINT eventfold_view_rows_pkey PRIMARY KEY (generation, tenant, row_key);

CREATE UNIQUE INDEX eventfold_events_command ON public.eventfold_events USING btree (command_key, stream_id, aggregate, tenant) WHERE (command_key IS NOT NULL);

CREATE UNIQUE INDEX eventfold_events_id ON public.eventfold_events USING btree (id, tenant);

CREATE INDEX eventfold_pending_tx ON public.eventfold_pending USING btree (tx);

CREATE INDEX eventfold_view_entries_order ON public.eventfold_view_entries USING btree (generation, tenant, index_name, entry, row_key) WHERE (length(entry) > 0);
