/** What followers cost on PostgreSQL: beside commands, between a commit and its view, when idle, and for those who wait. */
import { Effect, Fiber, Layer, ManagedRuntime, Option, Result, Schema, Stream } from "effect"
import { Statement } from "effect/sql"
import { Projector, Repository, Subscriber, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { scratchDatabase } from "../../test/support/databases.ts"
import { Account, Paid, payments, Totals } from "../account.js"
import type { Open } from "../contender.ts"
import { behindProxy } from "../distance.ts"
import { check, inTurns, loopsFor, markdown, median, perSide, range, timed, whole } from "../measure.ts"
import { workloads } from "../workloads.ts"
import { add, checkView, type Tally } from "../writes/checks.ts"
import { centsOf } from "../writes/order.ts"
import { phases, streamOf } from "../writes/row.ts"
import { rows as writeRows } from "../writes/rows.ts"
import { customerWith, place, Placed } from "../writes/schemas.ts"
import type { Viewed } from "../writes/subjects.ts"

const items = 5

const spendingViews = range(10).map((n) =>
  View.make({
    name: `spending-${n}`,
    version: 1,
    events: [Placed],
    key: ({ stream }) => stream.id,
    schema: Schema.Struct({ orders: Schema.Int, cents: Schema.Int }),
    initial: { orders: 0, cents: 0 },
    evolve: { placed: ({ cents, orders }, placed) => ({ orders: orders + 1, cents: cents + centsOf(placed) }) },
    indexes: { cents: ({ cents }) => cents }
  })
)

/** Commands a second from 32 writers, in a process that also runs the views. The time ends once every view has them all. */
const commandsBesideViews = Effect.fnUntraced(function* (url: string, seconds: number) {
  const { runPromise: run } = yield* Effect.acquireRelease(
    Effect.sync(() =>
      ManagedRuntime.make(Layer.provideMerge(Projector.layer(spendingViews), NodeStorage.layer({ url })))
    ),
    (runtime) => runtime.disposeEffect
  )
  const customers = yield* Effect.promise(() => run(Repository.make(customerWith(items))))
  const tally: Tally = new Map()

  const runPhase = Effect.fnUntraced(function* (phase: string) {
    const { calls } = yield* loopsFor(32, seconds, (writer, turn) =>
      Effect.promise(async () => {
        const id = streamOf({ phase, writer, turn })
        await run(customers.execute(id, place, { create: true }))
        add(tally, id)
      })
    )
    // Any of the last commands may have got the last position, so one more is sure to come after them.
    const waitForAll = Effect.flatMap(customers.execute(`${phase}-last`, place, { create: true }), (receipt) =>
      Effect.forEach(spendingViews, (view) => Projector.waitFor(view, receipt, { timeout: "1 minute" }), {
        concurrency: 10
      })
    )
    add(tally, `${phase}-last`)
    const [behind] = yield* timed(Effect.promise(() => run(waitForAll)))
    return { calls, behind }
  })
  yield* runPhase(phases[0])
  const [elapsed, { behind, calls }] = yield* timed(runPhase(phases[1]))

  for (const view of spendingViews) {
    const row = async (id: string) => Option.getOrUndefined(await run(View.get(view, id)))
    const countRows = (gte: number) => run(View.count(view, { where: { cents: { gte } } }))
    yield* checkView({ row, countRows } as Viewed, tally) // it uses no more than these
  }
  return { rate: calls / elapsed, behind: behind * 1000 }
})

const onNewDatabase = <A, E, R>(work: (url: string) => Effect.Effect<A, E, R>) =>
  Effect.scoped(Effect.flatMap(scratchDatabase(), work))

const besideViews = Effect.fnUntraced(function* (rounds: number, seconds: number) {
  const execute = writeRows.find(({ name }) => name === "execute")!
  const sides = [
    (url: string) => commandsBesideViews(url, seconds),
    (url: string) =>
      Effect.map(execute.run("../peers/emmettWrites.ts", url, { name: "emmett", seconds, items }), (rate) => ({
        rate,
        behind: 0
      }))
  ]
  const all = yield* inTurns(sides, rounds, onNewDatabase)
  const [eventfold, emmett] = perSide(all, (own) => median(own.map(({ rate }) => rate)))
  return { eventfold: eventfold!, emmett: emmett!, behind: median(all.map(([own]) => own!.behind)) }
})

/** In milliseconds. Another process runs the view. */
const commitToVisible = Effect.fnUntraced(function* (rounds: number, seconds: number) {
  const { run } = workloads.find(({ name }) => name === "latency-eager")!
  const all = yield* inTurns(["./eventfold.ts", "./peers/emmett.ts"], rounds, (module) =>
    onNewDatabase(
      Effect.fnUntraced(function* (url) {
        const { open }: { open: Open } = yield* Effect.promise(() => import(`../${module}`))
        return (yield* run(yield* open(url), { module, url, seconds, missed: () => {} }))!
      })
    )
  )
  const [eventfold, emmett] = perSide(all, median)
  return { eventfold: eventfold!, emmett: emmett! }
})

/** The statements that so many idle subscribers send each second, with default settings. */
const idleLoad = Effect.fnUntraced(function* (url: string, count: number, seconds: number) {
  let statements = 0
  const counting = Layer.succeed(Statement.CurrentTransformer, (statement) =>
    Effect.sync(() => (statements++, statement))
  )
  const idlers = range(count).map((n) =>
    Subscriber.make({ name: `idle-${n}`, from: "start", events: [Paid], handle: () => Effect.void })
  )
  const layer = Projector.layer(idlers).pipe(Layer.provide(NodeStorage.layer({ url })), Layer.provide(counting))
  const allLive = Stream.filter(Projector.changes, (all) => all.every(({ status }) => status === "live"))
  yield* Effect.provide(Stream.runHead(allLive), yield* Layer.build(layer))
  const before = statements
  yield* Effect.sleep(seconds * 1000)
  return { count, perSecond: (statements - before) / seconds }
})

const requestsPerSecond = 150

/**
 * At a round trip of 20 ms, requests execute a command and wait for its view, while one more caller only executes. The
 * times are medians in milliseconds, and `alone` is that caller's without the requests.
 */
const waitingRequests = Effect.fnUntraced(function* (direct: string, seconds: number) {
  const layerAt = (url: string) => Layer.provideMerge(Projector.layer([Totals]), NodeStorage.layer({ url }))
  const prepare = Effect.andThen(Repository.make(Account), Projector.catchUp(Totals))
  yield* Effect.provide(prepare, NodeStorage.layer({ url: direct }))
  const here = Effect.provideContext(yield* Layer.build(layerAt(yield* behindProxy(direct, 20))))
  const accounts = yield* here(Repository.make(Account))
  const pay = (id: string) => accounts.execute(id, () => Result.succeed(payments(1)), { create: true })
  const millis = <E>(effect: Effect.Effect<unknown, E>) => Effect.map(timed(effect), ([elapsed]) => elapsed * 1000)

  const bystander = Effect.gen(function* () {
    const times: Array<number> = []
    yield* loopsFor(1, seconds, () => Effect.map(millis(pay("bystander")), (time) => times.push(time)))
    return median(times)
  })
  const request = Effect.fnUntraced(function* (id: string) {
    yield* Projector.waitFor(Totals, yield* pay(id))
    check("a total after waitFor", Option.getOrThrow(yield* View.get(Totals, id)), 1)
  }, here)
  const requests = Effect.gen(function* () {
    const [begin, fibers] = [performance.now(), Array<Fiber.Fiber<Result.Result<number, unknown>>>()]
    for (const n of range(Math.ceil(seconds * requestsPerSecond))) {
      yield* Effect.sleep(Math.max(0, begin + (n * 1000) / requestsPerSecond - performance.now()))
      fibers.push(yield* Effect.forkChild(Effect.result(millis(request(`account-${n}`)))))
    }
    return yield* Fiber.joinAll(fibers)
  })

  const alone = yield* bystander
  const [beside, outcomes] = yield* Effect.all([bystander, requests], { concurrency: 2 })
  const times = outcomes.flatMap((outcome) => (Result.isSuccess(outcome) ? [outcome.success] : []))
  check("requests that succeeded", times.length, outcomes.length)
  return { requests: times.length, median: median(times), longest: Math.max(...times), alone, beside }
})

export const followers = Effect.fnUntraced(function* (rounds: number, seconds: number) {
  // A short run is only a check that the benchmark works.
  const counts = [1, seconds < 1 ? 10 : 1000]
  return {
    besideViews: yield* besideViews(rounds, seconds),
    commitToVisible: yield* commitToVisible(rounds, seconds),
    idle: yield* Effect.forEach(counts, (count) =>
      onNewDatabase((url) => idleLoad(url, count, seconds < 1 ? seconds : 10.5))
    ),
    waiting: yield* onNewDatabase((url) => waitingRequests(url, 4 * seconds))
  }
})

export const followersTable = (figures: Effect.Success<ReturnType<typeof followers>>): string => {
  const { besideViews: commands, commitToVisible: visible, idle, waiting } = figures
  const ratio = (value: number): string => `${value.toFixed(2)}×`
  return [
    markdown([
      ["Followers", "eventfold", "Emmett", "Ratio"],
      [
        "`execute` beside ten indexed views; Emmett has none (calls/s)",
        whole(commands.eventfold),
        whole(commands.emmett),
        ratio(commands.eventfold / commands.emmett)
      ],
      ["Wait for those views after the last command (ms)", whole(commands.behind), "", ""],
      [
        "Commit to visible; Emmett polls without pause (ms)",
        whole(visible.eventfold),
        whole(visible.emmett),
        ratio(visible.emmett / visible.eventfold)
      ]
    ]),
    markdown([
      ["Idle followers", "Statements/s"],
      ...idle.map(({ count, perSecond }) => [count.toLocaleString("en-US"), whole(perSecond)])
    ]),
    markdown([
      [`${requestsPerSecond} requests/s at a 20 ms round trip`, "ms"],
      [`\`execute\`, \`waitFor\` and \`View.get\`: median of ${waiting.requests}, none failed`, whole(waiting.median)],
      ["The longest of them", whole(waiting.longest)],
      ["Another caller's `execute`, beside them", whole(waiting.beside)],
      ["The same, without them", whole(waiting.alone)]
    ])
  ].join("\n\n")
}
