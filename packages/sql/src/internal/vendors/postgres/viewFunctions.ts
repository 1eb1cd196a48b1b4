/**
 * The functions that read a view for a query. Each is `STABLE`, so its check of the generation and its read see the same
 * moment. If the generation is not current, it gives one row of nulls.
 */
import { marksOf } from "eventfold/Commit"
import { byIndex, placesIn } from "./functions.ts"

const ifCurrent = (p: string, signature: string, columns: string, body: string, settings = ""): string =>
  `CREATE FUNCTION ${p}${signature}
RETURNS TABLE (${columns}) LANGUAGE plpgsql STABLE ${byIndex}${settings} AS $$
#variable_conflict use_column
BEGIN
  PERFORM FROM ${p}checkpoints WHERE id = _generation AND role = 'live' AND (
    SELECT 1 FROM ${p}view_rows WHERE generation = _generation || '${marksOf("")}'
    ORDER BY generation, tenant, row_key LIMIT 1) IS NULL;
  IF NOT FOUND THEN
    RETURN NEXT;
  ${body}
  END IF;
END $$`

const unlessLarge = (column: string): string =>
  `CASE WHEN octet_length(value) + coalesce(octet_length(full_key), 0) <= _max_bytes THEN ${column} END`

const rowColumns = `${unlessLarge("full_key")}, ${unlessLarge("value")}, stamp`

const pageByKey = (p: string, range: string, direction: string): string =>
  `RETURN QUERY SELECT '', row_key, ${rowColumns} FROM ${p}view_rows
    WHERE generation = _generation AND tenant = _tenant AND ${range} AND value IS NOT NULL
    ORDER BY row_key ${direction} LIMIT _limit;`

const pageByEntry = (p: string, range: string, direction: string): string =>
  `RETURN QUERY SELECT e.entry, e.row_key, ${rowColumns} FROM ${p}view_entries e, LATERAL (
      SELECT full_key, value, stamp FROM ${p}view_rows
      WHERE generation = _generation AND tenant = _tenant AND row_key = e.row_key OFFSET 0
    ) found
    WHERE generation = _generation AND tenant = _tenant AND index_name = _index AND length(entry) > 0 AND ${range}
      AND (_repeats OR entry = (
        SELECT min(entry) FROM ${p}view_entries
        WHERE generation = _generation AND tenant = _tenant AND row_key = e.row_key AND index_name = _index AND entry >= _from))
    ORDER BY e.entry ${direction}, e.row_key ${direction} LIMIT _limit;`

export const viewFunctions = (p: string): Array<string> => [
  ifCurrent(
    p,
    "get_current_rows(_generation text, _tenants text[], _keys text[])",
    "n integer, full_key text, value text, stamp bigint",
    `ELSE
    RETURN QUERY SELECT r - 1, full_key, value, stamp FROM ${placesIn("_keys", "r")}, LATERAL (
      SELECT * FROM ${p}view_rows WHERE generation = _generation AND tenant = _tenants[r] AND row_key = _keys[r] OFFSET 0
    ) found;`
  ),

  // A page begins at the place (_entry, _key) if it ascends, and just below that place if it descends.
  ifCurrent(
    p,
    `list_current_rows(
  _generation text, _tenant text, _index text, _from text, _to text, _entry text, _key text,
  _descending boolean, _repeats boolean, _limit integer, _max_bytes integer
)`,
    "entry text, row_key text, full_key text, value text, stamp bigint",
    `ELSIF _index IS NULL AND NOT _descending THEN
    ${pageByKey(p, "row_key >= _key", "ASC")}
  ELSIF _index IS NULL THEN
    ${pageByKey(p, "row_key < _key", "DESC")}
  ELSIF NOT _descending THEN
    ${pageByEntry(p, "(entry, row_key) >= (_entry, _key) AND entry < _to", "ASC")}
  ELSE
    ${pageByEntry(p, "(entry, row_key) < (_entry, _key) AND entry >= _from", "DESC")}`,
    " SET enable_sort = off"
  )
]
