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

type Side = Effect.Success<ReturnType<typeof open>>

/** A machine's speed drifts, so the sides take turns within each row, and each round gives its own shares. */
const compare = <S, E>(
  title: string,
  all: ReadonlyArray<S>,
  rounds: number,
  rate: (side: S, round: number) => Effect.Effect<number, E>
) =>
  Effect.map(inTurns(all, rounds, rate), (results) => ({
    title,
    rates: perSide(results, median),
    shares: perSide(
      results.map((round) => round.map((own) => own / round[0]!)),
      median
    )
  }))

const existing = (writer: number, turn: number): string => `old-${writer}.${turn % 10}`

const commands = Effect.fnUntraced(function* (rounds: number, seconds: number) {
  const all = (yield* Effect.forEach(sides, open)).map((side) => ({ ...side, stored: 0 }))
  const row = (title: string, writers: number, idOf: (writer: number, turn: number, round: number) => string) =>
    compare(title, all, rounds, (side, round) =>
      Effect.map(
        loopsFor(writers, seconds / 2, (writer, turn) => side.command(idOf(writer, turn, round))),
        ({ calls, rate }) => ((side.stored += calls), rate)
      )
    )
  // This opens the connections, and makes the streams that exist later.
  yield* row("Warming up", 32, existing)
  const rows = [
    yield* row("Commands on new streams, 1 writer", 1, (_, turn, round) => `alone-${round}.${turn}`),
    yield* row("Commands on new streams, 32 writers", 32, (writer, turn, round) => `new-${round}.${writer}.${turn}`),
    yield* row("Commands on existing streams, 1 writer", 1, existing),
    yield* row("Commands on existing streams, 32 writers", 32, existing),
    yield* row("Commands on one stream, 32 writers", 32, () => existing(0, 0))
  ]
  for (const { here, stored } of all) check("events stored", yield* here(EventLog.head), stored)
  return rows
}, Effect.scoped)

/** 1,000 streams took turns, so each event of a page needs a key of its own. */
const catchUps = Effect.fnUntraced(function* (rounds: number, seconds: number) {
  const [all, depth] = [yield* Effect.forEach(sides, open), Math.ceil(seconds * 30)]
  const events = 1000 * depth
  for (const { command, here } of all) {
    yield* loops(
      100,
      (turn) => turn < 10 * depth,
      (writer, turn) => command(`user-${writer}.${turn % 10}`)
    )
    check("events stored", yield* here(EventLog.head), events)
  }

  const intoNothing = Effect.fnUntraced(function* ({ here, Named }: Side, round: number) {
    let handled = 0
    const handle = () => Effect.sync(() => handled++)
    const Nothing = Projection.make({
      name: `nothing-${round}`,
      version: 1,
      events: [Named],
      handle,
      reset: Effect.void
    })
    const [elapsed] = yield* timed(here(Projector.catchUp(Nothing)))
    check("events handled", handled, events)
    return events / elapsed
  })
  const intoCounts = Effect.fnUntraced(function* ({ counting, here }: Side, round: number) {
    const Counts = View.make({ ...counting, name: `counts-${round}`, version: 1, key: ({ stream }) => stream.id })
    const [elapsed] = yield* timed(here(Projector.catchUp(Counts)))
    check("rows", yield* here(View.count(Counts)), 1000)
    return events / elapsed
  })
  return [
    yield* compare("Catching up, no-op handler", all, rounds, intoNothing),
    yield* compare("Catching up into stored counts", all, rounds, intoCounts)
  ]
}, Effect.scoped)

export const personal = (rounds: number, seconds: number) =>
  Effect.zipWith(commands(rounds, seconds), catchUps(rounds, seconds), (a, b) => [...a, ...b])

export const personalTable = (figures: Effect.Success<ReturnType<typeof personal>>): string =>
  markdown([
    ["Events a second, with two personal fields", ...sides.map(({ title }) => title)],
    ...figures.map(({ rates, shares, title }) => [
      title,
      ...rates.map((rate, n) => (n === 0 ? whole(rate) : `${whole(rate)} (${Math.round(100 * shares[n]!)}%)`))
    ])
  ])
