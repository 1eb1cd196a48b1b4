/** Asks whose data a call is about. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { type InvalidInput, type LimitExceeded, TenantMissing } from "../Errors.ts"
import { current, type Needed } from "../TenantResolver.ts"
import { badId, limits, refuse } from "./limits.ts"

const ask = Effect.fnUntraced(function* (subject: string) {
  const tenant = Option.getOrElse(yield* current, () => "")
  if (tenant === "") return yield* new TenantMissing({ subject })
  yield* refuse(badId("tenant", tenant, limits.nameBytes))
  return tenant
})

/** The tenant of a call on `subject`, which is `""` unless it has tenancy. */
export const tenantFor = <Tenancy>(
  tenancy: Tenancy,
  subject: string
): Effect.Effect<string, TenantMissing | InvalidInput | LimitExceeded, Needed<Tenancy>> =>
  tenancy === true ? ask(subject) : Effect.succeed("")
