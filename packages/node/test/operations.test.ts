import { expect, it } from "@effect/vitest"
import { DateTime, Effect, Layer, Schema, Stream } from "effect"
import { DurableDeferred, Workflow } from "effect/workflow"
import { Health, MemoryStorage, Operations, Projection, Repository, TenantResolver, Verification } from "eventfold"
import { EventSourcedEngine, Executions } from "eventfold/workflow"
import { workflows } from "eventfold/workflow/WorkflowOperations"
import { Account, Mail, Paid, TenantAccount, Totals } from "./fixtures/bank.ts"

const onMemory = (options: Operations.Options<typeof Totals | typeof Mail | typeof Leaky>) =>
  Effect.provide(Layer.provideMerge(Operations.layer(options), MemoryStorage.layer))

const inBank = onMemory({ aggregates: [Account, TenantAccount], followers: [Totals, Mail], workflows })

const pay = (...amounts: Array<number>) =>
  Effect.flatMap(Repository.make(Account), ({ append }) =>
    append(
      "a",
      0,
      amounts.map((cents) => Paid.make({ cents }))
    )
  )

/** Gives the value as JSON, after checking that its schema leaves nothing out and reads it back. */
const asJson = <A>(schema: Schema.Codec<A, unknown>, value: A): unknown => {
  const codec = Schema.toCodecJson(schema)
  const json: unknown = JSON.parse(JSON.stringify(Schema.encodeSync(codec)(value)))
  expect(Schema.decodeUnknownSync(codec)(json)).toEqual(value)
  return json
}
const resultOf = <A, E>(schema: Schema.Codec<A, unknown>, effect: Effect.Effect<NoInfer<A>, E>) =>
  Effect.map(effect, (value) => asJson(schema, value))
const itemsOf = <A, E>(schema: Schema.Codec<A, unknown>, stream: Stream.Stream<NoInfer<A>, E>) =>
  resultOf(Schema.Array(schema), Stream.runCollect(stream))
const errorOf = (effect: Effect.Effect<unknown, Operations.OperationError>) =>
  resultOf(Schema.Union([Operations.Refusal, Operations.LibraryError]), Effect.flip(effect))

const time = expect.stringMatching(/^\d{4}-.*Z$/)

it.live("followers are run, listed and rebuilt by name, and their failures are repaired", () =>
  Effect.gen(function* () {
    const operations = yield* Operations.Operations
    yield* pay(1, 2)
    expect(yield* resultOf(Schema.Array(Operations.CatchUpResult), operations.catchUp())).toEqual([
      { name: "totals", position: 2, head: 2, error: null, failures: 0 },
      { name: "mail", position: 2, head: 2, error: null, failures: 2 }
    ])
    expect(yield* resultOf(Operations.Progress, operations.rebuild("totals"))).toEqual({ position: 2, head: 2 })
    expect(yield* resultOf(Health.Report, operations.listFollowers)).toMatchObject({
      followers: [
        { name: "mail", failures: 2 },
        { name: "totals", lag: 0 }
      ]
    })
    const untilLive = Stream.takeUntil(operations.follow({ names: ["totals"] }), ({ status }) => status === "live")
    expect(yield* itemsOf(Operations.FollowerStatus, untilLive)).toContainEqual({
      name: "totals",
      version: 1,
      status: "live"
    })

    expect(yield* itemsOf(Operations.Failure, operations.listFailures({ position: 2 }))).toMatchObject([
      { subscriber: "mail", stream: { id: "a" }, failedAt: time }
    ])
    expect(yield* resultOf(Operations.RetryResult, operations.retryFailures({ subscriber: "mail" }))).toEqual({
      succeeded: 0,
      failed: 2
    })
    expect(yield* errorOf(operations.dismissFailures({ subscriber: "mail" }))).toMatchObject({ _tag: "InvalidInput" })
    expect(yield* operations.dismissFailures({ subscriber: "mail", all: true })).toBe(2)
    expect(yield* resultOf(Health.Report, operations.health)).toMatchObject({ healthy: true, head: 2 })
  }).pipe(inBank)
)

it.live("events are read and verified, for the tenant in the input and not the caller's", () =>
  Effect.gen(function* () {
    const operations = yield* Operations.Operations
    yield* pay(1)
    yield* Effect.flatMap(Repository.make(TenantAccount), ({ append }) =>
      append("a", 0, [Paid.make({ cents: 7 })])
    ).pipe(TenantResolver.actAs("acme"))

    const stream = operations.readStream({ aggregate: "tenant-account", id: "a", tenant: "acme" })
    expect(yield* itemsOf(Operations.StoredEvent, stream)).toMatchObject([
      { version: 1, name: "paid", payload: { cents: 7 }, recordedAt: time }
    ])
    expect(yield* TenantResolver.actAs("acme")(itemsOf(Operations.LoggedEvent, operations.tail()))).toMatchObject([
      { position: 1 }
    ])
    expect(yield* itemsOf(Operations.LoggedEvent, operations.tail({ allTenants: true }))).toHaveLength(2)
    expect(yield* itemsOf(Verification.Page, operations.verify())).toMatchObject([{ events: 2, findings: [] }])
  }).pipe(inBank)
)

it.live("an unknown name, a wrong kind and a missing subject are typed errors", () =>
  Effect.gen(function* () {
    const operations = yield* Operations.Operations
    const attempts = [
      operations.rebuild("total"),
      Stream.runDrain(operations.listFailures({ subscriber: "mial" })),
      Stream.runDrain(operations.verify({ aggregates: ["acount"] })),
      operations.prune("mail"),
      operations.retryFailures({ subscriber: "totals" }),
      operations.remove("totals"),
      operations.remove("gone"),
      Stream.runDrain(operations.readStream({ aggregate: "account", id: "nobody" })),
      Stream.runDrain(operations.readStream({ aggregate: "tenant-account", id: "a" }))
    ]
    expect(yield* Effect.forEach(attempts, errorOf)).toMatchObject([
      { _tag: "UnknownName", kind: "follower", given: "total", known: ["totals", "mail"] },
      { _tag: "UnknownName", kind: "subscriber" },
      { _tag: "UnknownName", kind: "aggregate" },
      { _tag: "WrongKind", kind: "subscriber", expected: "view" },
      { _tag: "WrongKind", kind: "view", expected: "subscriber" },
      { _tag: "StillDefined" },
      { _tag: "NotFound", kind: "checkpoint" },
      { _tag: "NotFound", kind: "stream" },
      { _tag: "TenantMissing" }
    ])
  }).pipe(inBank)
)

it.live("a name that no storage can hold is refused, and not read as another", () =>
  Effect.gen(function* () {
    const operations = yield* Operations.Operations
    const attempts = [
      Stream.runDrain(operations.readStream({ aggregate: "account", id: "a\ud800" })),
      Stream.runDrain(operations.readStream({ aggregate: "account\0", id: "a" })),
      Stream.runDrain(operations.readStream({ aggregate: "tenant-account", id: "a", tenant: "acme\ud800" })),
      operations.remove("gone\0")
    ]
    expect(yield* Effect.forEach(attempts, errorOf)).toMatchObject(
      ["id", "aggregate", "tenant", "name"].map((input) => ({ _tag: "InvalidInput", input }))
    )
  }).pipe(inBank)
)

const Leaky = Projection.make({
  name: "leaky",
  version: 1,
  events: [Paid],
  handle: () => Effect.fail({ message: "no answer from postgres://app:hunter2@db/bank", token: "hunter2" }),
  reset: Effect.void
})

it.live("a follower's failure is encoded as one line, without passwords or the fields of its cause", () =>
  Effect.gen(function* () {
    yield* pay(1)
    const [result] = yield* (yield* Operations.Operations).catchUp()
    const codec = Schema.toCodecJson(Operations.CatchUpResult)
    const json = Schema.encodeSync(codec)(result!)
    expect(json).toMatchObject({ error: { position: 1, cause: "no answer from postgres://app:***@db/bank" } })
    expect(Schema.decodeUnknownSync(codec)(json).error?.message).toBe(result!.error!.message)
  }).pipe(onMemory({ followers: [Leaky] }))
)

it.live("an operation names the option that the layer lacks", () =>
  Effect.gen(function* () {
    const operations = yield* Operations.Operations
    const attempts = [operations.catchUp(), Stream.runDrain(operations.verify()), operations.listExecutions()]
    expect(yield* Effect.forEach(attempts, errorOf)).toEqual(
      ["followers", "aggregates", "workflows"].map((option) => ({ _tag: "NotConfigured", option }))
    )
  }).pipe(onMemory({}))
)

const Order = Workflow.make("order", { payload: { key: Schema.String }, idempotencyKey: ({ key }) => key })
const worker = Order.toLayer(() => DurableDeferred.await(DurableDeferred.make("approval"))).pipe(
  Layer.provideMerge(EventSourcedEngine.layerWith({ tenancy: true })),
  Layer.provideMerge(TenantResolver.layerFixed("acme"))
)

it.live("a tenant's execution is listed, read, interrupted and cleaned up", () =>
  Effect.gen(function* () {
    const operations = yield* Operations.Operations
    const { settled } = yield* Executions.Executions
    const id = yield* Effect.tap(Order.execute({ key: "a" }, { discard: true }), settled)
    const execution = { id, tenant: "acme" }
    expect(yield* resultOf(Operations.ExecutionPage, operations.listExecutions({ tenant: "acme" }))).toMatchObject({
      executions: [{ id, status: "suspended", startedAt: time }]
    })
    for (const tenant of [undefined, "globex"]) {
      expect(yield* errorOf(operations.getExecution({ id, tenant }))).toMatchObject({ _tag: "NotFound" })
      expect(yield* errorOf(Stream.runDrain(operations.readTimeline({ id, tenant })))).toMatchObject({
        _tag: "NotFound"
      })
    }

    yield* Effect.andThen(operations.interruptExecution(execution), settled(id))
    expect(yield* errorOf(operations.resumeExecution(execution))).toEqual({
      _tag: "ExecutionEnded",
      id,
      status: "interrupted"
    })
    expect(yield* operations.cleanUpExecutions({ tenant: "acme", before: DateTime.makeUnsafe("2999-01-01") })).toBe(1)
    expect(yield* operations.getExecution(execution)).toBeNull()
    expect(yield* itemsOf(Operations.TimelineEntry, operations.readTimeline(execution))).toContainEqual(
      expect.objectContaining({ at: time, kind: "requested", subject: "interrupt" })
    )
  }).pipe(Effect.provide(worker), inBank)
)
