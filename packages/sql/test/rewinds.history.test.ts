// A restore takes the database back in time during or after a change of history, while the process stays up.
import { expect } from "@effect/vitest"
import { Effect, Fiber, Latch, Result, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, EventStore, KeyStore, Personal, Repository, SnapshotStore, Storage } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { backUp } from "../../../test/support/rewinds.ts"
import { added, as, counters, fails } from "../../testing/src/internal/conformance/fixtures.ts"
import { app, forgotten, member, plain, storedText } from "../../testing/src/internal/conformance/forgetting/shared.ts"
import {
  exported,
  importing,
  operating,
  otherStorage,
  tallies
} from "../../testing/src/internal/conformance/moving/shared.ts"
import { rows } from "./bank.ts"
import { onEachDatabase } from "./eachDatabase.ts"

const inAnotherProcess = Effect.provide(SqlStorage.layer(), { local: true })
const rewound = { _tag: "StorageError", reason: "Rewound" }
const notEncrypted = { _tag: "NotAllowed", message: expect.stringContaining("eventfold encrypt") }

onEachDatabase((test) => {
  test("personal fields go on working after a restore to before the first key", function* () {
    const members = yield* app.start
    const restore = yield* backUp
    yield* Effect.all([members.join("a"), EventLog.head, restore, EventLog.head, members.join("b")])
    expect(yield* (yield* app.start).namesOf("b")).toEqual(["secret b", "secret m"])
  })

  test("events that go back to before their first key stay tied to a key store that is apart", function* () {
    const apart = Effect.provideService(
      KeyStore.KeyStore,
      yield* (yield* otherStorage)(Effect.service(KeyStore.KeyStore))
    )
    const members = yield* apart(app.start)
    const restore = yield* backUp
    yield* Effect.all([members.join("a"), EventLog.head, restore, EventLog.head, members.join("b")])
    expect(yield* inAnotherProcess(apart(Stream.runCount(EventLog.stream({ events: [app.Joined] }))))).toBe(1)
    yield* fails(inAnotherProcess(Personal.forget(member("b"))), { reason: "WrongKeyStore" })
  })

  for (const moment of ["during", "after"])
    test(`an encryption does not count as done if a restore ${moment} it has undone it`, function* () {
      yield* (yield* plain.start).join("a")
      yield* Effect.andThen((yield* app.start).join("b"), EventLog.head)
      const restore = yield* Effect.cached(yield* backUp)
      yield* moment === "during"
        ? fails(Personal.encryptStored([app.Member], { onProgress: () => restore }), rewound)
        : Effect.all([Personal.encryptStored([app.Member]), EventLog.head, restore, EventLog.head])
      yield* fails(Personal.forget(member("a")), notEncrypted)
      expect(yield* Personal.encryptStored([app.Member])).toBe(1)
      expect(yield* storedText).not.toContain("secret ")
    })

  test("an encryption does not go on if a restore has taken away its guard against older writers", function* () {
    yield* (yield* plain.start).join("a")
    yield* Effect.andThen((yield* app.start).join("b"), EventLog.head)
    const [storage, restore] = [yield* Storage.Storage, yield* Effect.cached(yield* backUp)]
    const isGuarded = Effect.map(
      rows("SELECT 1 FROM eventfold_catalog WHERE entry LIKE '%guarded%'"),
      (all) => all.length > 0
    )
    const restoreOnceGuarded = Effect.when(
      restore,
      Effect.zipWith(isGuarded, storage.inTransaction, (is, open) => is && !open)
    )
    const transaction: any = (body: any, options: any) =>
      Effect.tap(storage.transaction(body, options), restoreOnceGuarded)
    yield* fails(
      Effect.provideService(Personal.encryptStored([app.Member]), Storage.Storage, { ...storage, transaction }),
      rewound
    )
  })

  test("a writer puts back the declaration of its personal fields, although no event was lost with it", function* () {
    yield* (yield* plain.start).join("a")
    const restore = yield* backUp
    const members = yield* Repository.make(app.Member)
    yield* restore
    yield* members.execute("a", () => Result.succeed([app.joined("a")]))
    yield* fails(inAnotherProcess(Personal.forget(member("a"))), notEncrypted)
  })

  test("a writer puts back a lost declaration that an operator's command had made", function* () {
    yield* (yield* plain.start).join("a")
    const restore = yield* backUp
    yield* inAnotherProcess(operating((all) => all.rotateKeys(), { aggregates: [app.Member] }))
    const members = yield* Repository.make(app.Member)
    yield* restore
    yield* members.execute("a", () => Result.succeed([app.joined("a")]))
    yield* fails(inAnotherProcess(Personal.forget(member("a"))), notEncrypted)
  })

  test("a field that was new is not put back as encrypted over what older code has stored since", function* () {
    const restore = yield* backUp
    yield* Effect.all([(yield* app.start).join("b"), EventLog.head, restore])
    yield* inAnotherProcess(Effect.flatMap(plain.start, ({ join }) => join("a")))
    yield* EventLog.head
    yield* fails(Personal.forget(member("a")), notEncrypted)
  })

  test("a reader notices an erasure that has the number of a lost one", function* () {
    const { join } = yield* app.start
    yield* Effect.all([join("x"), join("a"), EventLog.head])
    const erase = Effect.andThen(Personal.forget(member("a")), Personal.waitFor(member("a")))
    const restore = yield* backUp
    yield* Effect.all([erase, EventLog.head, restore, EventLog.head])
    const [hasDecrypted, goesOn] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const reading = yield* EventLog.stream({ events: [app.Joined] }).pipe(
      Stream.mapEffect(({ event }) => Effect.as(Effect.andThen(hasDecrypted.open, goesOn.await), event.name)),
      Stream.runCollect,
      Effect.forkChild
    )
    yield* Effect.all([hasDecrypted.await, erase, Effect.sleep("150 millis"), goesOn.open])
    expect(yield* Fiber.join(reading)).toEqual(["secret x", forgotten])
  })

  for (const pass of [1, 2])
    test(`a purge whose deletions are lost in pass ${pass} does not succeed with events left`, function* () {
      yield* as(
        "acme",
        Effect.flatMap(tallies, (all) => all.append("a", 0, [added(1)]))
      )
      const [events, snapshots] = [yield* EventStore.EventStore, yield* SnapshotStore.SnapshotStore]
      const backup = yield* Effect.cached(
        Effect.provideService(backUp, SqlClient.SqlClient, yield* SqlClient.SqlClient)
      )
      let passes = 0
      const purge = operating((all) => all.purgeTenant({ tenant: "acme", by: "ada" }))
      const disturbed = purge.pipe(
        Effect.provideService(EventStore.EventStore, {
          ...events,
          purge: (tenant, afterStep) => Effect.andThen(backup, events.purge(tenant, afterStep))
        }),
        Effect.provideService(SnapshotStore.SnapshotStore, {
          ...snapshots,
          purge: () => (++passes === pass ? Effect.flatten(backup) : Effect.void)
        })
      )
      yield* pass === 1 ? disturbed : Effect.andThen(fails(disturbed, rewound), purge)
      expect(yield* events.countEvents("acme")).toEqual([])
    })

  test("an import that a restore has undone is not recorded again", function* () {
    const write = Effect.flatMap(counters, (all) => all.append("a", 0, [added(1)]))
    const lines = yield* (yield* otherStorage)(Effect.andThen(write, exported()))
    const restore = yield* backUp
    yield* Effect.all([importing(lines), importing(lines), EventLog.head, restore, EventLog.head])
    expect(yield* rows("SELECT * FROM eventfold_catalog WHERE subject = 'imports'")).toEqual([])
  })
})
