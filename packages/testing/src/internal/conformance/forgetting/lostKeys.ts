/** A promoted replica may lack a key that a writer has just read. Nothing that is encrypted with that key is stored there. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type * as Commit from "eventfold/Commit"
import * as EventLog from "eventfold/EventLog"
import { EventStore } from "eventfold/EventStore"
import { KeyStore } from "eventfold/KeyStore"
import * as Personal from "eventfold/Personal"
import * as Storage from "eventfold/Storage"
import { append, concurrently, currentEpoch, loggedIds, type Parts, row, send } from "../commits/shared.ts"
import { fails, type Kit } from "../fixtures.ts"
import { app, plain } from "./shared.ts"

const subject = (kind: string, id: string) => ({ tenant: "", kind, id })

const skipUnlessChecked = Effect.fnUntraced(function* (skip: () => void) {
  const [keys, storage] = [yield* KeyStore, yield* Storage.Storage]
  if (keys.isCheckedByCommits !== true || keys.storage !== storage.id) skip()
})

/** A snapshot has the names in the clear, so they are read from the log. */
const storedNames = EventLog.stream({ events: [app.Joined] }).pipe(
  Stream.map(({ event }) => [event.name, event.mentor]),
  Stream.runCollect
)

/** The application in a process that runs `failOver` just before its first commit of events leaves. */
const startWith = Effect.fnUntraced(function* (failOver: Effect.Effect<unknown, unknown>) {
  const once = yield* Effect.cached(Effect.orDie(failOver))
  return yield* Effect.updateService(app.start, EventStore, (store) => ({
    ...store,
    commit: (commit, waits) =>
      Effect.andThen(commit.appends.length > 0 ? once : Effect.void, store.commit(commit, waits))
  }))
})

export const lostKeys = ({ check }: Kit): void => {
  check("a commit is stored only if its keys hold, alone, in a batch or in a transaction", function* (skip) {
    yield* skipUnlessChecked(skip)
    const ada = subject("member", `é'"{ada}`)
    yield* (yield* KeyStore).create([{ subject: ada, value: '{"id":"éb","x":1}' }])
    const held: Commit.KeyVersion = { subject: ada, start: '{"id":"éb"' }
    const cases: ReadonlyArray<readonly [Commit.KeyVersion, Commit.Outcome]> = [
      [{ ...held, start: '{"id":"éB"' }, "epoch changed"],
      [{ ...held, start: '"id"' }, "epoch changed"],
      [held, "committed"],
      [{ ...held, subject: { ...ada, id: "bob" } }, "epoch changed"],
      [{ ...held, subject: { ...ada, kind: "mentor" } }, "epoch changed"],
      [{ ...held, subject: { ...ada, tenant: "t" } }, "epoch changed"]
    ]
    const epochs = [yield* currentEpoch]
    const stored: Array<string> = []
    for (const hasRow of [false, true]) {
      const commitsOf = (way: string): Array<Parts> =>
        cases.map(([key, outcome], n) => {
          const id = `${way} ${hasRow} ${n}`
          if (outcome === "committed") stored.push(id)
          return { appends: [append(id, 0, id)], rows: hasRow ? [row(id, 0, 1)] : [], epochs, keys: [held, key] }
        })
      const expected = cases.map(([, outcome]) => outcome)
      expect(yield* Effect.forEach(commitsOf("alone"), (each) => send(each))).toEqual(expected)
      expect(yield* Effect.forEach(commitsOf("batch"), (each) => send(each), concurrently)).toEqual(expected)
      expect(yield* Storage.transaction(Effect.forEach(commitsOf("open"), (each) => send(each)))).toEqual(expected)
    }
    expect(yield* loggedIds).toEqual(stored)
  })

  check("a command whose key is lost before its commit encrypts again", function* (skip) {
    yield* skipUnlessChecked(skip)
    const { join } = yield* startWith((yield* KeyStore).remove([subject("member", "a")]))
    yield* join("a")
    expect(yield* storedNames).toEqual([["secret a", "secret m"]])
  })

  check("it takes the key that another writer has made in place of the lost one", function* (skip) {
    yield* skipUnlessChecked(skip)
    const other = yield* app.start
    const lose = (yield* KeyStore).remove([subject("mentor", "m")])
    yield* (yield* startWith(Effect.andThen(lose, other.join("b")))).join("a")
    expect(yield* storedNames).toEqual(["b", "a"].map((id) => [`secret ${id}`, "secret m"]))
  })

  check("stored values are not encrypted with a key that has been lost meanwhile", function* () {
    yield* (yield* plain.start).join("a")
    yield* app.start
    const [keys, own] = [yield* KeyStore, subject("member", "a")]
    let isLost = false
    const loseOnceMade = Effect.gen(function* () {
      if (isLost || (yield* keys.get([own]))[0] === undefined) return
      isLost = true
      yield* keys.remove([own])
    })
    const encrypt = Personal.encryptStored([app.Member])
    const interrupted = Effect.updateService(encrypt, Storage.Storage, (storage) => ({
      ...storage,
      transaction: (body, options) => Effect.andThen(loseOnceMade, storage.transaction(body, options))
    }))
    yield* fails(interrupted, { _tag: "StorageError", reason: "Rewound" })
    expect(yield* encrypt).toBe(1)
    expect(yield* storedNames).toEqual([["secret a", "secret m"]])
  })
}
