/** A subscriber whose handler waits 10 ms, with a key and without one. Both have the default settings. */
import { Effect, Layer } from "effect"
import { Projector, Repository, Subscriber } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { postgresUrl, scratchDatabase } from "../../test/support/databases.ts"
import { Account, payments } from "../account.js"
import { check, inTurns, markdown, median, perSide, range, timed, whole } from "../measure.ts"

/** The first is the baseline. */
const sides = [
  { label: "Without a key", isKeyed: false, streams: 100, perSecond: 100 },
  { label: "By stream, of 1,000 streams", isKeyed: true, streams: 1000, perSecond: 5000 },
  { label: "By stream, of 50 streams", isKeyed: true, streams: 50, perSecond: 4000 }
]

const round = Effect.fnUntraced(function* (side: (typeof sides)[number], seconds: number) {
  const url = postgresUrl === undefined ? "sqlite::memory:" : yield* scratchDatabase()
  const here = Effect.provideContext(yield* Layer.build(NodeStorage.layer({ url })))
  const accounts = yield* here(Repository.make(Account))
  const events = Math.ceil(seconds * side.perSecond)
  for (let version = 0; version * side.streams < events; version++) {
    const streams = range(Math.min(side.streams, events - version * side.streams))
    yield* Effect.forEach(streams, (n) => accounts.append(`account-${n}`, version, payments(1)), { concurrency: 100 })
  }

  const versions = new Map<string, number>()
  let [handled, outOfOrder] = [0, 0]
  const subscriber = Subscriber.make({
    name: "webhooks",
    from: "start",
    events: Account.events,
    key: side.isKeyed ? ({ stream }) => stream.id : undefined,
    handle: ({ stream, version }) =>
      Effect.map(Effect.sleep("10 millis"), () => {
        if (version !== (versions.get(stream.id) ?? 0) + 1) outOfOrder++
        versions.set(stream.id, version)
        handled++
      })
  })
  const [elapsed] = yield* timed(here(Projector.catchUp(subscriber)))
  check("events handled", handled, events)
  check("events out of order", outOfOrder, 0)
  return events / elapsed
}, Effect.scoped)

export const keyed = (rounds: number, seconds: number) =>
  Effect.map(
    inTurns(sides, rounds, (side) => round(side, seconds)),
    (all) => perSide(all, median).map((rate, index) => ({ label: sides[index]!.label, rate }))
  )

export const keyedTable = (rows: Effect.Success<ReturnType<typeof keyed>>): string =>
  markdown([
    ["A subscriber whose handler waits 10 ms", "Events/s", "Ratio"],
    ...rows.map(({ label, rate }) => [label, whole(rate), `${whole(rate / rows[0]!.rate)}×`])
  ])
