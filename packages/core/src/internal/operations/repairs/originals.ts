/** What a repair has replaced. It is kept in the repair's own event, and is forgotten with the subjects that it is about. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import type * as Aggregate from "../../../Aggregate.ts"
import type { StreamId } from "../../../Envelope.ts"
import type { StorageError, UnreadableEvent } from "../../../Errors.ts"
import type * as Event from "../../../Event.ts"
import * as EventCodec from "../../../EventCodec.ts"
import { readAll, type StoredEvent } from "../../../EventStore.ts"
import * as History from "../../../History.ts"
import type { SubjectId } from "../../../KeyStore.ts"
import type { RepairRecord } from "../../../Repairs.ts"
import { parseJson } from "../../codec/json.ts"
import { lineageOf, voidedName } from "../../codec/lineage.ts"
import { forgotten, holdsPersonal } from "../../codec/personal/declarations.ts"
import { parseSealed, placeholder } from "../../codec/personal/sealed.ts"
import type { Stores } from "../../context/stores.ts"
import { repairActs } from "../../history/amend.ts"
import type { KeyAccess } from "../../keys/header.ts"
import { decodeStream } from "../../log/decode.ts"
import { lastVersion } from "../../log/pages.ts"
import { distinctSubjects } from "../../personal/keys.ts"
import { open } from "../../personal/open.ts"
import { keysToSeal, seal } from "../../personal/seal.ts"
import { type Split, splitPersonal } from "../../personal/split.ts"
import { definitionOf, whyNotExactly } from "./replacement.ts"

/** The one field of a payload that wraps the whole text of another. */
const wholeField = "eventfold.original"

const bytesOf = (values: ReadonlyArray<string>): Uint8Array => new TextEncoder().encode(JSON.stringify(values))

/** Each subject of the wrappings inside gets a seal without values, so that the outermost one names all the keys needed. */
const wholeUnder = (subject: SubjectId, text: string, inside: ReadonlyArray<SubjectId>): Split => ({
  outline: JSON.stringify({ [wholeField]: placeholder }),
  parts: [
    { subject, paths: [[wholeField]], bytes: bytesOf([text]) },
    ...inside.map((subject) => ({ subject, paths: [], bytes: bytesOf([]) }))
  ]
})

/** Each wrapping makes a text a third longer. */
const maxWrappings = 4

/** Of an event that nothing defines, that is known only for an aggregate which has no personal fields at all. */
const mayBePersonal = (aggregate: Aggregate.Any, event: Event.Any | undefined): boolean =>
  aggregate.events
    .flatMap(lineageOf)
    .filter((reader) => event === undefined || lineageOf(reader).includes(event))
    .some(({ versions }) => versions.some(({ payload }) => holdsPersonal(payload.ast)))

/** A payload's personal values, if it has just the form that today's definition describes. */
const splitIfSound = (
  event: Event.Any | undefined,
  { payload, schemaVersion, stream }: StoredEvent
): Split | undefined => {
  const schema = event?.versions.length === schemaVersion ? event.versions.at(-1)!.payload : undefined
  if (schema === undefined || whyNotExactly(schema, payload) !== undefined) return undefined
  return Result.getOrUndefined(splitPersonal(schema, payload, stream))
}

/**
 * An event's payload, to keep. A bug may have stored personal values in the clear, and where no schema finds them. Such a
 * payload is encrypted whole, for its stream's subject and for those of the new payload. Forgetting any of them erases it.
 */
export const originalOf = Effect.fnUntraced(function* (
  keys: KeyAccess,
  aggregate: Aggregate.Any | undefined,
  stored: StoredEvent,
  newSubjects: ReadonlyArray<SubjectId>
): Effect.fn.Return<string, StorageError> {
  const { name, stream } = stored
  let { payload } = stored
  if (aggregate === undefined || name === voidedName || parseSealed(payload) !== undefined) return payload
  const event = definitionOf(aggregate, name)
  if (!mayBePersonal(aggregate, event)) return payload

  const split = splitIfSound(event, stored)
  if (split !== undefined) return seal(split, yield* keysToSeal(keys, [split]))
  const own = { tenant: stream.tenant, kind: stream.aggregate, id: stream.id }
  const subjects = distinctSubjects([own, ...newSubjects]).slice(0, maxWrappings)
  const keyOf = yield* keysToSeal(keys, [wholeUnder(own, "", subjects)])
  for (const [n, subject] of subjects.entries())
    payload = seal(wholeUnder(subject, payload, subjects.slice(0, n)), keyOf)
  return payload
})

/** A payload with its personal values in the clear, as far as their keys are there. */
export const inTheClear = Effect.fnUntraced(function* (
  keys: KeyAccess,
  stream: StreamId,
  payload: string
): Effect.fn.Return<string, StorageError> {
  const [{ plaintext } = {}] = yield* open(keys, [{ stream, payload }])
  if (plaintext?._tag !== "Success") return payload
  const whole: unknown = parseJson(plaintext.success)[wholeField]
  if (whole === undefined) return plaintext.success
  return typeof whole === "string" ? yield* inTheClear(keys, stream, whole) : JSON.stringify(forgotten)
})

const codec = EventCodec.make<Extract<History.Act, { readonly original: unknown }>>([
  History.EventCorrected,
  History.EventVoided
])

/** The repairs of a stream's events, oldest first, with the originals as they are kept. */
export const repairsOf = (
  { events, keys }: Stores,
  stream: StreamId
): Stream.Stream<RepairRecord, UnreadableEvent | StorageError> =>
  decodeStream(keys, codec.read, readAll(events, repairActs(stream), { after: 0, until: lastVersion })).pipe(
    Stream.map(({ event: { _tag, by, original, reason, version }, recordedAt }) => ({
      version,
      action: _tag === History.EventVoided.name ? "voided" : "corrected",
      at: recordedAt,
      by,
      reason,
      original
    }))
  )
