/** Runs a follower's own code. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Envelope, Positioned } from "../../Envelope.ts"
import { FollowerFailed, InvalidDefinition, InvalidInput, NotAllowed } from "../../Errors.ts"
import type { EventStore } from "../../EventStore.ts"
import type * as Projection from "../../Projection.ts"
import { actAs } from "../../TenantResolver.ts"
import { linkTo } from "../context/metadata.ts"
import { ProvidedMetadata } from "../context/references.ts"
import { metTenant } from "../context/tenant.ts"
import { findEvent } from "../log/pages.ts"
import { asProgress, whileInTransaction } from "../shared/activity.ts"
import { showingSlowHandlers } from "./slowHandlers.ts"

const Running = Context.Reference<string | undefined>("eventfold/RunningProjection", { defaultValue: () => undefined })

/** Fails in a projection's code. */
export const refuseInHandler: Effect.Effect<void, NotAllowed> = Effect.flatMap(Running, (name) =>
  name === undefined
    ? Effect.void
    : Effect.fail(
        new NotAllowed({
          operation: "Appending",
          problem: `in projection "${name}", since a rebuild would append again. Use a Subscriber`
        })
      )
)

/** Turns whatever the projection's code fails or dies with into `FollowerFailed`. */
export const blame =
  (follower: string, position?: number) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, FollowerFailed, R> =>
    Effect.catchCause(effect, (cause) =>
      Effect.fail(new FollowerFailed({ follower, position, cause: Cause.squash(cause) }))
    )

/** Node runs TypeScript unchecked, so a handler may well be an async function. */
const asEffect = <E, R>(returned: Effect.Effect<unknown, E, R>): Effect.Effect<unknown, E, R> =>
  Effect.isEffect(returned)
    ? returned
    : Effect.die(
        new InvalidInput({ input: "handler", problem: "it must return an Effect. Wrap a Promise in Effect.tryPromise" })
      )

/** Runs a projection's code for one tenant, or for `""`. It sees neither the caller's tenant nor the caller's metadata. */
const asProjection = <A, E, R>(name: string, tenant: string, code: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  code.pipe(actAs(tenant), Effect.provideContext(Context.add(Context.make(Running, name), ProvidedMetadata, {})))

/** How far a projection has come through a batch, and whether it may go on. */
interface Turn {
  done: number
  readonly hasTime: () => boolean
}

/** Hands over the next envelopes that can be handled in one context: those of one tenant, or all for a shared batch. */
const handleNext = <E, R>(
  { handler: { handle, handleBatch }, name, tenancy }: Projection.Any<E, R>,
  envelopes: ReadonlyArray<Positioned<unknown>>,
  turn: Turn
): Effect.Effect<unknown, E, R> => {
  const tenant = handleBatch !== undefined && tenancy === "shared" ? undefined : envelopes[turn.done]!.stream.tenant
  if (tenant && !tenancy)
    return Effect.die(new InvalidDefinition({ definition: `projection "${name}"`, problem: metTenant }))
  let end = turn.done + 1
  while (end < envelopes.length && (tenant === undefined || envelopes[end]!.stream.tenant === tenant)) end++

  const first = turn.done
  const work =
    handle === undefined
      ? Effect.map(
          Effect.suspend(() => asEffect(handleBatch([envelopes[first]!, ...envelopes.slice(first + 1, end)]))),
          () => void (turn.done = end)
        )
      : Effect.whileLoop({
          while: () => turn.done < end && (turn.done === first || turn.hasTime()),
          body: () => handleOne(name, handle, envelopes[turn.done]!),
          step: () => void turn.done++
        })
  return asProjection(name, tenant ?? "", work)
}

const takeTurn = <E, R>(
  projection: Projection.Any<E, R>,
  envelopes: ReadonlyArray<Positioned<unknown>>,
  turn: Turn
): Effect.Effect<void, E, R> =>
  Effect.whileLoop({
    while: () => turn.done < envelopes.length && (turn.done === 0 || turn.hasTime()),
    body: () => handleNext(projection, envelopes, turn),
    step: () => {}
  })

/** Hands all the envelopes to the projection, whichever way it takes them. */
export const handle = <E, R>(
  projection: Projection.Any<E, R>,
  envelopes: ReadonlyArray<Positioned<unknown>>
): Effect.Effect<void, E, R> => Effect.suspend(() => takeTurn(projection, envelopes, { done: 0, hasTime: () => true }))

export const handleOne = <E, R>(
  name: string,
  handler: (envelope: Positioned<unknown>) => Effect.Effect<unknown, E, R>,
  envelope: Positioned<unknown>
): Effect.Effect<unknown, E, R> => {
  const links = linkTo(envelope.metadata)
  if (links.length === 0) return asEffect(handler(envelope))
  const attributes = { "eventfold.follower": name, "eventfold.event.id": envelope.id }
  return Effect.withSpan(asEffect(handler(envelope)), "eventfold.handle", {
    attributes,
    links,
    captureStackTrace: false
  })
}

/** A batch holds a connection, and on SQLite the only one, so slow handlers commit what they have done this often. */
export const turnMillis = 250

export const withinTimeout =
  (duration: Duration.Duration) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | Cause.TimeoutError, R> =>
    Effect.timeoutOrElse(effect, {
      duration,
      orElse: () =>
        Effect.fail(new Cause.TimeoutError(`it took over ${Duration.format(duration)} (setting handlerTimeout)`))
    }).pipe(asProgress(duration))

/** Handles the start of a batch, or all of it, and says how many events that was. */
export const handleBatch = Effect.fnUntraced(function* <R>(
  projection: Projection.Any<unknown, R>,
  envelopes: ReadonlyArray<Positioned<unknown>>,
  timeout: Duration.Duration
): Effect.fn.Return<number, FollowerFailed, R> {
  const clock = yield* Clock.Clock
  // The turn looks at the clock before each call of the handler, which also tells when that call began.
  let since = clock.currentTimeMillisUnsafe()
  const deadline = since + turnMillis
  const turn: Turn = { done: 0, hasTime: () => (since = clock.currentTimeMillisUnsafe()) < deadline }
  const handling = () => envelopes[turn.done] && { position: envelopes[turn.done]!.position, since }
  const culprit = (): number | undefined => projection.handler.handle && envelopes[turn.done]?.position
  yield* showingSlowHandlers(projection.name, handling, takeTurn(projection, envelopes, turn)).pipe(
    withinTimeout(timeout),
    whileInTransaction,
    Effect.catchCause((cause) => blame(projection.name, culprit())(Effect.failCause(cause)))
  )
  return turn.done
})

export const reset = <R>({ name, reset }: Projection.Any<unknown, R>): Effect.Effect<unknown, FollowerFailed, R> =>
  asProjection(name, "", reset).pipe(blame(name), asProgress(), whileInTransaction)

/** An event has no position until after its commit. Asking for it fails loudly, where a made-up number would not. */
export const unpositioned = <Ev>(envelope: Envelope<Ev>): Positioned<Ev> =>
  Object.defineProperty(envelope as Positioned<Ev>, "position", {
    enumerable: false,
    get: () => {
      throw new NotAllowed({
        operation: "Reading position",
        problem: "in an inline projection. Use stream and version"
      })
    }
  })

/** Whether the log holds any of a projection's events. If so, it may have handled them under another name. */
export const hasEventsInLog = Effect.fnUntraced(function* (events: EventStore["Service"], projection: Projection.Any) {
  const filter = { names: projection.decoder.names, aggregates: projection.aggregateNames }
  return (yield* findEvent(events, { after: 0, until: yield* events.head }, filter)) !== undefined
})
