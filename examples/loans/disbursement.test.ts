import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Layer, Option, Random, Stream } from "effect"
import { TestClock } from "effect/testing"
import { MemoryStorage, Repository, TenantResolver } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { EventSourcedEngine, Executions } from "eventfold/workflow"
import { postgresUrl, scratchDatabase } from "../../test/support/databases.ts"
import { start } from "../../test/support/processes.ts"
import { Disbursement, DisbursementLayer } from "./disbursement.ts"
import { Credited, Frozen, Ledger } from "./ledger.ts"
import { Applied, Approved, close, Closed, Loan } from "./loan.ts"
import { Repositories } from "./repositories.ts"

const Engine = Layer.provideMerge(EventSourcedEngine.layerWith({ tenancy: true }), TenantResolver.layerFixed("acme"))
const capital = 1_000_000_00

interface Case {
  readonly loan: string
  readonly fund: string
  readonly cents: number
  readonly fate: "paid" | "withdrawn" | "frozen" | "uncovered" | "interrupted"
}

const each = <A, B, E, R>(items: Iterable<A>, f: (item: A) => Effect.Effect<B, E, R>) =>
  Effect.forEach(items, f, { concurrency: 8 })

/** Makes the funds and the approved loans, starts their disbursements, and gives the means to watch them. */
const arrange = Effect.fnUntraced(function* (cases: ReadonlyArray<Case>, coolingOff: Duration.Duration) {
  const [loans, ledger] = [yield* Repository.make(Loan), yield* Repository.make(Ledger)]
  const executions = yield* Executions.Executions
  const funds = new Set(cases.map(({ fund }) => fund))
  yield* each(funds, (fund) => ledger.append(fund, 0, [Credited.make({ cents: capital })]))
  const started = yield* each(
    cases,
    Effect.fnUntraced(function* (given) {
      const { cents, fate, fund, loan } = given
      const account = `borrower of ${loan}`
      const history = [Applied.make({ borrower: "Ada", cents }), Approved.make({ approver: "Grace", feeCents: 0 })]
      yield* loans.append(loan, 0, fate === "withdrawn" ? [...history, Closed.make({})] : history)
      yield* ledger.append(account, 0, [fate === "frozen" ? Frozen.make({}) : Credited.make({ cents: 0 })])
      return {
        ...given,
        account,
        id: yield* Disbursement.execute({ loan, attempt: 1, fund, account, cents, coolingOff }, { discard: true })
      }
    })
  )
  const balance = (account: string) => Effect.map(ledger.get(account), ({ state }) => state.balance)
  const eventsOf = (id: string) => Stream.runCollect(Stream.map(executions.history(id), ({ event }) => event))

  /** Each is complete or fully compensated, each step has one result, and no cent was made or lost. */
  const audit = Effect.gen(function* () {
    const paid = yield* each(
      started,
      Effect.fnUntraced(function* ({ account, cents, fate, fund, id, loan }) {
        const { status } = Option.getOrThrow(yield* executions.get(id))
        const allowed = { paid: ["completed"], interrupted: ["completed", "interrupted"] }[fate as string] ?? ["failed"]
        expect(allowed, loan).toContain(status)
        const isPaid = status === "completed"
        expect((yield* loans.get(loan)).state.status === "disbursed", loan).toBe(isPaid)
        expect(yield* balance(account), loan).toBe(isPaid ? cents : 0)
        const steps = (yield* eventsOf(id)).flatMap((event) => ("exit" in event && "step" in event ? event.step : []))
        expect(steps, loan).toEqual([...new Set(steps)])
        return { fund, cents: isPaid ? cents : 0 }
      })
    )
    for (const fund of funds) {
      const lent = paid.reduce((sum, each) => sum + (each.fund === fund ? each.cents : 0), 0)
      expect(yield* balance(fund), fund).toBe(capital - lent)
    }
  })
  const finished = Effect.map(
    executions.counts(),
    ({ completed, failed, interrupted }) => completed + failed + interrupted
  )
  return { audit, eventsOf, executions, finished, loans, started }
})

it.effect("a borrower who withdraws while cooling off gets nothing, and the fund is whole again", () =>
  Effect.gen(function* () {
    const cases = ["kept", "withdrawn"].map((loan) => ({ loan, fund: "fund", cents: 500_00, fate: "paid" }) as const)
    const { executions, loans, started } = yield* arrange(cases, Duration.days(14))
    const settled = Effect.forEach(started, ({ id }) => Effect.map(executions.settled(id), Option.getOrThrow))
    expect(yield* settled).toMatchObject([{ status: "suspended" }, { status: "suspended" }])

    yield* loans.execute("withdrawn", close())
    yield* TestClock.adjust("14 days")
    expect(yield* settled).toMatchObject([{ status: "completed" }, { status: "failed" }])
    expect((yield* (yield* Repository.make(Ledger)).get("fund")).state.balance).toBe(capital - 500_00)
  }).pipe(
    Effect.provide(
      DisbursementLayer.pipe(
        Layer.provide(Repositories),
        Layer.provideMerge(Engine),
        Layer.provideMerge(MemoryStorage.layer)
      )
    )
  )
)

const count = Number(process.env["EVENTFOLD_TEST_EXECUTIONS"] ?? 200)

describe.skipIf(postgresUrl === undefined)("worker processes on PostgreSQL", { timeout: 100_000 + 400 * count }, () => {
  /** The test's own engine has no workflow registered, so it only starts them. */
  const deployment = Effect.gen(function* () {
    const url = yield* scratchDatabase()
    const here = Effect.provideContext(
      yield* Layer.build(Layer.provideMerge(Engine, NodeStorage.layer({ url, poolSize: 4 })))
    )
    const settings = { EVENTFOLD_DATABASE_URL: url, EVENTFOLD_POLL_INTERVAL: "200 millis" }
    return {
      here,
      spawn: (env: Record<string, string>) =>
        start(["examples/loans/disbursement.fixture.ts"], { env: { ...settings, ...env } })
    }
  })
  const waitUntil = <E>(holds: Effect.Effect<boolean, E>) =>
    Effect.repeat(Effect.delay(holds, 100), { until: (done) => done })

  it.live("kill -9 before and after every append of the saga loses and doubles nothing", () =>
    Effect.gen(function* () {
      const { here, spawn } = yield* deployment
      const ofSteps = (...steps: Array<string>) => steps.flatMap((step) => [`effect of ${step}`, `record of ${step}`])
      const common = ["status-changed", "attributes-changed", ...ofSteps("debit fund"), "timer-set", "signal-received"]
      const appends = {
        paid: [...common, ...ofSteps("credit borrower", "mark disbursed"), "finished"],
        withdrawn: ["record of mark disbursed", ...ofSteps("take back", "refund fund"), "finished"]
      }
      const cases = (["paid", "withdrawn"] as const).flatMap((fate) =>
        appends[fate]
          .flatMap((label) => [`${fate}: before ${label}`, `${fate}: after ${label}`])
          .map((loan) => ({ loan, fund: `fund of ${loan}`, cents: 700_00, fate }))
      )
      const { audit, eventsOf, finished, started } = yield* here(arrange(cases, Duration.seconds(1)))

      // Each execution stands at a boundary of its own when the one kill comes. Some hold a transaction open.
      const first = yield* spawn({ FREEZE: "true", EVENTFOLD_POOL_SIZE: "30", EVENTFOLD_LEASE_DURATION: "5 seconds" })
      yield* waitUntil(Effect.sync(() => cases.every(({ loan }) => first.output.stdout.includes(`frozen ${loan}\n`))))
      yield* Effect.andThen(first.signal("SIGKILL"), first.exit)
      const recorded = yield* each(started, ({ id, loan }) =>
        Effect.map(eventsOf(id), (events) =>
          events.flatMap((event) => ("exit" in event && "step" in event ? `ran ${loan}/${event.step}` : []))
        )
      )

      const second = yield* spawn({})
      yield* waitUntil(Effect.map(finished, (count) => count === cases.length))
      yield* here(audit)
      const ran = second.output.stdout.split("\n")
      expect(ran).toContain("ran paid: after effect of debit fund/debit fund")
      expect(recorded.flat()).toContain("ran paid: after timer-set/debit fund")
      expect(recorded.flat().filter((line) => ran.includes(line))).toEqual([])
    })
  )

  it.live(`${count} executions on two workers, under random kills, end complete or compensated`, () =>
    Effect.gen(function* () {
      const { here, spawn } = yield* deployment
      const fates = ["paid", "paid", "paid", "withdrawn", "frozen", "uncovered", "interrupted"] as const
      const cases = Array.from({ length: count }, (_, n): Case => {
        const fate = fates[n % fates.length]!
        return {
          loan: `loan-${n}`,
          fund: `fund-${n % 20}`,
          cents: fate === "uncovered" ? capital + 1 : 100_00 + n,
          fate
        }
      })
      const { audit, eventsOf, executions, finished, started } = yield* here(arrange(cases, Duration.millis(50)))
      const worker = spawn({ EVENTFOLD_LEASE_DURATION: "3 seconds", EVENTFOLD_WORKFLOW_CONCURRENCY: "16" })
      const workers = [yield* worker, yield* worker]
      const toInterrupt = new Set(started.flatMap(({ fate, id }) => (fate === "interrupted" ? id : [])))

      let kills = 0
      while ((yield* finished) < count) {
        yield* Effect.sleep(yield* Random.nextIntBetween(0, 400))
        const running = (yield* executions.list({ status: "running" })).executions
        const victim = yield* Random.nextIntBetween(0, 2, { halfOpen: true })
        const its = running.filter(({ worker }) => worker!.startsWith(`${workers[victim]!.child.pid}/`))
        if (its.length === 0 || kills >= count / 25) continue
        yield* workers[victim]!.signal("SIGKILL")
        for (const { id } of running) if (toInterrupt.has(id)) yield* executions.interrupt(id)
        workers[victim] = yield* worker
        kills++
      }

      yield* here(audit)
      const takeovers = (yield* each(started, ({ id }) => eventsOf(id)))
        .flat()
        .filter((event) => "worker" in event && event.status === "pending").length
      yield* Effect.logInfo(`${kills} kills, ${takeovers} takeovers`, yield* executions.counts())
      expect(takeovers).toBeGreaterThan(0)
    }).pipe(Random.withSeed("disbursements"))
  )
})
