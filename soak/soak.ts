/** One soak on one database: load and faults until the goal is reached, a wait for the workers, and then the audit. */
import { Duration, Effect, Fiber, FiberSet, Layer, Logger, Option, Random, Schedule } from "effect"
import { EventLog, Health, TenantResolver } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { audit } from "./audit.ts"
import { type Crew, hire } from "./crew.ts"
import { type Database, type Fault, type Faults, processFaults } from "./faults.ts"
import { pause, type Task } from "./feature.ts"
import { features } from "./features/index.ts"
import { until } from "./servers.ts"
import * as Testimony from "./testimony.ts"

/** A run lasts until it has all of these. */
export interface Goal {
  readonly seconds: number
  readonly events: number
  readonly faults: number
}

/** A run that is asked for counts must also have every kind of work and of fault. One that is only timed need not. */
const isThorough = ({ events, faults }: Goal) => events > 0 || faults > 0

export interface Options extends Goal {
  readonly seed: string
  /** For the testimony and the audit's tables. */
  readonly folder: string
}

/** The mean time between two faults of processes or connections. */
const faultMillis = 300

/** How long a run may go without coming nearer to its goal, and how long the workers have to catch up after it. */
const patienceSeconds = 120

const sum = (counts: Record<string, number>) => Object.values(counts).reduce((total, count) => total + count, 0)

const missing = (counts: Record<string, number>) => Object.keys(counts).filter((kind) => counts[kind] === 0)

/** The log has more, such as those of workflows. */
const acknowledgedEvents = (crew: Crew) => crew.work()["events acknowledged"]!

/** Runs a task on the present primary, with default settings and no proxy. */
const directly = <A>(database: Database, task: Task<A>) =>
  Effect.suspend(() => {
    const storage = Layer.merge(NodeStorage.layerSql({ url: database.directUrl() }), TenantResolver.layer)
    return Effect.provide(Effect.scoped(task), [storage, Logger.layer([])], { local: true })
  })

const ofEachFeature = (step: "prepare" | "gather"): Task =>
  Effect.forEach(Object.values(features), (feature) => feature[step] ?? Effect.void)

/** Strikes until `stop`, which waits for the faults that are under way. */
const makeTrouble = Effect.fnUntraced(function* (crew: Crew, database: Database) {
  const overlapping = { ...processFaults(crew), ...database.connectionFaults }
  const oneAtATime = database.serverFaults
  const counts = Object.fromEntries(Object.keys({ ...overlapping, ...oneAtATime }).map((kind) => [kind, 0]))
  const underWay = yield* FiberSet.make()
  const untried = new Set(Object.keys(counts))
  const start = (kind: string, { strike }: Fault) => {
    untried.delete(kind)
    const count = (hasStruck: boolean) => (hasStruck ? counts[kind]!++ : counts[kind] === 0 && untried.add(kind))
    const tell = (news: string) => Effect.sync(() => crew.log(`${kind}: ${news}`))
    const told = Effect.tap(Effect.andThen(tell("begins"), strike), (hasStruck) => tell(hasStruck ? "over" : "missed"))
    return FiberSet.run(underWay, Effect.map(Effect.timeout(told, "5 minutes"), count))
  }

  /** Kinds that have not struck yet come first, so that even a short run has them all. */
  const choose = Effect.fnUntraced(function* (faults: Faults) {
    const kinds = yield* Random.shuffle(Object.keys(faults))
    let chance = yield* Random.nextBetween(
      0,
      kinds.reduce((total, kind) => total + faults[kind]!.weight, 0)
    )
    return kinds.find((kind) => untried.has(kind)) ?? kinds.find((kind) => (chance -= faults[kind]!.weight) <= 0)!
  })

  /** On a slow machine faults come less often, or else they would leave no time for the work that they are to disturb. */
  const afterEvents = (events: number, atLeast: Effect.Effect<void>, atMost: Duration.Input) =>
    Effect.gen(function* () {
      const wanted = acknowledgedEvents(crew) + events
      yield* atLeast
      yield* Effect.timeoutOption(until(Effect.sync(() => acknowledgedEvents(crew) > wanted)), atMost)
    })

  const often = Effect.gen(function* () {
    yield* afterEvents(200, pause(2 * faultMillis), "3 seconds")
    const kind = yield* choose(overlapping)
    yield* start(kind, overlapping[kind]!)
  })
  // A copy of the database takes longer as that grows, and so do the rests between these.
  const seldom = Effect.gen(function* () {
    yield* afterEvents(2000, Effect.void, "30 seconds")
    const [kind, began] = [yield* choose(oneAtATime), performance.now()]
    yield* Fiber.join(yield* start(kind, oneAtATime[kind]!))
    const hasHadAll = Object.keys(oneAtATime).every((kind) => counts[kind]! > 0)
    if (hasHadAll) yield* Effect.sleep(15_000 + 4 * (performance.now() - began))
  })
  const loops = Object.keys(oneAtATime).length > 0 ? [often, seldom] : [often]
  const fibers = yield* Effect.forEach(loops, (loop) => Effect.forkScoped(Effect.forever(loop)))

  return {
    counts,
    /** Fails if a fault could not be carried out. */
    failure: FiberSet.join(underWay),
    stop: Effect.andThen(Fiber.interruptAll(fibers), FiberSet.awaitEmpty(underWay))
  }
})

/** Gives the breaches that show before the audit. */
const runToGoal = Effect.fnUntraced(function* (
  database: Database,
  crew: Crew,
  faults: Record<string, number>,
  goal: Goal
) {
  const began = performance.now()
  const seconds = () => (performance.now() - began) / 1000

  let [lastStanding, lastProgress, lastLine] = ["", 0, 0]

  while (crew.breaches.length === 0) {
    yield* Effect.sleep("250 millis")
    const work = crew.work()
    const events = acknowledgedEvents(crew) - database.lostEvents()
    const lacking = missing({ ...work, ...faults })
    const hasCounts = events >= Math.max(1, goal.events) && sum(faults) >= Math.max(1, goal.faults)
    if (seconds() >= goal.seconds && hasCounts && (lacking.length === 0 || !isThorough(goal))) break

    const standing = [Math.min(events, goal.events), Math.min(sum(faults), goal.faults), lacking.length].join()
    if (standing !== lastStanding || seconds() < goal.seconds) [lastStanding, lastProgress] = [standing, seconds()]
    if (seconds() > lastProgress + patienceSeconds)
      return [`the run came no nearer to its goal for ${patienceSeconds} s. It had no: ${lacking.join(", ")}`]

    if (seconds() < lastLine + 10) continue
    lastLine = seconds()
    const waiting = lacking.length > 0 && isThorough(goal) ? `; so far no ${lacking.join(", ")}` : ""
    console.error(`${Math.round(seconds())} s: ${events} events acknowledged, ${sum(faults)} faults${waiting}`)
  }
  return []
})

/** Waits until the workers have nothing left to do. Gives what they had left, if they never got there. */
const comeToRest = Effect.gen(function* () {
  let left: unknown
  const isAtRest = Effect.gen(function* () {
    const { followers, head } = yield* Health.check()
    // The operator may have been killed while it rebuilt a view. No worker finishes that, and the live rows are whole.
    const live = followers.filter(({ kind, mode }) => kind !== "view" || mode !== "building")
    // It may also have ended between an erasure and its wait, and only that wait brings an inline view in line.
    const busy = live.filter(
      ({ lag, mode, outOfLine, parked }) =>
        lag > 0 || mode === "building" || parked !== undefined || (outOfLine && mode !== "inline")
    )
    left = busy.map(({ lag, mode, name, outOfLine, parked }) => ({ name, mode, lag, parked, outOfLine }))
    if (head === null || busy.length > 0) return false
    left = "work in flight"
    for (const { isAtRest } of Object.values(features)) if (isAtRest !== undefined && !(yield* isAtRest)) return false
    return head === (yield* EventLog.head)
  })
  const report = Effect.map(Effect.sleep("10 seconds"), () => console.error(`Waiting for ${JSON.stringify(left)}`))
  yield* Effect.forkScoped(Effect.forever(report))
  const rest = yield* isAtRest.pipe(
    Effect.tapError((error) => Effect.sync(() => (left = String(error)))),
    Effect.retry(Schedule.spaced("200 millis")),
    Effect.repeat({ until: (is) => is, schedule: Schedule.spaced("200 millis") }),
    Effect.timeoutOption(patienceSeconds * 1000)
  )
  return Option.isSome(rest)
    ? []
    : [`the workers had not caught up after ${patienceSeconds} s: ${JSON.stringify(left)}`]
})

export const soak = Effect.fnUntraced(function* (database: Database, { folder, seed, ...goal }: Options) {
  const seconds: Record<string, number> = {}
  const timed = <A, E, R>(phase: string, effect: Effect.Effect<A, E, R>) =>
    Effect.map(
      Effect.timed(effect),
      ([time, result]) => ((seconds[phase] = Math.round(Duration.toSeconds(time))), result)
    )

  Testimony.open(folder, "soak")
  yield* directly(database, ofEachFeature("prepare"))
  const crew = yield* hire(seed, folder, database.url)
  yield* until(Effect.sync(() => crew.breaches.length > 0 || crew.members.every((member) => member.isAtWork()))).pipe(
    Effect.timeout(patienceSeconds * 1000)
  )

  const trouble = yield* makeTrouble(crew, database)
  const load = Effect.tap(runToGoal(database, crew, trouble.counts, goal), trouble.stop)
  const stalls = yield* timed("of load", Effect.raceFirst(load, Effect.andThen(trouble.failure, Effect.never)))

  const outcome = (breaches: ReadonlyArray<string>, events?: number) => ({
    breaches: [...crew.breaches, ...stalls, ...breaches],
    totals: {
      events: events ?? acknowledgedEvents(crew),
      faults: sum(trouble.counts),
      "events lost by promotions": database.lostEvents()
    },
    work: crew.work(),
    faults: trouble.counts,
    seconds
  })
  // With a process missing, the audit would only list the work that it left undone.
  if (crew.breaches.length > 0) return outcome([])

  yield* crew.dismiss("writer", "operator")
  const backlog = yield* timed("to catch up", directly(database, comeToRest))
  yield* crew.dismiss("worker")

  const { breaches, events } = yield* timed(
    "to audit",
    Effect.andThen(
      directly(database, ofEachFeature("gather")),
      Effect.promise(() => audit(folder, isThorough(goal)))
    )
  )
  return outcome([...backlog, ...breaches], events)
}, Effect.scoped)
