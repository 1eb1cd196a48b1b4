/** Moves the catalog. The target may have entries of its own, since code records itself when it starts. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Aggregate from "../../../Aggregate.ts"
import type { InvalidInput, StorageError } from "../../../Errors.ts"
import { contentsOf, type Entry, readContents, remember, subject } from "../../catalog/contents.ts"
import { declareFields } from "../../catalog/declaring.ts"
import { completeEntries, readEntries, type Store } from "../../catalog/entries.ts"
import * as personal from "../../catalog/personalFields.ts"
import * as renames from "../../catalog/renames.ts"
import type { Stores } from "../../context/stores.ts"
import { isAct } from "../../model/acts.ts"
import type { CatalogLine } from "./format.ts"
import type { Input } from "./input.ts"
import { badLine } from "./lines.ts"

/** The samples of folds and of key functions. The other subjects are about the storage that has them. */
const isOfEditions = (name: string): boolean => /^(aggregate|view|key)\//.test(name)

export const catalogLines = (store: Store, isWhole: boolean): Stream.Stream<CatalogLine, StorageError> =>
  Stream.fromArrayEffect(Effect.map(store.catalog.subjects, (all) => all.toSorted())).pipe(
    Stream.filter(
      (name) => [subject, personal.subject, renames.subject].includes(name) || (isWhole && isOfEditions(name))
    ),
    Stream.mapEffect((name) =>
      Effect.map(readEntries<CatalogLine["entry"]>(store, name), (entries) =>
        entries.map((entry): CatalogLine => ({ type: "catalog", subject: name, entry }))
      )
    ),
    Stream.flattenIterable
  )

const isAggregateEntry = Schema.is(
  Schema.Struct({
    aggregate: Schema.String,
    tenancy: Schema.Literals(["tenants", "none", "both"]),
    events: Schema.Array(Schema.String)
  })
)
const Edition = Schema.Struct({ edition: Schema.Int, id: Schema.String })
const isEdition = Schema.is(Edition)

const isFieldsEntry = Schema.is(personal.Entry)

const isRenames = Schema.is(
  Schema.Array(Schema.Struct({ aggregate: Schema.String, from: Schema.String, to: Schema.String }))
)

const isEntryOf = (name: string, entry: unknown): boolean => {
  if (name === subject) return isAggregateEntry(entry)
  if (name === renames.subject) return isRenames(entry)
  return name === personal.subject ? isFieldsEntry(entry) : isOfEditions(name) && isEdition(entry)
}

const describeTenancy = { tenants: "has tenants", none: "has no tenants" }

/** The entries that the target needs for the input's aggregates. It fails if some streams would be out of sight there. */
export const planAggregates = Effect.fnUntraced(function* (
  store: Store,
  input: Input,
  definitions: ReadonlyArray<Aggregate.Any>,
  isWhole: boolean
): Effect.fn.Return<Array<Entry>, InvalidInput | StorageError> {
  for (const { entry, line, subject: name } of input.catalog) {
    if (!isEntryOf(name, entry)) return yield* badLine(line, "it is no entry that an export writes")
  }
  const source = contentsOf(input.catalog.flatMap(({ entry }) => (isAggregateEntry(entry) ? [entry] : [])))
  const target = yield* readContents(store)
  const wanted: Array<Entry> = []

  for (const [aggregate, seen] of input.aggregates) {
    if (isAct({ stream: { aggregate, tenant: "", id: "" } })) continue
    const defined = definitions.find(({ name }) => name === aggregate)
    const declared = defined && (defined.tenancy === true ? "tenants" : "none")
    const isMixed = source.get(aggregate)?.tenancy === "both" && (isWhole || !target.has(aggregate))
    const first = (seen.none ?? Infinity) < (seen.tenants ?? Infinity) ? "none" : "tenants"
    const tenancy = isMixed ? "both" : (target.get(aggregate)?.tenancy ?? declared ?? first)
    const stray = tenancy === "both" ? undefined : seen[tenancy === "none" ? "tenants" : "none"]
    if (tenancy !== "both" && stray !== undefined) {
      const own = tenancy === "none" ? "one" : "none"
      return yield* badLine(stray, `aggregate "${aggregate}" ${describeTenancy[tenancy]}, but this event has ${own}`)
    }
    wanted.push({ aggregate, tenancy, events: [...seen.events] })
  }

  for (const [aggregate, { events, tenancy }] of isWhole ? source : []) {
    const settled = wanted.find((entry) => entry.aggregate === aggregate) ?? target.get(aggregate)
    wanted.push({ aggregate, tenancy: settled?.tenancy ?? tenancy, events: [...events] })
  }
  return wanted
})

/** Tells the target which fields are personal, so that it can forget their subjects. Call it before `recordAggregates`. */
export const recordFields = Effect.fnUntraced(function* (
  stores: Stores,
  input: Input,
  definitions: ReadonlyArray<Aggregate.Any>
) {
  yield* personal.adoptFields(
    stores.events,
    input.catalog.flatMap(({ entry }) => (isFieldsEntry(entry) ? [entry] : []))
  )
  for (const aggregate of definitions) yield* declareFields(stores, aggregate)
})

export const recordAggregates = (store: Store, wanted: ReadonlyArray<Entry>): Effect.Effect<void, StorageError> => {
  const missing = (entries: ReadonlyArray<Entry>): Entry | undefined => {
    const contents = contentsOf(entries)
    for (const { aggregate, events, tenancy } of wanted) {
      const stored = contents.get(aggregate)
      const added = events.filter((name) => !stored?.events.has(name))
      const next = tenancy === "both" ? tenancy : (stored?.tenancy ?? tenancy)
      if (added.length > 0 || next !== stored?.tenancy) return { aggregate, tenancy: next, events: added }
    }
    return undefined
  }
  return Effect.map(
    completeEntries(store, subject, (entries: ReadonlyArray<Entry>) => Effect.succeed(missing(entries))),
    (entries) => void remember(store, entries)
  )
}

/** Lets followers that know only an event's old name stop at its new one, as in the source. Gives all that are known. */
export const recordRenames = (store: Store, { catalog }: Input): ReturnType<typeof renames.recordRenames> =>
  renames.recordRenames(
    store,
    catalog.flatMap(({ entry }) => (isRenames(entry) ? entry : []))
  )

/** The number that an edition of the source has in the target. */
export type Renumber = (subject: string, edition: number) => number

/** Adds the source's samples to the target's. An edition that shares a sample with one of the target takes its number. */
export const recordEditions = Effect.fnUntraced(function* (
  store: Store,
  lines: ReadonlyArray<CatalogLine>
): Effect.fn.Return<Renumber, StorageError> {
  type Sample = typeof Edition.Type
  const numbers = new Map<string, number>()
  for (const [name, own] of Map.groupBy(lines, (line) => line.subject)) {
    const samples = own.flatMap(({ entry }) => (isEdition(entry) ? [entry] : []))
    const numberIn = (entries: ReadonlyArray<Sample>, edition: number): number =>
      entries.find(({ id }) => samples.some((each) => each.id === id && each.edition === edition))?.edition ??
      Math.max(0, ...entries.map((entry) => entry.edition)) + 1
    const missing = (entries: ReadonlyArray<Sample>) => {
      const sample = samples.find(({ id }) => entries.every((entry) => entry.id !== id))
      return Effect.succeed(sample && { ...sample, edition: numberIn(entries, sample.edition) })
    }
    const entries = yield* completeEntries(store, name, missing)
    for (const { edition } of samples) numbers.set(`${name} ${edition}`, numberIn(entries, edition))
  }
  return (name, edition) => numbers.get(`${name} ${edition}`) ?? edition
})
