/** Reads the log's JSON Lines. */
import * as Data from "effect/Data"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"

export class BadLine extends Data.TaggedError("BadLine")<{ readonly line: number; readonly problem: string }> {
  override get message(): string {
    return `line ${this.line}: ${this.problem.replace(/\s+/g, " ")}`
  }
}

/** A time without an offset would depend on where this runs, and `Date` takes 30 February for a day in March. */
const isInstant = (text: string): boolean =>
  /^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/.test(text) &&
  !Number.isNaN(Date.parse(text)) &&
  new Date(text.slice(0, 10)).toISOString().startsWith(text.slice(0, 10))

/** U+FFFD is what bytes that are not UTF-8 decode to, and would make two names into one. */
const Name = Schema.NonEmptyString.check(
  Schema.isTrimmed(),
  Schema.isMaxLength(80),
  Schema.isPattern(/^[^\p{Cc}\p{Cs}\uFFFD]*$/u, { expected: "printable text in UTF-8" })
)

const decode = Schema.decodeUnknownResult(
  Schema.fromJsonString(
    Schema.Struct({
      application: Name,
      activity: Name,
      transition: Name,
      at: Schema.String.check(Schema.makeFilter(isInstant, { expected: "a time like 2011-10-01T00:38:44.546+02:00" }))
    })
  )
)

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
        onFailure: ({ message }) => new BadLine({ line: number, problem: message })
      })
    )
  )
