/** A purge holds a lease on its tenant. That keeps the tenant closed while rows are deleted, and shows that the purge is alive. */
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import { StorageError } from "../../Errors.ts"
import type { Catalog } from "../../EventStore.ts"
import { Lock } from "../../Lock.ts"
import type { Stores } from "../context/stores.ts"
import { type ClosedTenants, closedTenants } from "../log/closedTenants.ts"
import { sha256 } from "../model/sha256.ts"
import { acquire, everyThirdOf, release } from "../shared/lease.ts"
import { byStallClock } from "../shared/realTime.ts"

const leaseName = (tenant: string): string => `eventfold/purge/${sha256(tenant)}`

/** Runs `work` once nobody else purges or reopens the tenant. It is interrupted if its lease is lost. */
export const holdingTenant = Effect.fnUntraced(function* <A, E, R>(
  { settings }: Stores,
  tenant: string,
  work: Effect.Effect<A, E, R>
): Effect.fn.Return<A, E | StorageError, R | Lock> {
  const owner = SecureRandom.randomHexUnsafe(8)
  const lease = { lock: yield* Lock, name: leaseName(tenant), owner, duration: settings.leaseDuration }
  const take = Effect.gen(function* () {
    if (yield* acquire(lease)) return
    yield* Effect.logWarning(
      `Waiting for another purge of tenant ${JSON.stringify(tenant)}. If that was killed, this takes up to leaseDuration`
    )
    while (!(yield* acquire(lease))) yield* byStallClock(Effect.sleep("100 millis"))
  })
  // A step of the work's own may make a renewal fail as busy, so only another owner ends the lease.
  const renew = Effect.orElseSucceed(acquire(lease), () => true)
  const problem = `another process has taken over tenant ${JSON.stringify(tenant)}, since this one was held up`
  const lost = Effect.andThen(everyThirdOf(lease, renew), Effect.fail(new StorageError({ reason: "Busy", problem })))
  return yield* Effect.ensuring(Effect.andThen(take, Effect.raceFirst(work, lost)), release(lease))
})

/** So that each health check reads only the acts that are new. */
const lastRead = memoize((_catalog: Catalog): { closed?: ClosedTenants } => ({}))

/** The tenants whose purge has begun, and was cut off. */
export const stoppedPurges = Effect.fnUntraced(function* ({ events }: Stores) {
  const [lock, known] = [yield* Lock, lastRead(events.catalog)]
  const unfinished = Effect.gen(function* () {
    known.closed = yield* closedTenants(events, known.closed)
    return [...known.closed.byName].flatMap(([tenant, closure]) => (closure === "purging" ? [tenant] : []))
  })
  const unattended = yield* Effect.filter(yield* unfinished, (tenant) =>
    Effect.map(lock.owner(leaseName(tenant)), (owner) => owner === undefined)
  )
  // A purge may have finished between the two reads.
  return unattended.length === 0 ? [] : (yield* unfinished).filter((tenant) => unattended.includes(tenant))
})
