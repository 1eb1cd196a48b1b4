import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { type InvalidInput, type LimitExceeded, TenantMissing } from "../Errors.ts"
import { type Needed, TenantResolver } from "../TenantResolver.ts"
import { badId, limits, refuse } from "./limits.ts"

const ask = Effect.fnUntraced(function* (subject: string) {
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
