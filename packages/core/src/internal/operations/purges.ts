/**
 * Purges a tenant. One act closes it to writers, its rows are deleted in steps, and a second act tells the followers. Each
 * step can be repeated, so a purge that was cut off is finished by running it again.
 */
import * as Effect from "effect/Effect"
import { marksOf } from "../../Commit.ts"
import { InvalidInput, NotAllowed } from "../../Errors.ts"
import type { EventCount } from "../../EventStore.ts"
import * as History from "../../History.ts"
import { none } from "../../KeyStore.ts"
import type { PurgeOptions, PurgePlan, Signature, TenantInput } from "../../Repairs.ts"
import { SnapshotStore } from "../../SnapshotStore.ts"
import { outsideTransaction, type Stores, stores as allStores } from "../context/stores.ts"
import { amend } from "../history/amend.ts"
import { holdingTenant } from "../history/purgeLease.ts"
import { removeStrayKeys } from "../history/strayKeys.ts"
import { startTrail, type Trail } from "../history/trail.ts"
import { removeKeysOf } from "../keys/keyring.ts"
import { type Closure, closureOf } from "../log/closedTenants.ts"
import { requireMark } from "../log/rewinds.ts"
import { badId, limits, refuse } from "../model/limits.ts"
import { compareText } from "../model/textOrder.ts"
import { readMarks } from "../views/marks.ts"
import { affectedBy, signatureOf } from "./acts.ts"
import { NotFound } from "./errors.ts"
import { scrub } from "./forgetting/steps.ts"
import { noteChange } from "./listings/logIndex.ts"

const badTenant = (tenant: string) =>
  tenant === ""
    ? new InvalidInput({ input: "tenant", problem: "the empty name stands for all data that has no tenant" })
    : badId("tenant", tenant, limits.nameBytes)

const byAggregate = (counts: ReadonlyArray<EventCount>): PurgePlan["aggregates"] =>
  Array.from(
    Map.groupBy(counts, ({ aggregate }) => aggregate),
    ([name, own]) => ({
      name,
      streams: own.reduce((sum, { streams }) => sum + streams, 0),
      events: own.reduce((sum, { events }) => sum + events, 0)
    })
  ).sort((a, b) => compareText(a.name, b.name))

const purgeOfSnapshots = SnapshotStore.use(({ purge }) =>
  purge === undefined
    ? new NotAllowed({ operation: "Purging a tenant", problem: "with a SnapshotStore that has no purge" })
    : Effect.succeed(purge)
)

export const plan = Effect.fnUntraced(function* ({ tenant }: TenantInput) {
  yield* refuse(badTenant(tenant))
  yield* purgeOfSnapshots
  const stores = yield* allStores
  const status = (yield* closureOf(stores.events, tenant)) ?? "open"
  const aggregates = byAggregate(yield* stores.events.countEvents(tenant))
  if (status === "open" && aggregates.length === 0)
    return yield* new NotFound({ kind: "tenant", message: `There is no tenant ${JSON.stringify(tenant)}` })
  const act = { _tag: History.TenantPurged.name }
  const followers = yield* affectedBy(stores, status === "purged" ? undefined : { act, tenant })
  return { tenant, status, aggregates, followers } satisfies PurgePlan
})

/** Records an act on a tenant, unless another operator has just done so. */
const recordIf = (
  { events }: Stores,
  expected: Closure | undefined,
  act: History.Act & TenantInput,
  trail: Trail = Effect.void
) =>
  amend(
    Effect.map(Effect.andThen(trail, closureOf(events, act.tenant)), (closure) =>
      closure === expected ? { act, tenant: act.tenant } : undefined
    )
  )

const removeMarks = Effect.fnUntraced(function* ({ checkpoints, storage, views }: Stores, tenant: string) {
  for (const { id } of yield* checkpoints.list()) {
    const removals = (yield* readMarks(views, id))
      .filter(({ stream }) => stream.tenant === tenant)
      .map(({ key }) => ({ tenant: "", key, fullKey: null, value: null, stamp: 0, entries: undefined }))
    if (removals.length > 0) yield* storage.transaction(views.put(marksOf(id), removals))
  }
})

/** Gives an effect that goes over every table once. */
const makeRemoval = Effect.fnUntraced(function* (stores: Stores, tenant: string, { onProgress }: PurgeOptions) {
  const { events, failures, keys, storage, views } = stores
  const purgeSnapshots = yield* purgeOfSnapshots
  // This numbers the tenant's last appends, and the act that closed it. That act keeps the head above all of them.
  const head = yield* events.markedHead
  let removed = 0
  const afterStep = Effect.fnUntraced(function* (streams: number) {
    removed += streams
    yield* requireMark(events, head)
    if (onProgress !== undefined) yield* onProgress(removed)
  })
  return Effect.gen(function* () {
    yield* removeMarks(stores, tenant)
    yield* events.purge(tenant, afterStep)
    yield* storage.transaction(noteChange(stores))
    yield* purgeSnapshots(tenant)
    yield* views.purge(tenant)
    yield* failures.purge(tenant)
    if (keys.store !== none) yield* removeKeysOf(keys, tenant)
    yield* requireMark(events, head)
  })
})

type Signed = Omit<typeof History.TenantPurged.Type, "_tag">

/** Checks the input, and runs `work` while nobody else purges or reopens the tenant. */
const onTenant = Effect.fnUntraced(function* <A, E, R>(
  operation: string,
  input: TenantInput & Signature,
  work: (stores: Stores, signed: Signed) => Effect.Effect<A, E, R>
) {
  const [stores, { tenant }] = [yield* allStores, input]
  yield* outsideTransaction(stores.storage, operation)
  yield* refuse(badTenant(tenant))
  return yield* holdingTenant(stores, tenant, work(stores, { tenant, ...(yield* signatureOf(input)) }))
})

const removeAll = Effect.fnUntraced(function* (stores: Stores, signed: Signed, options: PurgeOptions) {
  const planned = yield* plan(signed)
  const { tenant } = planned

  yield* recordIf(stores, undefined, History.TenantClosed.make(signed))
  const removeRows = yield* makeRemoval(stores, tenant, options)
  // The second pass makes up for a failover during the first. The trail notices a later one that has undone the first.
  yield* removeRows
  const trail = yield* startTrail(stores)
  yield* removeRows
  yield* recordIf(stores, "purging", History.TenantPurged.make(signed), trail)
  yield* scrub("recent")
  return planned
}, Effect.scoped)

export const purge = (input: TenantInput & Signature, options: PurgeOptions) =>
  onTenant("Purging a tenant", input, (stores, signed) => removeAll(stores, signed, options))

const recordReopening = Effect.fnUntraced(function* (stores: Stores, signed: Signed) {
  const { tenant } = signed
  const closure = yield* closureOf(stores.events, tenant)
  if (closure === undefined)
    return yield* new NotFound({ kind: "tenant", message: `There is no purged tenant ${JSON.stringify(tenant)}` })
  if (closure === "purging")
    return yield* new NotAllowed({
      operation: "Reopening a tenant",
      problem: "until its purge is finished. Run that again"
    })
  // A late writer may have made a key, and crashed before it could remove that again.
  if (stores.keys.store !== none) yield* removeStrayKeys(stores.keys, tenant)
  yield* recordIf(stores, "purged", History.TenantReopened.make(signed))
})

export const reopen = (input: TenantInput & Signature) => onTenant("Reopening a tenant", input, recordReopening)
