/** Appends within transactions and savepoints. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Aggregate from "eventfold/Aggregate"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import {
  add,
  added,
  appendRaw,
  counterOptions,
  counters,
  fails,
  holdOpen,
  type Kit,
  ones,
  wholeLog
} from "./fixtures.ts"

const rollBack = Effect.fail({ rolledBack: true })

export const transactions = ({ check, checkIf, concurrentWriters }: Kit): void => {
  check("appends to many streams, from concurrent fibers, commit together and see each other", function* () {
    const repository = yield* counters
    const work = ones(24).map((_, index) => repository.execute(`c${index % 8}`, add(1), { create: true }))
    const inside = yield* Storage.transaction(
      Effect.andThen(Effect.all(work, { concurrency: "unbounded" }), repository.get("c0"))
    )
    expect(inside).toEqual({ state: 3, version: 3 })
    expect(yield* wholeLog).toHaveLength(24)
  })

  check("a rollback leaves no event, snapshot, idempotency key or remembered state", function* () {
    const repository = yield* Repository.make(Aggregate.make({ ...counterOptions, snapshot: { version: 1, every: 1 } }))
    yield* repository.save("c", 0, [added(1)])
    const doomed = Effect.all([
      repository.execute("c", add(100), { idempotencyKey: "key" }),
      repository.save("new", 0, [{ id: "id", event: added(1) }])
    ])
    yield* fails(Storage.transaction(Effect.andThen(doomed, rollBack)), { rolledBack: true })

    expect(yield* wholeLog).toHaveLength(1)
    yield* appendRaw("c", 1, "counter.added", 1, `{"amount":2}`)
    expect(yield* repository.execute("c", add(4), { idempotencyKey: "key" })).toMatchObject({
      state: 7,
      version: 3,
      replayed: false
    })
    expect(yield* repository.save("new", 0, [{ id: "id", event: added(5) }])).toMatchObject({
      state: 5,
      replayed: false
    })
  })

  check("a defect or an interruption rolls back too", function* () {
    const repository = yield* counters
    yield* Effect.exit(Storage.transaction(Effect.andThen(repository.save("died", 0, ones(1)), Effect.die("bug"))))
    yield* Effect.scoped(holdOpen(repository.save("interrupted", 0, ones(1))))
    expect(yield* wholeLog).toEqual([])
  })

  check("a conflict or a reused id leaves the transaction usable", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, [{ id: "taken", event: added(1) }])
    yield* Storage.transaction(
      Effect.gen(function* () {
        yield* repository.save("before", 0, ones(1))
        yield* fails(repository.append("c", 0, ones(2)), { _tag: "VersionConflict" })
        yield* fails(repository.append("c", 1, [added(1), { id: "taken", event: added(1) }]), {
          _tag: "DuplicateEventId"
        })
        const siblings = [
          repository.append("c", 0, ones(1)),
          ...ones(5).map((_, index) => repository.execute(`maybe${index}`, add(1), { create: true }))
        ]
        yield* fails(Effect.all(siblings, { concurrency: "unbounded" }), { _tag: "VersionConflict" })
        yield* repository.save("after", 0, ones(1))
      })
    )
    expect((yield* wholeLog).map(({ stream }) => stream.id).filter((id) => !id.startsWith("maybe"))).toEqual([
      "c",
      "before",
      "after"
    ])
  })

  check("an inner transaction that fails undoes its own appends, and not a sibling fiber's", function* () {
    const repository = yield* counters
    const begun = yield* Latch.make()
    const inner = Effect.all([repository.save("inner", 0, ones(1)), begun.open, Effect.sleep("100 millis"), rollBack])
    const sibling = begun.whenOpen(repository.append("sibling", 0, ones(1)))
    yield* Storage.transaction(Effect.all([Effect.ignore(Storage.transaction(inner)), sibling], { concurrency: 2 }))
    expect((yield* wholeLog).map(({ stream }) => stream.id)).toEqual(["sibling"])
  })

  check("a command never rests on what a sibling's inner transaction wrote and then took back", function* () {
    const [repository, begun] = [yield* counters, yield* Latch.make()]
    const keyed = repository.execute("c", add(100), { create: true, idempotencyKey: "key" })
    const doomed = Storage.transaction(Effect.all([keyed, begun.open, Effect.sleep("100 millis"), rollBack]))
    const sibling = begun.whenOpen(Effect.all([repository.find("c"), keyed]))
    const [, [found, receipt]] = yield* Storage.transaction(
      Effect.all([Effect.ignore(doomed), sibling], { concurrency: 2 })
    )
    expect([found, receipt.replayed, (yield* wholeLog).length]).toEqual([Option.none(), false, 1])
  })

  checkIf(concurrentWriters)("appends that each wait for an event id hold up no other", function* () {
    const repository = yield* counters
    const rival = yield* holdOpen(repository.append("rival", 0, [{ id: "held", event: added(1) }]))
    for (let n = 0; n < 12; n++) {
      yield* Effect.forkChild(Effect.ignore(repository.append(`c${n}`, 0, [added(1), { id: "held", event: added(1) }])))
      yield* Effect.sleep("10 millis")
    }
    expect(yield* repository.append("bystander", 0, ones(1))).toMatchObject({ version: 1 })
    yield* rival.commit
  })

  checkIf(concurrentWriters)("appends that wait for an open transaction, however many, hold up no other", function* () {
    const repository = yield* counters
    const ids = ones(30).map((_, index) => `held${index}`)
    const rival = yield* holdOpen(Effect.forEach(ids, (id) => repository.append(id, 0, [{ id, event: added(1) }])))
    const waiting = [
      ...ids.map((id, index) => repository.append(id, 0, ones(index < 15 ? 1 : 20))),
      repository.append("reuses an id", 0, [added(1), { id: "held0", event: added(1) }])
    ]
    const held = yield* Effect.forkChild(Effect.all(waiting, { concurrency: "unbounded" }), { startImmediately: true })
    yield* Effect.forEach(ids, (id) => repository.append(`beside ${id}`, 0, ones(1)), { concurrency: "unbounded" })
    expect([held.pollUnsafe(), (yield* wholeLog).length]).toEqual([undefined, 30])
    yield* rival.rollBack
    expect(yield* Fiber.join(held)).toHaveLength(31)
  })

  check("a fiber that outlives its transaction cannot write through it", function* () {
    const repository = yield* counters
    const ended = yield* Latch.make()
    const stray = yield* Storage.transaction(Effect.forkScoped(ended.whenOpen(repository.append("c", 0, ones(1)))))
    yield* ended.open
    yield* fails(Fiber.join(stray), { _tag: "StorageError" })
    expect(yield* wholeLog).toEqual([])
  })

  check("nobody else sees an open transaction's events", function* () {
    const repository = yield* counters
    const open = yield* holdOpen(repository.save("c", 0, ones(1)))
    const reader = yield* Effect.forkChild(Effect.all([repository.find("c"), wholeLog]))
    yield* Effect.sleep("50 millis")
    yield* open.rollBack
    expect(yield* Fiber.join(reader)).toEqual([Option.none(), []])
  })

  check("two transactions that transfer in opposite directions both commit, once each", function* () {
    const repository = yield* counters
    for (const id of ["a", "b"]) yield* repository.save(id, 0, [added(100)])
    const transfer = (from: string, to: string, amount: number) =>
      Storage.transaction(
        Effect.all([
          repository.execute(from, add(-amount)),
          Effect.sleep("100 millis"),
          // Even a body that swallows the deadlock is run again, and never half committed.
          Effect.ignore(repository.execute(to, add(amount)))
        ])
      )
    yield* Effect.all([transfer("a", "b", 1), transfer("b", "a", 10)], { concurrency: 2 })
    expect(yield* Effect.forEach(["a", "b"], (id) => repository.get(id))).toEqual([
      { state: 109, version: 3 },
      { state: 91, version: 3 }
    ])
  })

  checkIf(concurrentWriters)("a command in a transaction waits for a rival, then decides again", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, [added(1)])
    const rival = yield* holdOpen(repository.execute("c", add(10)))
    const waiting = yield* Effect.forkChild(Storage.transaction(repository.execute("c", add(100))))
    yield* Effect.sleep("100 millis")
    yield* rival.commit
    expect(yield* Fiber.join(waiting)).toMatchObject({ state: 111, version: 3 })
  })

  checkIf(concurrentWriters)("a command that waits for a rival can be interrupted", function* () {
    const repository = yield* counters
    const rival = yield* holdOpen(repository.save("c", 0, [added(1)]))
    const blocked = repository.save("c", 0, [added(2)])
    for (const effect of [blocked, Storage.transaction(blocked)])
      yield* fails(Effect.timeout(effect, "100 millis"), { _tag: "TimeoutError" })
    yield* rival.rollBack
    expect(yield* wholeLog).toEqual([])
  })
}
