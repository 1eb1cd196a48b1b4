/** The commands that move events between storages. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Stdio } from "effect/Stdio"
import * as Stream from "effect/Stream"
import { describeError, InvalidInput } from "eventfold/Errors"
import type { ImportProgress, ImportResult, Selection } from "eventfold/Moving"
import type { Service } from "eventfold/Operations"
import { randomUUID } from "node:crypto"
import { createReadStream, existsSync } from "node:fs"
import { open, rename, rm } from "node:fs/promises"
import { type App, handler } from "./app.ts"
import { confirm, yesFlag } from "./confirm.ts"
import { fail } from "./exits.ts"
import { optional, type Parsed, toggle } from "./flags.ts"
import { count, isClosedPipe, jsonFlag, print, printLines, printToStderr } from "./output.ts"
import { progressMeter } from "./progress.ts"

const fileArgument = (description: string) =>
  Argument.String("file").pipe(
    Argument.withDescription(description),
    Argument.optional,
    Argument.map((file) => Option.getOrUndefined(Option.filter(file, (name) => name !== "-")))
  )

const selectionFlags = {
  tenant: optional(Flag.String("tenant"), "Only this tenant"),
  stream: optional(Flag.String("stream"), "Only this stream, as aggregate/id. Add --tenant if it has one")
}

const selectionOf = ({ stream, tenant }: Parsed<typeof selectionFlags>) => {
  if (stream === undefined) return Effect.succeed<Selection>({ tenant })
  const [, aggregate, id] = /^([^/]+)\/(.+)$/s.exec(stream) ?? []
  if (aggregate === undefined || id === undefined) return fail("usage", "--stream is aggregate/id, as in account/a-17")
  return Effect.succeed<Selection>({ tenant, stream: { aggregate, id } })
}

const fileError = (file: string) => (cause: unknown) =>
  new InvalidInput({ input: `file ${JSON.stringify(file)}`, problem: describeError(cause).replace(/^Error: /, "") })

/** The file gets its name only when it is complete and on disk. Only its owner can read it. */
const writeFile = Effect.fnUntraced(function* <E>(file: string, text: Stream.Stream<string, E>) {
  if (existsSync(file))
    return yield* fail("usage", `${JSON.stringify(file)} exists already. Remove it, or name another file`)
  const attempt = <A>(work: () => Promise<A>) => Effect.tryPromise({ try: work, catch: fileError(file) })
  const unfinished = `${file}.${randomUUID().slice(0, 8)}.unfinished`
  const handle = yield* Effect.acquireRelease(
    attempt(() => open(unfinished, "wx", 0o600)),
    (handle) => Effect.promise(() => handle.close().then(() => rm(unfinished, { force: true })))
  )
  yield* Stream.runForEach(text, (chunk) => attempt(() => handle.appendFile(chunk)))
  yield* attempt(() => handle.sync().then(() => rename(unfinished, file)))
}, Effect.scoped)

const exportConfig = {
  file: fileArgument("Where to write; standard output by default"),
  ...selectionFlags,
  keys: toggle("keys", "Add the keys of personal fields. Whoever has the export can then read those fields")
}

const exportEvents = Effect.fnUntraced(function* (operations: Service, config: Parsed<typeof exportConfig>) {
  const { file, keys } = config
  const isOnTerminal = file === undefined && process.stdout.isTTY
  const onProgress = isOnTerminal ? undefined : progressMeter("export", performance.now())
  const lines = operations.exportEvents({ ...(yield* selectionOf(config)), keys, onProgress })
  // A terminal gets control characters as escapes. Anywhere else, payloads stay as they are stored.
  if (isOnTerminal) return yield* printLines(Stream.map(lines, (line) => line.trimEnd()))
  const text = Stream.mapArray(lines, (chunk) => [chunk.join("")])
  if (file !== undefined) return yield* writeFile(file, text)
  yield* Effect.catchIf(Stream.run(text, (yield* Stdio).stdout({ endOnDone: false })), isClosedPipe, () =>
    fail("failed", "the export is incomplete, since its reader has closed the pipe")
  )
})

const importConfig = {
  file: fileArgument("What to read; standard input by default"),
  ...selectionFlags,
  deliver: optional(
    Flag.Boolean("deliver"),
    "Give the events to subscribers and relays. --no-deliver gives them none, even of a whole export"
  ),
  dryRun: toggle("dry-run", "Check the input against the storage, and store nothing"),
  abandon: toggle("abandon", "Give up a partial import that has stopped, and keep the events that it has stored"),
  yes: yesFlag,
  json: jsonFlag
}

/** One meter for each phase. */
const importMeter = (): ((progress: ImportProgress) => Effect.Effect<void>) => {
  const meters = new Map<string, ReturnType<typeof progressMeter>>()
  let lastHeard = performance.now()
  return ({ events, phase, total }) => {
    if (!meters.has(phase)) meters.set(phase, progressMeter(phase, lastHeard))
    lastHeard = performance.now()
    return meters.get(phase)!({ position: events, head: total ?? Infinity })
  }
}

const describe = (result: ImportResult, { deliver, dryRun }: Parsed<typeof importConfig>): Array<string> => {
  const { forgotten, keys, kind, skipped, stored, tombstones } = result
  const parts = [
    count(stored, "event"),
    keys > 0 && count(keys, "key"),
    tombstones > 0 && count(tombstones, "tombstone")
  ]
  const delivery =
    kind === "whole"
      ? "Subscribers and relays go on where they were in the source. Views and projections are built anew."
      : `Subscribers and relays ${deliver ? "get" : "do not get"} the imported events.`
  return [
    `${dryRun ? "Would import" : "Imported"} ${parts.filter(Boolean).join(", ")}.`,
    skipped > 0 && `${count(skipped, "event")} skipped, which the storage had already.`,
    forgotten > 0 && `${count(forgotten, "subject")} of this storage forgotten, as in the source.`,
    forgotten > 0 && !dryRun && `Run "eventfold history wait" to wait until no view or projection holds their values.`,
    (stored > 0 || kind === "whole") && delivery
  ].filter((line) => line !== false)
}

const abandon = Effect.fnUntraced(function* (operations: Service, { json, yes }: Parsed<typeof importConfig>) {
  yield* confirm(
    ["The unfinished import is given up. Its streams can be written again, though some may lack their later events."],
    yes
  )
  yield* operations.abandonImport
  yield* print(json ? JSON.stringify({ abandoned: true }) : "The import was abandoned.")
})

const confirmErasures = ({ forgotten }: ImportResult, yes: boolean) => {
  const plan = `This destroys the keys of ${count(forgotten, "subject")} whom the source has forgotten, which cannot be undone.`
  return forgotten === 0 ? Effect.void : confirm([plan], yes)
}

const importEvents = Effect.fnUntraced(function* (operations: Service, config: Parsed<typeof importConfig>) {
  if (config.abandon) return yield* abandon(operations, config)
  const { deliver, dryRun, file, json, yes } = config
  const selection = yield* selectionOf(config)
  if (file === undefined && process.stdin.isTTY)
    return yield* fail("usage", "name a file, or pipe an export into this command")
  const input: Stream.Stream<Uint8Array, unknown> =
    file === undefined
      ? (yield* Stdio).stdin
      : Stream.fromAsyncIterable(createReadStream(file, { highWaterMark: 1024 * 1024 }), fileError(file))
  const stdio = yield* Stdio
  const onChecked = (plan: ImportResult) => Effect.provideService(confirmErasures(plan, yes), Stdio, stdio)
  const options = { ...selection, deliver, dryRun, onChecked, onProgress: importMeter() }
  const result = yield* operations.importEvents(input, options)
  if (result.isWholeExport && result.kind === "partial" && result.stored > 0 && deliver === undefined)
    yield* printToStderr(
      "This import is partial, so the export's checkpoints and failures are left out. They go only with all of it, into an empty storage."
    )
  yield* print(...(json ? [JSON.stringify(result)] : describe(result, config)))
})

export const moving = (app: App) => {
  // Only the rebuild of an inline projection runs the application's code.
  const layer = app.followers.some(({ kind }) => kind === "projection") ? app.withServices : app.onStorage
  return [
    Command.make("export", exportConfig, handler(app.onStorage, exportEvents)).pipe(
      Command.withDescription("Write everything, a tenant or a stream as JSON Lines")
    ),
    Command.make("import", importConfig, handler(layer, importEvents)).pipe(
      Command.withDescription("Check an export and store it. Run it again to resume")
    )
  ] as const
}
