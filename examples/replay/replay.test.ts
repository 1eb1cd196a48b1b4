import { describe, expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { EventLog, MemoryStorage } from "eventfold"
import { postgresUrl, scratchDatabase, scratchSqlite } from "../../test/support/databases.ts"
import { run } from "../../test/support/processes.ts"
import { figures, replay } from "./replay.ts"

const traces = {
  "1": ["A_SUBMITTED", "O_SENT", "O_SENT", "A_ACTIVATED"],
  "2": ["A_SUBMITTED", "A_DECLINED"],
  "3": ["A_SUBMITTED", "A_DECLINED"],
  "4": ["A_SUBMITTED", "O_SENT", "A_CANCELLED"],
  "5": ["O_SENT_BACK", "W_Café"]
}
const lines = [0, 1, 2, 3].flatMap((step) =>
  Object.entries(traces)
    .filter(([, trace]) => step < trace.length)
    .map(([application, trace]) =>
      JSON.stringify({
        application,
        activity: trace[step],
        transition: "COMPLETE",
        at: `2011-10-0${step + 1}T00:00:00.5+02:00`
      })
    )
)
const expected = {
  events: 13,
  applications: 5,
  variants: 4,
  activated: 1,
  declined: 2,
  cancelled: 1,
  open: 1,
  offersSent: 3,
  longest: { application: "1", events: 4 }
}

/** Byte by byte, so that every character and line end is split. */
const feed = (text: string) =>
  replay(Stream.fromIterable(Buffer.from(text)).pipe(Stream.map((byte) => Uint8Array.of(byte))), () => Effect.void)

it.effect("blank lines, CRLF and a byte-order mark change nothing", () =>
  Effect.gen(function* () {
    yield* feed(`\uFEFF${lines.join("\r\n \r\n")}\r\n\r\n`)
    yield* feed(lines.join("\n"))
    expect(yield* figures).toEqual(expected)
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.effect.each<[string, (line: string) => string]>([
  ["a space for the T", (line) => line.replace("T00", " 00")],
  ["an offset without a colon", (line) => line.replace("+02:00", "+0200")],
  ["an offset in hours", (line) => line.replace("+02:00", "+02")],
  ["slashes, a comma and a space", (line) => line.replace(/-10-(..)T00:00:00.5/, "/10/$1 0:00:00,500000 ")],
  ["no punctuation in a time", (line) => line.replace(/-10-(..)T00:00:00/, "10$1T000000")],
  ["another zone", (line) => line.replace("00:00:00.5+02:00", "03:30:00.5 GMT+0530")],
  ["lower case", (line) => line.toLowerCase()],
  ["upper case", (line) => line.toUpperCase()],
  ["spaces around names", (line) => line.replace(/"([^"]+)"/g, `" $1\u00a0"`)],
  ["spaces for underscores", (line) => line.replace(/([AOT])_/g, "$1 ")],
  ["American spelling", (line) => line.replace("CANCELLED", "CANCELED")],
  ["decomposed accents", (line) => line.normalize("NFD")],
  ["a number for the application", (line) => line.replace(/"(\d)"/, "$1")]
])("a line with %s is the same as the clean line", ([, respell]) =>
  Effect.gen(function* () {
    yield* feed(lines.map((line, index) => (index % 2 === 0 ? respell(line) : line)).join("\n"))
    expect(yield* figures).toEqual(expected)
    yield* feed([...lines, ...lines.map(respell)].join("\n"))
    expect(yield* figures).toEqual(expected)
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.effect.each([
  ["{oops", "JSON"],
  [`{"application":"1"}`, "activity"],
  [`${lines[0]},`, "no comma"],
  [Buffer.from(lines[0]!, "utf16le").toString(), "UTF-8"],
  [lines[0]!.replace(`"1"`, "1.5"), "application"],
  [lines[0]!.replace("A_", "A_\u200b"), "printable"],
  [lines[0]!.replace("2011-10-01", "01/10/2011"), "year first"],
  [lines[0]!.replace("+02:00", " CEST"), "offset"],
  [lines[0]!.replace("+02:00", "+25:00"), "a time like"],
  [lines[0]!.replace(`"1"`, `"${"1".repeat(600)}"`), "application"],
  [lines[0]!.replace("A_", "\uFFFD"), "UTF-8"],
  [lines[0]!.replace("+02:00", ""), "a time like"],
  [lines[0]!.replace("10-01", "02-30"), "a time like"]
] as const)("a bad line is reported with its number, and the corrected input can be fed again: %#", ([bad, problem]) =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(feed([lines[0], "", bad].join("\n")))
    expect(error.message).toMatch(new RegExp(`^line 3: .*${problem}`))
    expect(yield* EventLog.head).toBe(1)
    yield* feed(lines.join("\n"))
    expect(yield* figures).toEqual(expected)
  }).pipe(Effect.provide(MemoryStorage.layer))
)

describe("the command", () => {
  const main = (input: string, env = {}) => run(["examples/replay/main.ts", "--json"], { input, env })

  it.live("uses a temporary file by default, and exits with 1 on a bad line", () =>
    Effect.gen(function* () {
      expect(JSON.parse((yield* main(lines.join("\n"))).stdout)).toEqual(expected)
      expect(yield* main("\nnope")).toMatchObject({
        code: 1,
        stdout: "",
        stderr: expect.stringMatching(/^BadLine: line 2: .*\n$/)
      })
    })
  )

  for (const [name, available, database] of [
    ["SQLite", true, scratchSqlite],
    ["PostgreSQL", postgresUrl !== undefined, scratchDatabase()]
  ] as const) {
    it.live.skipIf(!available)(`stores nothing twice on ${name}`, () =>
      Effect.gen(function* () {
        const env = { EVENTFOLD_DATABASE_URL: yield* database }
        yield* main(lines.slice(0, 7).join("\n"), env)
        for (const _ of [1, 2]) expect(JSON.parse((yield* main(lines.join("\n"), env)).stdout)).toEqual(expected)
      })
    )
  }
})
