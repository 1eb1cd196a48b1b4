import { describe, expect, it } from "@effect/vitest"
import { Array, Cause, Effect, Layer, Logger } from "effect"
import type { SqlClient } from "effect/sql"
import { MemoryStorage, type Storage } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { Faults } from "eventfold/testing"
import { onTestFinished, vi } from "vitest"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { runBank } from "./model.ts"

/** `EVENTFOLD_TEST_SEEDS=1-5000` tries other seeds, and `=17` one alone. */
const seedsUpTo = (last: number) => {
  const [from, to = from] = (process.env["EVENTFOLD_TEST_SEEDS"] || `1-${last}`).split("-").map(Number)
  return Array.range(from!, to!)
}
const timeout = process.env["EVENTFOLD_TEST_SEEDS"] ? 0 : 600_000
const settings = { pollInterval: 200, batchSize: 2 }

const run = (storage: Layer.Layer<Storage.Services, unknown>, seed: number) =>
  runBank.pipe(
    Effect.provide(Layer.provideMerge(Faults.layer({ seed }), storage), { local: true }),
    Effect.provide(Logger.layer([])),
    Effect.catchCause((cause) =>
      Effect.die(new Error(`The bank fails with EVENTFOLD_TEST_SEEDS=${seed}`, { cause: Cause.squash(cause) }))
    )
  )
const onMemory = (seed: number) => Faults.simulate(run(MemoryStorage.layerWith(settings), seed))

describe("the repository and the runner agree with the model", () => {
  it.live(
    "on memory",
    () =>
      Effect.gen(function* () {
        const unseen = new Set([...Faults.kinds, "a repeated delivery"])
        const seeds = seedsUpTo(100)
        for (const seed of seeds) {
          const { counts, repeats } = yield* onMemory(seed)
          for (const kind of Faults.kinds) if (counts[kind] > 0) unseen.delete(kind)
          if (repeats > 0) unseen.delete("a repeated delivery")
        }
        // A seed that is replayed alone need not meet everything.
        if (seeds.length > 1) expect([...unseen]).toEqual([])
      }),
    timeout
  )

  const onSql = (client: Layer.Layer<SqlClient.SqlClient, unknown>) =>
    Effect.forEach(
      seedsUpTo(4),
      (seed) => Effect.asVoid(run(Layer.provide(SqlStorage.layer(settings), client), seed)),
      {
        concurrency: 4
      }
    )
  it.live("on SQLite", () => onSql(sqliteScratch()), timeout)
  it.live.skipIf(postgresUrl === undefined)(
    "on PostgreSQL",
    () => onSql(postgresScratch({ maxConnections: 5 })),
    timeout
  )
  it.live.skipIf(mysqlUrl === undefined)("on MySQL", () => onSql(mysqlScratch({ maxConnections: 5 })), timeout)
})

it.live("a seed replays exactly, also while other runs compete for the event loop", () =>
  Effect.gen(function* () {
    const story = (seed: number) =>
      Effect.map(onMemory(seed), ({ log, trace }) => ({
        trace,
        log: log.map(({ event, position, recordedAt, stream, version }) => [
          position,
          stream,
          version,
          recordedAt,
          event
        ])
      }))
    // On a fast machine, much happens in one millisecond.
    vi.setSystemTime(Date.now())
    onTestFinished(() => void vi.useRealTimers())
    const seeds = Array.range(1, 10)
    const alone = yield* Effect.forEach(seeds, story)
    expect(yield* Effect.forEach(seeds, story, { concurrency: "unbounded" })).toEqual(alone)
    expect(Math.min(...alone.map(({ trace }) => trace.length))).toBeGreaterThan(500)
    expect(new Set(alone.map(({ trace }) => JSON.stringify(trace))).size).toBe(seeds.length)
  })
)
