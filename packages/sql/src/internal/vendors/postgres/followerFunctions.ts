/** The functions on a follower's way from a commit to its own. They keep their plans, which take longer to make than to run. */
import { byIndex, splitJson } from "./functions.ts"
import { eventsInText } from "./log.ts"
import { isStampOf, stampInline } from "./logText.ts"
import { numberFunction } from "./numberFunction.ts"

/** Its numbers are floats, as they are in JavaScript. The driver would make a `BigInt` of each integer first. */
const eventsInFunction = (p: string): string =>
  `CREATE FUNCTION ${p}events_in(_after bigint, _until bigint) RETURNS TABLE (
  "position" float8, hints_at_loss boolean, tenant text, aggregate text, stream_id text, version float8, id text,
  name text, schema_version integer, recorded_at float8, occurred_at float8, payload text, metadata text
) LANGUAGE plpgsql STABLE ${byIndex} AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY SELECT position::float8, hints_at_loss, tenant, aggregate, stream_id, version::float8, id, name,
    schema_version, recorded_at::float8, occurred_at::float8, payload, metadata
  FROM ${eventsInText(p, "_after", "_until")};
END $$`

const ofRow = "generation = _generation AND tenant = given.tenant AND row_key = given.row_key"

/**
 * Does `ViewStore.advance`. Only the holder of a checkpoint writes its rows, so they need no locks of their own. The
 * arrays are walked by `unnest`, since a subscript into an array of texts takes time in proportion to its length.
 */
const advanceViewFunction = (p: string): string =>
  `CREATE FUNCTION ${p}advance_view(
  _id text, _revision bigint, _position bigint, _mark_position bigint, _mark_stamp text,
  _next_revision bigint, _next_position bigint, _moved_at bigint, _error text, _failing_since bigint,
  _generation text, _tenants text[], _keys text[], _full_keys text[], _before text, _values text,
  _entry_tenants text[], _entry_keys text[], _entry_indexes text[], _entries text[]
) RETURNS boolean LANGUAGE plpgsql ${byIndex} AS $$
DECLARE
  new_values text[] := ${splitJson("_values")};
  stamp_at_mark text;
  stored_at tid[];
  has_changed boolean;
BEGIN
  SELECT ${stampInline(p, "_mark_position")} INTO stamp_at_mark FROM ${p}checkpoints
  WHERE id = _id AND revision_number = _revision AND position = _position FOR UPDATE SKIP LOCKED;
  IF NOT FOUND OR (_mark_stamp IS NOT NULL AND NOT ${isStampOf("stamp_at_mark", "_mark_stamp")}) THEN RETURN false; END IF;

  SELECT array_agg(stored.ctid ORDER BY n), bool_or(stored.value IS DISTINCT FROM given.value) INTO stored_at, has_changed
  FROM unnest(_tenants, _keys, ${splitJson("_before")}) WITH ORDINALITY AS given (tenant, row_key, value, n)
  LEFT JOIN LATERAL (SELECT ctid, value FROM ${p}view_rows WHERE ${ofRow} OFFSET 0) stored ON true;
  IF has_changed THEN RETURN false; END IF;

  UPDATE ${p}checkpoints SET revision_number = _next_revision, position = _next_position,
    stamp = CASE WHEN _next_position = _mark_position THEN stamp_at_mark ELSE ${p}stamp(_next_position) END,
    moved_at = _moved_at, error = _error, failing_since = _failing_since
  WHERE id = _id;

  IF cardinality(array_remove(stored_at, NULL)) > 0 THEN
    UPDATE ${p}view_rows SET full_key = given.full_key, value = given.value
    FROM unnest(stored_at, _full_keys, new_values) AS given (place, full_key, value)
    WHERE ctid = place AND given.value IS NOT NULL;
    DELETE FROM ${p}view_rows WHERE ctid = ANY (ARRAY(
      SELECT place FROM unnest(stored_at, new_values) AS given (place, value) WHERE value IS NULL));
  END IF;
  IF array_position(stored_at, NULL) IS NOT NULL THEN
    INSERT INTO ${p}view_rows (generation, tenant, row_key, full_key, value, stamp)
    SELECT _generation, tenant, row_key, full_key, value, 0
    FROM unnest(stored_at, _tenants, _keys, _full_keys, new_values) AS given (place, tenant, row_key, full_key, value)
    WHERE place IS NULL AND value IS NOT NULL;
  END IF;

  -- The arrays of entries are null for a view without indexes.
  IF _entries IS NOT NULL THEN
    DELETE FROM ${p}view_entries WHERE ctid = ANY (ARRAY(
      SELECT stored.ctid FROM unnest(_tenants, _keys) AS given (tenant, row_key),
        LATERAL (SELECT ctid FROM ${p}view_entries WHERE ${ofRow} OFFSET 0) stored));
    INSERT INTO ${p}view_entries (generation, tenant, row_key, index_name, entry)
    SELECT _generation, * FROM unnest(_entry_tenants, _entry_keys, _entry_indexes, _entries);
  END IF;
  RETURN true;
END $$`

export const followerFunctions = (p: string): Array<string> => [
  eventsInFunction(p),
  numberFunction(p),
  advanceViewFunction(p)
]
