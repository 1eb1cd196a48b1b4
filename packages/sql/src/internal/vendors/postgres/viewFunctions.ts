/**
 * The functions that read a view for a query. Each is `STABLE`, so its check of the generation and its read see the same
 * moment. If the generation is not current, it gives one row of nulls.
 */
import { marksOf } from "eventfold/Commit"
import { byIndex, joinAny } from "./functions.ts"

const ifCurrent = (p: string): string => `FROM ${p}checkpoints WHERE id = _generation AND role = 'live' AND (
    SELECT 1 FROM ${p}view_rows WHERE generation = _generation || '${marksOf("")}'
    ORDER BY generation, tenant, row_key LIMIT 1) IS NULL`

/** JSON is never empty, so the empty text stands for an absent row. */
const valueAt = (p: string, tenant: string, key: string): string => `coalesce((
    SELECT value FROM ${p}view_rows WHERE generation = _generation AND tenant = ${tenant} AND row_key = ${key}), '')`

/** A row's value, then its full key if it has one. Both are JSON, which holds no control character. Empty for a large row. */
const rowText = `CASE
        WHEN full_key IS NULL AND octet_length(value) <= _max_bytes THEN value
        WHEN octet_length(value) + octet_length(full_key) <= _max_bytes THEN value || chr(2) || full_key
        ELSE '' END`

/** Makes one row of a page, which spares the driver most of its work. The aggregates take the page's rows in their order. */
const asOneRow = (p: string, entries: string, page: string): string =>
  `SELECT ${entries}, coalesce(${joinAny("row_key")}, ''), string_agg(${rowText}, chr(1))
      INTO entries, keys, texts FROM (${page}) page
      HAVING EXISTS (SELECT ${ifCurrent(p)});`

const pageByKey = (p: string, range: string, direction: string): string =>
  asOneRow(
    p,
    "NULL",
    `SELECT row_key, full_key, value FROM ${p}view_rows
        WHERE generation = _generation AND tenant = _tenant AND ${range} AND value IS NOT NULL
        ORDER BY row_key ${direction} LIMIT _limit`
  )

const pageByEntry = (p: string, range: string, direction: string): string =>
  asOneRow(
    p,
    joinAny("entry"),
    `SELECT entry, row_key, full_key, value FROM ${p}view_entries e, LATERAL (
          SELECT full_key, value FROM ${p}view_rows
          WHERE generation = _generation AND tenant = _tenant AND row_key = e.row_key OFFSET 0
        ) found
        WHERE generation = _generation AND tenant = _tenant AND index_name = _index AND length(entry) > 0 AND ${range}
          AND (_repeats OR entry = (
            SELECT min(entry) FROM ${p}view_entries
            WHERE generation = _generation AND tenant = _tenant AND row_key = e.row_key AND index_name = _index
              AND entry >= _from))
        ORDER BY entry ${direction}, row_key ${direction} LIMIT _limit`
  )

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
  _descending boolean, _repeats boolean, _limit integer, _max_bytes integer,
  OUT entries text, OUT keys text, OUT texts text
) LANGUAGE plpgsql STABLE ${byIndex} SET enable_sort = off AS $$
BEGIN
  IF _index IS NULL AND NOT _descending THEN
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
