/** Reads the log's JSON Lines. */
import * as Data from "effect/Data"
import * as Predicate from "effect/Predicate"
import * as Rec from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import * as Stream from "effect/Stream"

export class BadLine extends Data.TaggedError("BadLine")<{ readonly line: number; readonly problem: string }> {
  override get message(): string {
    return `line ${this.line}: ${this.problem.replace(/\s+/g, " ")}`
  }
}

/** Reads a value in any spelling that `tidy` turns into one that `schema` takes. */
const tidied = <S extends Schema.Top>(schema: S, tidy: (value: unknown) => unknown) =>
  Schema.Unknown.pipe(
    Schema.decodeTo(schema, {
      decode: SchemaGetter.transform(tidy),
      encode: SchemaGetter.passthrough({ strict: false })
    })
  )

const tidiedText = <S extends Schema.Top>(schema: S, tidy: (text: string) => string) =>
  tidied(schema, (value) => {
    const text = Number.isSafeInteger(value) ? String(value) : value
    return typeof text === "string" ? tidy(text.normalize().trim().replace(/\s+/g, " ")) : text
  })

const timePattern =
  /^(\d{4})[-/]?(\d\d)[-/]?(\d\d)[T ](\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)? ?(?:(?:UTC|GMT)?([+-]\d\d):?(\d\d)?|Z|UTC|GMT)$/i

/** Respells a time that starts with the year and has an offset, as `Date` reads it. */
const isoTime = (text: string): string => {
  const [, year, month, day, hour, minute, second = "00", fraction = "0", hours = "+00", minutes = "00"] =
    timePattern.exec(text) ?? []
  if (hour === undefined) return text
  return `${year}-${month}-${day}T${hour.padStart(2, "0")}:${minute}:${second}.${fraction}${hours}:${minutes}`
}

/** A time without an offset would depend on where this runs, and `Date` takes 30 February for a day in March. */
const isInstant = (text: string): boolean =>
  timePattern.test(text) &&
  !Number.isNaN(Date.parse(text)) &&
  new Date(text.slice(0, 10)).toISOString().startsWith(text.slice(0, 10))

/** The log's own spelling: `A_DECLINED` and `O_SENT_BACK` for states and offers, `W_Valideren aanvraag` for work. */
const activityName = (text: string): string => {
  if (/^w_./i.test(text)) return text.slice(0, 3).toUpperCase() + text.slice(3).toLowerCase()
  if (!/^[ao][ _-]/i.test(text)) return text
  return text
    .toUpperCase()
    .replace(/[ _-]+/g, "_")
    .replace(/_CANCELED$/, "_CANCELLED")
}

/** U+FFFD is what bytes that are not UTF-8 decode to. It would make two names into one, and an invisible one two of one. */
const Name = Schema.NonEmptyString.check(
  Schema.isMaxLength(80),
  Schema.isPattern(/^[^\p{Cc}\p{Cf}\p{Cs}\uFFFD]*$/u, { expected: "printable text in UTF-8" })
)

const Time = Schema.String.check(
  Schema.makeFilter(isInstant, {
    expected: "a time like 2011-10-01T00:38:44.546+02:00, with the year first and an offset"
  })
)

const Fields = Schema.Struct({
  application: tidiedText(Name, (text) => text),
  activity: tidiedText(Name, activityName),
  transition: tidiedText(Name, (text) => text.toUpperCase()),
  at: tidiedText(Time, isoTime)
})

const decode = Schema.decodeUnknownResult(
  Schema.fromJsonString(
    tidied(Fields, (line) => (Predicate.isObject(line) ? Rec.mapKeys(line, (key) => key.trim().toLowerCase()) : line))
  )
)

const problemOf = (text: string, { message }: Schema.SchemaError): string => {
  if (text.includes("\0")) return "it is not UTF-8. Save the file as UTF-8"
  return /^{.*}$/.test(text)
    ? message
    : "expected JSON Lines: one whole JSON object on each line, and no comma after it"
}

export interface Line {
  readonly number: number
  readonly application: string
  readonly activity: string
  readonly transition: string
  readonly at: Date
}

/** Each line that is not blank, or what is wrong with it. */
export const parseLines = <E>(bytes: Stream.Stream<Uint8Array, E>): Stream.Stream<Result.Result<Line, BadLine>, E> =>
  bytes.pipe(
    Stream.decodeText(),
    Stream.splitLines,
    Stream.map((text, index) => ({ text: text.trim(), number: index + 1 })),
    Stream.filter(({ text }) => text !== ""),
    Stream.map(({ number, text }) =>
      Result.mapBoth(decode(text), {
        onSuccess: (line) => ({ ...line, number, at: new Date(line.at) }),
        onFailure: (error) => new BadLine({ line: number, problem: problemOf(text, error) })
      })
    )
  )
