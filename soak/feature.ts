/** What a feature gives to the soak, and what all workloads share. */
import { Context, Effect, Layer, Random, Schedule, type Scope } from "effect"
import { type SqlClient, SqlError } from "effect/sql"
import { FollowerFailed, History, type Storage, StorageError, TenantResolver, VersionConflict } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { newName } from "./testimony.ts"

export type Services = Storage.Services | SqlClient.SqlClient | TenantResolver.TenantResolver | Scope.Scope

export type Task<A = unknown> = Effect.Effect<A, unknown, Services>

export type Role = "writer" | "worker" | "operator"

/** A process's place in the crew, which its replacement inherits. The two writers have 0 and 1. */
export const Seat = Context.Reference<number>("soak/Seat", { defaultValue: () => 0 })

/** A workload with its audit. The task under a role's name runs in each process of that role, until that is ended. */
export interface Feature extends Partial<Record<Role, Task>> {
  /** Runs once, before any process starts. */
  readonly prepare?: Task
  /** The audit waits until all followers have caught up, and until this gives true. */
  readonly isAtRest?: Task<boolean>
  /** Copies what the database holds into tables of the audit, once all processes have ended. */
  readonly gather?: Task
  /** Further tables, each made by a query and indexed by its first column. */
  readonly derived?: Readonly<Record<string, string>>
  /** For each kind of breach, a query for SQLite that finds it. */
  readonly checks: Readonly<Record<string, string>>
}

/** Deadlines and leases are short, so that a brief fault outlasts them. A batch must fit in a lease on a slow machine too. */
export const storage = (url: string) =>
  Layer.merge(
    NodeStorage.layerSql({
      url,
      batchSize: 1000,
      leaseDuration: "2 seconds",
      replyTimeout: "1 second",
      pollInterval: "200 millis"
    }),
    TenantResolver.layer
  )

const passing: ReadonlyArray<StorageError["reason"]> = ["Unavailable", "Deadlock", "Busy", "Rewound"]

/** Whether a fault or a rival explains the error. A follower gives the failure of its own statement as its cause. */
const isPassing = (error: unknown): boolean => {
  if (error instanceof FollowerFailed) return isPassing(error.cause)
  if (error instanceof StorageError) return passing.includes(error.reason)
  return SqlError.isSqlError(error) || error instanceof VersionConflict || error instanceof History.OutOfLine
}

/** Tries again after each error that a fault explains. Any other ends the process, which is a breach. */
export const despiteFaults = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.retry(effect, { schedule: Schedule.jittered(Schedule.spaced("150 millis")), while: isPassing })

export const pause = (longestMillis: number) => Effect.flatMap(Random.nextBetween(0, longestMillis), Effect.sleep)

export const together = (...tasks: ReadonlyArray<Task>): Task => Effect.all(tasks, { concurrency: "unbounded" })

/** Two of them differ only in case. All use the same ids. */
export const tenants = ["north", "North", "south"]

/** One call of a writer. */
export interface Operation {
  /** Unique in the run. */
  readonly operation: string
  readonly tenant: string
}

/**
 * Runs operations without end, so many at once, each for a random tenant. One that hangs ends the process. Each begins
 * only after `mayBegin`, which can take any time.
 */
export const inLanes = (
  lanes: number,
  longestPause: number,
  run: (operation: Operation) => Task,
  mayBegin: Task = Effect.void
): Task => {
  const next = Effect.gen(function* () {
    yield* mayBegin
    const [operation, tenant] = [newName(), yield* Random.choice(tenants)]
    yield* Effect.timeout(TenantResolver.withTenant(tenant)(run({ operation, tenant })), "2 minutes")
    yield* pause(longestPause)
  })
  return together(...Array.from({ length: lanes }, () => Effect.forever(next)))
}

/** Repeats work whose cost grows with the log. The rests grow with it, so that it never crowds the writers out. */
export const nowAndThen = (task: Task): Task =>
  Effect.gen(function* () {
    yield* pause(4000)
    const start = performance.now()
    yield* task
    yield* Effect.sleep(8 * (performance.now() - start))
  }).pipe(Effect.forever)
