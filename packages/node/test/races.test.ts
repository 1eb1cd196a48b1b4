/** Decisions across streams from several processes at once, audited from the log's order. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Record, Stream } from "effect"
import { EventLog, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { scratchFolder, scratchSqlite, servers } from "../../../test/support/databases.ts"
import { run } from "../../../test/support/processes.ts"
import { racers, rounds, Uses, Wrote } from "./fixtures/cells.ts"

for (const { available, name, scratch } of [{ name: "SQLite", available: true, scratch: scratchSqlite }, ...servers])
  it.live.skipIf(!available)(
    `on ${name}, each race has one winner, and each decision saw all that the log has before it`,
    () =>
      Effect.gen(function* () {
        const [url, folder] = [yield* scratch, yield* scratchFolder]
        const here = Effect.provideContext(yield* Layer.build(NodeStorage.layer({ url })))
        const race = Effect.fnUntraced(function* (racer: number) {
          const args = ["packages/node/test/fixtures/racer.ts", String(racer), folder]
          const { code, stderr, stdout } = yield* run(args, { env: { EVENTFOLD_DATABASE_URL: url } })
          expect({ code, stderr }, stdout).toEqual({ code: 0, stderr: "" })
          return JSON.parse(stdout) as Array<string>
        })
        const acknowledged = yield* Effect.forEach(racers, race, { concurrency: "unbounded" })
        const log = yield* here(Stream.runCollect(EventLog.stream({ events: [Wrote] })))
        expect(log.map(({ stream }) => stream.id).sort()).toEqual(acknowledged.flat().sort())

        const [streams, rows]: [Record<string, number>, Record<string, number>] = [{}, {}]
        let lastSkipped: number | undefined
        for (const { event, position, stream } of log) {
          // A decision on a row may miss a simultaneous event of a writer without the view, and no other.
          const mayMiss = event.round === lastSkipped ? 1 : 0
          if (event.skipsView) lastSkipped = event.round
          expect(event, `what "${stream.id}" saw at position ${position}`).toMatchObject({
            streams: Record.map(event.streams, (_, id) => streams[id] ?? 0),
            rows: Record.map(event.rows, (_, key) => expect.toBeOneOf([rows[key] ?? 0, (rows[key] ?? 0) - mayMiss]))
          })
          streams[stream.id] = (streams[stream.id] ?? 0) + 1
          for (const key of event.keys) rows[key] = (rows[key] ?? 0) + 1
        }
        const page = yield* here(View.list(Uses, { limit: 1000 }))
        expect(Object.fromEntries(page.rows.map(({ key, value }) => [key, value]))).toEqual(rows)

        const races = ["skew on streams", "skew on rows", "first use of a row", "first use of an idempotency key"]
        const each = racers.length * rounds.length
        const byRace = Object.groupBy(log, ({ stream }) => stream.id.split("/")[0]!)
        expect(Record.map(byRace, (events) => events!.length)).toEqual({
          ...Object.fromEntries(races.flatMap((race) => rounds.map((round) => [`${race} ${round}`, 1]))),
          hot: each,
          "reads the stream": each,
          "reads the row": each
        })
      }).pipe(Effect.scoped)
  )
