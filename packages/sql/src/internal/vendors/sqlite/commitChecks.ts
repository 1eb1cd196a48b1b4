/** Finds the commits that do not hold. Taken event ids and idempotency keys are left to the unique indexes. */
import { type Commit, lostTenant, marksOf, streamVersionsOf } from "eventfold/Commit"
import { slotOf } from "../../dialect/commits.ts"

/** Selects the index of a commit for each of its parts that does not hold. Its parameters are `checkParameters`. */
export const selectRefused = (p: string): string => `
  SELECT s.value ->> 0 FROM json_each(?) s WHERE s.value ->> 4 <> coalesce((
    SELECT iif(e.id <> s.value ->> 5 OR e.recorded_at <> s.value ->> 6, -1, version) FROM ${p}events e
    WHERE stream_id = s.value ->> 1 AND aggregate = s.value ->> 2 AND tenant = s.value ->> 3
    ORDER BY version DESC LIMIT 1), 0)
  UNION ALL
  SELECT r.value ->> 0 FROM json_each(?) r WHERE r.value ->> 4 <> coalesce((
    SELECT stamp FROM ${p}view_rows
    WHERE generation = r.value ->> 1 AND tenant = r.value ->> 2 AND row_key = r.value ->> 3), 0)
  UNION ALL
  SELECT a.value ->> 0 FROM json_each(?) a
  WHERE a.value ->> 2 <> (SELECT epoch FROM ${p}epochs WHERE slot = a.value ->> 1)
  UNION ALL
  SELECT f.value ->> 0 FROM json_each(?) f WHERE iif(f.value ->> 2 = 'lost',
    NOT EXISTS (SELECT 1 FROM ${p}view_rows WHERE generation = f.value ->> 1 AND tenant = '${lostTenant}'),
    EXISTS (SELECT 1 FROM ${p}view_rows WHERE generation = f.value ->> 1))
  UNION ALL
  SELECT k.value ->> 0 FROM json_each(?) k WHERE k.value ->> 4 IS NOT (
    SELECT substr(stored.value, 1, length(k.value ->> 4)) FROM ${p}keys stored
    WHERE tenant = k.value ->> 1 AND kind = k.value ->> 2 AND subject_id = k.value ->> 3)`

/** The streams, rows, epochs, followers and keys, each as a JSON array of arrays that begin with the commit's index. */
export const checkParameters = (commits: ReadonlyArray<Commit>): Array<string> => {
  const lists: Record<"streams" | "rows" | "epochs" | "followers" | "keys", Array<unknown>> = {
    streams: [],
    rows: [],
    epochs: [],
    followers: [],
    keys: []
  }
  for (const [n, commit] of commits.entries()) {
    const { epochs, followers, keys, rows, rowsRead } = commit
    for (const { expectedVersion, follows, followsRecordedAt, stream } of streamVersionsOf(commit))
      lists.streams.push([n, stream.id, stream.aggregate, stream.tenant, expectedVersion, follows, followsRecordedAt])
    for (const { expectedStamp, generation, key, tenant } of [...rows, ...rowsRead])
      lists.rows.push([n, generation, tenant, key, expectedStamp])
    for (const { aggregate, epoch } of epochs) lists.epochs.push([n, slotOf(aggregate), epoch])
    for (const { generation, state } of followers)
      if (state !== "behind") lists.followers.push([n, marksOf(generation), state])
    for (const { start, subject } of keys) lists.keys.push([n, subject.tenant, subject.kind, subject.id, start])
  }
  return Object.values(lists).map((list) => JSON.stringify(list))
}
