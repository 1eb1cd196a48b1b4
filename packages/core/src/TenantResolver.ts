/** Tells aggregates and views with `tenancy: true` whose data a call is about. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { NamedTenant } from "./internal/context/references.ts"

/** Asked on each call, in the caller's fiber. No answer fails the call with `TenantMissing`. */
export class TenantResolver extends Context.Service<
  TenantResolver,
  { readonly resolve: Effect.Effect<Option.Option<string>> }
>()("eventfold/TenantResolver") {}

/**
 * What a definition says about tenants. `true`: each tenant has data of its own. `"shared"`: all tenants use the same
 * data. `false`, the default: it knows of no tenants, so a tenant's call or event is refused.
 */
export type Tenancy = boolean | "shared"

/** The service that users of a definition with this `tenancy` need. */
export type Needed<T> = true extends T ? TenantResolver : never

/** What can be run for a tenant. */
export type Work = Effect.Effect<unknown, unknown, unknown> | Stream.Stream<unknown, unknown, unknown>

/** The same effect or stream, which no longer needs a resolver. */
export type Resolved<W> =
  W extends Effect.Effect<infer A, infer E, infer R>
    ? Effect.Effect<A, E, Exclude<R, TenantResolver>>
    : W extends Stream.Stream<infer A, infer E, infer R>
      ? Stream.Stream<A, E, Exclude<R, TenantResolver>>
      : never

/** The casts are safe: `update` takes no service away. */
const inContext =
  (update: (context: Context.Context<never>) => Context.Context<never>) =>
  <W extends Work>(work: W): W => {
    const updated: unknown = Effect.isEffect(work)
      ? Effect.updateContext(work as Effect.Effect<unknown, unknown>, update)
      : Stream.updateContext(work as Stream.Stream<unknown, unknown>, update)
    return updated as W
  }

/**
 * Names the tenant of the calls in an effect or a stream, usually of a request. If they are nested, the innermost
 * counts. A stream asks for its tenant when it is run, so wrap the stream itself if it outlives the effect that made it.
 */
export const withTenant = (tenant: string): (<W extends Work>(work: W) => W) =>
  inContext((context) =>
    Context.add(context, NamedTenant, {
      tenant: tenant ?? "",
      isAssigned: Context.get(context, NamedTenant).isAssigned
    })
  )

const asOption = (tenant: string): Option.Option<string> => (tenant === "" ? Option.none() : Option.some(tenant))

const byName: TenantResolver["Service"] = {
  resolve: Effect.withFiberSucceed((fiber) => asOption(fiber.getRef(NamedTenant).tenant))
}

/** Resolves to the tenant set by `withTenant`. */
export const layer: Layer.Layer<TenantResolver> = Layer.succeed(TenantResolver, byName)

/** Always resolves to one tenant, as a script or a test may want. */
export const layerFixed = (tenant: string): Layer.Layer<TenantResolver> =>
  Layer.succeed(TenantResolver, { resolve: Effect.succeedSome(tenant) })

/** The tenant that a call made here would have. It is none if `withTenant` names one that the resolver does not give. */
export const current: Effect.Effect<Option.Option<string>> = Effect.withFiber((fiber) => {
  const { isAssigned, tenant } = fiber.getRef(NamedTenant)
  const resolver = Context.getOrUndefined(fiber.context, TenantResolver) ?? byName
  if (tenant === "" || resolver === byName) return resolver.resolve
  return Effect.map(resolver.resolve, (answer) => {
    const agrees = Option.isSome(answer) ? answer.value === tenant : isAssigned
    return agrees ? Option.some(tenant) : Option.none()
  })
})

/** Runs an effect or a stream for a tenant, or with `""` for none. The caller's own tenant and resolver play no part. */
export const actAs = (tenant: string): (<W extends Work>(work: W) => Resolved<W>) =>
  inContext((context) => {
    const named = Context.get(context, NamedTenant)
    const isSo =
      named.isAssigned && named.tenant === tenant && Context.getOrUndefined(context, TenantResolver) === byName
    return isSo
      ? context
      : Context.add(Context.add(context, TenantResolver, byName), NamedTenant, {
          tenant: tenant ?? "",
          isAssigned: true
        })
  }) as <W extends Work>(work: W) => Resolved<W> // it has added the resolver
