/** What each kind of process does, without end. */
import { Effect, Layer, Option, Random, Result, Schedule, Stream } from "effect"
import { SqlError } from "effect/sql"
import { EventLog, FollowerFailed, Projector, Repository, Storage, StorageError, TenantResolver, View } from "eventfold"
import * as Bank from "./bank.ts"
import { say } from "./testimony.ts"

/** A storage that fails now and then is what the soak is about. Any other error ends the process, which is a breach. */
export const despiteFaults = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.retry(effect, {
    schedule: Schedule.spaced("100 millis"),
    while: (error) => isFault(error) && (say({ said: "storage error" }), true)
  })

/** A follower reports the failure of its own statement, or of its own command, as its cause. */
const isFault = (error: unknown): boolean => {
  if (error instanceof FollowerFailed) return isFault(error.cause)
  return (
    SqlError.isSqlError(error) || (error instanceof StorageError && !["Failed", "Incompatible"].includes(error.reason))
  )
}

const pause = (longest: number) => Effect.flatMap(Random.nextBetween(0, longest), Effect.sleep)

/** Most operations meet on a few accounts. Every tenant uses the same ids. */
const anyAccount = Effect.map(Random.next, (chance) => `a${Math.floor(60 * chance ** 3)}`)

const writer = Effect.fnUntraced(function* (name: string) {
  const accounts = yield* despiteFaults(Repository.make(Bank.Account, { inline: Bank.inline }))

  const operate = Effect.fnUntraced(function* (operation: string, tenant: string) {
    const [from, to, cents] = [yield* anyAccount, yield* anyAccount, yield* Random.nextIntBetween(1, 1000)]
    const fields = { operation, tenant, cents }
    const move = (id: string, event: Bank.Movement, idempotencyKey?: string) =>
      accounts.execute(
        id,
        ({ balance }) =>
          event._tag === "sent" && balance < cents ? Result.fail("refused" as const) : Result.succeed([event]),
        { create: true, idempotencyKey }
      )
    const transfer = Effect.all([
      move(from, Bank.Sent.make(fields), `${operation}/sent`),
      move(to, Bank.Received.make(fields), `${operation}/received`)
    ])
    const chance = yield* Random.next
    const work =
      chance < 0.6
        ? Effect.all([move(to, Bank.Deposited.make(fields), operation)])
        : chance < 0.88
          ? Storage.transaction(Effect.tap(transfer, pause(chance < 0.87 ? 5 : 300)))
          : Storage.transaction(Effect.andThen(move(to, Bank.Deposited.make(fields)), Effect.fail("refused" as const)))

    // After a fault it is sent again. Its keys must keep it from being stored twice.
    const outcome = yield* Effect.result(
      despiteFaults<
        ReadonlyArray<Repository.Receipt<Bank.Tally, Bank.Movement>>,
        unknown,
        Effect.Services<typeof work>
      >(work)
    )
    if (Result.isFailure(outcome))
      return outcome.failure === "refused"
        ? say({ said: "rolled back", operation })
        : yield* Effect.die(outcome.failure)
    say({ said: "acknowledged", operation, legs: outcome.success.map(({ stream, version }) => [stream.id, version]) })

    const { state, stream, version } = outcome.success.at(-1)!
    if (state.count !== version) say({ said: "breach", what: `${operation} got a state that is not its version's` })
    for (const view of [Bank.inline[1], Bank.views[1]]) {
      const row = Option.getOrUndefined(yield* despiteFaults(View.get(view, stream.id)))
      if (row?.tenants.some((other) => other !== tenant))
        say({ said: "breach", what: `${view.name} showed ${tenant} another tenant's row` })
      if (view === Bank.inline[1] && (row?.count ?? 0) < version)
        say({ said: "breach", what: `${view.name} lacked ${operation} after it was acknowledged` })
      if (row?.count === version && row.digest !== state.digest)
        say({ said: "breach", what: `${view.name} differed from the state after ${operation}` })
    }
  })

  const lane = Effect.fnUntraced(function* (lane: number) {
    for (let turn = 0; ; turn++) {
      const tenant = yield* Random.choice(Bank.tenants)
      yield* TenantResolver.withTenant(tenant)(operate(`${name}.${lane}#${turn}`, tenant))
      yield* pause(30)
    }
  })
  yield* Effect.forEach([0, 1, 2, 3], lane, { concurrency: "unbounded" })
})

/** Runs read models by hand, beside the workers that hold their leases, and rebuilds some. */
const operator = Effect.all(
  [
    Effect.gen(function* () {
      yield* pause(300)
      yield* despiteFaults(Projector.catchUp(yield* Random.choice([...Bank.views, ...Bank.journals])))
    }),
    Effect.gen(function* () {
      yield* pause(3000)
      yield* despiteFaults(Projector.rebuild(yield* Random.choice(Bank.rebuilt)))
      say({ said: "rebuilt" })
    })
  ].map((job) => Effect.forever(job)),
  { concurrency: "unbounded" }
)

/** Every process also follows the log, from about where it stands. */
export const reader = Effect.gen(function* () {
  let after = Math.max(0, (yield* despiteFaults(EventLog.head)) - 100)
  const follow = Effect.suspend(() =>
    Stream.runForEach(EventLog.subscribe({ events: "all", tenant: EventLog.allTenants, after }), ({ id, position }) =>
      Effect.sync(() => (say({ said: "read", after, position, id }), (after = position)))
    )
  )
  yield* despiteFaults(follow)
})

export const roles = {
  writer,
  worker: () => Layer.launch(Projector.layer(Bank.followers)),
  operator: () => operator
}
