import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Logger, PubSub } from "effect"
import { Bytes, MemoryPublisher, Message, Publisher } from "eventfold"

const mebibyte = JSON.stringify("x".repeat(2 ** 20))

const eventAt = (version: number, payload = mebibyte) => ({
  stream: { tenant: "", aggregate: "a", id: "a" },
  version,
  id: `${version}`,
  name: "large",
  schemaVersion: 1,
  payload,
  metadata: "{}",
  occurredAt: null,
  recordedAt: 0
})
const from = (first: number, count: number) => Array.from({ length: count }, (_, index) => first + index)
const versionOf = ({ headers }: Message.Message) => Number(headers["x-aggregate-version"])

it("a part ends with the item that fills it, and an item of any size gets its turn", () => {
  expect(Array.from(Bytes.split([1, 2, 9, 1, 1, 1, 1], 3, Number))).toEqual([[1, 2], [9], [1, 1, 1], [1]])
  expect([Bytes.take([2, 2, 2], 3, Number), Bytes.take([], 3, Number)]).toEqual([[2, 2], []])
})

it.live.each([
  { size: "large", payload: mebibyte, offered: 40, kept: 32 },
  { size: "small", payload: "{}", offered: 10_000, kept: 10_000 }
])("while the broker hangs, $kept of $offered $size events wait, and then there is room again", (given) =>
  Effect.gen(function* () {
    const [answers, caughtUp] = [yield* Latch.make(), yield* Latch.make()]
    const [sent, logged] = [Array<number>(), Array<unknown>()]
    const publish = (messages: ReadonlyArray<Message.Message>) =>
      Effect.map(answers.await, () => {
        for (const message of messages) sent.push(versionOf(message))
        if (sent.length === given.kept) caughtUp.openUnsafe()
      })

    yield* Effect.gen(function* () {
      const afterCommit = yield* Publisher.afterCommit()
      for (const version of from(1, given.offered)) yield* afterCommit([eventAt(version, given.payload)])
      yield* Effect.all([answers.open, caughtUp.await])
      yield* afterCommit([eventAt(20_000, given.payload)])
    }).pipe(
      Effect.scoped,
      Effect.provideService(Publisher.Publisher, { publish }),
      Effect.provide(Logger.layer([Logger.make(({ message }) => logged.push(message))]))
    )
    expect(sent).toEqual([...from(1, given.kept), 20_000])
    expect(logged).toHaveLength(given.offered - given.kept)
  })
)

it.effect("a slow subscriber holds the memory publisher back after 32 MiB, and misses nothing", () =>
  Effect.gen(function* () {
    const [pubSub, { publish }] = [yield* MemoryPublisher.MemoryPublisher, yield* Publisher.Publisher]
    const messages = from(1, 100).map((version) => Message.make(eventAt(version))!)
    // With nobody to wait for, nothing is held.
    yield* publish(messages)

    const subscription = yield* PubSub.subscribe(pubSub)
    const publishing = yield* Effect.forkChild(publish(messages), { startImmediately: true })
    expect([yield* PubSub.size(pubSub), publishing.pollUnsafe()]).toEqual([32, undefined])
    const received = yield* Effect.replicateEffect(PubSub.take(subscription), messages.length)
    yield* Fiber.join(publishing)
    expect(received.map(versionOf)).toEqual(from(1, 100))
  }).pipe(Effect.provide(MemoryPublisher.layer))
)
