/** What public modules put in the context, and only the library reads. */
import * as Context from "effect/Context"
import type { Contributor } from "../Metadata.ts"

/** The tenant that background work is for, such as that of the event a subscriber handles. No resolver overrules it. */
export const TenantOfCause = Context.Reference<string>("eventfold/TenantOfCause", { defaultValue: () => "" })

/** The contributors that `Metadata.layer` has set. */
export const Contributors = Context.Reference<ReadonlyArray<Contributor>>("eventfold/Metadata/Contributors", {
  defaultValue: () => []
})
