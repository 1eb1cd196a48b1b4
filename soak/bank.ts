/** The soak's domain. Each event names its operation and its tenant, so the audit can tell where it came from. */
import { Array as Arr, Effect, Layer, Result, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Aggregate, type Envelope, Event, Projection, Repository, Subscriber, TenantResolver, View } from "eventfold"
import { NodeStorage } from "eventfold/node"

export const tenants = ["north", "North", "south"]

const fields = { operation: Schema.String, tenant: Schema.String, cents: Schema.Int }
export const Deposited = Event.make("deposited", fields)
export const Sent = Event.make("sent", fields)
export const Received = Event.make("received", fields)
export const Thanked = Event.make("thanked", fields)
export const movements = [Deposited, Sent, Received]
export type Movement = (typeof movements)[number]["Type"]

/** `digest` depends on the order of the events, so any that is lost, doubled or misplaced changes it. */
const Tally = Schema.Struct({
  balance: Schema.Int,
  count: Schema.Int,
  digest: Schema.Int,
  tenants: Schema.Array(Schema.String)
})
export type Tally = typeof Tally.Type

const add = ({ balance, count, digest, tenants }: Tally, { _tag, cents, tenant }: Movement): Tally => ({
  balance: balance + (_tag === "sent" ? -cents : cents),
  count: count + 1,
  digest: (Math.imul(digest, 31) + cents) | 0,
  tenants: tenants.includes(tenant) ? tenants : [...tenants, tenant]
})

const tally = {
  events: movements,
  schema: Tally,
  initial: { balance: 0, count: 0, digest: 0, tenants: [] },
  evolve: { deposited: add, sent: add, received: add }
}

export const Account = Aggregate.make({ ...tally, name: "account", tenancy: true, snapshot: { version: 1, every: 10 } })

const byAccount = (name: string) =>
  View.make({
    ...tally,
    name,
    version: 1,
    tenancy: true,
    key: ({ stream }) => stream.id,
    indexes: { balance: ({ balance }) => balance }
  })

/** Its table has no key, so an event that is handled twice shows. */
const journal = (name: string) =>
  Projection.make({
    name,
    version: 1,
    events: movements,
    tenancy: "shared",
    handleBatch: (batch) =>
      SqlClient.SqlClient.use(
        (sql) => sql`INSERT INTO ${sql(name)} ${sql.insert(Arr.map(batch, ({ position }) => ({ place: position })))}`
      ),
    reset: SqlClient.SqlClient.use((sql) => sql`DELETE FROM ${sql(name)}`)
  })

// A rebuild wipes out the traces of a fault, so each kind of read model also has a twin that is never rebuilt.
export const inline = [byAccount("inline-kept"), byAccount("inline-rebuilt")] as const
export const views = [byAccount("view-kept"), byAccount("view-rebuilt")] as const
export const journals = [journal("journal_kept"), journal("journal_rebuilt")] as const
export const rebuilt = [inline[1], views[1], journals[1]]

const Thanks = Aggregate.make({
  name: "thanks",
  events: [Thanked],
  schema: Schema.Int,
  initial: 0,
  evolve: { thanked: (count) => count + 1 },
  snapshot: { version: 1 },
  tenancy: true
})

export const earnsThanks = ({ event }: Envelope.Envelope<Event.Tagged & { readonly cents: number }>): boolean =>
  event._tag === "deposited" && event.cents % 8 === 0

export const Thanker = Subscriber.make({
  name: "thanker",
  from: "start",
  onFailure: "block",
  events: [Deposited],
  handle: Effect.fnUntraced(function* (envelope, delivery) {
    if (!earnsThanks(envelope)) return
    const { _tag, ...same } = envelope.event
    const { execute } = yield* Repository.make(Thanks)
    yield* execute(envelope.stream.id, () => Result.succeed([Thanked.make(same)]), { ...delivery, create: true })
  })
})

export const followers = [...views, ...journals, Thanker]

/** Short leases and small batches, so that a short run has many hand-overs. */
export const storage = (url: string) =>
  Layer.merge(
    NodeStorage.layerSql({ url, poolSize: 6, leaseDuration: "1 second", pollInterval: "200 millis", batchSize: 500 }),
    TenantResolver.layer
  )
