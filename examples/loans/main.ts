import { Console, Effect, Layer } from "effect"
import { MemoryPublisher } from "eventfold"
import { NatsPublisher } from "eventfold/nats"
import { NodeStorage } from "eventfold/node"
import { Mailer } from "./outbound.ts"
import { tour } from "./tour.ts"

// The one layer to change: to MemoryStorage.layer, or to SqlStorage.layer() on a PgClient.
// This one lets EVENTFOLD_DATABASE_URL choose, and is embedded SQLite without it.
const Storage = NodeStorage.layer({ defaultUrl: "sqlite::memory:" })

// On NATS, a JetStream stream must take the subjects "lending.>".
const Broker = process.env["EVENTFOLD_NATS_URL"] ? NatsPublisher.layer() : MemoryPublisher.layer

const Mail = Layer.succeed(Mailer, (to, text) => Console.log(`Notice to ${to}: ${text}`))

console.log(await Effect.runPromise(Effect.provide(tour, [Storage, Broker, Mail])))
