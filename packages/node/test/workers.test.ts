import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Result, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Health, Projector, Repository, View } from "eventfold"
import { pgBouncerUrl, query, servers, terminateOthers, throughPgBouncer } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import { Account, Journal, Noted, Paid, Payments, Totals, TotalsWithNotes } from "./fixtures/bank.ts"
import { deployment } from "./support.ts"

const quickLease = {
  EVENTFOLD_LEASE_DURATION: "1 second",
  EVENTFOLD_POLL_INTERVAL: "100 millis",
  EVENTFOLD_BATCH_SIZE: "20"
}
const live = "projections run --live"

const append = (id: string, event: typeof Paid.Type | typeof Noted.Type) =>
  Effect.flatMap(Repository.make(Account), ({ execute }) =>
    execute(id, () => Result.succeed([event]), { create: true })
  )

/** Three writers that go on until they are interrupted, or have written 6,000 events. */
const writers = Effect.forEach(
  ["a", "b", "c"],
  (id) => Effect.replicateEffect(Effect.delay(Effect.uninterruptible(append(id, Paid.make({ cents: 7 }))), 15), 2000),
  { concurrency: 3 }
)

const journal = SqlClient.SqlClient.use((sql) => Effect.map(sql`SELECT id FROM journal`.values, (rows) => rows.flat()))
const follower = (name: string) =>
  Effect.map(Health.check(), ({ followers }) => followers.find((each) => each.name === name))
const ownerPid = Effect.map(follower("journal"), (report) => Number(/:(\d+)\//.exec(report?.owner ?? "")?.[1]))

const progresses = Effect.gen(function* () {
  const from = (yield* follower("journal"))?.position ?? 0
  yield* eventually(
    Effect.map(follower("journal"), (report) => (report?.position ?? 0) > from + 10),
    true
  )
})

/** Waits for the workers, then compares every read model with a fresh fold of the log. */
const audit = Effect.fnUntraced(function* (...views: Array<View.View<number, any, "shared">>) {
  const receipt = yield* append("last", Paid.make({ cents: 1 }))
  for (const each of [Journal, ...views]) yield* Projector.waitFor(each, receipt, { timeout: "40 seconds" })
  const log = yield* Stream.runCollect(EventLog.stream({ events: [Paid, Noted] }))
  for (const view of views) {
    expect(new Map((yield* View.list(view)).rows.map(({ key, value }) => [key, value]))).toEqual(View.fold(view, log))
  }
  expect((yield* journal).sort()).toEqual(
    log
      .filter(({ event }) => event._tag === "paid")
      .map(({ id }) => id)
      .sort()
  )
})

/** Counts the open transactions that have written to the journal, or their rows. */
const inHandler = {
  PostgreSQL: (url: string) =>
    query(
      url,
      "SELECT count(*)::int FROM pg_locks l JOIN pg_database d ON d.oid = l.database WHERE datname = current_database() AND relation = 'journal'::regclass"
    ),
  MySQL: (url: string) =>
    Effect.map(
      query(url, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT count(*) FROM journal"),
      ([, rows]) => rows
    )
}

describe.each(servers)("worker processes on $name", { timeout: 120_000 }, ({ available, name, scratch }) => {
  const test = it.live.skipIf(!available)
  const underKills = (url: string, settings: Record<string, string>) =>
    Effect.gen(function* () {
      const { here, spawn } = yield* deployment(url, { ...quickLease, ...settings })
      const workers = [yield* spawn(live), yield* spawn(live)]
      const writing = yield* Effect.forkChild(here(writers))
      for (let kills = 0; kills < 3; kills++) {
        yield* here(progresses)
        const pid = yield* here(Effect.repeat(ownerPid, { until: (pid) => pid > 0 }))
        yield* workers.find(({ child }) => child.pid === pid)!.signal("SIGKILL")
        workers.push(yield* spawn(live))
      }
      yield* here(progresses)
      yield* Fiber.interrupt(writing)
      yield* here(audit(Totals))
    })

  test("two workers under kill -9 handle each event once", () => Effect.flatMap(scratch, (url) => underKills(url, {})))

  if (name === "PostgreSQL")
    it.live.skipIf(pgBouncerUrl === undefined)("and so they do behind PgBouncer", () =>
      Effect.flatMap(scratch, (url) => underKills(throughPgBouncer(url), { EVENTFOLD_POOLER: "true" }))
    )

  test("a worker that is paused in mid-batch, past its lease, is replaced and does no harm when resumed", () =>
    Effect.gen(function* () {
      const url = yield* scratch
      const { here, spawn } = yield* deployment(url, quickLease)
      const paused = yield* spawn(live)
      yield* here(append("a", Paid.make({ cents: 999 })))
      yield* eventually(inHandler[name](url), [[1]])
      yield* paused.signal("SIGSTOP")

      const successor = yield* spawn(live)
      yield* here(audit(Totals))
      expect(yield* here(ownerPid)).toBe(successor.child.pid)

      yield* paused.signal("SIGCONT")
      yield* eventually(
        Effect.sync(() => paused.output.stdout),
        expect.stringContaining("journal: standing-by")
      )
      yield* here(audit(Totals))
    }))

  test("workers and writers go on when every connection is terminated", () =>
    Effect.gen(function* () {
      const url = yield* scratch
      const { here, spawn } = yield* deployment(url, quickLease)
      yield* Effect.replicateEffect(spawn(live), 2)
      const writing = yield* Effect.forkChild(here(writers))
      for (let cuts = 0; cuts < 5; cuts++) {
        yield* here(progresses)
        yield* terminateOthers(url)
      }
      expect(writing.pollUnsafe()).toBeUndefined()
      yield* Fiber.interrupt(writing)
      yield* here(audit(Totals))
    }))

  test("an old and a new deployment run together, through rebuilds of which one is killed", () =>
    Effect.gen(function* () {
      const { cli, here, spawn } = yield* deployment(yield* scratch, quickLease)
      const next = { RELEASE: "new" }
      const old = yield* spawn(live)
      const writing = yield* Effect.forkChild(here(writers))
      yield* here(progresses)

      const fresh = yield* spawn(live, next)
      yield* eventually(
        Effect.sync(() => fresh.output.stdout),
        expect.stringContaining("totals: ")
      )
      for (const id of ["a", "b", "c"])
        yield* here(append(id, Noted.make({ text: "only the new release handles this" })))
      yield* eventually(
        Effect.sync(() => old.output.stderr),
        expect.stringContaining(`other code also handles "noted"`)
      )
      yield* here(eventually(View.count(Payments), 3))

      const doomed = yield* spawn("projections rebuild totals", { ...next, EVENTFOLD_BATCH_SIZE: "1" })
      yield* eventually(
        Effect.sync(() => doomed.output.stderr),
        expect.stringContaining("left")
      )
      yield* doomed.signal("SIGKILL")
      expect(yield* here(View.count(Payments))).toBe(3)
      for (const name of ["totals", "journal"])
        expect(yield* cli(`projections rebuild ${name}`, next)).toMatchObject({ code: 0 })

      yield* Fiber.interrupt(writing)
      yield* here(audit(TotalsWithNotes, Payments))
    }))
})
