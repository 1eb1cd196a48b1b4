/** Finds the commits that do not hold, and locks nothing. A locking read would lock the gap where other streams begin. */
import type { SqlClient } from "effect/sql/SqlClient"
import type { Fragment } from "effect/sql/Statement"
import { type Commit, type FollowerState, lostTenant, marksOf, streamVersionsOf } from "eventfold/Commit"
import { subjectKey } from "eventfold/KeyStore"
import { slotOf } from "../../dialect/commits.ts"
import { type Column, keyHolds, type Names, ofGivenStream, subjectColumns } from "../../dialect/fragments.ts"
import { makeLookup, rowKeyColumns, sizeOfRow, sizeOfStream, streamKeyColumns } from "./lookups.ts"
import { combine, smallStep, type Step, stepsOf } from "./steps.ts"
import type { Wire } from "./wire.ts"

export interface Look {
  /** Each step is one `SELECT`. It gives a number for each part that does not hold. */
  readonly steps: ReadonlyArray<Step>
  /** For each such number, the commits that have the part. */
  readonly owners: ReadonlyArray<ReadonlyArray<Commit>>
}

export interface Checks {
  /** Checks every part. */
  readonly lookAt: (commits: ReadonlyArray<Commit>) => Look
  /** Likewise checks the parts that no lock and no unique key does: where streams end, idempotency keys, and subjects' keys. */
  readonly ofUnlocked: (commits: ReadonlyArray<Commit>) => Array<Step>
}

/** A part of the commit at index `n`. */
interface Owned<A> {
  readonly n: number
  readonly part: A
}

const partsOf = <A>(commits: ReadonlyArray<Commit>, pick: (commit: Commit) => ReadonlyArray<A>): Array<Owned<A>> =>
  commits.flatMap((commit, n) => pick(commit).map((part) => ({ n, part })))

const ownerColumn = (owned: ReadonlyArray<Owned<unknown>>): Column => ["n", "bigint", owned.map(({ n }) => n)]

/** The condition under which a follower that is assumed to be current, or lost, is not. */
export const followerDiffers = (sql: SqlClient, names: Names, { generation, state }: FollowerState): Fragment => {
  const marks = sql`SELECT 1 FROM ${names("view_rows")} FORCE INDEX (PRIMARY) WHERE generation = ${marksOf(generation)}`
  return state === "lost" ? sql`NOT EXISTS (${marks} AND tenant = ${lostTenant})` : sql`EXISTS (${marks})`
}

export const makeChecks = (sql: SqlClient, names: Names, wire: Wire): Checks => {
  const lookup = makeLookup(sql, names, wire)
  const unionAll = sql.join(" UNION ALL ", false)
  const united = (selects: ReadonlyArray<Step>) => combine(selects, (all) => [unionAll(all)])

  // The last event is asked for, and not the next version, which may be missing. Only an order by the whole key is read
  // from the index here.
  const streams = (commits: ReadonlyArray<Commit>) =>
    stepsOf(
      partsOf(commits, streamVersionsOf),
      ({ part }) => sizeOfStream(part) + (part.follows?.length ?? 0),
      (owned) => {
        const versions = owned.map(({ part }) => part)
        const places = wire.given([
          ownerColumn(owned),
          ...streamKeyColumns(versions),
          ["expected", "bigint", versions.map(({ expectedVersion }) => expectedVersion)],
          ["previous_id", "text", versions.map(({ follows }) => follows ?? null)],
          ["previous_at", "bigint", versions.map(({ followsRecordedAt }) => followsRecordedAt ?? null)]
        ])
        return [
          sql`
            SELECT n FROM ${places} WHERE expected <> coalesce((
              SELECT if(e.id <> previous_id OR e.recorded_at <> previous_at, -1, e.version)
              FROM ${names("events")} e FORCE INDEX (PRIMARY) WHERE ${ofGivenStream(sql)}
              ORDER BY e.stream_id DESC, e.aggregate DESC, e.tenant DESC, e.version DESC LIMIT 1), 0)`
        ]
      }
    )

  const eventIds = (commits: ReadonlyArray<Commit>) =>
    stepsOf(
      commits.flatMap(({ appends }, n) =>
        appends.flatMap(({ events, stream: { tenant } }) => events.map(({ id }) => ({ n, part: id, tenant })))
      ),
      ({ part, tenant }) => part.length + tenant.length,
      (owned) => {
        const key: Array<Column> = [
          ["id", "text", owned.map(({ part }) => part)],
          ["tenant", "text", owned.map(({ tenant }) => tenant)]
        ]
        return [sql`SELECT n FROM ${lookup("events", "by_id", key, [ownerColumn(owned)])}`]
      }
    )

  const idempotencyKeys = (commits: ReadonlyArray<Commit>) =>
    stepsOf(
      partsOf(commits, ({ appends }) => appends.filter(({ command }) => command !== undefined)),
      ({ part }) => sizeOfStream(part) + part.command!.key.length,
      (owned) => {
        const appends = owned.map(({ part }) => part)
        const key: Array<Column> = [
          ["command_key", "text", appends.map(({ command }) => command!.key)],
          ...streamKeyColumns(appends)
        ]
        return [sql`SELECT n FROM ${lookup("events", "by_command", key, [ownerColumn(owned)])}`]
      }
    )

  const rows = (commits: ReadonlyArray<Commit>) =>
    stepsOf(
      partsOf(commits, ({ rows, rowsRead }) => [...rows, ...rowsRead]),
      ({ part }) => sizeOfRow(part),
      (owned) => {
        const versions = owned.map(({ part }) => part)
        const stamps = wire.given([
          ownerColumn(owned),
          ...rowKeyColumns(versions),
          ["expected", "bigint", versions.map(({ expectedStamp }) => expectedStamp)]
        ])
        return [
          sql`
            SELECT n FROM ${stamps} WHERE expected <> coalesce((
              SELECT stamp FROM ${names("view_rows")} e FORCE INDEX (PRIMARY)
              WHERE e.generation = given.generation AND e.tenant = given.tenant AND e.row_key = given.row_key), 0)`
        ]
      }
    )

  const subjectsKeys = (commits: ReadonlyArray<Commit>) =>
    stepsOf(
      partsOf(commits, ({ keys }) => keys),
      ({ part }) => subjectKey(part.subject).length + part.start.length,
      (owned) => {
        const keys = wire.given([
          ownerColumn(owned),
          ...subjectColumns(owned.map(({ part }) => part.subject)),
          ["key_start", "text", owned.map(({ part }) => part.start)]
        ])
        return [sql`SELECT n FROM ${keys} WHERE ${keyHolds(sql, names)} IS NOT TRUE`]
      }
    )

  const lookAt: Checks["lookAt"] = (commits) => {
    const owners = commits.map((commit) => [commit])

    // The commits of a batch mostly have the same epochs and followers, so each of those is checked once.
    const [shared, sharedSteps] = [new Map<string, Array<Commit>>(), Array<Step>()]
    const share = (commit: Commit, key: string, differs: () => Fragment): void => {
      if (shared.has(key)) return void shared.get(key)!.push(commit)
      sharedSteps.push(smallStep(sql`SELECT ${owners.length} FROM DUAL WHERE ${differs()}`))
      owners.push(shared.set(key, [commit]).get(key)!)
    }
    for (const commit of commits) {
      for (const { aggregate, epoch } of commit.epochs) {
        const stored = () => sql`(SELECT epoch FROM ${names("epochs")} WHERE slot = ${slotOf(aggregate)})`
        share(commit, `${epoch} ${aggregate}`, () => sql`${stored()} <> ${epoch}`)
      }
      for (const follower of commit.followers) {
        if (follower.state === "behind") continue
        share(commit, `${follower.state} ${follower.generation}`, () => followerDiffers(sql, names, follower))
      }
    }

    const selects = [streams, eventIds, idempotencyKeys, rows, subjectsKeys].flatMap((check) => check(commits))
    return { steps: united([...selects, ...sharedSteps]), owners }
  }

  return {
    lookAt,
    ofUnlocked: (commits) => united([streams, idempotencyKeys, subjectsKeys].flatMap((check) => check(commits)))
  }
}
