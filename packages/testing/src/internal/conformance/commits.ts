/** The contract of `EventStore.commit`, `surroundings` and `raiseEpochs`, with no repository in between. */
import { expect } from "@effect/vitest"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { type Checkpoint, CheckpointStore } from "eventfold/CheckpointStore"
import * as Commit from "eventfold/Commit"
import { EventStore } from "eventfold/EventStore"
import * as Storage from "eventfold/Storage"
import { ViewStore } from "eventfold/ViewStore"
import { fails, holdOpen, type Kit, streamOf } from "./fixtures.ts"

type Parts = Partial<Commit.Commit>

const generation = "view@1#1"
const marks = Commit.marksOf(generation)

const streamAt = (id: string, expectedVersion: number): Commit.StreamVersion => ({
  stream: streamOf(id),
  expectedVersion
})

const append = (stream: string, expectedVersion: number, ...ids: Array<string>): Commit.Append => ({
  ...streamAt(stream, expectedVersion),
  events: ids.map((id) => ({ id, name: "counter.added", schemaVersion: 1, payload: "{}", occurredAt: null })),
  metadata: "{}",
  recordedAt: 7
})

const keyed = (key: string, of: Commit.Append): Commit.Append => ({ ...of, command: { key, fingerprint: null } })

const rowAt = (key: string, expectedStamp: number): Commit.RowVersion => ({
  generation,
  tenant: "",
  key,
  expectedStamp
})

/** Its value is its stamp. */
const row = (key: string, expectedStamp: number, stamp: number, more?: Partial<Commit.RowWrite>): Commit.RowWrite => ({
  ...rowAt(key, expectedStamp),
  stamp,
  fullKey: null,
  value: stamp === 0 ? null : `${stamp}`,
  clearedIndexes: [],
  entries: [],
  ...more
})

const follower = (state: Commit.FollowerState["state"], of = generation): Commit.FollowerState => ({
  name: "view",
  generation: of,
  state
})

/** Gives the outcome, or the tag of a refusal that is an error. */
const send = (parts: Parts, waits?: boolean) =>
  EventStore.use((store) => store.commit({ ...Commit.empty, ...parts }, waits)).pipe(
    Effect.catchTag(["VersionConflict", "DuplicateEventId"], ({ _tag }) => Effect.succeed(_tag))
  )

const commit = (parts: Parts) => Effect.map(send(parts), (outcome) => expect(outcome).toBe("committed"))

const inTransaction = (parts: Parts) => Storage.transaction(send(parts))

const surroundings = EventStore.use((store) => store.surroundings("counter"))
const currentEpoch = Effect.map(surroundings, ({ aggregate, epoch }): Commit.Epoch => ({ aggregate, epoch }))

const raise = (aggregates: ReadonlyArray<string> | undefined, within = Duration.seconds(30)) =>
  EventStore.use((store) => store.raiseEpochs(aggregates, within))

const loggedIds = EventStore.use((store) =>
  Effect.flatMap(store.head, (until) => store.readLog({ after: 0, until }, 1000, {}))
).pipe(Effect.map(({ events }) => events.map(({ id }) => id)))

const idsOf = (keys: ReadonlyArray<string>) => keys.map((key) => ({ tenant: "", key }))

/** The stamps of those of the rows that are stored. */
const stamps = (...keys: Array<string>) =>
  ViewStore.use((store) => store.get({ generation }, idsOf(keys))).pipe(
    Effect.map((rows) => Object.fromEntries(rows.map(({ key, stamp }) => [key, stamp])))
  )

const entries = (...keys: Array<string>) =>
  ViewStore.use((store) => store.entries(generation, idsOf(keys))).pipe(
    Effect.map((found) => found.map(({ index, key, value }) => `${key} ${index}=${value}`).toSorted())
  )

const createGeneration = (id: string, role: Checkpoint["role"], inline: ReadonlyArray<string>) =>
  CheckpointStore.use((store) => {
    const name = id.split("@")[0]!
    const definition = { kind: "view", version: 1, events: "all", dropped: [], inline, layout: "" } as const
    const cursor = { position: 0, revision: 0, error: null, movedAt: null, failingSince: null }
    return Storage.transaction(
      Effect.andThen(store.lock(name, Duration.seconds(30)), store.create({ id, name, role, definition, ...cursor }))
    )
  })

/** Starts an effect, and checks that it has not ended a moment later. */
const startWaiting = Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R>) {
  const fiber = yield* Effect.forkScoped(effect)
  yield* Effect.sleep("80 millis")
  expect(fiber.pollUnsafe()).toBeUndefined()
  return fiber
})

const concurrently = { concurrency: "unbounded" } as const

export const commits = ({ check, checkIf, concurrentWriters }: Kit): void => {
  check(
    "a commit with one part that does not hold stores nothing, alone, in a batch or in a transaction",
    function* () {
      yield* commit({ appends: [keyed("key", append("old", 0, "o1", "o2"))], rows: [row("old", 0, 1)] })
      yield* commit({ rows: [row("mark", 0, 1, { generation: Commit.marksOf("marked") })] })
      const epoch = yield* currentEpoch
      const faults: ReadonlyArray<readonly [Parts, string]> = [
        [{ appends: [append("old", 1, "x")] }, "VersionConflict"],
        [{ appends: [append("old", 3, "x")] }, "VersionConflict"],
        [{ appends: [{ ...append("old", 2, "x"), follows: "o1" }] }, "VersionConflict"],
        [{ appends: [keyed("key", append("old", 2, "x"))] }, "VersionConflict"],
        [{ appends: [append("old", 2, "x"), keyed("key", append("old", 3, "y"))] }, "VersionConflict"],
        [{ appends: [append("old", 2, "x", "o1")] }, "DuplicateEventId"],
        [{ streamsRead: [streamAt("old", 1)] }, "VersionConflict"],
        [{ streamsRead: [streamAt("absent", 1)] }, "VersionConflict"],
        [{ streamsRead: [{ ...streamAt("old", 2), follows: "o2", followsRecordedAt: 8 }] }, "VersionConflict"],
        [{ epochs: [{ ...epoch, epoch: epoch.epoch + 1 }] }, "epoch changed"],
        [{ followers: [follower("current", "marked")] }, "epoch changed"],
        [{ followers: [follower("lost", "marked")] }, "epoch changed"],
        [{ rows: [row("old", 0, 2)] }, "row changed"],
        [{ rows: [row("old", 2, 0)] }, "row changed"],
        [{ rows: [row("absent", 1, 2)] }, "row changed"],
        [{ rowsRead: [rowAt("old", 0)] }, "row changed"],
        [{ rowsRead: [rowAt("absent", 1)] }, "row changed"]
      ]
      const withSoundParts = ({ appends = [], rows = [], ...others }: Parts): Parts => ({
        ...others,
        appends: [append("new", 0, "n1"), ...appends],
        rows: [row("new", 0, 1, { entries: [["i", "v"]] }), ...rows]
      })
      const expected = faults.map(([, outcome]) => outcome)
      const inTurn = Effect.forEach(faults, ([parts]) => send(withSoundParts(parts)))
      expect(yield* inTurn).toEqual(expected)
      expect(yield* Storage.transaction(Effect.tap(inTurn, commit({ appends: [append("a", 0, "after")] })))).toEqual(
        expected
      )
      const batch = [...faults.map(([parts]) => parts), { appends: [append("b", 0, "beside")], epochs: [epoch] }]
      expect(yield* Effect.forEach(batch, (parts) => send(parts), concurrently)).toEqual([...expected, "committed"])

      expect(yield* loggedIds).toEqual(["o1", "o2", "after", "beside"])
      expect([yield* stamps("old", "new", "absent"), yield* entries("new")]).toEqual([{ old: 1 }, []])
    }
  )

  check("a commit whose parts all hold is stored whole, and what it only read stays as it was", function* () {
    for (const [n, write] of [send, inTransaction].entries()) {
      const [read, absent, a, b] = ["read", "absent", "a", "b"].map((name) => `${name}${n}`) as [string, ...string[]]
      yield* commit({ appends: [append(read, 0, read)], rows: [row(read, 0, 1), row(a!, 0, 1)] })
      const parts: Parts = {
        appends: [append(b!, 0, b!), append(a!, 0, a!)],
        streamsRead: [{ ...streamAt(read, 1), follows: read, followsRecordedAt: 7 }, streamAt(absent!, 0)],
        rows: [row(a!, 1, 2 ** 53 - 1), row(b!, 0, 3)],
        rowsRead: [rowAt(read, 1), rowAt(absent!, 0)],
        epochs: [yield* currentEpoch],
        followers: [follower("current")]
      }
      expect([yield* write(parts), yield* write(parts)]).toEqual(["committed", "repeated"])
      expect(yield* stamps(read, absent!, a!, b!)).toEqual({ [read]: 1, [a!]: 2 ** 53 - 1, [b!]: 3 })
      yield* commit({ appends: [append(read, 1, `${read} again`), append(absent!, 0, absent!)] })
    }
    expect(yield* loggedIds).toEqual(
      [0, 1].flatMap((n) => [`read${n}`, `b${n}`, `a${n}`, `read${n} again`, `absent${n}`])
    )
  })

  check("chained appends keep their order and their own idempotency keys", function* () {
    const store = yield* EventStore
    yield* commit({
      appends: [
        keyed("first", append("a", 0, "a1", "a2")),
        keyed("first", append("b", 0, "b1")),
        { ...keyed("second", append("a", 2, "a3")), follows: "a2", followsRecordedAt: 7 },
        append("a", 3, "a4")
      ]
    })
    expect(yield* loggedIds).toEqual(["a1", "a2", "b1", "a3", "a4"])
    expect(yield* Effect.forEach(["first", "second"], (key) => store.findCommand(streamOf("a"), key))).toMatchObject([
      { after: 0, until: 2 },
      { after: 2, until: 3 }
    ])
  })

  check("of commits that come together with one event id, one is stored", function* () {
    const rivals = ["a", "b", "c"].map((id) => send({ appends: [append(id, 0, "shared")], rows: [row(id, 0, 1)] }))
    const outcomes = yield* Effect.all([...rivals, send({ appends: [append("d", 0, "own")] })], concurrently)
    expect(outcomes.toSorted()).toEqual(["DuplicateEventId", "DuplicateEventId", "committed", "committed"])
    expect(Object.keys(yield* stamps("a", "b", "c"))).toHaveLength(1)
  })

  check("a commit replaces a row's entries in the indexes that it clears, and deletes rows", function* () {
    for (const write of [send, inTransaction]) {
      const first = [
        ["i", "1"],
        ["i", "2"],
        ["j", "1"]
      ] as const
      yield* write({ rows: [row("a", 0, 1, { entries: first }), row("b", 0, 1, { entries: [["i", "1"]] })] })
      yield* write({ rows: [row("a", 1, 2, { clearedIndexes: ["i"], entries: [first[1], ["i", "3"], ["k", "1"]] })] })
      expect(yield* entries("a", "b")).toEqual(["a i=2", "a i=3", "a j=1", "a k=1", "b i=1"])

      const clearedIndexes = ["i", "j", "k"]
      yield* write({ rows: [row("a", 2, 0, { clearedIndexes }), row("b", 1, 2, { clearedIndexes, value: null })] })
      expect([yield* stamps("a", "b"), yield* entries("a", "b")]).toEqual([{ b: 2 }, []])
      expect(yield* write({ rows: [row("a", 0, 0), row("b", 2, 0)] })).toBe("committed")
      expect(yield* stamps("a", "b")).toEqual({})
    }
  })

  check("a commit that is too large for one statement is still all or nothing", function* () {
    const keys = Array.from({ length: 3 }, (_, n) => `${n}`)
    const value = JSON.stringify("é".repeat(600_000))
    const large = (n: number, expectedStamp: number): Parts => ({
      appends: keys.map((key) => {
        const small = append(key, n, `${key}.${n}`)
        return { ...small, events: small.events.map((event) => ({ ...event, payload: value })) }
      }),
      rows: keys.map((key) => row(key, key === "2" ? expectedStamp : n, n + 1, { value }))
    })
    for (const [n, write] of [send, inTransaction].entries())
      expect([yield* write(large(n, 9)), yield* write(large(n, n))]).toEqual(["row changed", "committed"])
    const stored = yield* ViewStore.use((store) => store.get({ generation }, idsOf(keys)))
    expect(stored.map((each) => each.value === value && each.stamp)).toEqual([2, 2, 2])
  })

  check("of several reasons, ids come first, then streams, then epochs, then rows", function* () {
    const stored = { appends: [append("a", 0, "a1")], rows: [row("a", 0, 1)] }
    yield* commit(stored)
    const stale = { epochs: [yield* currentEpoch], rows: stored.rows }
    yield* Storage.transaction(raise(["counter"]))
    expect(yield* send({ ...stale, ...stored })).toBe("repeated")
    expect(yield* send({ ...stale, appends: [append("b", 5, "a1")] })).toBe("DuplicateEventId")
    expect(yield* send({ ...stale, appends: [...stored.appends, append("b", 0, "b1")] })).toBe("DuplicateEventId")
    yield* fails(
      EventStore.use((store) =>
        store.commit({ ...Commit.empty, ...stale, appends: [append("b", 0, "b1")], streamsRead: [streamAt("a", 0)] })
      ),
      { _tag: "VersionConflict", stream: streamOf("a"), expected: 0, actual: 1 }
    )
    expect(yield* send({ ...stale, appends: [append("b", 0, "b1")] })).toBe("epoch changed")
  })

  check("raising gives an aggregate an epoch that it has never had", function* () {
    const seen = [yield* currentEpoch]
    for (const aggregates of [["counter"], undefined, ["other", "counter"]]) {
      yield* Storage.transaction(raise(aggregates))
      seen.push(yield* currentEpoch)
    }
    const outcomes = yield* Effect.forEach(seen, (epoch, n) =>
      send({ appends: [append("a", 0, `${n}`)], epochs: [epoch] })
    )
    expect(outcomes).toEqual(["epoch changed", "epoch changed", "epoch changed", "committed"])
  })

  check("marks show in the surroundings, and stop a commit that expects none", function* () {
    yield* createGeneration(generation, "live", ["other"])
    yield* createGeneration("view@1#2", "building", ["counter"])
    yield* createGeneration("background@1#1", "live", [])
    yield* commit({ rows: [row("a", 0, 1)] })
    const observe = Effect.all({
      followers: Effect.map(surroundings, ({ followers }) =>
        followers.map(({ id, isLost, marks }) => [id, marks, isLost])
      ),
      outcomes: Effect.forEach(["current", "lost"] as const, (state) =>
        send({ followers: [follower(state)], onlyChecks: true })
      )
    })
    const current = { followers: [[generation, 0, false]], outcomes: ["committed", "epoch changed"] }
    expect(yield* observe).toEqual(current)

    const [mark, lost] = [{ generation: marks }, { generation: marks, tenant: Commit.lostTenant }]
    yield* commit({ followers: [follower("behind")], rows: [row("m", 0, 1, { ...mark, value: null })] })
    expect(yield* observe).toEqual({
      followers: [[generation, 1, false]],
      outcomes: ["epoch changed", "epoch changed"]
    })
    expect(yield* stamps("a")).toEqual({ a: 1 })

    yield* commit({ followers: [follower("behind")], rows: [row("m", 0, 1, lost)] })
    expect(yield* observe).toMatchObject({
      followers: [[generation, 2, true]],
      outcomes: ["epoch changed", "committed"]
    })
    yield* commit({ rows: [row("m", 1, 0, mark), row("m", 1, 0, lost)] })
    expect(yield* observe).toEqual(current)
  })

  check("a commit that finds a follower current never follows one that left it behind", function* () {
    const rounds = Array.from({ length: 8 }, (_, n) => `${n}`)
    for (const n of rounds) {
      const mark = row("m", 0, 1, { generation: Commit.marksOf(n) })
      const rivals = [
        send({ appends: [append(`behind${n}`, 0, `behind${n}`)], followers: [follower("behind", n)], rows: [mark] }),
        send({ appends: [append(`current${n}`, 0, `current${n}`)], followers: [follower("current", n)] })
      ]
      yield* Effect.all(Number(n) % 2 === 0 ? rivals : rivals.toReversed(), concurrently)
    }
    const ids = yield* loggedIds
    expect(rounds.filter((n) => ids.indexOf(`current${n}`) >= ids.indexOf(`behind${n}`))).toEqual([])
  })

  check("of two commits that each only read what the other writes, or first use one row, one is stored", function* () {
    for (const [n, [first, second]] of [
      [send, send],
      [send, inTransaction],
      [inTransaction, inTransaction]
    ].entries()) {
      const [a, b] = [`a${n}`, `b${n}`]
      const races: ReadonlyArray<(own: string, other: string) => Parts> = [
        (own, other) => ({ appends: [append(own, 0, own)], streamsRead: [streamAt(other, 0)] }),
        (own, other) => ({ rows: [row(own, 0, 1)], rowsRead: [rowAt(other, 0)] }),
        (own) => ({ appends: [append(`claims ${own}`, 0, `claims ${own}`)], rows: [row(`unique${n}`, 0, 1)] })
      ]
      for (const partsOf of races) {
        const outcomes = yield* Effect.all([first!(partsOf(a, b)), second!(partsOf(b, a))], concurrently)
        expect(outcomes.filter((outcome) => outcome === "committed")).toHaveLength(1)
      }
    }
  })

  check("the log has commits in the order in which they wrote a shared row", function* () {
    const increment = Effect.fnUntraced(function* (write: typeof inTransaction) {
      const { shared = 0 } = yield* stamps("shared")
      const id = `${shared}`
      return yield* write({ appends: [append(id, 0, id)], rows: [row("shared", shared, shared + 1)] })
    })
    const writer = (write: typeof inTransaction) =>
      Effect.replicateEffect(Effect.repeat(increment(write), { until: (outcome) => outcome === "committed" }), 4)
    yield* Effect.forEach([send, send, inTransaction, inTransaction], writer, concurrently)
    expect(yield* loggedIds).toEqual(Array.from({ length: 16 }, (_, n) => `${n}`))
  })

  const checkWithRivals = checkIf(concurrentWriters)

  checkWithRivals("an open commit holds off the writers of all that it read or wrote, and nobody else", function* () {
    yield* commit({ appends: [append("b", 0, "b1")], rows: [row("b", 0, 1)] })
    const epochs = [yield* currentEpoch]
    const followers = [follower("current")]
    const open = yield* holdOpen(
      commit({
        appends: [append("f", 0, "f1")],
        streamsRead: [streamAt("b", 1), streamAt("d", 0)],
        rows: [row("f", 0, 1, { clearedIndexes: ["i"], entries: [["i", "f"]] })],
        rowsRead: [rowAt("b", 1), rowAt("d", 0)],
        epochs,
        followers
      })
    )
    const read: ReadonlyArray<Parts> = [
      { appends: [append("b", 1, "b2")] },
      { appends: [append("d", 0, "d1")] },
      { rows: [row("b", 1, 2)] },
      { rows: [row("d", 0, 1)] }
    ]
    const written: ReadonlyArray<Parts> = [
      { appends: [append("f", 0, "rival")] },
      { streamsRead: [streamAt("f", 0)], appends: [append("reader", 0, "reader")] },
      { rows: [row("f", 0, 2)] },
      { rowsRead: [rowAt("f", 0)], rows: [row("reader", 0, 1)] }
    ]
    const neighbours = ["a", "c", "e", "g"].map((id): Parts => {
      const rows = [row(id, 0, 1, { clearedIndexes: ["i"], entries: [["i", id]] })]
      return { appends: [append(id, 0, id)], rows, epochs, followers }
    })
    const held = [...read, ...written]
    expect(yield* Effect.forEach(held, (parts) => send(parts, false), concurrently)).toEqual(held.map(() => "blocked"))

    const waiting = yield* startWaiting(Effect.forEach(held, (parts) => send(parts), concurrently))
    yield* Effect.forEach(neighbours, commit, concurrently)
    yield* commit({ followers: [follower("behind")], rows: [row("m", 0, 1, { generation: marks })] })
    expect(waiting.pollUnsafe()).toBeUndefined()
    yield* open.commit
    const refusals = ["VersionConflict", "VersionConflict", "row changed", "row changed"]
    expect(yield* Fiber.join(waiting)).toEqual([...read.map(() => "committed"), ...refusals])
  })

  checkWithRivals("a commit that waits for a row comes after all that the row's holder appends", function* () {
    yield* commit({ rows: [row("shared", 0, 1)] })
    const { detach } = yield* Storage.Storage
    const waiting = yield* Storage.transaction(
      Effect.gen(function* () {
        yield* commit({ rowsRead: [rowAt("shared", 1)] })
        const rival = inTransaction({ appends: [append("a", 0, "second")], rows: [row("shared", 1, 2)] })
        const fiber = yield* startWaiting(detach(rival))
        yield* commit({ appends: [append("b", 0, "first")], rowsRead: [rowAt("shared", 1)] })
        return fiber
      })
    )
    expect([yield* Fiber.join(waiting), yield* loggedIds]).toEqual(["committed", ["first", "second"]])
  })

  checkWithRivals("a commit that only checks neither locks nor waits", function* () {
    yield* commit({ appends: [append("a", 0, "a1")], rows: [row("a", 0, 1)] })
    const checks: Parts = {
      streamsRead: [streamAt("a", 1), streamAt("b", 0)],
      rowsRead: [rowAt("a", 1), rowAt("b", 0)],
      epochs: [yield* currentEpoch],
      onlyChecks: true
    }
    const checker = yield* holdOpen(commit(checks))
    const changes = { appends: [append("a", 1, "a2"), append("b", 0, "b1")], rows: [row("a", 1, 2), row("b", 0, 1)] }
    const writer = yield* holdOpen(Effect.andThen(commit(changes), raise(["counter"])))
    expect([yield* send(checks), yield* inTransaction(checks)]).toEqual(["committed", "committed"])
    yield* Effect.all([writer.commit, checker.commit])
    expect(yield* send(checks)).toBe("VersionConflict")
  })

  checkWithRivals("raising an epoch waits for an open commit, and holds off the next", function* () {
    const epochs = [yield* currentEpoch]
    const open = yield* holdOpen(commit({ appends: [append("a", 0, "a1")], epochs }))
    yield* fails(Storage.transaction(raise(["counter"], Duration.millis(30))), { reason: "Busy" })
    const raising = yield* startWaiting(holdOpen(raise(["counter"])))
    yield* open.commit
    const raised = yield* Fiber.join(raising)

    const late = (id: string): Parts => ({ appends: [append(id, 0, id)], epochs })
    expect(yield* send(late("b"), false)).toBe("blocked")
    const waiting = yield* startWaiting(Effect.all([send(late("b")), inTransaction(late("c"))], concurrently))
    yield* commit({ appends: [append("d", 0, "without an epoch")] })
    yield* raised.commit
    expect(yield* Fiber.join(waiting)).toEqual(["epoch changed", "epoch changed"])
  })
}
