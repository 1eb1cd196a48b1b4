import { expect, it } from "@effect/vitest"
import { ConfigProvider, Duration, Effect, Fiber, Layer } from "effect"
import { TestClock } from "effect/testing"
import {
  CheckpointStore,
  EventStore,
  FailureStore,
  Lock,
  MemoryStorage,
  Projector,
  Repository,
  Settings,
  SnapshotStore,
  Storage,
  ViewStore
} from "eventfold"
import { Account, deposit, PaidIn } from "./account.ts"

const withEnv = (env: Record<string, string>) =>
  Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env }))

it.effect("an option beats a variable, which beats the default", () =>
  Effect.gen(function* () {
    const env = {
      EVENTFOLD_BATCH_SIZE: "5",
      EVENTFOLD_POLL_INTERVAL: "2 seconds",
      EVENTFOLD_RECORD_USER: "false",
      EVENTFOLD_MAX_LAG: ""
    }
    expect(yield* Settings.resolve({ batchSize: 7 }).pipe(withEnv(env))).toMatchObject({
      batchSize: 7,
      pollInterval: Duration.seconds(2),
      recordUser: false,
      leaseDuration: Duration.seconds(30),
      maxEventBytes: 2 ** 20
    })
  })
)

it.effect.each([
  ["EVENTFOLD_BATCH_SIZE", "0"],
  ["EVENTFOLD_BATCH_SIZE", "1,000"],
  ["EVENTFOLD_BATCH_SIZE", "5.000"],
  ["EVENTFOLD_POLL_INTERVAL", "500"],
  ["EVENTFOLD_POLL_INTERVAL", "-5s"],
  ["EVENTFOLD_POLL_INTERVAL", "5 months"],
  ["EVENTFOLD_POLL_INTERVAL", "5 constructor"],
  ["EVENTFOLD_LEASE_DURATION", "Infinity"],
  ["EVENTFOLD_RECORD_USER", "maybe"]
] as const)("%s=%s stops the start, by name", ([setting, value]) =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(Layer.build(MemoryStorage.layer)).pipe(withEnv({ [setting]: value }))
    expect(error).toMatchObject({ _tag: "InvalidSetting", setting, problem: expect.stringMatching(/^expected /) })
  })
)

it.effect.each([
  ["30s", 30_000],
  ["30 s", 30_000],
  ["30seconds", 30_000],
  [" 30 Seconds\r", 30_000],
  ["250ms", 250],
  ["250 milliseconds", 250],
  ["1.5m", 90_000],
  ["5 min", 300_000],
  ["2h", 7_200_000],
  ["1d", 86_400_000]
] as const)("%j is the same duration as a variable, an option and a timeout", ([text, millis]) =>
  Effect.gen(function* () {
    const fromVariable = yield* Settings.resolve().pipe(withEnv({ EVENTFOLD_LEASE_DURATION: text }))
    const fromOption = yield* Settings.resolve({ leaseDuration: text as "30s" })
    expect([fromVariable, fromOption].map((each) => Duration.toMillis(each.leaseDuration))).toEqual([millis, millis])

    const receipt = yield* (yield* Repository.make(Account)).execute("a", deposit(1), { create: true })
    const waiting = yield* Effect.forkChild(Projector.waitFor(PaidIn, receipt, { timeout: text as "30s" }))
    yield* TestClock.adjust(millis - 1)
    expect(waiting.pollUnsafe()).toBeUndefined()
    yield* TestClock.adjust(1)
    expect(yield* Effect.flip(Fiber.join(waiting))).toMatchObject({ _tag: "WaitTimeout" })
  }).pipe(Effect.provide(MemoryStorage.layerWith({ pollInterval: "1d" })))
)

it.effect("a timeout that is no duration is refused by name", () =>
  Effect.gen(function* () {
    const receipt = yield* (yield* Repository.make(Account)).execute("a", deposit(1), { create: true })
    const error = yield* Effect.flip(Projector.waitFor(PaidIn, receipt, { timeout: "soon" as never }))
    expect(error).toMatchObject({ _tag: "InvalidSetting", setting: "timeout" })
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.effect("variables are read as people type them", () =>
  Effect.gen(function* () {
    const env = { EVENTFOLD_BATCH_SIZE: " 200\r", EVENTFOLD_RECORD_USER: "FALSE ", EVENTFOLD_CONFLICT_RETRIES: "  " }
    expect(yield* Settings.resolve().pipe(withEnv(env))).toMatchObject({
      batchSize: 200,
      recordUser: false,
      conflictRetries: 100
    })
    const flags = yield* Effect.forEach(["TRUE", "True", "Yes", "ON", "1", "Off", "0"], (text) =>
      Settings.read("pooler", Settings.flag, undefined, false).pipe(withEnv({ EVENTFOLD_POOLER: text }))
    )
    expect(flags).toEqual([true, true, true, true, true, false, false])
  })
)

it.effect("a bad option stops the start, by name", () =>
  Effect.gen(function* () {
    expect(yield* Effect.flip(Layer.build(MemoryStorage.layerWith({ maxEventBytes: 2 ** 30 })))).toMatchObject({
      setting: "maxEventBytes"
    })
    const worker = Layer.provide(Projector.layer([PaidIn], { pollInterval: "soon" as never }), MemoryStorage.layer)
    expect(yield* Effect.flip(Layer.build(worker))).toMatchObject({ setting: "pollInterval" })
  })
)

const work = Effect.gen(function* () {
  const receipt = yield* (yield* Repository.make(Account)).execute("a", deposit(1), { create: true })
  yield* Projector.waitFor(PaidIn, receipt)
  return receipt.version
}).pipe(Effect.provide(Projector.layer([PaidIn])))
const other = MemoryStorage.layerWith({})

it.effect("snapshots and the lock may come from another storage", () =>
  Effect.gen(function* () {
    const mix = [Storage.only(SnapshotStore.SnapshotStore, other), Storage.only(Lock.Lock, other)] as const
    expect(yield* work.pipe(Effect.provide(Layer.mergeAll(...mix)), Effect.provide(MemoryStorage.layer))).toBe(1)
  })
)

it.effect.each([
  ["EventStore", Storage.only(EventStore.EventStore, other)],
  ["CheckpointStore", Storage.only(CheckpointStore.CheckpointStore, other)],
  ["FailureStore", Storage.only(FailureStore.FailureStore, other)],
  ["ViewStore", Storage.only(ViewStore.ViewStore, other)]
] as const)("the %s of another storage is refused", ([setting, layer]) =>
  Effect.gen(function* () {
    const error = yield* work.pipe(
      Effect.provide(layer as Layer.Layer<never, unknown>),
      Effect.provide(MemoryStorage.layer),
      Effect.flip
    )
    expect(error).toMatchObject({ _tag: "InvalidSetting", setting })
  })
)
