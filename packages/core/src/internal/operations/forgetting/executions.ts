/**
 * Encrypts what executions have stored before their fields became personal. It goes by the patterns in the catalog, and
 * needs no code. So an erasure does this itself, once for each new field. It can be stopped and run again at any point.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { type StreamId, streamKey } from "../../../Envelope.ts"
import { NotAllowed } from "../../../Errors.ts"
import { type Range, readAll, type Rewrite, type StoredEvent } from "../../../EventStore.ts"
import { type SubjectId, subjectKey } from "../../../KeyStore.ts"
import { patternsByPart, placesInText } from "../../catalog/executionFields.ts"
import { readFields } from "../../catalog/personalFields.ts"
import {
  executionAggregate,
  type ExecutionFields,
  parseExecutionEvent,
  partOf,
  textOf,
  tryParse,
  withText
} from "../../codec/personal/executions.ts"
import type { Mark } from "../../codec/personal/marked.ts"
import type { Place } from "../../codec/personal/places.ts"
import { isSealed, parseSealed, sealsField } from "../../codec/personal/sealed.ts"
import type { Path } from "../../codec/values.ts"
import { type Stores, stores as allStores } from "../../context/stores.ts"
import { newKey, type Tombstone } from "../../keys/values.ts"
import { lastVersion } from "../../log/pages.ts"
import { limits } from "../../model/limits.ts"
import { keysToSeal, seal } from "../../personal/seal.ts"
import { addToIndex, subjectsOf } from "../../personal/subjects.ts"
import { openText, splitText } from "../../personal/texts.ts"
import { erase } from "./erase.ts"
import { guardFields } from "./guard.ts"
import { joinWriters, scrub, waitForWriters } from "./steps.ts"

type Patterns = ReturnType<typeof patternsByPart>

const withTexts = ["started", "step-recorded", "signal-received", "finished"].map(
  (name) => `${executionAggregate}.${name}`
)

/** A child's result is copied to its parents, as a signal that names the child's stream. */
const childOf = ({ name }: ExecutionFields): string | undefined => name?.match(/^Child\/(.*)$/s)?.[1]

/** Only a workflow's body has the schemas of these results. */
export const isOfStepOrSignal = (fields: ExecutionFields): boolean =>
  fields.step !== undefined || (fields.name !== undefined && childOf(fields) === undefined)

const partIn = (fields: ExecutionFields): string => partOf(childOf(fields) === undefined ? fields : {})

const cannotEncrypt = ({ id }: StreamId, problem: string): NotAllowed =>
  new NotAllowed({
    operation: "Forgetting",
    problem: `while execution ${JSON.stringify(id)} cannot be encrypted: ${problem}`
  })

const eventsOf = ({ events }: Stores, stream: StreamId) =>
  Stream.mapError(readAll(events, stream, { after: 0, until: lastVersion }), (error) =>
    error._tag === "UnreadableEvent" ? cannotEncrypt(stream, error.message) : error
  )

/** Signals may come before the start, or without one. */
export const workflowOf = (stores: Stores, stream: StreamId) =>
  eventsOf(stores, stream).pipe(
    Stream.filter(({ name }) => name === withTexts[0]),
    Stream.runHead,
    Effect.map((start) => (start._tag === "Some" ? parseExecutionEvent(start.value.payload).workflow : undefined))
  )

/** It does not ask for the event's workflow, which would take a read. */
export const placesForAnyWorkflow = (patterns: Patterns, event: StoredEvent): Array<Place> => {
  const fields = parseExecutionEvent(event.payload)
  const [text, ofPart] = [textOf(fields), patterns.get(partIn(fields))]
  return text === undefined || ofPart === undefined ? [] : placesInText([...ofPart.values()].flat(), text)
}

const mayBeInTheClear = (patterns: Patterns, event: StoredEvent): boolean =>
  placesForAnyWorkflow(patterns, event).length > 0

/** The values in an event that the catalog has as personal, and that are in the clear. */
const placesOf = Effect.fnUntraced(function* (
  stores: Stores,
  patterns: Patterns,
  own: string | undefined,
  event: StoredEvent
) {
  if (!mayBeInTheClear(patterns, event)) return []
  const fields = parseExecutionEvent(event.payload)
  const [child, ofPart] = [childOf(fields), patterns.get(partIn(fields))!]
  const workflow = child === undefined ? own : yield* workflowOf(stores, { ...event.stream, id: child })
  return placesInText(workflow === undefined ? [...ofPart.values()].flat() : ofPart.get(workflow), textOf(fields)!)
})

const stringsIn = (json: unknown, path: Path): Array<readonly [Path, string]> => {
  if (typeof json === "string") return [[path, json]]
  if (!Predicate.isObjectKeyword(json)) return []
  return Object.entries(json).flatMap(([key, value]) =>
    key === "_tag" || key === sealsField ? [] : stringsIn(value, [...path, Array.isArray(json) ? Number(key) : key])
  )
}

/** A shorter text, such as the code of a country, may well be equal to another by chance. */
const shortestCopy = 4

/** A result that has no subject's id is known to be personal only where it repeats a personal value of the same execution. */
const copiesIn = (known: ReadonlyMap<string, Mark>, fields: ExecutionFields): Array<Mark> =>
  !isOfStepOrSignal(fields)
    ? []
    : stringsIn(tryParse(textOf(fields) ?? "null"), []).flatMap(([path, text]) => {
        const source = known.get(text)
        // A step that gives the id has nothing to forget.
        return source === undefined || text === String(source.id) ? [] : [{ ...source, path }]
      })

/** Opens a text that is sealed in part, and splits it again with these marks added. */
const splitAnew = Effect.fnUntraced(function* ({ keys }: Stores, event: StoredEvent, marks: ReadonlyArray<Mark>) {
  const [{ tenant }, text] = [event.stream, textOf(parseExecutionEvent(event.payload))!]
  const opened = yield* openText(keys, tenant, text)
  if (opened._tag === "Failure") return yield* cannotEncrypt(event.stream, opened.failure)
  const seals = isSealed(text) ? parseSealed(text)!.seals : []
  const sealed = seals.flatMap(({ id, kind, paths }) => paths.map((path): Mark => ({ path, kind, idField: "id", id })))
  return splitText(tenant, opened.success, [...sealed, ...marks])
})

/** The subjects who were forgotten before their values were encrypted, by `subjectKey`. */
type Late = Map<string, readonly [SubjectId, Tombstone]>

/** Gives the number of events that it has rewritten. Call it in a transaction. */
const encryptExecution = Effect.fnUntraced(function* (
  stores: Stores,
  patterns: Patterns,
  stream: StreamId,
  late: Late
) {
  yield* joinWriters(stores.events)
  const workflow = yield* workflowOf(stores, stream)
  const known = new Map<string, Mark>()
  yield* Stream.runForEach(eventsOf(stores, stream), (event) =>
    Effect.map(placesOf(stores, patterns, workflow, event), (places) => {
      for (const { value, ...mark } of places)
        for (const [, text] of stringsIn(value, [])) if (text.length >= shortestCopy) known.set(text, mark)
    })
  )

  const rewriteOf = Effect.fnUntraced(function* (event: StoredEvent) {
    const fields = parseExecutionEvent(event.payload)
    const marks = [...(yield* placesOf(stores, patterns, workflow, event)), ...copiesIn(known, fields)]
    const split = marks.length === 0 ? undefined : yield* splitAnew(stores, event, marks)
    if (split === undefined) return []
    const keyOf = yield* keysToSeal(stores.keys, [split])
    // A key that is stored nowhere reads as `Forgotten`, and the event still names its subject.
    const text = seal(split, (subject) => {
      const key = keyOf(subject)
      return key._tag === "Key" ? key : (late.set(subjectKey(subject), [subject, key]), newKey())
    })
    return [{ event, content: { ...event, payload: JSON.stringify(withText(fields, text)) } } satisfies Rewrite]
  })
  return yield* Stream.chunks(eventsOf(stores, stream)).pipe(
    Stream.mapEffect(
      Effect.fnUntraced(function* (page) {
        const rewrites = (yield* Effect.forEach(page, rewriteOf)).flat()
        if (rewrites.length === 0) return 0
        yield* addToIndex(
          stores.views,
          rewrites.map(({ content }) => content)
        )
        return yield* stores.events.rewrite(rewrites)
      })
    ),
    Stream.runSum
  )
})

/** The fields that executions may have in the clear. It gives none unless one of them has subjects of this kind. */
const openFields = ({ events }: Stores, kind: string | undefined) =>
  Effect.map(readFields(events), (fields) => {
    const open = fields.filter(({ aggregate, state }) => aggregate === executionAggregate && state !== "encrypted")
    return open.some((field) => field.kind === (kind ?? field.kind)) ? open : []
  })

/** The workflows whose stored executions `encryptExecutions` would go through. */
export const openWorkflows = (stores: Stores, kind?: string) =>
  Effect.map(openFields(stores, kind), (open) =>
    [...new Set([...patternsByPart(open).values()].flatMap((ofPart) => [...ofPart.keys()]))].sort()
  )

/** The events of executions that have a payload or a result, a page of the log to each chunk. */
export const eventsWithTexts = ({ events }: Stores, { after, until }: Range) => {
  const filter = { aggregates: [executionAggregate], names: withTexts }
  return Stream.paginate(after, (after) =>
    Effect.map(events.readLog({ after, until }, limits.pageRows, filter), (page) => [
      page.events,
      page.position < until ? Option.some(page.position) : Option.none()
    ])
  )
}

/** Those of them that are stored now and `mayBeInTheClear`. */
const candidates = (stores: Stores, patterns: Patterns) => {
  if (patterns.size === 0) return Stream.empty
  const stored = Stream.unwrap(Effect.map(stores.events.head, (until) => eventsWithTexts(stores, { after: 0, until })))
  return Stream.filter(stored, (event) => mayBeInTheClear(patterns, event))
}

/** The events of executions that have a subject's values only in the clear, so that no index has them. It changes nothing. */
export const findInTheClear = Effect.fnUntraced(function* (stores: Stores, subject: SubjectId) {
  const patterns = patternsByPart(yield* openFields(stores, subject.kind))
  const isSubject = ({ id, kind }: Pick<Place, "id" | "kind">): boolean =>
    kind === subject.kind && String(id) === subject.id
  return yield* candidates(stores, patterns).pipe(
    Stream.filter((event) => event.stream.tenant === subject.tenant && !subjectsOf(event).some(isSubject)),
    Stream.filter((event) => placesForAnyWorkflow(patterns, event).some(isSubject)),
    Stream.filterEffect((event) =>
      Effect.flatMap(workflowOf(stores, event.stream), (workflow) =>
        Effect.map(placesOf(stores, patterns, workflow, event), (places) => places.some(isSubject))
      )
    ),
    Stream.map(({ name, stream, version }) => ({ name, stream, version })),
    Stream.runCollect
  )
})

/**
 * For one kind of subject, or for all. It gives the number of events that it has rewritten. With no new field of that kind, it
 * reads only the catalog.
 */
export const encryptExecutions = Effect.fnUntraced(function* (kind: string | undefined) {
  const stores = yield* allStores
  const { settings, storage } = stores
  const open = yield* openFields(stores, kind)
  if (open.length === 0) return 0
  // From here on the engine encrypts these fields, whatever its code says of them.
  const { finish, trail } = yield* guardFields(stores, open)

  const patterns = patternsByPart(open)
  const late: Late = new Map()
  const encrypted = yield* Stream.chunks(candidates(stores, patterns)).pipe(
    Stream.map((found) => new Map(found.map(({ stream }) => [streamKey(stream), stream])).values()),
    Stream.flattenIterable,
    Stream.mapEffect((stream) =>
      storage.transaction(Effect.tap(encryptExecution(stores, patterns, stream, late), trail), {
        share: "application",
        abandonAfter: settings.leaseDuration
      })
    ),
    Stream.runSum
  )
  // What was derived from their values still has them.
  for (const [subject, { by, reason }] of late.values()) yield* erase(subject, { by, reason })
  // Processes drop the states that they hold in the clear.
  if (encrypted > 0) yield* Effect.andThen(waitForWriters, scrub("all"))
  yield* finish
  return encrypted
}, Effect.scoped)
