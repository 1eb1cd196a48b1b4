import { Effect, Fiber, type Scope } from "effect"
import { start } from "../test/support/processes.ts"
import type { Contender } from "./contender.ts"
import { check, loops, loopsFor, median, range, sum, timed } from "./measure.ts"

export interface Setting {
  /** The module that has the contender's `open`. */
  readonly module: string
  readonly url: string
  readonly seconds: number
  /** Reports events that a follower never got. */
  readonly missed: (count: number) => void
}

export interface Workload {
  readonly name: string
  readonly title: string
  readonly unit: "events/s" | "ms"
  /** Gives `undefined` where the work makes no sense. */
  readonly run: (contender: Contender, setting: Setting) => Effect.Effect<number | undefined, unknown, Scope.Scope>
}

/** Calls for so many seconds, after as long again to open connections and warm up. Each writer fills a stream, then starts the next. */
const calls = Effect.fnUntraced(function* (
  writers: number,
  perStream: number,
  seconds: number,
  call: (id: string, turn: number) => Effect.Effect<unknown, unknown>
) {
  const phase = (name: string) =>
    loopsFor(writers, seconds, (writer, turn) =>
      call(`account-${name}${writer}.${Math.floor(turn / perStream)}`, turn % perStream)
    )
  const [warmUp, measured] = [yield* phase("w"), yield* phase("m")]
  return { rate: measured.rate, all: warmUp.calls + measured.calls }
})

const appends = (writers: number, size: number): Workload["run"] =>
  Effect.fnUntraced(function* ({ append, countEvents }, { seconds }) {
    const { all, rate } = yield* calls(writers, 20, seconds, (id, turn) => append(id, turn * size, size))
    check("events stored", yield* countEvents, all * size)
    return rate * size
  })

const commands: Workload["run"] = Effect.fnUntraced(function* ({ command, countEvents }, { seconds }) {
  const { all, rate } = yield* calls(32, 20, seconds, (id, turn) =>
    Effect.map(command(id), (state) => check("state", state, turn + 1))
  )
  check("events stored", yield* countEvents, all)
  return rate
})

/** Each command is the first that this process runs on its stream. */
const coldCommands: Workload["run"] = Effect.fnUntraced(function* ({ append, command }, { seconds }) {
  const each = Math.ceil(seconds * 80)
  yield* loops(
    32,
    (turn) => turn < each,
    (writer, turn) => append(`account-${writer}.${turn}`, 0, 10)
  )
  const [elapsed, count] = yield* timed(
    loops(
      32,
      (turn) => turn < each,
      (writer, turn) => Effect.map(command(`account-${writer}.${turn}`), (state) => check("state", state, 11))
    )
  )
  return count / elapsed
})

const coldLoad: Workload["run"] = Effect.fnUntraced(function* ({ append, load }, { seconds }) {
  for (const stream of range(20)) yield* append(`account-${stream}`, 0, 1000)
  const { rate } = yield* calls(1, 20, seconds, (_, turn) =>
    Effect.map(load(`account-${turn}`), (state) => check("state", state, 1000))
  )
  return rate * 1000
})

/** 1,000 streams that took turns, each event in an append of its own: the most numbering that there can be. */
const catchUp = (into: "nothing" | "totals"): Workload["run"] =>
  Effect.fnUntraced(function* ({ append, catchUp, total }, { missed, seconds }) {
    const depth = Math.ceil(seconds * 15)
    yield* loops(
      25,
      (turn) => turn < 40 * depth,
      (writer, turn) => append(`account-${writer}.${turn % 40}`, Math.floor(turn / 40), 1)
    )
    const [elapsed, handled] = yield* timed(catchUp(into))
    missed(1000 * depth - handled)
    if (into === "totals") {
      const totals = yield* Effect.forEach(range(1000), (stream) =>
        total(`account-${stream % 25}.${Math.floor(stream / 25)}`)
      )
      if (handled === 1000 * depth) for (const each of totals) check("a stream's total", each, depth)
      check("sum of the totals", sum(totals), handled)
    }
    return handled / elapsed
  })

/** Blocks the thread, since Node's timers know only whole milliseconds. */
const pauseExactly = (millis: number): void => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis)

/**
 * Reads each millisecond until a payment shows, and gives the time halfway between the last two answers. Callers vary
 * `firstPause`, so that the median is not rounded to the beat of the reads. Reading without pause would instead take a
 * core from what is measured.
 */
const millisUntilShown = Effect.fnUntraced(function* (total: ReturnType<Contender["total"]>, firstPause: number) {
  const begin = performance.now()
  let lastMissed = begin
  pauseExactly(firstPause)
  while ((yield* total) !== 1) {
    lastMissed = performance.now()
    yield* Effect.sleep(1)
  }
  return (lastMissed + performance.now()) / 2 - begin
}, Effect.timeout("30 seconds"))

/** Another process follows. After every seventh append, this one reads the view until it shows. */
const latency = (eagerly: boolean): Workload["run"] =>
  Effect.fnUntraced(function* ({ append, total }, { module, seconds, url }) {
    if (url === "memory:") return undefined
    yield* append("account-first", 0, 1)
    yield* start(["bench/follower.ts", module, url, String(eagerly)], { flags: process.execArgv })
    const shows = (id: string, firstPause = 0) =>
      millisUntilShown(
        Effect.suspend(() => total(id)),
        firstPause
      )
    yield* shows("account-first")
    // Both processes warm up for as long as the measurement takes.
    yield* loopsFor(1, 2 * seconds, (_, turn) =>
      Effect.andThen(append(`account-w${turn}`, 0, 1), shows(`account-w${turn}`))
    )

    const probes: Array<Fiber.Fiber<number, unknown>> = []
    const begin = performance.now()
    for (const turn of range(Math.ceil(seconds * 200))) {
      yield* Effect.sleep(Math.max(0, begin + turn * 10 - performance.now()))
      yield* append(`account-${turn}`, 0, 1)
      if (turn % 7 === 0)
        probes.push(yield* Effect.forkChild(shows(`account-${turn}`, (turn % 13) / 10), { startImmediately: true }))
    }
    return median(yield* Fiber.joinAll(probes))
  })

export const workloads: ReadonlyArray<Workload> = [
  { name: "append-1", title: "Appends of one event, 1 writer", unit: "events/s", run: appends(1, 1) },
  { name: "append-32", title: "Appends of one event, 32 writers", unit: "events/s", run: appends(32, 1) },
  { name: "commands", title: "Commands, 32 writers, streams of up to 20", unit: "events/s", run: commands },
  {
    name: "commands-cold",
    title: "Commands, 32 writers, each on an unseen stream of 10",
    unit: "events/s",
    run: coldCommands
  },
  { name: "append-100", title: "Appends of 100 events, 4 writers", unit: "events/s", run: appends(4, 100) },
  { name: "load", title: "Cold load of 1,000 events", unit: "events/s", run: coldLoad },
  { name: "catch-up", title: "Catching up, no-op handler", unit: "events/s", run: catchUp("nothing") },
  { name: "view", title: "Catching up into stored totals", unit: "events/s", run: catchUp("totals") },
  { name: "latency", title: "Commit to visible from another process", unit: "ms", run: latency(false) },
  { name: "latency-eager", title: "The same, with Emmett polling without pause", unit: "ms", run: latency(true) }
]
