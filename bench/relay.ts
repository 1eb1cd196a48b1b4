/** The relay's rate beside that of the bare NATS client, which sends the same messages from memory, 256 at a time. */
import { headers } from "@nats-io/transport-node"
import { Effect, Layer } from "effect"
import { EventLog, EventStore, Message, Projector, Relay, Repository } from "eventfold"
import { NatsPublisher } from "eventfold/nats"
import { NodeStorage } from "eventfold/node"
import { postgresUrl, scratchDatabase } from "../test/support/databases.ts"
import { natsUrl, scratchStream } from "../test/support/nats.ts"
import { Account, payments } from "./account.js"
import { check, markdown, median, range, timed, whole } from "./measure.ts"

const round = Effect.fnUntraced(function* (streams: number, events: number, relayFirst: boolean) {
  const url = postgresUrl === undefined ? "sqlite::memory:" : yield* scratchDatabase()
  const here = Effect.provideContext(
    yield* Layer.build(Layer.merge(NodeStorage.layer({ url }), NatsPublisher.layer({ natsUrl })))
  )
  const accounts = yield* here(Repository.make(Account))
  const depth = Math.ceil(events / streams)
  for (const version of streams === 1 ? [0] : range(depth)) {
    yield* Effect.forEach(
      range(streams),
      (n) => accounts.append(`account-${n}`, version, payments(streams === 1 ? depth : 1)),
      { concurrency: 100 }
    )
  }

  const measure = Effect.fnUntraced(function* (
    send: (stream: Effect.Success<ReturnType<typeof scratchStream>>) => Effect.Effect<number, unknown>
  ) {
    const stream = yield* scratchStream(natsUrl!)
    const seconds = yield* send(stream)
    check("messages in the broker", yield* stream.count, streams * depth)
    return (streams * depth) / seconds
  })
  const seconds = <E>(effect: Effect.Effect<unknown, E>) => Effect.map(timed(effect), ([elapsed]) => elapsed)

  const until = yield* here(EventLog.head)
  const relay = measure(({ name }) =>
    seconds(here(Projector.catchUp(Relay.make({ name: "relay", destination: name }))))
  )
  const bare = measure(
    Effect.fnUntraced(function* ({ client, name }) {
      const page = yield* here(
        EventStore.EventStore.use((store) =>
          Effect.forEach(range(Math.ceil(until / 1000)), (n) => store.readLog({ after: n * 1000, until }, 1000, {}))
        )
      )
      const queue = page.flatMap(({ events }) => events.map((event) => Message.make(event, name)!)).reverse()
      const publish = ({ body, destination, headers: entries, id }: Message.Message) => {
        const all = headers()
        for (const [name, value] of Object.entries(entries)) all.append(name, value)
        return client.publish(destination.join("."), body, { msgID: id, headers: all })
      }
      const sender = async () => {
        while (queue.length > 0) await publish(queue.pop()!)
      }
      return yield* seconds(Effect.promise(() => Promise.all(range(256).map(sender))))
    })
  )
  return relayFirst ? { relay: yield* relay, bare: yield* bare } : { bare: yield* bare, relay: yield* relay }
}, Effect.scoped)

export const relay = (rounds: number, seconds: number) =>
  Effect.forEach(
    [1000, 1],
    Effect.fnUntraced(function* (streams) {
      const all = yield* Effect.forEach(range(rounds + 1), (n) =>
        round(streams, seconds * (streams === 1 ? 4000 : 20_000), n % 2 === 0)
      )
      return {
        streams,
        relay: median(all.slice(1).map(({ relay }) => relay)),
        bare: median(all.slice(1).map(({ bare }) => bare))
      }
    })
  )

export const relayTable = (rows: Effect.Success<ReturnType<typeof relay>>): string =>
  markdown([
    ["Publishing to JetStream (events/s)", "Relay", "Bare client", "Ratio"],
    ...rows.map(({ bare, relay, streams }) => [
      streams === 1 ? "All of one stream" : `From ${whole(streams)} streams`,
      whole(relay),
      whole(bare),
      `${whole(relay / bare)}×`
    ])
  ])
