/**
 * The functions that read a view for a query. Each is `STABLE`, so its check of the generation and its read see the same
 * moment. If the generation is not current, it gives one row of nulls.
 */
import { marksOf } from "eventfold/Commit"
import { byIndex } from "./functions.ts"

const ifCurrent = (p: string): string => `FROM ${p}checkpoints WHERE id = _generation AND role = 'live' AND (
    SELECT 1 FROM ${p}view_rows WHERE generation = _generation || '${marksOf("")}'
    ORDER BY generation, tenant, row_key LIMIT 1) IS NULL`

/** JSON is never empty, so the empty text stands for an absent row. */
const valueAt = (p: string, tenant: string, key: string): string => `coalesce((
    SELECT value FROM ${p}view_rows WHERE generation = _generation AND tenant = ${tenant} AND row_key = ${key}), '')`

const unlessLarge = (column: string): string =>
  `CASE WHEN octet_length(value) + coalesce(octet_length(full_key), 0) <= _max_bytes THEN ${column} END`

/** Most stamps are 0, and a null is less work for the driver. */
const rowColumns = `${unlessLarge("full_key")}, ${unlessLarge("value")}, nullif(stamp, 0)`

const pageByKey = (p: string, range: string, direction: string): string =>
  `RETURN QUERY SELECT NULL, row_key, ${rowColumns} FROM ${p}view_rows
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
  `CREATE FUNCTION ${p}current_value(_generation text, _tenant text, _key text)
RETURNS text LANGUAGE plpgsql STABLE ${byIndex} AS $$
BEGIN
  RETURN (SELECT ${valueAt(p, "_tenant", "_key")} ${ifCurrent(p)});
END $$`,

  `CREATE FUNCTION ${p}current_values(_generation text, _tenants text[], _keys text[])
RETURNS SETOF text LANGUAGE plpgsql STABLE ${byIndex} AS $$
BEGIN
  IF NOT EXISTS (SELECT ${ifCurrent(p)}) THEN
    RETURN NEXT NULL;
  ELSE
    RETURN QUERY SELECT ${valueAt(p, "given.tenant", "given.row_key")}
    FROM unnest(_tenants, _keys) WITH ORDINALITY AS given (tenant, row_key, n) ORDER BY n;
  END IF;
END $$`,

  // A page begins at the place (_entry, _key) if it ascends, and just below that place if it descends.
  `CREATE FUNCTION ${p}current_page(
  _generation text, _tenant text, _index text, _from text, _to text, _entry text, _key text,
  _descending boolean, _repeats boolean, _limit integer, _max_bytes integer
) RETURNS TABLE (entry text, row_key text, full_key text, value text, stamp bigint)
LANGUAGE plpgsql STABLE ${byIndex} SET enable_sort = off AS $$
#variable_conflict use_column
BEGIN
  IF NOT EXISTS (SELECT ${ifCurrent(p)}) THEN
    RETURN NEXT;
  ELSIF _index IS NULL AND NOT _descending THEN
    ${pageByKey(p, "row_key >= _key", "ASC")}
  ELSIF _index IS NULL THEN
    ${pageByKey(p, "row_key < _key", "DESC")}
  ELSIF NOT _descending THEN
    ${pageByEntry(p, "(entry, row_key) >= (_entry, _key) AND entry < _to", "ASC")}
  ELSE
    ${pageByEntry(p, "(entry, row_key) < (_entry, _key) AND entry >= _from", "DESC")}
  END IF;
END $$`
]
