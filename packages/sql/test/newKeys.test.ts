// A writer stores the keys of new subjects, and reads them back only if it has to.
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, KeyStore } from "eventfold"
import { afterEach, beforeEach, vi } from "vitest"
import { readHeader, replaceHeader } from "../../core/src/internal/keys/header.ts"
import { masterTrustedMillis } from "../../core/src/internal/keys/keyring.ts"
import { fails } from "../../testing/src/internal/conformance/fixtures.ts"
import { app } from "../../testing/src/internal/conformance/forgetting/shared.ts"
import { onEachDatabase } from "./eachDatabase.ts"

// A writer trusts the header for a while, so the tests decide when time passes.
let now = 0
beforeEach(() => {
  now = performance.now()
  vi.spyOn(performance, "now").mockImplementation(() => now)
})
afterEach(() => void vi.restoreAllMocks())

/** A writer that has just read the header, with a list of what it has asked of the key store since. */
const busyWriter = Effect.fnUntraced(function* (whileCreating = () => {}) {
  const calls: Array<string> = []
  const members = yield* Effect.updateService(app.start, KeyStore.KeyStore, (store) => ({
    ...store,
    get: (subjects) => Effect.suspend(() => (calls.push("get"), store.get(subjects))),
    create: (...creation) =>
      Effect.tap(store.create(...creation), (tookAll) =>
        Effect.sync(() => (calls.push(tookAll === true ? "create all" : "create"), whileCreating()))
      )
  }))
  yield* members.join("first", "known")
  calls.length = 0
  return { ...members, calls }
})

onEachDatabase((test) => {
  test("new keys are read back, except on PostgreSQL, whose store says that it took them all", function* () {
    const { calls, join } = yield* busyWriter()
    yield* join("a", "new")
    const sql = yield* SqlClient.SqlClient
    expect(calls).toEqual(sql.onDialectOrElse({ pg: () => ["create all"], orElse: () => ["create", "get"] }))
    expect(yield* (yield* app.start).namesOf("a")).toEqual(["secret a", "secret new"])
  })

  test("a new stream uses the key that one of its subjects already has", function* () {
    const { calls, join } = yield* busyWriter()
    yield* join("a", "known")
    expect(calls).toEqual(["create", "get"])
    expect(yield* (yield* app.start).namesOf("a")).toEqual(["secret a", "secret known"])
  })

  test("keys that took long to store are read back, since a rotation may have passed", function* () {
    let delay = 0
    const { calls, join } = yield* busyWriter(() => void (now += delay))
    delay = masterTrustedMillis
    yield* join("a", "new")
    expect(calls.slice(1)).toEqual(["get"])
  })

  test("nothing is committed with new keys in a store that has been closed meanwhile", function* () {
    const { join } = yield* busyWriter()
    const [store, head] = [yield* KeyStore.KeyStore, yield* EventLog.head]
    const header = (yield* readHeader(store))!
    yield* replaceHeader(store, header, { ...header, moved: "away" })
    yield* fails(join("a", "new"), { _tag: "StorageError", reason: "WrongKeyStore" })
    expect(yield* EventLog.head).toBe(head)
  })
})
