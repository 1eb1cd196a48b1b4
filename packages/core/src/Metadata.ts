/** Sets the metadata of the events that are appended. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Metadata } from "./Envelope.ts"
import { Contributors } from "./internal/references.ts"

export type { Metadata }

/** Gives entries for each append. It runs in the caller's fiber, so `Effect.serviceOption` sees the request. */
export type Contributor = Effect.Effect<Metadata>

/** The entries that `provide` has set. */
export const Current = Context.Reference<Metadata>("eventfold/Metadata/Current", { defaultValue: () => ({}) })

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

/** The application's contributors. List them all in one layer; later ones override earlier ones. */
export const layer = (contributors: ReadonlyArray<Contributor>): Layer.Layer<never> =>
  Layer.succeed(Contributors, contributors)
