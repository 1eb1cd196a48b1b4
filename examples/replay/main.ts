import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Stream from "effect/Stream"
import { describeError } from "eventfold/Errors"
import * as NodeStorage from "eventfold/node/NodeStorage"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { parseArgs } from "node:util"
import { figures, replay } from "./replay.ts"

const usage = `Usage: npm run --silent replay [-- --json] < log.jsonl
Each line is {"application": "...", "activity": "...", "transition": "...", "at": "2011-10-01T00:38:44.546+02:00"}.
EVENTFOLD_DATABASE_URL names the database. Without it, a temporary SQLite file is used.`

const { stderr, stdin } = process

const Storage = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "eventfold-replay-"))),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true }))
).pipe(
  Effect.map((folder) => NodeStorage.layer({ defaultUrl: `sqlite:${join(folder, "replay.sqlite")}` })),
  Layer.unwrap
)

const status = (text: string) => Effect.sync(() => void (stderr.isTTY && stderr.write(`\r\x1b[K${text}`)))
const whole = (value: number): string => Math.round(value).toLocaleString("en-US")

const main = Effect.gen(function* () {
  const { help, json } = parseArgs({ options: { json: { type: "boolean" }, help: { type: "boolean" } } }).values
  if (help || stdin.isTTY) return console.log(usage)

  const start = performance.now()
  const progress = (lines: number) =>
    status(`${whole(lines)} lines, ${whole((1000 * lines) / (performance.now() - start))} a second`)
  const result = yield* replay(
    Stream.fromAsyncIterable<Uint8Array, unknown>(stdin, (error) => error),
    progress
  ).pipe(Effect.andThen(figures), Effect.ensuring(status("")), Effect.provide(Storage))

  if (json) return console.log(JSON.stringify(result))
  const { longest, ...counts } = result
  for (const [name, count] of Object.entries(counts)) console.log(`${name.padEnd(13)}${whole(count).padStart(9)}`)
  if (longest !== null)
    console.log(
      `${"longest".padEnd(13)}${whole(longest.events).padStart(9)} events, application ${describeError(longest.application)}`
    )
})

main.pipe(
  Effect.tapCause((cause) =>
    Effect.sync(() => Cause.hasInterruptsOnly(cause) || console.error(describeError(Cause.squash(cause))))
  ),
  Effect.provideService(Logger.LogToStderr, true),
  NodeRuntime.runMain({ disableErrorReporting: true })
)
