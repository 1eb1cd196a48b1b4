/** A batch of commits as the parameters of the function `commit`: one array for each column. Places count from 1. */
import {
  type Append,
  type Commit,
  marksOf,
  type RowVersion,
  type RowWrite,
  type StreamVersion,
  streamVersionsOf
} from "eventfold/Commit"
import { byRowKey, slotOf, type Waits } from "../../dialect/commits.ts"
import { arrayOf, arrayOrNull } from "./arrays.ts"
import { haveKeys, keyDeclarations, keyParametersOf } from "./commitKeys.ts"
import { joinJson } from "./functions.ts"

const always = [
  // `_patience` is the lock timeout, or NULL for the usual one. With `_waits_later`, it ends once the parts are held.
  "_commits integer, _is_own_transaction boolean, _patience text, _waits_later boolean",
  // Each distinct epoch, and as an array's text the commits that assume it.
  "_slots integer[], _epochs bigint[], _epoch_commits text[]",
  // The appends, and with a size of 0 the streams that were only read. A chained append follows another of its commit.
  "_stream_commits integer[], _tenants text[], _aggregates text[], _streams text[], _expected bigint[], _follows text[]",
  "_follows_at bigint[], _is_chained boolean[], _sizes integer[], _first_events integer[], _recorded_at bigint[]",
  "_metadata text, _keys text[], _fingerprints text[]",
  "_ids text[], _names text[], _schema_versions integer[], _occurred_at bigint[], _payloads text"
]

const forInlineFollowers = [
  // The names to lock. Then each distinct generation of marks to check, and the commits that assume its state.
  "_followers text[], _is_behind boolean[], _marks text[], _expects_lost boolean[], _follower_commits text[]",
  // A row that was only read has no new stamp.
  "_row_commits integer[], _generations text[], _row_tenants text[], _row_keys text[], _expected_stamps bigint[]",
  "_stamps bigint[], _full_keys text[], _values text",
  "_cleared_rows integer[], _cleared_indexes text[], _entry_rows integer[], _entry_indexes text[], _entries text[]"
]

export const declarations: string = [
  ...always,
  keyDeclarations,
  ...forInlineFollowers.map((line) => line.replace(/(?=,)|$/g, " = NULL"))
].join(",\n  ")

/** The distinct assumptions of a batch, each with the places of the commits that make it. */
const assumptionsOf = <A>(
  commits: ReadonlyArray<Commit>,
  ofCommit: (commit: Commit) => ReadonlyArray<A>,
  isSame: (a: A, b: A) => boolean
): Array<{ readonly assumed: A; readonly by: Array<number> }> => {
  const distinct: ReturnType<typeof assumptionsOf<A>> = []
  commits.forEach((commit, index) => {
    for (const assumed of ofCommit(commit)) {
      const known = distinct.find((each) => isSame(each.assumed, assumed))
      if (known === undefined) distinct.push({ assumed, by: [index + 1] })
      else known.by.push(index + 1)
    }
  })
  return distinct
}

/** Slots are locked in order, as `lockEpochs` does. */
const ofEpochs = (commits: ReadonlyArray<Commit>): Array<unknown> => {
  const distinct = assumptionsOf(
    commits,
    ({ epochs }) => epochs,
    (a, b) => a.aggregate === b.aggregate && a.epoch === b.epoch
  )
    .map(({ assumed, by }) => ({ slot: slotOf(assumed.aggregate), epoch: assumed.epoch, by }))
    .sort((a, b) => a.slot - b.slot)
  return [
    arrayOf(distinct.map(({ slot }) => slot)),
    arrayOf(distinct.map(({ epoch }) => epoch)),
    arrayOf(distinct.map(({ by }) => arrayOf(by)))
  ]
}

const ofStreams = (commits: ReadonlyArray<Commit>): Array<unknown> => {
  const versions: Array<StreamVersion> = []
  /** For each of the versions, its append, unless its stream was only read. */
  const appends: Array<Append | undefined> = []
  const owners: Array<number> = []
  const isChained: Array<1 | null> = []
  const firstEvents: Array<number> = []
  const events: Array<Append["events"][number]> = []
  const add = (owner: number, version: StreamVersion, append: Append | undefined, followsAnother: boolean): void => {
    versions.push(version)
    appends.push(append)
    owners.push(owner)
    isChained.push(followsAnother ? 1 : null)
    firstEvents.push(events.length + 1)
    if (append !== undefined) for (const event of append.events) events.push(event)
  }
  commits.forEach((commit, index) => {
    const firsts = commit.appends.length > 1 ? new Set(streamVersionsOf(commit)) : undefined
    for (const append of commit.appends) add(index + 1, append, append, firsts?.has(append) === false)
    for (const read of commit.streamsRead) add(index + 1, read, undefined, false)
  })
  return [
    arrayOf(owners),
    arrayOf(versions.map(({ stream }) => stream.tenant)),
    arrayOf(versions.map(({ stream }) => stream.aggregate)),
    arrayOf(versions.map(({ stream }) => stream.id)),
    arrayOf(versions.map(({ expectedVersion }) => expectedVersion)),
    arrayOrNull(versions.map(({ follows }) => follows ?? null)),
    arrayOrNull(versions.map(({ followsRecordedAt }) => followsRecordedAt ?? null)),
    arrayOrNull(isChained),
    arrayOf(appends.map((append) => append?.events.length ?? 0)),
    arrayOf(firstEvents),
    arrayOf(appends.map((append) => append?.recordedAt ?? null)),
    joinJson(appends.map((append) => append?.metadata ?? null)),
    arrayOrNull(appends.map((append) => append?.command?.key ?? null)),
    arrayOrNull(appends.map((append) => append?.command?.fingerprint ?? null)),
    arrayOf(events.map(({ id }) => id)),
    arrayOf(events.map(({ name }) => name)),
    arrayOf(events.map(({ schemaVersion }) => schemaVersion)),
    arrayOrNull(events.map(({ occurredAt }) => occurredAt)),
    joinJson(events.map(({ payload }) => payload))
  ]
}

const ofFollowers = (commits: ReadonlyArray<Commit>, isOwnTransaction: boolean): Array<unknown> => {
  const distinct = assumptionsOf(
    commits,
    ({ followers }) => followers,
    (a, b) => a.generation === b.generation && a.state === b.state
  )
  const locked = isOwnTransaction ? distinct.map(({ assumed }) => assumed).filter(({ state }) => state !== "lost") : []
  const names = [...new Set(locked.map(({ name }) => name))].sort()
  const checked = distinct.filter(({ assumed }) => assumed.state !== "behind")
  return [
    arrayOrNull(names),
    arrayOrNull(names.map((name) => Number(locked.some((each) => each.name === name && each.state === "behind")))),
    arrayOrNull(checked.map(({ assumed }) => marksOf(assumed.generation))),
    arrayOrNull(checked.map(({ assumed }) => Number(assumed.state === "lost"))),
    arrayOrNull(checked.map(({ by }) => arrayOf(by)))
  ]
}

const ofRows = (commits: ReadonlyArray<Commit>): Array<unknown> => {
  const rows: Array<RowVersion & Partial<RowWrite>> = []
  const owners: Array<number> = []
  for (const [index, commit] of commits.entries())
    for (const row of [...commit.rows, ...commit.rowsRead].sort(byRowKey)) {
      rows.push(row)
      owners.push(index + 1)
    }

  const cleared = { rows: [] as Array<number>, indexes: [] as Array<string> }
  const added = { rows: [] as Array<number>, indexes: [] as Array<string>, values: [] as Array<string> }
  for (const [index, { clearedIndexes = [], entries = [], stamp }] of rows.entries()) {
    if (stamp === 0) continue
    for (const name of clearedIndexes) {
      cleared.rows.push(index + 1)
      cleared.indexes.push(name)
    }
    for (const [name, value] of entries) {
      added.rows.push(index + 1)
      added.indexes.push(name)
      added.values.push(value)
    }
  }
  return [
    arrayOrNull(owners),
    arrayOrNull(rows.map(({ generation }) => generation)),
    arrayOrNull(rows.map(({ tenant }) => tenant)),
    arrayOrNull(rows.map(({ key }) => key)),
    arrayOrNull(rows.map(({ expectedStamp }) => expectedStamp)),
    arrayOrNull(rows.map(({ stamp }) => stamp ?? null)),
    arrayOrNull(rows.map(({ fullKey }) => fullKey ?? null)),
    joinJson(rows.map(({ value }) => value ?? null)),
    ...[cleared.rows, cleared.indexes, added.rows, added.indexes, added.values].map(arrayOrNull)
  ]
}

/** With more parts than this, one of them is likely to meet a wait for room in its table. */
const manyParts = 256

const patienceOf = (commits: ReadonlyArray<Commit>, waits: Waits): string | null => {
  if (waits !== "once it has its parts") return waits === "never" ? "2ms" : null
  const [{ appends, rows, rowsRead, streamsRead }] = commits as readonly [Commit]
  return appends.length + rows.length + rowsRead.length + streamsRead.length > manyParts ? "25ms" : "2ms"
}

export const parametersOf = (
  commits: ReadonlyArray<Commit>,
  waits: Waits,
  isOwnTransaction: boolean
): Array<unknown> => {
  const hasInlineParts = commits.some(
    ({ followers, rows, rowsRead }) => followers.length + rows.length + rowsRead.length > 0
  )
  return [
    commits.length,
    isOwnTransaction,
    patienceOf(commits, waits),
    waits === "once it has its parts",
    ...ofEpochs(commits),
    ...ofStreams(commits),
    ...(hasInlineParts || haveKeys(commits) ? keyParametersOf(commits) : []),
    ...(hasInlineParts ? [...ofFollowers(commits, isOwnTransaction), ...ofRows(commits)] : [])
  ]
}
