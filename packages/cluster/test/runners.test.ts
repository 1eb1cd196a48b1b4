import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Result, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Health, Projector, Repository, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { postgresUrl, scratchDatabase } from "../../../test/support/databases.ts"
import { freePort } from "../../../test/support/ownServers.ts"
import { eventually, start } from "../../../test/support/processes.ts"
import { Account, Digests, journal, Paid, totals } from "./fixtures/app.ts"

/** The runners that hold leases, with "nobody" if a partition has none. */
const holders = Effect.map(Health.check(), ({ followers }) => {
  const owners = followers.flatMap(({ partitions = [] }) => partitions.map(({ owner }) => owner ?? "nobody"))
  return [...new Set(owners.map((owner) => owner.split("/")[0]))].sort()
})

const scenario = Effect.fnUntraced(function* (url: string) {
  const sql = yield* SqlClient.SqlClient
  yield* sql`CREATE TABLE journal (id text, runner text)`
  const accounts = yield* Repository.make(Account)
  const pay = (count: number) =>
    accounts.execute(`a${count % 101}`, () => Result.succeed([Paid.make({ cents: count })]), { create: true })

  const join = Effect.fnUntraced(function* (name: string, partitions: number) {
    const args = ["packages/cluster/test/fixtures/runner.ts", name, String(yield* freePort), String(partitions)]
    return yield* start(args, { env: { EVENTFOLD_DATABASE_URL: url } })
  })
  const handledBy = (runner: string) =>
    Effect.map(sql`SELECT count(*)::int FROM journal WHERE runner = ${runner}`.values, ([row]) => Number(row![0]))
  /** Waits until exactly these runners share the partitions, and the first of them has handled more events. */
  const settlesOn = Effect.fnUntraced(function* (...runners: [string, ...Array<string>]) {
    yield* eventually(Effect.delay(holders, "100 millis"), runners.toSorted())
    const before = yield* handledBy(runners[0])
    yield* eventually(
      Effect.map(handledBy(runners[0]), (count) => count > before),
      true
    )
  })

  let count = 0
  const payNext = Effect.suspend(() => Effect.uninterruptible(pay(++count)))
  const load = yield* Effect.forkChild(Effect.replicateEffect(Effect.delay(payNext, 20), 5000))

  const [a, b] = [yield* join("a", 8), yield* join("b", 8)]
  yield* settlesOn("a", "b")
  // The third runner is of a new release, which has more partitions.
  yield* join("c", 12)
  yield* settlesOn("c", "a", "b")
  yield* a.signal("SIGKILL")
  yield* settlesOn("b", "c")
  yield* join("d", 12)
  yield* settlesOn("d", "b", "c")
  yield* b.signal("SIGTERM")
  expect(yield* b.exit).toMatchObject({ code: 130, stderr: "" })
  yield* settlesOn("c", "d")
  yield* Fiber.interrupt(load)

  const last = yield* payNext
  for (const follower of [totals(12), Digests, journal("")])
    yield* Projector.waitFor(follower, last, { timeout: "20s" })
  const log = yield* Stream.runCollect(EventLog.stream({ events: [Paid] }))
  expect(log).toHaveLength(count)
  for (const view of [totals(12), Digests]) {
    const { rows } = yield* View.list(view, { limit: 1000 })
    expect(new Map(rows.map(({ key, value }) => [key, value]))).toEqual(View.fold(view, log))
  }
  expect((yield* sql`SELECT id FROM journal`.values).flat().sort()).toEqual(log.map(({ id }) => id).sort())
  expect((yield* sql`SELECT DISTINCT runner FROM journal ORDER BY 1`.values).flat()).toEqual(["a", "b", "c", "d"])
}, Effect.scoped)

it.live.skipIf(postgresUrl === undefined)(
  "runners on PostgreSQL join, leave and are killed under load, and each read model equals a fresh fold",
  () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      yield* Effect.provideContext(scenario(url), yield* Layer.build(NodeStorage.layerSql({ url, poolSize: 4 })))
    }),
  90_000
)
