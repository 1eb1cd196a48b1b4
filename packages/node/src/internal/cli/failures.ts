/** The commands about subscribers' failures. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { CheckpointStore } from "eventfold/CheckpointStore"
import { describeStream } from "eventfold/Envelope"
import * as Failures from "eventfold/Failures"
import type { App } from "./app.ts"
import { fail, reported } from "./exits.ts"
import { type Given, optional, toggle } from "./flags.ts"
import { jsonArray, jsonFlag, print, printLines, tablePages } from "./output.ts"
import { named } from "./projections.ts"

const subscriber = Argument.String("subscriber")
const filters = {
  position: optional(Flag.Int("position"), "Only the failures on this event"),
  handler: optional(Flag.String("handler"), "Only the failures of this handler"),
  json: jsonFlag
}
const listConfig = { ...filters, subscriber: subscriber.pipe(Argument.optional, Argument.map(Option.getOrUndefined)) }
const retryConfig = { ...filters, subscriber }
const dismissConfig = {
  ...retryConfig,
  all: toggle("all", "Every open failure of the subscriber")
}

const list = ({ json, ...selection }: Given<typeof listConfig>) => {
  const failures = Stream.map(Failures.list(selection), (failure) => ({
    ...failure,
    failedAt: new Date(failure.failedAt).toISOString()
  }))
  if (json) return printLines(jsonArray(Stream.map(failures, (failure) => JSON.stringify(failure))))
  const rows = Stream.map(failures, ({ error, event, failedAt, handler, position, stream, subscriber }) => [
    subscriber,
    position,
    handler,
    event,
    describeStream(stream),
    failedAt,
    error
  ])
  return printLines(
    Stream.orElseIfEmpty(
      tablePages(["SUBSCRIBER", "POSITION", "HANDLER", "EVENT", "STREAM", "FAILED", "ERROR"], rows),
      () => Stream.make("No open failures.")
    )
  )
}

/** A misspelt name must not pass for a subscriber without failures. */
const refuseUnknown = Effect.fnUntraced(function* (app: App, name: string | undefined) {
  if (name === undefined || app.followers.some((follower) => follower.name === name)) return
  const stored = yield* (yield* CheckpointStore).list()
  if (!stored.some((checkpoint) => checkpoint.name === name))
    return yield* fail("usage", `there is no subscriber ${JSON.stringify(name)}. See "eventfold projections list"`)
})

const nothingSelected = (name: string) => fail("failed", `"${name}" has no such open failure`)

const retry = Effect.fnUntraced(function* (
  app: App,
  { json, subscriber: name, ...selection }: Given<typeof retryConfig>
) {
  const follower = yield* named(app, name)
  if (follower.kind !== "subscriber")
    return yield* fail("usage", `"${name}" is a ${follower.kind}, and only subscribers record failures`)
  const { failed, succeeded } = yield* Failures.retry(follower, selection)
  if (failed + succeeded === 0 && (selection.position ?? selection.handler) !== undefined)
    return yield* nothingSelected(name)
  yield* print(json ? JSON.stringify({ succeeded, failed }) : `${name}: ${succeeded} succeeded, ${failed} failed`)
  if (failed > 0) return yield* fail("failed", "some failures are still open")
})

const dismiss = Effect.fnUntraced(function* ({
  all,
  json,
  subscriber: name,
  ...selection
}: Given<typeof dismissConfig>) {
  if (!all && (selection.position ?? selection.handler) === undefined)
    return yield* fail("usage", "say which: --position, --handler or --all")
  const dismissed = yield* Failures.dismiss({ name }, selection)
  if (dismissed === 0) return yield* nothingSelected(name)
  yield* print(json ? JSON.stringify({ dismissed }) : `${name}: ${dismissed} dismissed`)
})

export const failures = (app: App) =>
  Command.make("failures").pipe(
    Command.withDescription("See and repair what subscribers could not handle"),
    Command.withSubcommands([
      Command.make("list", listConfig, (config) =>
        reported(Effect.provide(Effect.andThen(refuseUnknown(app, config.subscriber), list(config)), app.storage))
      ).pipe(Command.withDescription("Show the open failures")),
      Command.make("retry", retryConfig, (config) => reported(Effect.provide(retry(app, config), app.services))).pipe(
        Command.withDescription("Run each failure's handler on its event again")
      ),
      Command.make("dismiss", dismissConfig, (config) => reported(Effect.provide(dismiss(config), app.storage))).pipe(
        Command.withDescription("Give up on failures")
      )
    ])
  )
