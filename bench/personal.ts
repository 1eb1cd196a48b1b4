/** What two personal fields cost on PostgreSQL, beside the same event without them. */
import { Effect, Layer, Result, Schema } from "effect"
import { Aggregate, Event, EventLog, Personal, Projection, Projector, Repository, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { scratchDatabase } from "../test/support/databases.ts"
import { check, inTurns, loops, loopsFor, markdown, median, perSide, timed, whole } from "./measure.ts"

const sides = [
  { title: "Plain", text: Schema.String },
  { title: "Personal", text: Personal.of(Schema.String) },
  { title: "With a master key", text: Personal.of(Schema.String), masterKey: `${"A".repeat(43)}=` },
  { title: "About another subject", text: Personal.of(Schema.String, { kind: "person", idField: "personId" }) }
]

const rows = [
  "Commands on new streams, 1 writer",
  "Commands on new streams, 32 writers",
  "Commands on existing streams, 1 writer",
  "Commands on existing streams, 32 writers",
  "Commands on one stream, 32 writers",
  "Catching up, no-op handler",
  "Catching up into stored counts"
]

const open = Effect.fnUntraced(function* ({ masterKey, text }: (typeof sides)[number]) {
  const Named = Event.make("user.named", { personId: Schema.String, name: text, email: text })
  const counting = { events: [Named], schema: Schema.Int, initial: 0, evolve: { "user.named": (n: number) => n + 1 } }
  const here = Effect.provideContext(
    yield* Layer.build(NodeStorage.layer({ url: yield* scratchDatabase(), masterKey }))
  )
  const users = yield* here(Repository.make(Aggregate.make({ ...counting, name: "user" })))
  const command = (id: string) => {
    const event = Named.make({ personId: id, name: "Ada Lovelace", email: "ada.lovelace@example.org" })
    return users.execute(id, () => Result.succeed([event]), { create: true })
  }
  return { Named, counting, here, command }
})

const commands = Effect.fnUntraced(function* (side: (typeof sides)[number], seconds: number) {
  const { command, here } = yield* open(side)
  let stored = 0
  const rate = (writers: number, idOf: (writer: number, turn: number) => string) =>
    Effect.map(
      loopsFor(writers, seconds / 2, (writer, turn) => command(idOf(writer, turn))),
      ({ calls, rate }) => ((stored += calls), rate)
    )
  // This opens the connections, and makes the streams that exist later.
  yield* rate(32, (writer, turn) => `old-${writer}.${turn % 10}`)
  const rates = [
    yield* rate(1, (_, turn) => `alone-${turn}`),
    yield* rate(32, (writer, turn) => `new-${writer}.${turn}`),
    yield* rate(1, (_, turn) => `old-0.${turn % 10}`),
    yield* rate(32, (writer, turn) => `old-${writer}.${turn % 10}`),
    yield* rate(32, () => "old-0.0")
  ]
  check("events stored", yield* here(EventLog.head), stored)
  return rates
}, Effect.scoped)

/** 1,000 streams took turns, so each event of a page needs a key of its own. */
const catchUps = Effect.fnUntraced(function* (side: (typeof sides)[number], seconds: number) {
  const { command, counting, here, Named } = yield* open(side)
  const depth = Math.ceil(seconds * 30)
  yield* loops(
    100,
    (turn) => turn < 10 * depth,
    (writer, turn) => command(`user-${writer}.${turn % 10}`)
  )
  const events = yield* here(EventLog.head)
  let handled = 0
  const handle = () => Effect.sync(() => handled++)
  const Nothing = Projection.make({ name: "nothing", version: 1, events: [Named], handle, reset: Effect.void })
  const Counts = View.make({ ...counting, name: "counts", version: 1, key: ({ stream }) => stream.id })
  const [forNothing] = yield* timed(here(Projector.catchUp(Nothing)))
  const [forCounts] = yield* timed(here(Projector.catchUp(Counts)))
  check("events handled", handled, 1000 * depth)
  check("rows", yield* here(View.count(Counts)), 1000)
  return [events / forNothing, events / forCounts]
}, Effect.scoped)

export const personal = Effect.fnUntraced(function* (rounds: number, seconds: number) {
  const results = yield* inTurns(sides, rounds, (side) =>
    Effect.zipWith(commands(side, seconds), catchUps(side, seconds), (a, b) => [...a, ...b])
  )
  const rates = perSide(results, (own) => rows.map((_, row) => median(own.map((round) => round[row]!))))
  return rows.map((title, row) => ({ title, rates: rates.map((side) => side[row]!) }))
})

export const personalTable = (figures: Effect.Success<ReturnType<typeof personal>>): string =>
  markdown([
    ["Events a second, with two personal fields", ...sides.map(({ title }) => title)],
    ...figures.map(({ rates: [plain, ...others], title }) => [
      title,
      whole(plain!),
      ...others.map((rate) => `${whole(rate)} (${Math.round((100 * rate) / plain!)}%)`)
    ])
  ])
