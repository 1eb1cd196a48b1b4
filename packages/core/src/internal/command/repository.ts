/** Puts a repository together from its loader, its writer and its commands. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Aggregate } from "../../Aggregate.ts"
import type { StreamId } from "../../Envelope.ts"
import * as Errors from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import { EventStore } from "../../EventStore.ts"
import type * as Follower from "../../Follower.ts"
import { foldIdOf } from "../catalog/editions.ts"
import { makeCommands } from "./commands.ts"
import { withInline } from "./inline.ts"
import { makeLoader, shapeOf } from "./loader.ts"
import { makeRecent } from "./recent.ts"
import { register } from "./registration.ts"
import { makeWriter } from "./writer.ts"
import { isTraced } from "../context/metadata.ts"
import * as metrics from "../context/metrics.ts"
import { sameStorage } from "../context/stores.ts"
import { tenantFor } from "../context/tenant.ts"
import { refuseInHandler } from "../follow/handlers.ts"
import { lastVersion } from "../log/pages.ts"
import { copy } from "../model/folds/copies.ts"
import { findingsOf } from "../model/folds/sample.ts"
import { badCount, badId, refuse } from "../model/limits.ts"
import { SnapshotStore } from "../../SnapshotStore.ts"
import { Storage } from "../../Storage.ts"
import * as TenantResolver from "../../TenantResolver.ts"
import type { AfterCommit, Decision, MakeError, Needs, Refusal, Repository } from "../../Repository.ts"

export const makeRepository = Effect.fnUntraced(function* <
  State,
  Ev extends Event.Tagged,
  Tenancy extends TenantResolver.Tenancy,
  Inline extends Follower.ReadModel = never
>(
  aggregate: Aggregate<State, Ev, Tenancy>,
  options?: { readonly inline?: ReadonlyArray<Inline> | undefined; readonly afterCommit?: AfterCommit | undefined }
): Effect.fn.Return<
  Repository<State, Ev, Follower.InlineError<Inline>, TenantResolver.Needed<Tenancy> | Follower.Services<Inline>>,
  MakeError | Follower.InlineSetupError<Inline>,
  Storage | EventStore | SnapshotStore | Follower.InlineServices<Inline>
> {
  const storage = yield* Storage
  const store = yield* sameStorage(storage, "EventStore", yield* EventStore)
  const registerLater = yield* register(storage, store, aggregate)
  const shape =
    aggregate.snapshot.every === 0 ? "" : shapeOf(aggregate, yield* foldIdOf({ storage, events: store }, aggregate))
  // The trials run now, so that the first command does not wait for them.
  if (aggregate.underTrial && typeof aggregate.initial === "object") findingsOf(aggregate.underTrial)
  const recent = makeRecent(storage.settings.cacheBytes)
  const loader = makeLoader(aggregate, store, yield* SnapshotStore, shape, recent)
  const writer = yield* makeWriter(
    aggregate,
    storage,
    recent,
    loader,
    yield* withInline(aggregate, options?.inline ?? [], store),
    registerLater === undefined
      ? options?.afterCommit
      : (events) => Effect.andThen(registerLater, options?.afterCommit?.(events) ?? Effect.void)
  )
  const commands = makeCommands(aggregate, storage, store, recent, loader, writer)
  const resolver = Option.getOrUndefined(yield* Effect.serviceOption(TenantResolver.TenantResolver))
  const tenant = tenantFor(aggregate.tenancy, `aggregate "${aggregate.name}"`, resolver)
  const count = Metric.update(Metric.withAttributes(metrics.commands, { aggregate: aggregate.name }), 1)

  const streamOf = Effect.fnUntraced(function* (id: string) {
    yield* refuse(badId("stream id", id))
    return { tenant: yield* tenant, aggregate: aggregate.name, id } satisfies StreamId
  })

  const read = Effect.fnUntraced(function* (id: string, until = lastVersion) {
    yield* refuse(badCount("version", until))
    const stream = yield* streamOf(id)
    const { state, version } = yield* loader.load(stream, until)
    return {
      stream,
      found: version === 0 ? Option.none() : Option.some({ state: copy(aggregate.schema, state), version })
    }
  })

  const command = <A, E, R>(name: string, id: string, run: (stream: StreamId) => Effect.Effect<A, E, R>) =>
    Effect.withFiber((fiber) => {
      const work = Effect.flatMap(Effect.andThen(refuseInHandler, Effect.andThen(count, streamOf(id))), run)
      if (!isTraced(fiber)) return work
      const attributes = { "eventfold.aggregate": aggregate.name, "eventfold.stream": id }
      return Effect.withSpan(work, `eventfold.${name}`, { attributes, captureStackTrace: false })
    })

  return {
    find: (id, options) => Effect.map(read(id, options?.version), ({ found }) => found),
    get: (id, options) =>
      Effect.flatMap(read(id, options?.version), ({ found, stream }) =>
        Option.isSome(found) ? Effect.succeed(found.value) : Effect.fail(new Errors.AggregateNotFound({ stream }))
      ),
    history: (id, { after = 0 } = {}) =>
      refuse(badCount("version", after)).pipe(
        Effect.andThen(streamOf(id)),
        Effect.map((stream) => loader.history(stream, { after, until: lastVersion })),
        Stream.unwrap
      ),
    execute: <D extends Decision<State, Ev, unknown, unknown>>(id: string, decide: D, options = {}) =>
      command("execute", id, (stream) =>
        // `Refusal` and `Needs` are by definition the last two parameters of `D`.
        commands.execute(stream, decide as Decision<State, Ev, Refusal<ReturnType<D>>, Needs<ReturnType<D>>>, options)
      ),
    save: (id, expected, events, { metadata } = {}) =>
      command("save", id, (stream) => commands.save(stream, expected, events, { metadata })),
    append: (id, expected, events, { follows, metadata } = {}) =>
      command("append", id, (stream) => commands.append(stream, expected, events, { follows, metadata }))
  }
})
