import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Tracer from "effect/Tracer"

/** A span is no service that an effect's type asks for. */
export const withoutSpan = <R>(context: Context.Context<R>) =>
  Context.omit(Tracer.ParentSpan)(context) as Context.Context<R>

/**
 * Effect opens a span for each step even if no tracer is installed. The engine's appends add none to those: they then
 * run in a context that has no span.
 */
export const spansOnlyForTracer = <A, E>(
  effect: Effect.Effect<A, E>,
  spanless: Context.Context<never>
): Effect.Effect<A, E> =>
  Effect.withFiber((fiber) =>
    fiber.getRef(Tracer.Tracer) === Tracer.nativeTracer ? Effect.setContext(effect, spanless) : effect
  )
