/** What public modules put in the context, and only the library reads. */
import * as Context from "effect/Context"
import type { Contributor, Metadata } from "../Metadata.ts"

/** The tenant that `withTenant` or `actAs` has named, or `""`. One that `actAs` assigned needs no resolver's consent. */
export const NamedTenant = Context.Reference<{ readonly tenant: string; readonly isAssigned: boolean }>(
  "eventfold/NamedTenant",
  { defaultValue: () => ({ tenant: "", isAssigned: false }) }
)

/** The contributors that `Metadata.layer` has set. */
export const Contributors = Context.Reference<ReadonlyArray<Contributor>>("eventfold/Metadata/Contributors", {
  defaultValue: () => []
})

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
