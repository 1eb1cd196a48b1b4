/** Times as callers give them. */
import * as DateTime from "effect/DateTime"

/** Whole milliseconds, or `NaN` for what no `Date` can hold. */
export const millisOf = (time: unknown): number =>
  DateTime.isDateTime(time)
    ? new Date(DateTime.toEpochMillis(time)).getTime()
    : time instanceof Date
      ? time.getTime()
      : Number.NaN
