/** Filters of the log: which events they let through, and how they combine. */
import type { StreamId } from "../../Envelope.ts"
import type { Filter } from "../../EventStore.ts"

type Names = ReadonlyArray<string> | undefined

export const passesStream = ({ aggregates, tenant }: Filter, stream: StreamId): boolean =>
  (aggregates?.includes(stream.aggregate) ?? true) && (tenant ?? stream.tenant) === stream.tenant

export const passes = (filter: Filter, event: { readonly name: string; readonly stream: StreamId }): boolean =>
  (filter.names?.includes(event.name) ?? true) && passesStream(filter, event.stream)

const includesAll = (wide: Names, narrow: Names): boolean =>
  wide === undefined || (narrow?.every((name) => wide.includes(name)) ?? false)

/** Whether `wide` lets through every event that `narrow` does. */
export const includes = (wide: Filter, narrow: Filter): boolean =>
  includesAll(wide.names, narrow.names) &&
  includesAll(wide.aggregates, narrow.aggregates) &&
  (wide.tenant === undefined || wide.tenant === narrow.tenant)

const allOf = (lists: ReadonlyArray<Names>): Names =>
  lists.includes(undefined) ? undefined : [...new Set(lists.flatMap((names) => names!))]

/** The narrowest filter that includes each of these, of which there is at least one. */
export const union = (filters: ReadonlyArray<Filter>): Filter => ({
  names: allOf(filters.map(({ names }) => names)),
  aggregates: allOf(filters.map(({ aggregates }) => aggregates)),
  tenant: filters.every(({ tenant }) => tenant === filters[0]!.tenant) ? filters[0]!.tenant : undefined
})
