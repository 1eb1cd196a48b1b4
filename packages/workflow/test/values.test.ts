import { expect, it } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Redacted, Schema, SchemaGetter } from "effect"
import { Activity, DurableDeferred, Workflow } from "effect/workflow"
import { MemoryStorage } from "eventfold"
import { EventSourcedEngine } from "eventfold/workflow"
import { describeExit, durableSleep } from "./support.ts"

/** Sends a value along each way that a workflow stores one, and gives what comes out after a replay. */
const throughEach = (given: Schema.Top, value: unknown, except?: string) => {
  const schema = given as Schema.Codec<unknown, unknown>
  const both = { success: schema, error: schema }
  const Signal = DurableDeferred.make("signal", both)
  const step = (execute: Effect.Effect<unknown, unknown>) => Activity.make({ name: "step", ...both, execute })
  const ways: Record<
    string,
    (payload: unknown) => Effect.Effect<unknown, unknown, Effect.Services<ReturnType<typeof step>>>
  > = {
    payload: Effect.succeed,
    step: () => step(Effect.succeed(value)),
    "step's error": () => Effect.flip(Activity.make({ name: "step", error: schema, execute: Effect.fail(value) })),
    signal: () => Effect.andThen(DurableDeferred.into(Effect.succeed(value), Signal), DurableDeferred.await(Signal)),
    race: () =>
      DurableDeferred.raceAll({
        name: "race",
        ...both,
        effects: [Effect.succeed(value) as Effect.Effect<unknown, unknown>]
      }),
    result: () => Effect.succeed(value),
    error: () => Effect.fail(value)
  }
  return Effect.forEach(
    Object.entries(ways).filter(([name]) => name !== except),
    ([name, way]) => {
      const isOutcome = name === "result" || name === "error"
      const Flow = Workflow.make(name, {
        payload: { value: name === "payload" ? schema : Schema.Null },
        idempotencyKey: () => "k",
        ...(isOutcome ? both : { success: Schema.Void, error: Schema.Unknown })
      })
      let seen: unknown
      const layer = Flow.toLayer((payload) =>
        Effect.tap(way(payload.value), (got) => ((seen = got), durableSleep("replay", 1)))
      )
      return Flow.execute({ value: name === "payload" ? value : null }).pipe(
        Effect.catch((error) => Effect.succeed(error)),
        Effect.map((outcome) => (isOutcome ? outcome : seen)),
        Effect.exit,
        Effect.provide(layer)
      )
    }
  ).pipe(Effect.provide(Layer.provide(EventSourcedEngine.layer, MemoryStorage.layer)))
}

const everywhere = (value: unknown) => Array.from({ length: 7 }, () => value)

it.live("a member of a union keeps the fields that an earlier member lacks", () =>
  Effect.gen(function* () {
    const schema = Schema.Union([Schema.Struct({ a: Schema.Int }), Schema.Struct({ a: Schema.Int, b: Schema.Int })])
    const whole = everywhere(Exit.succeed({ a: 1, b: 2 }))
    const [payload, ...others] = yield* throughEach(schema, { a: 1, b: 2 })
    expect(others).toEqual(whole.slice(1))
    // Effect drops a payload's field before the engine gets it, so that start is refused.
    expect(describeExit(payload!)).toMatch(/^defect .*"b". Put the member with more fields first/)
    expect(yield* throughEach(Schema.Union(schema.members.toReversed()), { a: 1, b: 2 })).toEqual(whole)
  })
)

it.live("a value that would be read back as another, or stored in the clear, is refused", () =>
  Effect.gen(function* () {
    const ambiguous = yield* throughEach(Schema.Union([Schema.String, Schema.Date]), new Date(0))
    const text = yield* throughEach(Schema.Union([Schema.String, Schema.Date]), new Date(0).toISOString())
    // Which of the two a reader gets is the schema's affair. The other is refused.
    const refused = [ambiguous, text].find(([first]) => first!._tag === "Failure")!
    expect(refused.map(describeExit)).toEqual(everywhere(expect.stringMatching(/^defect .*another value/)))
    // A step with such a result suspends its execution instead.
    const secret = yield* throughEach(Schema.Redacted(Schema.String), Redacted.make("secret"), "step")
    expect(secret.map(describeExit)).toEqual(everywhere(expect.stringMatching(/^defect .*in the clear/)).slice(1))
  })
)

class Declined extends Schema.TaggedError<Declined>()("Declined", { cause: Schema.Defect() }) {}

it.live("an error may carry a defect as its cause", () =>
  Effect.gen(function* () {
    const schema = Schema.Union([Declined, Schema.Struct({ code: Schema.Int })])
    const exits = yield* throughEach(schema, new Declined({ cause: Object.assign(new TypeError("no"), { code: 1 }) }))
    expect(exits).toMatchObject(everywhere({ _tag: "Success", value: { _tag: "Declined", cause: { message: "no" } } }))
    for (const cause of [undefined, { at: new Date(0) }])
      expect(yield* throughEach(schema, new Declined({ cause }))).toMatchObject(everywhere({ _tag: "Success" }))
  })
)

class Prefix extends Context.Service<Prefix, string>()("Prefix") {}

it.live("a schema may wait, and need a service", () =>
  Effect.gen(function* () {
    const slowly = (convert: (text: string, prefix: string) => string) =>
      SchemaGetter.transformEffect((text: string) =>
        Effect.delay(
          Prefix.useSync((prefix) => convert(text, prefix)),
          1
        )
      )
    const schema = Schema.String.pipe(
      Schema.decodeTo(Schema.String, {
        decode: slowly((text, prefix) => text.slice(prefix.length)),
        encode: slowly((text, prefix) => prefix + text)
      })
    )
    const exits = yield* Effect.provideService(throughEach(schema, "a"), Prefix, "p:")
    expect(exits).toEqual(everywhere(Exit.succeed("a")))
  })
)
