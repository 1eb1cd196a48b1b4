/** Subscribers with a key: order within a key, concurrency between keys, and the events that are parked. */
import { expect } from "@effect/vitest"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import type { Positioned } from "eventfold/Envelope"
import { StorageError } from "eventfold/Errors"
import * as Event from "eventfold/Event"
import * as Failures from "eventfold/Failures"
import { FailureStore } from "eventfold/FailureStore"
import * as Health from "eventfold/Health"
import { Lock } from "eventfold/Lock"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as Subscriber from "eventfold/Subscriber"
import {
  as,
  checkpointsOf,
  counterOptions,
  counters,
  eventually,
  fails,
  type Kit,
  Noted,
  noted,
  startWorker,
  streamOf,
  wholeLog
} from "./fixtures.ts"

type Note = Positioned<typeof Noted.Type>

let streams = 0

/** Appends notes such as `a1`, to a stream of their own. A note's key is what stands before its digits. */
const write = (...texts: Array<string>) =>
  Effect.flatMap(counters, (repository) => repository.save(`notes-${streams++}`, 0, texts.map(noted)))

const letters = ({ event }: Note): string => event.text.replace(/\d+$/, "")

const numbered = (key: string, count: number): Array<string> => Array.from({ length: count }, (_, n) => `${key}${n}`)

/** One note for each of so many keys. */
const manyKeys = (prefix: string, count: number, suffix = 1): Array<string> =>
  numbered(prefix, count).map((key) => `${key}-${suffix}`)

type Options = Partial<Subscriber.Options & Pick<Subscriber.Handler, "retry">> &
  Subscriber.KeyOptions<typeof Noted.Type>

/** The world that subscribers act on. A note that is in `behaviours` does that before it counts as done. */
const makeWorld = () => {
  const [begun, done] = [Array<string>(), Array<string>()]
  const behaviours = new Map<string, Effect.Effect<unknown, unknown>>()
  const load = { now: 0, most: 0 }
  const handle = ({ event: { text } }: Note) =>
    Effect.suspend(() => {
      begun.push(text)
      load.most = Math.max(load.most, ++load.now)
      return Effect.map(behaviours.get(text) ?? behaviours.get("*") ?? Effect.void, () => done.push(text))
    }).pipe(Effect.ensuring(Effect.sync(() => load.now--)))
  return {
    begun,
    done,
    behaviours,
    load,
    doneOf: (key: string) => done.filter((text) => text.startsWith(key)),
    untilDone: (texts: Array<string>) =>
      eventually(
        Effect.sync(() => done.toSorted()),
        texts.toSorted()
      ),
    subscriber: (options: Options = {}) =>
      Subscriber.make({
        name: "hooks",
        from: "start",
        onFailure: "block",
        events: [Noted],
        key: letters,
        handle,
        ...options
      })
  }
}

const down = Effect.fail("down")
const hooks = { name: "hooks" }
const parkedKeys = Effect.map(Stream.runCollect(Failures.parked(hooks)), (keys) =>
  keys.sort((a, b) => a.position - b.position)
)
const parkedEvents = FailureStore.use((store) => store.countParked("hooks"))

export const keyed = ({ check }: Kit): void => {
  check("events of one key come in order, and different keys run at once, up to the limit", function* () {
    const { behaviours, doneOf, load, subscriber } = makeWorld()
    const keys = ["a", "b", "c", "d", "e", "f"]
    behaviours.set("*", Effect.sleep(3)).set("a0", Effect.sleep(120))
    yield* write(...numbered("", 8).flatMap((n) => keys.map((key) => key + n)))
    yield* Projector.catchUp(subscriber({ concurrency: 4 }))
    expect(keys.map(doneOf)).toEqual(keys.map((key) => numbered(key, 8)))
    expect([load.most, yield* parkedEvents]).toEqual([4, 0])
  })

  check(
    "a blocked key parks its later events while the others go on, and drains in order once it is mended",
    function* () {
      const { begun, behaviours, done, subscriber } = makeWorld()
      behaviours.set("a2", down)
      const { stream } = yield* write("a1", "a2", "b1", "a3", "b2")
      const log = yield* wholeLog
      yield* Projector.catchUp(subscriber())
      yield* write("a4", "b3")
      const { head } = yield* Projector.catchUp(subscriber())
      expect([done.toSorted(), begun.filter((text) => text === "a2").length]).toEqual([["a1", "b1", "b2", "b3"], 2])
      expect(yield* checkpointsOf("hooks")).toMatchObject([{ position: head, error: null }])
      expect(yield* parkedKeys).toMatchObject([{ events: 3, position: log[1]!.position, stream, error: "down" }])

      behaviours.clear()
      yield* Projector.catchUp(subscriber())
      expect([done.slice(4), yield* parkedKeys, yield* Stream.runCollect(Failures.list())]).toEqual([
        ["a2", "a3", "a4"],
        [],
        []
      ])
    }
  )

  check(
    "a worker retries a blocked key while the log is quiet, and waitFor returns only once it has been handled",
    function* () {
      const { begun, behaviours, doneOf, subscriber } = makeWorld()
      behaviours.set("a1", down)
      const [, parked, other] = [yield* write("a1"), yield* write("a2"), yield* write("b1")]
      const first = yield* startWorker([subscriber()])
      yield* Projector.waitFor(subscriber(), other, { timeout: "20 seconds" })
      yield* fails(Projector.waitFor(subscriber(), parked, { timeout: "100 millis" }), { _tag: "WaitTimeout" })
      yield* first.stop

      begun.length = 0
      yield* startWorker([subscriber()], { pollInterval: "1 hour" })
      yield* eventually(
        Effect.sync(() => begun.slice(0, 2)),
        ["a1", "a1"]
      )
      behaviours.clear()
      yield* Projector.waitFor(subscriber(), parked, { timeout: "20 seconds" })
      expect(doneOf("a")).toEqual(["a1", "a2"])
    }
  )

  check("a blocked key goes on once its failure is retried or dismissed, and no handler succeeds twice", function* () {
    const { behaviours, doneOf, subscriber, untilDone } = makeWorld()
    behaviours.set("a1", down).set("b1", down)
    yield* write("a1", "b1", "a2", "b2")
    const [a1, b1] = yield* wholeLog
    yield* startWorker([subscriber()])
    yield* eventually(parkedKeys, [{ error: "down" }, { error: "down" }])
    expect(yield* Failures.dismiss(hooks, { position: b1!.position })).toBe(1)
    // The worker's own retry comes due while the operator's is under way.
    behaviours.set("a1", Effect.sleep(400))
    yield* Failures.retry(subscriber(), { position: a1!.position })
    yield* untilDone(["a1", "a2", "b2"])
    yield* eventually(parkedEvents, 0)
    expect(doneOf("a")).toEqual(["a1", "a2"])
  })

  check(
    "a key that hangs, or waits for a retry, holds up no later batch, and a clean stop repeats nothing that was done",
    function* () {
      const { begun, behaviours, done, subscriber, untilDone } = makeWorld()
      const patient = subscriber({ concurrency: 2, retry: Schedule.spaced("1 hour") })
      behaviours.set("a1", Effect.never).set("b1", down).set("c1", down)
      yield* write("a1", "b1", "c1", "d1", ...numbered("a1", 100))
      const worker = yield* startWorker([patient])
      yield* untilDone(["d1"])
      yield* Projector.waitFor(patient, yield* write("d2"), { timeout: "20 seconds" })
      yield* write("b2", "d3")
      yield* untilDone(["d1", "d2", "d3"])
      yield* worker.stop
      expect(begun).toEqual(["a1", "b1", "c1", "d1", "d2", "d3"])
      expect(yield* parkedKeys).toMatchObject([{ events: 101, error: null }, { events: 2 }, { events: 1 }])

      behaviours.clear()
      yield* Projector.catchUp(patient)
      expect([done.length, done.filter((text) => text[0] === "a")]).toEqual([107, ["a1", ...numbered("a1", 100)]])
    }
  )

  check("blocked keys whose retries hang leave half of the concurrency to the others", function* () {
    const { behaviours, load, subscriber, untilDone } = makeWorld()
    behaviours.set("*", down)
    yield* write(...manyKeys("dead", 10))
    yield* Projector.catchUp(subscriber())
    behaviours.set("*", Effect.never).set("a1", Effect.void)
    yield* startWorker([subscriber({ concurrency: 4 })])
    yield* eventually(Effect.succeed(load), { now: 2 })
    yield* write("a1")
    yield* untilDone(["a1"])
    expect(load.now).toBe(2)
  })

  check(
    "a run by hand waits for the worker that is busy with a parked event",
    function* () {
      const { behaviours, done, subscriber } = makeWorld()
      const gate = yield* Latch.make()
      behaviours.set("a1", gate.await)
      yield* write("a1")
      yield* startWorker([subscriber()])
      yield* eventually(parkedEvents, 1)
      yield* Effect.forkScoped(Effect.delay(gate.open, 100))
      yield* Projector.catchUp(subscriber())
      expect(done).toEqual(["a1"])
    },
    { pollInterval: "20 millis" }
  )

  check(`with "record", a key goes on after its failure, also one that was blocked`, function* () {
    const { begun, behaviours, done, subscriber } = makeWorld()
    behaviours.set("a1", down).set("a3", down)
    yield* write("a1", "a2", "a3", "a4")
    yield* Projector.catchUp(subscriber())
    yield* Projector.catchUp(subscriber({ onFailure: "record" }))
    expect([begun, done, yield* parkedEvents]).toEqual([["a1", "a2", "a3", "a4"], ["a2", "a4"], 0])
    expect(yield* Stream.runCount(Failures.list())).toBe(2)
  })

  check("tenants share no key, any string is a key, and none is stored", function* () {
    const repository = yield* Repository.make(Aggregate.make({ ...counterOptions, tenancy: true }))
    const { behaviours, done, subscriber } = makeWorld()
    const odd = ["", "\0", "\ud800", "\ud801", "'; --", `${"é".repeat(9000)}x`, `${"é".repeat(9000)}y`, "secret"]
    for (const key of odd) behaviours.set(`${key}1`, down)
    yield* as(
      "acme",
      repository.save(
        "c",
        0,
        odd.flatMap((key) => [noted(`${key}1`), noted(`${key}2`)])
      )
    )
    yield* as("bolt", repository.save("c", 0, [noted("secret3")]))
    yield* Projector.catchUp(subscriber())
    const keys = yield* parkedKeys
    expect([done, keys.map(({ events }) => events)]).toEqual([["secret3"], odd.map(() => 2)])
    expect(JSON.stringify(yield* (yield* FailureStore).listParked("hooks", {}, 100))).not.toContain("secret")
  })

  check("a key function that throws, or gives no string, stops the subscriber after the events before", function* () {
    const { behaviours, done, subscriber } = makeWorld()
    behaviours.set("a1", Effect.sleep(120))
    yield* write("a1", "b1", "c1")
    const { position } = (yield* wholeLog)[1]!
    const withKeyOfB = (key: () => unknown) =>
      subscriber({ key: (note) => (note.event.text === "b1" ? (key() as string) : "a") })
    yield* fails(Projector.catchUp(withKeyOfB(() => 7)), { position, message: expect.stringContaining("gave number") })
    yield* fails(Projector.catchUp(withKeyOfB(() => JSON.parse("{"))), { _tag: "FollowerFailed", position })
    expect(done).toEqual(["a1"])
    yield* Projector.catchUp(subscriber())
    expect(done).toEqual(["a1", "b1", "c1"])
  })

  check("when the key is added, changed or removed, parked events keep their place in the new order", function* () {
    const { behaviours, done, subscriber } = makeWorld()
    const unkeyed = subscriber({ key: undefined })
    behaviours.set("a1", down)
    yield* write("a1", "a2", "b1")
    yield* fails(Projector.catchUp(unkeyed), { _tag: "FollowerFailed" })
    yield* Projector.catchUp(subscriber())
    expect(done).toEqual(["b1"])

    // By digit, a2 is free to go, and c1 belongs behind a1.
    yield* write("c1", "c3")
    yield* Projector.catchUp(subscriber({ key: ({ event }) => event.text.slice(1) }))
    expect([done.toSorted(), yield* parkedKeys]).toMatchObject([["a2", "b1", "c3"], [{ events: 2 }]])

    yield* write("d4")
    yield* fails(Projector.catchUp(unkeyed), { _tag: "FollowerFailed", position: (yield* wholeLog)[0]!.position })
    behaviours.clear()
    yield* Projector.catchUp(unkeyed)
    expect([done.slice(3), yield* parkedEvents]).toEqual([["a1", "c1", "d4"], 0])
  })

  check(
    "if events cannot be parked, the checkpoint stays, and if they cannot be unparked, they come again",
    function* () {
      const { behaviours, done, doneOf, subscriber } = makeWorld()
      const full = Effect.fail(new StorageError({ reason: "Failed", problem: "full" }))
      const store = yield* FailureStore
      const catchUpWith = (broken: Partial<typeof store>) =>
        fails(Effect.provideService(Projector.catchUp(subscriber()), FailureStore, { ...store, ...broken }), {
          _tag: "StorageError"
        })
      behaviours.set("a1", down)
      yield* write("a1", "a2")
      yield* catchUpWith({ park: () => full })
      expect(yield* checkpointsOf("hooks")).toMatchObject([{ position: 0 }])
      yield* Projector.catchUp(subscriber())

      behaviours.clear()
      yield* catchUpWith({ unpark: () => full })
      expect([done.splice(0), yield* parkedEvents]).toEqual([["a1", "a2"], 2])
      yield* Projector.catchUp(subscriber())
      expect([doneOf("a"), yield* parkedEvents]).toEqual([["a2"], 0])
    }
  )

  check("a pause lets a running handler end, begins no parked event, and repeats nothing", function* () {
    const { begun, behaviours, subscriber, untilDone } = makeWorld()
    const gate = yield* Latch.make()
    behaviours.set("a1", gate.await)
    yield* write("a1", "a2")
    yield* startWorker([subscriber()])
    yield* eventually(parkedEvents, 2)
    yield* Projector.pause("hooks")
    yield* Effect.delay(gate.open, 300)
    yield* eventually(parkedEvents, 1)
    expect(begun).toEqual(["a1"])
    yield* Projector.resume("hooks")
    yield* untilDone(["a1", "a2"])
    expect(begun).toEqual(["a1", "a2"])
  })

  check("a resume does not wait for a handler that has hung since before the pause", function* () {
    const { begun, behaviours, subscriber, untilDone } = makeWorld()
    behaviours.set("a1", Effect.never)
    yield* write("a1")
    yield* startWorker([subscriber()])
    yield* eventually(parkedEvents, 1)
    yield* Projector.pause("hooks")
    yield* write("b1")
    yield* Effect.delay(Projector.resume("hooks"), 100)
    yield* untilDone(["b1"])
    expect(begun).toEqual(["a1", "b1"])
  })

  check(
    "parked events keep their order when the partitions change, also with the key while one partition lags",
    function* () {
      const { behaviours, subscriber } = makeWorld()
      const [keys, lock] = [[..."abcdefgh"], yield* Lock]
      const round = (n: number) => write(...keys.map((key) => key + n))
      behaviours.set("*", down)
      yield* Effect.andThen(round(0), Projector.catchUp(subscriber({ partitions: 3 })))
      yield* Effect.andThen(round(1), Projector.catchUp(subscriber({ partitions: 2 })))
      expect((yield* parkedKeys).map(({ events }) => events)).toEqual(keys.map(() => 2))

      yield* lock.acquire("hooks@1/1of2", "someone else", Duration.minutes(1))
      yield* Effect.andThen(round(2), Projector.step(subscriber({ partitions: 2 })))
      yield* lock.release("hooks@1/1of2", "someone else")
      expect(new Set((yield* parkedKeys).map(({ events }) => events))).toEqual(new Set([2, 3]))

      // Under one key, the log's order is the only right one.
      const { done, subscriber: mended } = makeWorld()
      yield* Projector.catchUp(mended({ partitions: 2, key: () => "all" }))
      expect([done, yield* parkedEvents]).toEqual([[0, 1, 2].flatMap((n) => keys.map((key) => key + n)), 0])
    }
  )

  check("a higher version takes the parked events over from a worker that is still running", function* () {
    const [old, next] = [makeWorld(), makeWorld()]
    old.behaviours.set("a1", down)
    yield* write("a1", "a2")
    const worker = yield* startWorker([old.subscriber()], { pollInterval: "20 millis" })
    yield* eventually(parkedEvents, 2)
    yield* startWorker([next.subscriber({ version: 2 })], { pollInterval: "20 millis" })
    yield* write("a3")
    yield* next.untilDone(["a1", "a2", "a3"])
    yield* eventually(worker.status, [{ status: "failing" }])
    expect(next.done).toEqual(["a1", "a2", "a3"])
  })

  check("removing a subscriber removes its parked events, and no other's", function* () {
    const { behaviours, subscriber } = makeWorld()
    behaviours.set("a1", down)
    yield* write("a1", "a2")
    for (const name of ["hooks", "other"]) yield* Projector.catchUp(subscriber({ name }))
    yield* Projector.remove("hooks")
    expect([yield* parkedEvents, yield* (yield* FailureStore).countParked("other")]).toEqual([0, 2])
  })

  for (const where of ["a batch", "the parked events"])
    check(`when a key's events come again from ${where}, so does one that had failed and was mended`, function* () {
      const { behaviours, done, subscriber } = makeWorld()
      yield* Projector.catchUp(subscriber())
      const { stream } = yield* write("a1", "a2")
      if (where === "the parked events") {
        behaviours.set("a1", down)
        yield* Projector.catchUp(subscriber())
        behaviours.clear()
      }
      // This is what a crash leaves, if it comes after a2 was mended and before that was saved.
      const store = yield* FailureStore
      const id = { subscriber: "hooks", position: 2, handler: "hooks" }
      yield* store.record([{ ...id, event: Noted.name, stream, error: "down", failedAt: 0 }])
      yield* store.close(id)
      yield* Projector.catchUp(subscriber())
      expect(done).toEqual(["a1", "a2"])
    })

  const health = Effect.map(Health.check(), ({ followers: [own], problems }) => ({ error: own?.error, problems }))
  const quickLeases = { leaseDuration: "300 millis", pollInterval: "50 millis" } as const

  check(
    "it is unhealthy while its handlers only retry, and healthy again once they succeed",
    function* () {
      const { behaviours, subscriber } = makeWorld()
      behaviours.set("a1", down).set("b1", down)
      yield* write("a1", "b1")
      yield* startWorker([subscriber({ retry: Schedule.spaced(20) })])
      yield* eventually(health, { problems: [expect.stringMatching(/has been failing.*down/)] })
      behaviours.clear()
      yield* eventually(health, { error: null, problems: [] })
    },
    quickLeases
  )

  check(
    "it is unhealthy when it cannot read an event that is parked",
    function* () {
      const { behaviours, subscriber } = makeWorld()
      behaviours.set("a1", down)
      yield* write("a1")
      yield* Projector.catchUp(subscriber())
      const events = [Event.make(Noted.name, { text: Schema.String, author: Schema.String })]
      const options = { ...hooks, from: "start", onFailure: "block", key: letters } as const
      yield* startWorker([Subscriber.make({ ...options, events, handle: () => Effect.void })])
      yield* eventually(health, { problems: [expect.stringMatching(/has been failing.*UnreadableEvent/)] })
    },
    quickLeases
  )

  check("the store lists parked events by key and position, and joins transactions", function* () {
    const store = yield* FailureStore
    const event = (key: string, position: number) => ({
      key,
      position,
      keying: "k",
      stream: streamOf(key),
      version: position
    })
    const many = Array.from({ length: 1200 }, (_, n) => event("b", n + 10))
    yield* store.park("hooks", [event("c", 1), ...many, { ...event("a", 5), keying: "old" }])
    yield* store.park("hooks", [{ ...event("c", 1), keying: "ignored" }])
    yield* Effect.ignore(Storage.transaction(Effect.andThen(store.unpark("hooks", many), down)))
    yield* store.unpark("hooks", [event("b", 10), event("b", 1)])

    expect((yield* parkedKeys).map(({ digest, events }) => digest + events)).toEqual(["c1", "a1", "b1199"])
    expect(yield* store.listParked("hooks", { after: event("b", 1208), untilKey: "b" }, 9)).toEqual([event("b", 1209)])
    expect(yield* store.listParked("hooks", { exceptKeying: "k" }, 9)).toMatchObject([{ key: "a" }])
    expect((yield* store.whichParked("hooks", ["a", "b", "d"])).toSorted()).toEqual(["a", "b"])
    const has = (version: number) => store.hasParked("hooks", streamOf("b"), version)
    expect(yield* Effect.forEach([10, 11], has, { concurrency: 2 })).toEqual([false, true])
  })
}
