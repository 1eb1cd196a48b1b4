import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import { InvalidInput, type LimitExceeded } from "../Errors.ts"
import * as Metadata from "../Metadata.ts"
import { limits, overBytes, refuse } from "./limits.ts"

const traceparentPattern = /^00-([\da-f]{32})-([\da-f]{16})-0([01])$/

/** A span with no parent and no exporter is known to nobody, so it is not worth its bytes in every event. */
const traceparent = Effect.withFiberSucceed((fiber): string | undefined => {
  const span = fiber.cache.span
  if (span?._tag !== "Span") return undefined
  if (Option.isNone(span.parent) && fiber.getRef(Tracer.Tracer) === Tracer.nativeTracer) return undefined
  const header = `00-${span.traceId}-${span.spanId}-0${span.sampled ? 1 : 0}`
  return traceparentPattern.test(header) ? header : undefined
})

/** The link from a handler's span to the command behind an event. */
export const linkTo = (metadata: Metadata.Metadata): Array<Tracer.SpanLink> => {
  const [, traceId, spanId, sampled] = traceparentPattern.exec(metadata.traceparent ?? "") ?? []
  if (traceId === undefined || spanId === undefined) return []
  return [{ span: Tracer.externalSpan({ traceId, spanId, sampled: sampled === "1" }), attributes: {} }]
}

/** The metadata of an append as JSON text. `installed` are the contributors that the repository was made with. */
export const gatherMetadata = Effect.fnUntraced(function* (
  installed: ReadonlyArray<Metadata.Contributor>,
  given: Metadata.Metadata | undefined,
  recordUser: boolean
): Effect.fn.Return<string, InvalidInput | LimitExceeded> {
  let entries: Metadata.Metadata = { traceparent: yield* traceparent }
  for (const contributor of new Set([...installed, ...(yield* Metadata.Contributors)])) {
    entries = Metadata.merge(entries, yield* contributor)
  }
  entries = Metadata.merge(Metadata.merge(entries, yield* Metadata.Current), given ?? {})

  for (const [key, value] of Object.entries(entries)) {
    if (value !== undefined && typeof value !== "string") {
      return yield* new InvalidInput({ input: `metadata entry ${JSON.stringify(key)}`, problem: "expected a string" })
    }
  }
  const text = JSON.stringify(recordUser ? entries : { ...entries, userId: undefined })
  yield* refuse(overBytes("an event's metadata", text, limits.metadataBytes))
  return text
})
