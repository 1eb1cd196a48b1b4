/** The commands that inspect and run followers. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { CheckpointStore } from "eventfold/CheckpointStore"
import { FailureStore } from "eventfold/FailureStore"
import type * as Follower from "eventfold/Follower"
import * as Health from "eventfold/Health"
import * as Projector from "eventfold/Projector"
import * as Settings from "eventfold/Settings"
import { hostname } from "node:os"
import type { App } from "./app.ts"
import { type CommandFailed, fail, reported, untilStopped } from "./exits.ts"
import { type Given, optional, toggle } from "./flags.ts"
import { failIfOpen } from "./openFailures.ts"
import { jsonFlag, print, table, tell } from "./output.ts"
import { progressMeter } from "./progress.ts"

const versionCell = ({ edition, version }: Health.FollowerReport): string | number =>
  edition === undefined ? version : `${version}, ${edition === 0 ? "new edition" : `edition ${edition}`}`

export const followersTable = ({ followers, head }: Health.Report): Array<string> =>
  table(
    ["NAME", "VERSION", "KIND", "MODE", "POSITION", "HEAD", "LAG", "FAILURES", "OWNER", "LAST ERROR"],
    followers.map((follower) => {
      const { error, failures, kind, lag, mode, name, owner, position } = follower
      return [name, versionCell(follower), kind, mode, position, head, lag, failures, owner, error]
    })
  )

/** Every checkpoint, and those of the application's followers that have none yet. */
const list = (app: App, json: boolean) =>
  Effect.gen(function* () {
    const [stored, own] = [yield* Health.check(), yield* Health.check(app.followers)]
    if (stored.head === null) return yield* fail("storage", stored.problems.join(". "))
    const isNew = ({ edition, name, version }: Health.FollowerReport): boolean =>
      !stored.followers.some((other) => other.name === name && other.version === version && other.edition === edition)
    const followers = [...stored.followers, ...own.followers.filter(isNew)]
    yield* json
      ? print(JSON.stringify(followers.map((follower) => ({ ...follower, head: stored.head }))))
      : print(...followersTable({ ...stored, followers }))
  })

/** Of several versions, the highest. */
export const named = (app: App, name: string): Effect.Effect<Follower.Any<never>, CommandFailed> => {
  const [follower] = app.followers.filter((follower) => follower.name === name).sort((a, b) => b.version - a.version)
  if (follower !== undefined) return Effect.succeed(follower)
  const known = app.followers.map(({ name }) => name).join(", ")
  return fail("usage", `there is no follower "${name}". ${known ? `The application has: ${known}` : noFollowers}`)
}

const noFollowers = "No followers are defined: name the application's module with --app"

/** All but the projections that appends write. */
const runnable = Effect.fnUntraced(function* (app: App) {
  if (app.followers.length === 0) return yield* fail("usage", noFollowers)
  const checkpoints = yield* (yield* CheckpointStore).list()
  const inline = checkpoints.filter(
    ({ definition }) => definition.kind === "projection" && definition.inline.length > 0
  )
  const isInline = ({ name, version }: Follower.Any): boolean =>
    inline.some((checkpoint) => checkpoint.name === name && checkpoint.definition.version >= version)
  for (const { name } of app.followers.filter(isInline)) yield* tell(`${name}: inline, so appends write it`)
  return app.followers.filter((follower) => !isInline(follower))
})

const followLive = (followers: ReadonlyArray<Follower.Any<never>>, json: boolean) =>
  Projector.changes.pipe(
    Stream.mapAccum(
      (): ReadonlyArray<Projector.Status> => [],
      (before, now) => [now, now.filter((status, index) => status !== before[index])]
    ),
    Stream.runForEach((status) => print(json ? JSON.stringify(status) : `${status.name}: ${status.status}`)),
    Effect.provide(Projector.layer(followers, { worker: `${hostname()}:${process.pid}` }))
  )

/** One follower's failure does not stop the others. */
const catchUp = Effect.fnUntraced(function* (followers: ReadonlyArray<Follower.Any<never>>, json: boolean) {
  const results = yield* Effect.forEach(followers, (follower) => Effect.result(Projector.catchUp(follower)), {
    concurrency: 4
  })
  const store = yield* FailureStore
  const rows = yield* Effect.forEach(results, (result, index) => {
    const { kind, name } = followers[index]!
    const outcome =
      result._tag === "Success"
        ? { ...result.success, error: null }
        : { position: null, head: null, error: result.failure.message }
    const open = kind === "subscriber" ? store.count({ subscriber: name }) : Effect.succeed(0)
    return Effect.map(open, (failures) => ({ name, ...outcome, failures }))
  })
  const lines = rows.map(({ error, failures, name, position }) => {
    const line = error === null ? `${name}: caught up at ${position}` : `${name}: failed`
    return failures === 0 ? line : `${line}, open failures: ${failures}`
  })
  yield* print(...(json ? [JSON.stringify(rows)] : lines))
  const [first, ...others] = results.filter((result) => result._tag === "Failure")
  for (const { failure } of others) yield* tell(`eventfold: ${failure.message}`)
  if (first !== undefined) return yield* first.failure
  yield* failIfOpen(rows)
})

/** A bare number is seconds, as it is for `sleep` and `timeout` in a shell. */
const parseRuntime = (text: string): Option.Option<Duration.Duration> =>
  Settings.parseDuration(/^[\d.]+$/.test(text) ? `${text}s` : text)

const nameArgument = Argument.String("name").pipe(Argument.withDescription("A view, projection, subscriber or relay"))

const runConfig = {
  names: Argument.variadic(nameArgument),
  live: toggle("live", "Follow until SIGINT or SIGTERM"),
  maxRuntime: optional(
    Flag.String("max-runtime").pipe(Flag.filterMap(parseRuntime, () => "a duration such as 90s, 5m or 1h")),
    "Stop after this long, such as 90s or 5m"
  ),
  json: jsonFlag
}

/** A live run that ends by itself is a scheduled job, so its exit code says how it has left its followers. */
const reportOnLiveRun = Effect.fnUntraced(function* (app: App, names: ReadonlyArray<string>) {
  const ran = app.followers.filter(({ name }) => names.length === 0 || names.includes(name))
  const report = yield* Health.check(ran)
  if (report.head === null) return yield* fail("storage", report.problems.join(". "))
  const own = report.followers.filter(({ name }) => ran.some((follower) => follower.name === name))
  const errors = own.flatMap(({ error, name }) => (error === null ? [] : [`"${name}" is failing: ${error}`]))
  yield* errors.length > 0 ? fail("failed", errors.join(". ")) : failIfOpen(own)
})

const run = (app: App, { json, live, maxRuntime, names }: Given<typeof runConfig>) => {
  const work = Effect.gen(function* () {
    const followers =
      names.length === 0 ? yield* runnable(app) : yield* Effect.forEach(new Set(names), (name) => named(app, name))
    yield* live ? followLive(followers, json) : catchUp(followers, json)
  }).pipe(Effect.provide(app.services))
  const limit = maxRuntime ?? Duration.infinity
  if (live) {
    const orElse = () => Effect.provide(reportOnLiveRun(app, names), app.storage)
    return untilStopped(Effect.timeoutOrElse(work, { duration: limit, orElse }))
  }
  const orElse = () => fail("outOfTime", "the time ran out before every follower had caught up. Run it again to go on")
  return Effect.timeoutOrElse(work, { duration: limit, orElse })
}

const rebuild = Effect.fnUntraced(function* (app: App, name: string, json: boolean) {
  const progress = yield* Projector.rebuild(yield* named(app, name), { onProgress: progressMeter(name) })
  yield* print(json ? JSON.stringify({ name, ...progress }) : `${name}: rebuilt up to ${progress.position}`)
})

const prune = Effect.fnUntraced(function* (app: App, name: string, json: boolean) {
  const view = yield* named(app, name)
  if (view.kind !== "view") return yield* fail("usage", `"${name}" is a ${view.kind}, and only views have generations`)
  const dropped = yield* Projector.prune(view)
  yield* print(json ? JSON.stringify({ name, dropped }) : `${name}: old generations dropped: ${dropped}`)
})

const remove = Effect.fnUntraced(function* (app: App, name: string, json: boolean) {
  if (app.followers.some((follower) => follower.name === name))
    return yield* fail("usage", `the application still has "${name}"`)
  const removed = yield* Projector.remove(name)
  if (removed === 0) return yield* fail("failed", `there is no checkpoint of "${name}"`)
  yield* print(json ? JSON.stringify({ name, removed }) : `${name}: removed`)
})

export const projections = (app: App) =>
  Command.make("projections").pipe(
    Command.withDescription("Inspect and run views, projections, subscribers and relays"),
    Command.withSubcommands([
      Command.make("list", { json: jsonFlag }, ({ json }) =>
        reported(Effect.provide(list(app, json), app.storage))
      ).pipe(Command.withDescription("Show each follower's mode, position, lag, owner and last error")),
      Command.make("run", runConfig, (config) => reported(run(app, config))).pipe(
        Command.withDescription("Catch up and exit, or keep following with --live")
      ),
      Command.make("rebuild", { name: nameArgument, json: jsonFlag }, ({ json, name }) =>
        reported(Effect.provide(rebuild(app, name, json), app.services))
      ).pipe(Command.withDescription("Build a read model anew from the start of the log")),
      Command.make("prune", { name: nameArgument, json: jsonFlag }, ({ json, name }) =>
        reported(Effect.provide(prune(app, name, json), app.storage))
      ).pipe(Command.withDescription("Drop the rows of a view's earlier versions and folds")),
      Command.make("remove", { name: nameArgument, json: jsonFlag }, ({ json, name }) =>
        reported(Effect.provide(remove(app, name, json), app.storage))
      ).pipe(Command.withDescription("Forget a follower that the application no longer has"))
    ])
  )
