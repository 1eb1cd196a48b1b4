/** Sets the metadata of the events that are appended. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Header, Metadata } from "./Envelope.ts"
import { CausingEvent, contextWith, ProvidedMetadata } from "./internal/context/references.ts"

export type { Metadata }

/** Gives entries for each append. It runs in the caller's fiber, so `Effect.serviceOption` sees the request. */
export type Contributor = Effect.Effect<Metadata>

/** The entries that `provide` has set. */
export const Current: Context.Reference<Metadata> = ProvidedMetadata

/** An entry that is `undefined` overrides nothing. */
const merge = (base: Metadata, entries: Metadata): Metadata => ({
  ...base,
  ...Object.fromEntries(Object.entries(entries).filter(([, value]) => value !== undefined))
})

/** Adds entries to every append within an effect. They override those of contributors and of an outer `provide`. */
export const provide =
  (entries: Metadata) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.updateService(effect, Current, (outer) => merge(outer, entries))

/**
 * Runs the consequences of an event. What they append has that event's metadata and names it as the cause. It has
 * nothing of the caller's: an outer `provide` is set aside, and contributors do not see the caller's services.
 */
export const causedBy =
  ({ id, metadata }: Pick<Header, "id" | "metadata">) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.updateContext(effect, (bystander: Context.Context<R>) => {
      const chain = { correlationId: metadata.correlationId ?? id, causationId: id }
      return bystander.pipe(
        Context.add(CausingEvent, { metadata, bystander }),
        Context.add(Current, merge(chain, { userId: metadata.userId }))
      )
    })

/** The application's contributors. Later ones override earlier ones, and those of several layers add up. */
export const layer = (contributors: ReadonlyArray<Contributor>): Layer.Layer<never> =>
  Layer.succeedContext(contextWith(contributors))
