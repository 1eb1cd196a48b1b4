import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { MemoryStorage, Operations } from "eventfold"

const header = `{"type":"header","format":"eventfold","version":1}`
const event = (version: number, fields: object = {}) =>
  JSON.stringify({
    type: "event",
    aggregate: "account",
    stream: "é😀",
    version,
    id: `e-${version}`,
    name: "paid",
    recordedAt: "2024-05-31T12:00:00.5+02:00",
    payload: { cents: version },
    ...fields
  })
const fileOf = (...lines: Array<string>) => [header, ...lines, `{"type":"end"}`].join("\n")
const clean = fileOf(event(1), event(2))

/** Gives the lines of the events that the input has left in a new storage. */
const imported = (input: Stream.Stream<Uint8Array | string>) =>
  Operations.Operations.use(({ exportEvents, importEvents }) =>
    Effect.andThen(importEvents(input), Stream.runCollect(exportEvents()))
  ).pipe(
    Effect.map((lines) => lines.filter((line) => line.startsWith(`{"type":"event"`))),
    Effect.provide(Layer.provide(Operations.layer({}), MemoryStorage.layer), { local: true })
  )

const byteByByte = (text: string) => Stream.map(Stream.fromIterable(Buffer.from(text)), (byte) => Uint8Array.of(byte))

it.live.each([
  ["CRLF, a byte-order mark and blank lines", `\uFEFF${clean.replaceAll("\n", "\r\n \r\n")}\r\n\r\n`],
  ["spaces between fields", clean.replaceAll(`":`, `": `).replaceAll(`,"`, `, "`)],
  ["fields in another order", clean.replace(/\{("type":"event".*),("payload":.*)\}/g, "{$2,$1}")],
  ["a field after the payload", clean.replace(/(,"name":"paid")(.*)\}/g, "$2$1}")],
  [
    "nulls for what is optional",
    fileOf(...[1, 2].map((n) => event(n, { tenant: null, occurredAt: null, metadata: null })))
  ],
  ["times as PostgreSQL prints them", clean.replaceAll("T12:00:00.5+02:00", " 12:00:00.500000+02")],
  ["an offset without a colon", clean.replaceAll("12:00:00.5+02:00", "06:30:00.5-0330")],
  ["another offset", clean.replaceAll("12:00:00.5+02:00", "10:00:00.500Z")]
] as const)("a file with %s imports like a clean one", ([, text]) =>
  Effect.gen(function* () {
    const expected = yield* imported(Stream.make(clean))
    expect(expected.map((line) => JSON.parse(line))).toMatchObject([
      { stream: "é😀", recordedAt: "2024-05-31T10:00:00.500Z", payload: { cents: 1 }, quiet: true },
      { version: 2 }
    ])
    expect(yield* imported(byteByByte(text))).toEqual(expected)
  })
)

it.live("metadata may have an entry named payload", () =>
  Effect.gen(function* () {
    const metadata = { a: "1", payload: "2" }
    const [line] = yield* imported(Stream.make(fileOf(event(1, { metadata }))))
    expect(yield* imported(Stream.make(fileOf(line!)))).toEqual([line])
    expect(JSON.parse(line!)).toMatchObject({ metadata, payload: { cents: 1 } })
  })
)

const command = { key: "k", events: 2 }

it.live.each<[string | Uint8Array, string]>([
  ["\n", "input: it is empty"],
  [Buffer.from(`\uFEFF${clean}`, "utf16le"), "line 1: it is not UTF-8"],
  [Buffer.from(clean, "utf16le"), "line 1: it is not UTF-8"],
  [Buffer.from(clean.replaceAll("😀", ""), "latin1"), "line 2: it is not UTF-8"],
  [clean.replaceAll("\n", "\r"), "line 1: it has a carriage return"],
  [event(1), "line 1: expected the header"],
  [clean.replace(`"version":1`, `"version":2`), "line 1: the file has format version 2"],
  [`${clean}\n${clean}`, "line 5: line 4 has ended the file"],
  [`${header}\n\n${event(1)}\n`, "line 3: the file is cut off after this line"],
  [`${header}\n${event(1).slice(0, -9)}`, "line 2: it is cut off"],
  [fileOf("", "{oops"), "line 3: it is not JSON"],
  [fileOf("[]"), "line 2: expected a JSON object"],
  [fileOf(`{"type":"snapshot"}`), `line 2: field "type"`],
  [fileOf(`{"type":"key","tenant":"","kind":"k","id":"1","keyId":"1","secret":"AAAA"}`), "line 2: expected 32 bytes"],
  [fileOf(event(1, { occuredAt: "" })), `line 2: field "occuredAt": an event has no such field`],
  [fileOf(event(1, { payload: undefined })), `field "payload": it is missing`],
  [fileOf(event(1, { stream: "a\0" })), `field "stream": it holds a NUL`],
  [fileOf(event(1, { id: "x".repeat(513) })), `field "id": it has more than 512 bytes`],
  [fileOf(event(1, { name: "was paid" })), `field "name"`],
  [fileOf(event(0)), `field "version"`],
  [fileOf(event(1, { metadata: { attempt: 1 } })), `field "metadata"`],
  [fileOf(event(1, { recordedAt: "2024-05-31T12:00:00" })), `field "recordedAt": expected a time with its offset`],
  [fileOf(event(1, { recordedAt: "2023-02-29T12:00:00Z" })), `field "recordedAt"`],
  [fileOf(event(1), event(3)), `line 3: account "é😀" goes from version 1 to version 3`],
  [fileOf(event(1), event(1, { id: "b", stream: "b" }), event(2), event(4)), "line 5: account"],
  [fileOf(event(1), event(2, { id: "e-1" })), `line 3: line 2 has the event id "e-1" too`],
  [fileOf(...[1, 2].map((n) => event(n, { command: { key: "k" } }))), `line 3: line 2 has the idempotency key "k" too`],
  [fileOf(event(1, { command }), event(1, { stream: "b" })), "line 3: expected event 2 of the command at line 2"],
  [fileOf(event(1), event(1, { id: "x", tenant: "acme" })), `line 3: aggregate "account" has no tenants`]
])("bad input is refused with its line and its cause: %#", ([input, message]) =>
  Effect.map(Effect.flip(imported(Stream.make(input))), (error) => expect(error.message).toContain(message))
)

it.live("a repeated id is found although the first has long left the memory", () =>
  Effect.gen(function* () {
    const long = (n: number) => String(n).padStart(500, "x")
    const lines = Array.from({ length: 12_000 }, (_, n) => event(n + 1, { id: long(n % 11_999) }))
    const error = yield* Effect.flip(imported(Stream.make(fileOf(...lines))))
    expect(error.message).toContain("line 12001: line 2 has the event id")
  })
)

/** The check joins the versions of so many streams in memory, before it writes them out. */
const maxOpenRanges = 20_000

it.live.each([
  [2, `line ${maxOpenRanges + 4}: account "é😀" goes from version 2 to version 2`],
  [4, `line ${maxOpenRanges + 4}: account "é😀" goes from version 2 to version 4`]
] as const)("a stream that goes on at version %i is refused, although many others lie between", ([version, message]) =>
  Effect.gen(function* () {
    const others = Array.from({ length: maxOpenRanges }, (_, n) => event(1, { id: `${n}`, stream: `${n}` }))
    const file = fileOf(event(1), event(2), ...others, event(version, { id: "last" }))
    expect((yield* Effect.flip(imported(Stream.make(file)))).message).toContain(message)
  })
)
