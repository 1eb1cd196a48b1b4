import { Effect } from "effect"
import { type Message, Publisher } from "eventfold"
import { NatsPublisher } from "eventfold/nats"

/** A message for this version of the stream `key`. Its body is its id. */
export const message = (destination: string, key: string, version: number): Message.Message => ({
  id: `${key}${version}`,
  key,
  destination: [destination, "paid"],
  headers: {},
  body: `${key}${version}`
})

export const publish = (...messages: ReadonlyArray<Message.Message>) =>
  Publisher.Publisher.use((publisher) => publisher.publish(messages))

/** Publishes through a publisher of its own. */
export const publishWith = (options: NatsPublisher.Options, ...messages: ReadonlyArray<Message.Message>) =>
  Effect.provide(publish(...messages), NatsPublisher.layer(options))
