/** Long executions, and large ones. */
import { expect, it } from "@effect/vitest"
import { Effect, Option, Schema } from "effect"
import { DurableDeferred } from "effect/workflow"
import { MemoryStorage } from "eventfold"
import { ExecutionEvent } from "eventfold/workflow"
import { TestClock } from "effect/testing"
import { scratchSqlite } from "../../../test/support/databases.ts"
import { run } from "../../../test/support/processes.ts"
import { blank, summarize } from "../src/internal/model/summary.ts"
import { define, durableSleep, engine, makeSteps, start } from "./support.ts"

const Main = define("main")
const range = (length: number) => Array.from({ length }, (_, index) => index)
const onMemory = Effect.provide(MemoryStorage.layer)

it.live("400 results of 500 KiB are recorded and replayed in a heap of 128 MB", () =>
  Effect.gen(function* () {
    const script = ["packages/workflow/test/fixtures/large.ts", yield* scratchSqlite, "400", "500"]
    const { code, stderr, stdout } = yield* run(["--max-old-space-size=128", ...script])
    expect(code, stderr).toBe(0)
    expect(JSON.parse(stdout)).toEqual({ ran: 400, intact: 400 })
  })
)

it.live("a long execution is not replayed for each signal that soon comes", () =>
  Effect.gen(function* () {
    const { step } = makeSteps()
    const round = (n: number) => DurableDeferred.make(`round ${n}`, { success: Schema.Int })
    let [passes, asked] = [0, -1]
    const body = Effect.gen(function* () {
      passes++
      yield* Effect.forEach(range(1000), (n) => step(`${n}`), { concurrency: "unbounded" })
      return String(yield* Effect.forEach(range(20), (n) => ((asked = n), DurableDeferred.await(round(n)))))
    })
    const { executions, here } = yield* engine(Main.toLayer(() => body))
    const id = yield* here(start(Main))
    for (const n of range(20)) {
      yield* Effect.repeat(Effect.sleep(5), { until: () => asked === n })
      yield* executions.signal(id, round(n), n)
    }
    expect(yield* here(Main.execute({ key: "k" }))).toBe(String(range(20)))
    expect(passes).toBeLessThan(10)
  }).pipe(Effect.scoped, onMemory)
)

it("an execution's row does not grow with its timers", () => {
  const timers = range(1000).map((n) =>
    ExecutionEvent.TimerSet.make({ at: 0, name: `${n}`, dueAt: 5000 - n, origin: {} })
  )
  expect(timers.reduce(summarize, blank).timers).toHaveLength(9)
})

it.effect("an execution with many timers is due at each of them in turn", () =>
  Effect.gen(function* () {
    const sleeps = range(12).map((n) => durableSleep(`${n}`, (12 - n) * 1000))
    const { executions, here } = yield* engine(
      Main.toLayer(() => Effect.as(Effect.all(sleeps, { concurrency: "unbounded" }), "done"))
    )
    const id = yield* here(start(Main))
    for (const n of range(12)) {
      expect(Option.getOrThrow(yield* executions.settled(id)).dueAt?.epochMilliseconds).toBe((n + 1) * 1000)
      yield* TestClock.adjust(1000)
    }
    expect(Option.getOrThrow(yield* executions.settled(id)).status).toBe("completed")
  }).pipe(Effect.scoped, onMemory)
)
