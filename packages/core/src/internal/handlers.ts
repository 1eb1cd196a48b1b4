/** Runs a follower's own code. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Envelope, Positioned } from "../Envelope.ts"
import { FollowerFailed, InvalidInput, NotAllowed } from "../Errors.ts"
import type * as Projection from "../Projection.ts"
import { linkTo } from "./metadata.ts"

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

/** Hands envelopes to the projection, whichever way it takes them. */
export const handle = <E, R>(
  { handler, name }: Projection.Any<E, R>,
  envelopes: ReadonlyArray<Positioned<unknown>>
): Effect.Effect<unknown, E, R> =>
  Effect.suspend(() => {
    if (!Arr.isReadonlyArrayNonEmpty(envelopes)) return Effect.void
    if (handler.handleBatch !== undefined) return asEffect(handler.handleBatch(envelopes))
    return Effect.forEach(envelopes, (envelope) => handleOne(name, handler.handle, envelope), { discard: true })
  }).pipe(Effect.provideService(Running, name))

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

export const withinTimeout = (duration: Duration.Duration) =>
  Effect.timeoutOrElse({
    duration,
    orElse: () =>
      Effect.fail(new Cause.TimeoutError(`it took over ${Duration.format(duration)} (setting handlerTimeout)`))
  })

/** Handles the start of a batch, or all of it, and says how many events that was. */
export const handleBatch = Effect.fnUntraced(function* <R>(
  { handler, name }: Projection.Any<unknown, R>,
  envelopes: ReadonlyArray<Positioned<unknown>>,
  timeout: Duration.Duration
): Effect.fn.Return<number, FollowerFailed, R> {
  if (!Arr.isReadonlyArrayNonEmpty(envelopes)) return 0
  const clock = yield* Clock.Clock
  const deadline = clock.currentTimeMillisUnsafe() + turnMillis
  const { handle, handleBatch } = handler
  let done = 0
  const work =
    handle === undefined
      ? Effect.map(
          Effect.suspend(() => asEffect(handleBatch(envelopes))),
          () => void (done = envelopes.length)
        )
      : Effect.whileLoop({
          while: () => done < envelopes.length && (done === 0 || clock.currentTimeMillisUnsafe() < deadline),
          body: () => handleOne(name, handle, envelopes[done]!),
          step: () => void done++
        })
  yield* work.pipe(
    Effect.provideService(Running, name),
    withinTimeout(timeout),
    Effect.catchCause((cause) => blame(name, handle && envelopes[done]?.position)(Effect.failCause(cause)))
  )
  return done
})

export const reset = <R>({ name, reset }: Projection.Any<unknown, R>): Effect.Effect<unknown, FollowerFailed, R> =>
  reset.pipe(Effect.provideService(Running, name), blame(name))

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
