/** One soak on one database: a crew of processes, a fault every second or so, and then the audit. */
import { Effect, Fiber, Layer, Random, Schedule } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Health } from "eventfold"
import { exec } from "node:child_process"
import { promisify } from "node:util"
import { start } from "../test/support/processes.ts"
import { audit } from "./audit.ts"
import * as Bank from "./bank.ts"
import { proxy } from "./proxy.ts"
import { heard } from "./testimony.ts"

export interface Options {
  readonly seconds: number
  readonly seed: string
  /** A shell command that restarts the database's server. */
  readonly restart: string | undefined
}

const crew = ["writer", "writer", "worker", "worker", "operator"]

/** How long the workers have to catch up once the writers have stopped. */
const graceSeconds = 300

const caughtUp = Effect.gen(function* () {
  const { followers, head } = yield* Health.check(Bank.followers)
  const isDone = followers.every(({ lag, mode }) => lag === 0 && mode === "async")
  return head !== null && isDone && head === (yield* EventLog.head)
}).pipe(
  Effect.repeat({ until: (done) => done, schedule: Schedule.spaced("200 millis") }),
  Effect.timeoutOrElse({ duration: graceSeconds * 1000, orElse: () => Effect.succeed(false) })
)

export const soak = Effect.fnUntraced(function* (url: string, { restart, seconds, seed }: Options) {
  const here = Effect.provideContext(yield* Layer.build(Bank.storage(url)))
  for (const { name } of Bank.journals)
    yield* here(SqlClient.SqlClient.use((sql) => sql`CREATE TABLE ${sql(name)} (place integer NOT NULL)`))
  const network = url.startsWith("sqlite:") ? undefined : yield* proxy(url)

  const everyone: Array<Effect.Success<ReturnType<typeof start>>> = []
  const hire = (role: string) =>
    start(["soak/member.ts", role, `${role}-${everyone.length}`, seed, String(seconds + 2 * graceSeconds)], {
      env: { EVENTFOLD_DATABASE_URL: network?.url ?? url }
    }).pipe(Effect.tap((member) => Effect.sync(() => everyone.push(member))))
  const members = yield* Effect.forEach(crew, hire)
  const anyPlace = Random.choice([...crew.keys()])
  const dismiss = (place: number) => Effect.andThen(members[place]!.signal("SIGKILL"), members[place]!.exit)

  const faults = {
    kills: Effect.gen(function* () {
      const place = yield* anyPlace
      yield* dismiss(place)
      members[place] = yield* hire(crew[place]!)
    }),
    // Most pauses outlast a lease.
    pauses: Effect.gen(function* () {
      const { signal } = members[yield* anyPlace]!
      const millis = yield* Random.nextBetween(200, 2500)
      yield* signal("SIGSTOP")
      yield* Effect.forkChild(Effect.ensuring(Effect.sleep(millis), signal("SIGCONT")), { startImmediately: true })
    }),
    ...(network && { cuts: network.cut, "runs of lost replies": network.loseReplies })
  }
  const counts = new Map(Object.keys(faults).map((name) => [name, 0]))
  const count = (name: string, more = 1) => void counts.set(name, (counts.get(name) ?? 0) + more)

  // Each round has one fault of each kind, so that even a short soak has them all.
  const round = Effect.gen(function* () {
    for (const [name, fault] of yield* Random.shuffle(Object.entries(faults))) {
      yield* Effect.sleep((yield* Random.nextBetween(1000, 6000)) / Object.keys(faults).length)
      yield* Effect.uninterruptible(fault)
      count(name)
    }
  })
  const restartHalfWay = Effect.gen(function* () {
    if (restart === undefined) return
    yield* Effect.sleep(seconds * 500)
    yield* Effect.promise(() => promisify(exec)(restart))
    count("restarts")
  })

  const hasBegun = () => members.every(({ child, output }) => output.stdout !== "" || child.exitCode !== null)
  yield* Effect.timeout(Effect.repeat(Effect.sleep("100 millis"), { until: hasBegun }), "2 minutes").pipe(Effect.ignore)
  const trouble = yield* Effect.forkChild(Effect.forever(round))
  yield* Effect.all([Effect.sleep(seconds * 1000), restartHalfWay], { concurrency: 2 })
  yield* Fiber.interrupt(trouble)

  for (const [place, role] of crew.entries()) if (role !== "worker") yield* dismiss(place)
  const recovered = yield* here(caughtUp)
  yield* Effect.forEach(crew.keys(), dismiss)

  const testimony = everyone.flatMap(({ output }) => heard(output.stdout))
  const said = Object.groupBy(testimony, ({ said }) => said)
  const { breaches, events } = yield* here(audit(testimony))
  for (const { child, output } of everyone)
    if (child.signalCode !== "SIGKILL")
      breaches.push(
        `a process ended by itself, with ${child.exitCode ?? child.signalCode}:\n${output.stderr.slice(-2000)}`
      )
  if (!recovered) breaches.push(`the workers had not caught up after ${graceSeconds} seconds`)
  if (said.acknowledged === undefined || said.read === undefined) breaches.push("nothing was written, or nothing read")

  const work = {
    events,
    acknowledged: said.acknowledged?.length ?? 0,
    "rolled back": said["rolled back"]?.length ?? 0,
    rebuilds: said.rebuilt?.length ?? 0,
    "storage errors": said["storage error"]?.length ?? 0
  }
  return { breaches, work, faults: Object.fromEntries(counts) }
}, Effect.scoped)
