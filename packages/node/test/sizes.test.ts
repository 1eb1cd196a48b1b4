/** Each process here has a heap of 128 MB, and more data than that to get through. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { postgresUrl, scratchDatabase, scratchSqlite } from "../../../test/support/databases.ts"
import { run } from "../../../test/support/processes.ts"
import { tablePages } from "../src/internal/cli/output.ts"

const resultOf = Effect.fnUntraced(function* (url: string, scenario: string, count: number, kibibytes: number) {
  const script = ["packages/node/test/fixtures/large.ts", url, scenario, `${count}`, `${kibibytes}`]
  const { code, stderr, stdout } = yield* run(["--max-old-space-size=128", ...script])
  expect(code, stderr).toBe(0)
  return JSON.parse(stdout.trim().split("\n").at(-1)!) as unknown
})

describe.concurrent("in a small heap", () => {
  it.live.each([
    [
      "a long history is caught up, rebuilt and loaded",
      "history",
      80_000,
      2,
      { caughtUp: 80, rebuilt: 80, loaded: 80_000 }
    ],
    ["a view folds and lists large rows", "rows", 500, 256, { listed: 500 }],
    ["a row that keeps growing stops its view", "growth", 2000, 256, { overLimitAt: 32 }],
    ["large events are appended while the broker hangs, and read", "events", 300, 512, { version: 300, inLog: 300 }],
    ["a subscriber has many handlers for large events", "handlers", 16, 512, { calls: 640 }],
    ["a long append has large metadata", "metadata", 20_000, 15, { notes: 20_000 }]
  ] as const)("%s", ([, scenario, count, kibibytes, expected]) =>
    Effect.gen(function* () {
      expect(yield* resultOf(yield* scratchSqlite, scenario, count, kibibytes)).toEqual(expected)
    })
  )

  it.live.skipIf(postgresUrl === undefined)("many loads of large streams wait for connections", () =>
    Effect.gen(function* () {
      expect(yield* resultOf(yield* scratchDatabase(), "loads", 50, 100)).toEqual({ versions: [42] })
    })
  )
})

it.effect("a table of wide rows is printed before many of them have been read", () =>
  Effect.gen(function* () {
    let read = 0
    const rows = Stream.mapEffect(Stream.range(1, 10), (n) => Effect.succeed([(read = n), "x".repeat(2 ** 19)]))
    const readAtEachLine = yield* Stream.runCollect(Stream.map(tablePages(["N", "TEXT"], rows), () => read))
    expect(readAtEachLine).toEqual([2, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10])
  })
)
