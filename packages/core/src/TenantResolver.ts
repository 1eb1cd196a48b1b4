/** Tells aggregates and views with `tenancy: true` whose data a call is about. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { TenantOfCause } from "./internal/references.ts"

/** Asked on each call, in the caller's fiber. No answer fails the call with `TenantMissing`. */
export class TenantResolver extends Context.Service<
  TenantResolver,
  { readonly resolve: Effect.Effect<Option.Option<string>> }
>()("eventfold/TenantResolver") {}

/** The service that users of a definition with this `tenancy` need. */
export type Needed<Tenancy> = true extends Tenancy ? TenantResolver : never

const Current = Context.Reference<string | undefined>("eventfold/TenantResolver/Current", {
  defaultValue: () => undefined
})

/** Sets the tenant that `TenantResolver.layer` reports, usually around a request. */
export const withTenant =
  (tenant: string) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.provideService(effect, Current, tenant)

/** Resolves to the tenant set by `withTenant`. */
export const layer: Layer.Layer<TenantResolver> = Layer.succeed(TenantResolver, {
  resolve: Effect.map(Current, Option.fromNullishOr)
})

/** Always resolves to one tenant, as a script or a test may want. */
export const layerFixed = (tenant: string): Layer.Layer<TenantResolver> =>
  Layer.succeed(TenantResolver, { resolve: Effect.succeedSome(tenant) })

/** The tenant that a call made here would have. It is none without a resolver. */
export const current: Effect.Effect<Option.Option<string>> = Effect.withFiber((fiber) => {
  const inherited = fiber.getRef(TenantOfCause)
  if (inherited !== "") return Effect.succeedSome(inherited)
  return Context.getOrUndefined(fiber.context, TenantResolver)?.resolve ?? Effect.succeedNone
})

/** Runs background work for a tenant, whatever any resolver says. */
export const actAs =
  (tenant: string) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, Exclude<R, TenantResolver>> =>
    Effect.provideContext(
      effect,
      Context.add(Context.make(TenantResolver, { resolve: Effect.succeedSome(tenant) }), TenantOfCause, tenant)
    )
