/**
 * Which fields of stored events are personal, and whether all their values are encrypted. So an erasure needs no
 * definitions, and code from before a field became personal can be kept from storing it in the clear.
 */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type * as Aggregate from "../../Aggregate.ts"
import { InvalidEvent, type StorageError } from "../../Errors.ts"
import type { StoredEvent } from "../../EventStore.ts"
import { lineageOf } from "../codec/lineage.ts"
import { holdsPersonal } from "../codec/personal/declarations.ts"
import { executionAggregate, tryParse } from "../codec/personal/executions.ts"
import { fieldsOf } from "../codec/personal/fields.ts"
import { isBlank } from "../codec/personal/sealed.ts"
import { contentOf } from "../model/acts.ts"
import { readContents } from "./contents.ts"
import { completeEntries, readEntries, type Store } from "./entries.ts"

/** A personal field of one version of an event. `field` is as `fieldsOf` names it, and `kind` is that of its subjects. */
const Field = Schema.Struct({
  aggregate: Schema.String,
  event: Schema.String,
  version: Schema.Int,
  field: Schema.String,
  kind: Schema.String
})
export type Field = typeof Field.Type

/**
 * - `declared`: some code encrypts it. Stored events may have it in the clear, and older code may store more.
 * - `guarded`: no code can store it in the clear any more.
 * - `encrypted`: that, and no stored event has it in the clear.
 * - `withdrawn`: an operator has said that it is not personal after all.
 */
const State = Schema.Literals(["declared", "guarded", "encrypted", "withdrawn"])
type State = typeof State.Type

type RecordedField = Field & { readonly state: State }

/** A field has the state of its last entry. */
export const Entry = Schema.Struct({
  fields: Schema.Array(Schema.Struct({ ...Field.fields, state: State })),
  /** For events that have personal fields: their aggregate and name, and how many versions the code knew. */
  versions: Schema.optional(Schema.Array(Schema.Tuple([Schema.String, Schema.String, Schema.Int])))
})
export type Entry = typeof Entry.Type

export const subject = "personal fields"

export const fieldKey = ({ aggregate, event, field, kind, version }: Field): string =>
  JSON.stringify([aggregate, event, version, field, kind])

export const describeFields = (fields: ReadonlyArray<Field>): string =>
  [...new Set(fields.map(({ event, field }) => `"${field}" of "${event}"`))].join(", ")

const latest = (entries: ReadonlyArray<Entry>): Map<string, RecordedField> =>
  new Map(entries.flatMap(({ fields }) => fields.map((field) => [fieldKey(field), field])))

const stillPersonal = (entries: ReadonlyArray<Entry>): Array<RecordedField> =>
  [...latest(entries).values()].filter(({ state }) => state !== "withdrawn")

/** The fields that are personal. */
export const readFields = (store: Store): Effect.Effect<Array<RecordedField>, StorageError> =>
  Effect.map(readEntries<Entry>(store, subject), stillPersonal)

/** The definitions of the events that have personal fields, former and retired ones included. */
export const personalEventsOf = ({ events, retired }: Aggregate.Any) =>
  [...new Set([...events, ...retired].flatMap(lineageOf))].filter(({ versions }) =>
    versions.some(({ payload }) => holdsPersonal(payload.ast))
  )

export const declaredBy: (aggregate: Aggregate.Any) => ReadonlyArray<Field> = memoize((aggregate: Aggregate.Any) =>
  personalEventsOf(aggregate).flatMap(({ name: event, versions }) =>
    versions.flatMap(({ payload }, index) =>
      fieldsOf(payload.ast).personal.map(({ field, kind = aggregate.name }) => ({
        aggregate: aggregate.name,
        event,
        version: index + 1,
        field,
        kind
      }))
    )
  )
)

/** For each aggregate and event, the most versions that any code has known. */
const versionsIn = (entries: ReadonlyArray<Entry>): Map<string, number> =>
  new Map(entries.flatMap(({ versions = [] }) => versions.map(([name, event, count]) => [`${name} ${event}`, count])))

/**
 * Says whether it has added a field that stored events may have in the clear. A field of an event, or of a version, that no
 * code has known before cannot have been stored so.
 */
export const addFields = (store: Store, fields: ReadonlyArray<Field>, counts: Entry["versions"] = []) => {
  let mayBeInTheClear = false
  const missing = Effect.fnUntraced(function* (entries: ReadonlyArray<Entry>) {
    const [recorded, known] = [latest(entries), versionsIn(entries)]
    const added = fields.filter((field) => (recorded.get(fieldKey(field))?.state ?? "withdrawn") === "withdrawn")
    const versions = counts.filter(([name, event, count]) => count > (known.get(`${name} ${event}`) ?? 0))
    if (added.length + versions.length === 0) return undefined

    const contents = yield* readContents(store)
    const isNew = ({ aggregate, event, version }: Field): boolean =>
      aggregate !== executionAggregate && // nothing records which steps have run before
      (!contents.get(aggregate)?.events.has(event) || version > (known.get(`${aggregate} ${event}`) ?? Infinity))
    mayBeInTheClear = !added.every(isNew)
    return {
      fields: added.map((field): RecordedField => ({ ...field, state: isNew(field) ? "encrypted" : "declared" })),
      versions: versions.toSorted(([, , a], [, , b]) => a - b)
    }
  })
  return fields.length === 0
    ? Effect.succeed(false)
    : Effect.map(completeEntries<Entry, StorageError>(store, subject, missing), () => mayBeInTheClear)
}

/** `addFields` for the entries of another storage, whose events are to be imported. `noteImported` then looks at those. */
export const adoptFields = (store: Store, entries: ReadonlyArray<Entry>): Effect.Effect<void, StorageError> =>
  addFields(
    store,
    stillPersonal(entries),
    entries.flatMap(({ versions = [] }) => versions)
  )

export const setState = (store: Store, fields: ReadonlyArray<Field>, state: State): Effect.Effect<void, StorageError> =>
  completeEntries<Entry, never>(store, subject, (entries) => {
    const recorded = latest(entries)
    const changed = fields.filter((field) => recorded.get(fieldKey(field))?.state !== state)
    return Effect.succeed(changed.length === 0 ? undefined : { fields: changed.map((field) => ({ ...field, state })) })
  }).pipe(Effect.asVoid)

/** `path` is what is left of a field's name, with a dot after each key. */
const hasValueAt = (json: unknown, path: string): boolean => {
  if (isBlank(json)) return false
  if (Array.isArray(json)) return json.some((item) => hasValueAt(item, path))
  if (path === "" || !Predicate.isObject(json)) return path === ""
  return Object.entries(json).some(([key, value]) =>
    [`${key}.`, "*."].some((start) => path.startsWith(start) && hasValueAt(value, path.slice(start.length)))
  )
}

type Content = Pick<StoredEvent, "name" | "payload" | "schemaVersion" | "stream">

/** Those of the fields that an event has in the clear. It needs no schema. */
export const inTheClear = <F extends Field>(fields: ReadonlyArray<F>, event: Content): Array<F> => {
  const { name, payload, schemaVersion, stream } = event
  const own = fields.filter((f) => f.event === name && f.version === schemaVersion && f.aggregate === stream.aggregate)
  const json: unknown = own.length === 0 ? null : tryParse(payload)
  return own.filter(({ field }) => hasValueAt(json, `${field}.`))
}

/** For events that have been stored without a command. The fields that they have in the clear must be encrypted again. */
export const noteImported = Effect.fnUntraced(function* (store: Store, events: () => ReadonlyArray<Content>) {
  const encrypted = (yield* readFields(store)).filter(({ state }) => state === "encrypted")
  const imported = encrypted.length === 0 ? [] : events()
  const open = new Set(imported.flatMap((event) => inTheClear(encrypted, contentOf(event))))
  // The next erasure looks through the executions.
  if (imported.some(({ stream }) => stream.aggregate === executionAggregate))
    for (const field of encrypted) if (field.aggregate === executionAggregate) open.add(field)
  if (open.size > 0) yield* setState(store, [...open], "guarded")
})

/** The fields of an aggregate that no code may store in the clear. */
export const readGuarded = (store: Store, aggregate: string): Effect.Effect<Array<Field>, StorageError> =>
  Effect.map(readFields(store), (all) => all.filter((f) => f.aggregate === aggregate && f.state !== "declared"))

const unknownTo = memoize((guarded: ReadonlyArray<Field>) =>
  memoize((aggregate: Aggregate.Any) => {
    const own = new Set(declaredBy(aggregate).map(fieldKey))
    return guarded.filter((field) => !own.has(fieldKey(field)))
  })
)

/** The error, if this code would store a guarded field in the clear. Code that declares them all parses nothing for it. */
export const whyNotStored = (
  guarded: ReadonlyArray<Field>,
  aggregate: Aggregate.Any,
  events: ReadonlyArray<Content> | undefined
): InvalidEvent | undefined => {
  if (guarded.length === 0 || events === undefined) return undefined
  const unknown = unknownTo(guarded)(aggregate)
  const [found] = unknown.length === 0 ? [] : events.flatMap((event) => inTheClear(unknown, event))
  return (
    found &&
    new InvalidEvent({
      event: found.event,
      problem: `the storage has its field "${found.field}" as personal, and this code would store it in the clear. Deploy the code that has Personal.of there. If it is not personal after all, run "eventfold encrypt --withdraw"`
    })
  )
}
