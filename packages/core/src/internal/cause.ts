import * as Context from "effect/Context"

/** The tenant that background work is done for, such as that of the event a subscriber handles. No resolver overrules it. */
export const TenantOfCause = Context.Reference<string>("eventfold/TenantOfCause", { defaultValue: () => "" })
