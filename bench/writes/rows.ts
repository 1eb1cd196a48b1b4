/** The everyday writes. There are 32 writers unless a title says otherwise. */
import { Effect } from "effect"
import { check } from "../measure.ts"
import { add, checkStored, checkView, type Tally } from "./checks.ts"
import { callsPerStream, on, phases, type Row, type Setting, streamOf, timeCalls, type Turn, type Work } from "./row.ts"
import type { Streams, Transfers, Viewed, Workflows } from "./subjects.ts"

const saves = (writers: number, size: number): Work<Streams> =>
  Effect.fnUntraced(function* (streams, { items, seconds }) {
    const tally: Tally = new Map()
    const { rate } = yield* timeCalls(streams, writers, seconds, async (turn) => {
      const id = streamOf(turn)
      await streams.save(id, tally.get(id) ?? 0, size)
      add(tally, id, size)
    })
    yield* checkStored(streams, tally, items)
    return rate
  })

const runCommands = Effect.fnUntraced(function* (
  streams: Streams,
  { items, seconds }: Setting,
  keyOf?: (turn: Turn) => string
) {
  const tally: Tally = new Map()
  const { rate } = yield* timeCalls(streams, 32, seconds, async (turn) => {
    const id = streamOf(turn)
    const { orders } = await streams.execute(id, keyOf?.(turn))
    check("orders in a command's state", orders, (turn.turn % callsPerStream) + 1)
    add(tally, id)
  })
  yield* checkStored(streams, tally, items)
  return { rate, tally }
})

const commands =
  (keyOf?: (turn: Turn) => string): Work<Streams> =>
  (streams, setting) =>
    Effect.map(runCommands(streams, setting, keyOf), ({ rate }) => rate)

const requestId = ({ phase, turn, writer }: Turn): string => `request-${phase}${writer}.${turn}`

const commandsWithView: Work<Viewed> = Effect.fnUntraced(function* (viewed, setting) {
  const { rate, tally } = yield* runCommands(viewed, setting)
  yield* checkView(viewed, tally)
  return rate
})

const commandsOnOneStream: Work<Streams> = Effect.fnUntraced(function* (streams, setting) {
  // Message DB is the yardstick: what a store does when no two commands conflict.
  if (setting.name === "message-db") return yield* commands()(streams, setting)
  const tally: Tally = new Map()
  const execute = (id: string) => streams.execute(id).then(() => add(tally, id))
  // The streams are started first, since Emmett lets two commands that race to start one both commit.
  yield* Effect.promise(() => Promise.all(phases.map(execute)))
  const { rate } = yield* timeCalls(streams, 32, setting.seconds, ({ phase }) => execute(phase))
  yield* checkStored(streams, tally, setting.items)
  return rate
})

export const transfers: Work<Transfers> = Effect.fnUntraced(function* (subject, { items, seconds }) {
  const tally: Tally = new Map()
  const { rate } = yield* timeCalls(subject, 32, seconds, async (turn) => {
    const [from, to] = [`from.${streamOf(turn)}`, `to.${streamOf(turn)}`]
    await subject.transfer(from, to)
    add(tally, from)
    add(tally, to)
  })
  yield* checkStored(subject, tally, items)
  return rate
})

const workflows = (steps: number): Work<Workflows> =>
  Effect.fnUntraced(function* (subject, { seconds }) {
    const { all, rate } = yield* timeCalls(subject, 32, seconds, async (turn) =>
      check("a workflow's result", await subject.run(requestId(turn), steps), steps)
    )
    check("steps run", subject.countStepsRun(), all * steps)
    check("workflows stored as completed", yield* Effect.promise(subject.countCompleted), all)
    return rate
  })

const stores = ["message-db", "emmett", "dcb-es"] as const

export const rows: ReadonlyArray<Row> = [
  { name: "save-1", title: "`save`, 1 writer", peers: stores, run: on("streams", saves(1, 1)) },
  { name: "save", title: "`save`", peers: stores, run: on("streams", saves(32, 1)) },
  { name: "save-100", title: "`save` of 100 events, 4 writers", peers: stores, run: on("streams", saves(4, 100)) },
  { name: "execute", title: "`execute`", peers: stores, run: on("streams", commands()) },
  {
    name: "idempotent",
    title: "With an idempotency key (the peers without)",
    peers: stores,
    run: on("streams", commands(requestId))
  },
  { name: "inline", title: "With an indexed inline view", peers: ["emmett"], run: on("viewed", commandsWithView) },
  {
    name: "hot",
    title: "All on one stream (Message DB on many)",
    peers: ["message-db", "emmett"],
    run: on("streams", commandsOnOneStream)
  },
  {
    name: "transaction",
    title: "Two streams, `Storage.transaction`",
    peers: ["message-db", "dcb-es"],
    run: on("transfers", transfers)
  },
  { name: "workflow-1", title: "Workflows of 1 step", peers: ["dbos"], run: on("workflows", workflows(1)) },
  { name: "workflow-10", title: "Workflows of 10 steps", peers: ["dbos"], run: on("workflows", workflows(10)) }
]
