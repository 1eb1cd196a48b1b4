/** `Commit.keys` in the functions that write commits. These parameters can be left out if no commit has any. */
import type { Commit } from "eventfold/Commit"
import { subjectColumns } from "../../dialect/fragments.ts"
import { arrayOrNull } from "./arrays.ts"
import { byIndex, placesIn } from "./functions.ts"

export const keyDeclarations: string =
  "_key_commits integer[] = NULL, _key_tenants text[] = NULL, _key_kinds text[] = NULL, _key_subjects text[] = NULL, _key_starts text[] = NULL"

export const haveKeys = (commits: ReadonlyArray<Commit>): boolean => commits.some(({ keys }) => keys.length > 0)

export const keyParametersOf = (commits: ReadonlyArray<Commit>): Array<unknown> => {
  const all = commits.flatMap(({ keys }) => keys)
  return [
    commits.flatMap(({ keys }, index) => keys.map(() => index + 1)),
    ...subjectColumns(all.map(({ subject }) => subject)).map(([, , values]) => values),
    all.map(({ start }) => start)
  ].map(arrayOrNull)
}

/** Gives the place of a commit for each of its keys that does not hold. */
export const lostKeysFunction = (p: string): string => `CREATE FUNCTION ${p}lost_keys(${keyDeclarations})
RETURNS integer[] LANGUAGE plpgsql ${byIndex} AS $$
BEGIN
  RETURN ARRAY(
    SELECT _key_commits[k] FROM ${placesIn("_key_commits", "k")} WHERE (
      SELECT starts_with(value, _key_starts[k]) FROM ${p}keys
      WHERE tenant = _key_tenants[k] AND kind = _key_kinds[k] AND subject_id = _key_subjects[k]) IS NOT TRUE);
END $$`

/** Calls that function, unless there are no keys. */
export const lostKeys = (p: string): string => `(CASE WHEN _key_commits IS NULL THEN '{}'
    ELSE ${p}lost_keys(_key_commits, _key_tenants, _key_kinds, _key_subjects, _key_starts) END)`
