/** Commands with idempotency keys, and transactions. After a fault each is sent again, and must be stored only once. */
import { Effect, Latch, Random, Result } from "effect"
import { Health, type Repository, Storage, TenantResolver } from "eventfold"
import * as Bank from "../bank.ts"
import {
  despiteFaults,
  type Feature,
  inLanes,
  type Operation,
  pause,
  type Services,
  tenants,
  together
} from "../feature.ts"
import * as Testimony from "../testimony.ts"

const did = Testimony.counter("events acknowledged", "commands", "transactions", "rollbacks")

const acknowledged = Testimony.table("acknowledged", ["id", "operation", "version", "began"])
const refused = Testimony.table("refused", ["operation"])
const states = Testimony.table("states", ["id", "digest"])
const loaded = Testimony.table("loaded", ["stream", "tenant", "version", "digest"])

export const refuse = Result.fail("refused" as const)

/** Sends an operation until it has an answer, and tells the audit which. Gives its receipts, or none if it was refused. */
export const submit = Effect.fnUntraced(function* <Receipt extends Repository.Appended<unknown>>(
  { operation }: Operation,
  send: Effect.Effect<ReadonlyArray<Receipt>, unknown, Services>
) {
  const began = Testimony.now()
  const receipts = yield* Effect.catchIf(
    despiteFaults(send),
    (error) => error === "refused",
    () => Effect.succeed([])
  )
  const lastEvents = receipts.flatMap(({ envelopes }) => envelopes.slice(-1))
  if (lastEvents.length === 0) refused([{ operation }])
  else acknowledged(lastEvents.map(({ id, version }) => ({ id, operation, version, began })))
  for (const { envelopes } of receipts) did("events acknowledged", envelopes.length)
  return receipts
})

type Accounts = Effect.Success<typeof Bank.accounts>

/** One command of 1 to 60 events. */
export const deposit = Effect.fnUntraced(function* (accounts: Accounts, operation: Operation) {
  const amounts = yield* Effect.replicateEffect(Bank.anyAmount, yield* Random.nextIntBetween(1, 60))
  const decide = (state: Bank.Tally) =>
    Result.succeed(
      amounts.map((cents) => {
        const event = Bank.Deposited.make({ ...operation, size: amounts.length, cents, saw: state.digest })
        state = Bank.add(state, event)
        return event
      })
    )
  const send = accounts.execute(yield* Bank.usualAccount, decide, { create: true, idempotencyKey: operation.operation })
  const receipt = (yield* submit(operation, Effect.all([send])))[0]!
  states([{ id: receipt.envelopes.at(-1)!.id, digest: receipt.state.digest }])
  did("commands")
  return receipt
})

/** Two commands in a transaction. Some stay open for a while, and some are rolled back after both. */
const transfer = Effect.fnUntraced(function* (accounts: Accounts, operation: Operation) {
  const [from, to, cents, chance] = yield* Effect.all([Bank.anyAccount, Bank.anyAccount, Bank.anyAmount, Random.next])
  const { received, sent } = Bank.legs(operation, cents)
  const once = (leg: string) => ({ create: true, idempotencyKey: `${operation.operation}/${leg}` })
  const transaction = Effect.gen(function* () {
    const receipts = [
      yield* accounts.execute(to, (state) => Result.succeed([received(state)]), once("to")),
      yield* accounts.execute(
        from,
        (state) => (state.balance < cents ? refuse : Result.succeed([sent(state)])),
        once("from")
      )
    ]
    if (chance < 0.02) yield* pause(200)
    return chance > 0.8 ? yield* Effect.fail("refused") : receipts
  })
  const receipts = yield* submit(operation, Storage.transaction(transaction))
  did(receipts.length > 0 ? "transactions" : "rollbacks")
})

/** Most events are deposits. They wait while the workers are far behind, so the load is what the whole system can bear. */
const workersKeepUp = Latch.makeUnsafe(true)

/** Ends the process if a follower that is far behind stays at one position for two minutes. */
const watchBacklog = Effect.gen(function* () {
  const lastMoves = new Map<string, { readonly position: number; readonly at: number }>()
  while (true) {
    yield* Effect.sleep("1 second")
    const { followers } = yield* Health.check()
    // Views and projections are left out, since a rebuild starts far behind.
    const behind = followers.filter(({ kind, lag }) => (kind === "subscriber" || kind === "relay") && lag > 30_000)
    yield* behind.length > 0 ? workersKeepUp.close : workersKeepUp.open
    for (const report of behind) {
      const { name, position } = report
      if (lastMoves.get(name)?.position !== position) lastMoves.set(name, { position, at: performance.now() })
      else if (performance.now() - lastMoves.get(name)!.at > 120_000)
        return yield* Effect.fail(`a follower has not moved for two minutes: ${JSON.stringify(report)}`)
    }
  }
})

export const feature: Feature = {
  writer: Effect.flatMap(Bank.accounts, (accounts) =>
    together(
      watchBacklog,
      inLanes(16, 200, (operation) => deposit(accounts, operation), workersKeepUp.await),
      inLanes(1, 200, (operation) => transfer(accounts, operation))
    )
  ),

  gather: Effect.gen(function* () {
    const accounts = yield* Bank.accounts
    const load = (tenant: string, stream: string) =>
      Effect.map(TenantResolver.withTenant(tenant)(accounts.find(stream)), (found) => {
        if (found._tag === "Some")
          loaded([{ stream, tenant, version: found.value.version, digest: found.value.state.digest }])
      })
    for (const tenant of tenants) yield* Effect.forEach(Bank.accountIds, (id) => load(tenant, id), { concurrency: 32 })
  }),

  derived: {
    // Each account's events, with its balance and its digest after each.
    movements: `
      SELECT id, position, tenant, stream, version, name, cents, saw,
        sum(cents) OVER account AS balance, sum(version * cents) OVER account AS digest
      FROM (SELECT *, payload ->> 'cents' AS cents, payload ->> 'saw' AS saw FROM log WHERE aggregate = 'account')
      WINDOW account AS (PARTITION BY tenant, stream ORDER BY version)`,
    accounts: `SELECT stream, tenant, max(version) AS version, balance, digest FROM movements GROUP BY tenant, stream`,
    operations: `
      SELECT payload ->> 'operation' AS operation, payload ->> 'size' AS size, count(*) AS events,
        min(position) AS first, max(position) AS last
      FROM log WHERE operation IS NOT NULL GROUP BY operation`
  },

  checks: {
    "an operation is stored twice, or in part": `SELECT * FROM operations WHERE events <> size`,
    "an acknowledged write is not stored as it was acknowledged": `
      SELECT operation, id, acknowledged.version FROM acknowledged LEFT JOIN log USING (id)
      WHERE (log.version, payload ->> 'operation') IS NOT (acknowledged.version, operation)
        AND id NOT IN (SELECT id FROM lost)`,
    "a refused or rolled-back operation is stored": `SELECT operation FROM refused JOIN operations USING (operation)`,
    "an operation comes before one that was acknowledged before it began": `
      WITH kept AS MATERIALIZED (
        SELECT operation, began, acknowledged.at, first, last
        FROM acknowledged JOIN operations USING (operation) GROUP BY operation)
      SELECT * FROM (
        SELECT operation, first, max(last) OVER (ORDER BY time, last ROWS UNBOUNDED PRECEDING) AS earlier FROM (
          SELECT operation, began AS time, first, NULL AS last FROM kept
          UNION ALL SELECT operation, at, NULL, last FROM kept))
      WHERE first < earlier`,
    "a decision saw another state than the one that its events follow": `
      SELECT * FROM movements WHERE saw <> digest - version * cents`,
    "an account was overdrawn": `SELECT * FROM movements WHERE balance < 0`,
    "a receipt's state is not the fold of its stream": `
      SELECT id FROM states JOIN movements USING (id) WHERE states.digest <> movements.digest`,
    "an account does not load as the fold of its stream": `
      SELECT stream, tenant, version, digest FROM accounts EXCEPT SELECT stream, tenant, version, digest FROM loaded`
  }
}
