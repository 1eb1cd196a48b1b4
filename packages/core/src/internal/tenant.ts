import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { type InvalidInput, type LimitExceeded, TenantMissing } from "../Errors.ts"
import { type Needed, TenantResolver } from "../TenantResolver.ts"
import { badId, limits, refuse } from "./limits.ts"

/** The tenant of the event that a subscriber is handling, which no resolver overrules. */
export const TenantOfCause = Context.Reference<string>("eventfold/TenantOfCause", { defaultValue: () => "" })

const ask = Effect.fnUntraced(function* (subject: string) {
  const inherited = yield* TenantOfCause
  if (inherited !== "") return inherited
  const resolver = yield* TenantResolver
  const tenant = Option.getOrElse(yield* resolver.resolve, () => "")
  if (tenant === "") return yield* new TenantMissing({ subject })
  yield* refuse(badId("tenant", tenant, limits.nameBytes))
  return tenant
})

/** The tenant of a call on `subject`, which is `""` unless it has tenancy. */
export const tenantFor = <Tenancy>(
  tenancy: Tenancy,
  subject: string
): Effect.Effect<string, TenantMissing | InvalidInput | LimitExceeded, Needed<Tenancy>> =>
  // The resolver is asked only where `Needed` requires it.
  (tenancy === true ? ask(subject) : Effect.succeed("")) as Effect.Effect<string, never, Needed<Tenancy>>
