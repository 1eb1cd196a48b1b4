/** What public modules put in the context, and only the library reads. */
import * as Context from "effect/Context"
import type { Contributor, Metadata } from "../../Metadata.ts"

/** The tenant that `withTenant` or `actAs` has named, or `""`. One that `actAs` assigned needs no resolver's consent. */
export const NamedTenant = Context.Reference<{ readonly tenant: string; readonly isAssigned: boolean }>(
  "eventfold/NamedTenant",
  { defaultValue: () => ({ tenant: "", isAssigned: false }) }
)

const HasContributors = Context.Reference<boolean>("eventfold/Metadata/HasContributors", { defaultValue: () => false })
const contributorsKey = "eventfold/Metadata/Contributors/"
let lists = 0

/** Each list gets a key of its own, so that merging two layers loses neither. */
export const contextWith = (contributors: ReadonlyArray<Contributor>): Context.Context<never> =>
  Context.add(Context.makeUnsafe(new Map([[contributorsKey + lists++, contributors]])), HasContributors, true)

/** The contributors of every `Metadata.layer` in a context. */
export const contributorsIn = (context: Context.Context<never>): ReadonlyArray<Contributor> =>
  Context.get(context, HasContributors)
    ? [...context.mapUnsafe].flatMap(([key, list]) => (key.startsWith(contributorsKey) ? list : []))
    : []

/** The entries that `Metadata.provide` has set. */
export const ProvidedMetadata = Context.Reference<Metadata>("eventfold/Metadata/Current", { defaultValue: () => ({}) })

/** The event that the running work is a consequence of. */
export interface CausingEvent {
  readonly metadata: Metadata
  /** The context of whoever set the work going, who may have nothing to do with the event. */
  readonly bystander: Context.Context<never>
}

export const CausingEvent = Context.Reference<CausingEvent | undefined>("eventfold/Metadata/CausingEvent", {
  defaultValue: () => undefined
})
