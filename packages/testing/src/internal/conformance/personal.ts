/** Personal fields: encrypted by every way of writing, and decrypted only for readers that have a definition or ask. */
import { expect } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as Boundary from "eventfold/Boundary"
import { StorageError } from "eventfold/Errors"
import * as Event from "eventfold/Event"
import * as EventLog from "eventfold/EventLog"
import { EventStore } from "eventfold/EventStore"
import { KeyStore } from "eventfold/KeyStore"
import * as Message from "eventfold/Message"
import * as Personal from "eventfold/Personal"
import * as Projection from "eventfold/Projection"
import * as Projector from "eventfold/Projector"
import { Publisher } from "eventfold/Publisher"
import * as Relay from "eventfold/Relay"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as Subscriber from "eventfold/Subscriber"
import * as View from "eventfold/View"
import { as, fails, type Kit, valueAt, wholeLog } from "./fixtures.ts"

const Name = Personal.of(Schema.String)
const Named = Event.make("pupil.named", { name: Name, grade: Schema.Int })
const Guarded = Event.make("pupil.guarded", {
  guardians: Schema.Array(
    Schema.Struct({ id: Schema.String, name: Personal.of(Schema.String, { kind: "guardian", idField: "id" }) })
  )
})
const pupilOptions = {
  name: "pupil",
  events: [Named, Guarded],
  schema: Schema.Array(Name),
  initial: [],
  evolve: {
    "pupil.named": (names: Names, { name }: typeof Named.Type) => [...names, name],
    "pupil.guarded": (names: Names, { guardians }: typeof Guarded.Type) =>
      names.concat(guardians.map(({ name }) => name))
  }
}
type Names = ReadonlyArray<typeof Name.Type>
const Pupil = Aggregate.make(pupilOptions)
const pupils = Repository.make(Pupil)

/** Base64 has no spaces, so no ciphertext holds one of these names by chance. */
const secret = (text: string | number): string => `secret ${text}`
const named = (text: string | number) => Named.make({ name: secret(text), grade: 7 })
const rename = (text: string | number) => () => Result.succeed([named(text)])
const guarded = (...ids: ReadonlyArray<string>) =>
  Guarded.make({ guardians: ids.map((id) => ({ id, name: secret(id) })) })

const ByName = View.make({
  name: "pupils-by-name",
  version: 1,
  events: [Named],
  key: ({ event }) => event.name,
  schema: Schema.Int,
  initial: 0,
  evolve: { "pupil.named": (count) => count + 1 }
})

const namesOf = (id: string) => Effect.flatMap(pupils, ({ get }) => Effect.map(get(id), ({ state }) => state))
const expectNoSecrets = (value: unknown): void => expect(JSON.stringify(value)).not.toContain("secret ")
const subject = (id: string) => ({ tenant: "", kind: "pupil", id })

const forget = (kind: string, id: string) => Personal.forget({ kind, id })

/** A repository as another process would have it, which runs `before` ahead of each commit. */
const withBeforeCommit = (before: Effect.Effect<unknown, never>) =>
  Effect.updateService(pupils, EventStore, (store) => ({
    ...store,
    commit: (commit, waits) => Effect.andThen(before, store.commit(commit, waits))
  }))

const writing = ({ check }: Kit): void => {
  check("every way of writing stores only ciphertext, and gives the values back", function* () {
    const announced: Array<unknown> = []
    const repository = yield* Repository.make(Pupil, {
      afterCommit: (stored) => Effect.sync(() => void announced.push(...stored))
    })
    const receipt = yield* repository.execute("a", rename(1), { create: true })
    yield* repository.save("a", 1, [named(2)])
    yield* repository.append("a", 2, [named(3), guarded("g")])
    yield* Storage.transaction(repository.execute("a", rename(4)))
    yield* Boundary.execute({ a: repository.at("a"), b: repository.at("b", { create: true }) }, () =>
      Result.succeed({ a: [named(5)], b: [named(6)] })
    )

    expect(receipt).toMatchObject({ state: [secret(1)], events: [named(1)] })
    expect(yield* namesOf("a")).toEqual([1, 2, 3, "g", 4, 5].map(secret))
    const log = yield* wholeLog
    expect(log[0]!.event.payload).toMatchObject({ grade: 7, name: { _tag: "eventfold/Encrypted" } })
    expectNoSecrets([log, announced])
    const { events } = yield* (yield* EventStore).readStream(receipt.stream, { after: 0, until: 1 }, 1)
    expect(announced[0]).toMatchObject({ payload: events[0]!.payload })
  })

  check("writers that race for a new subject agree on one key", function* () {
    const writers = [yield* withBeforeCommit(Effect.void), yield* withBeforeCommit(Effect.void)]
    const ids = Array.from({ length: 20 }, (_, n) => String(n))
    yield* Effect.forEach(ids, (id, n) => writers[n % 2]!.save(id, 0, [guarded("g")]), { concurrency: "unbounded" })
    expect(yield* Effect.forEach(ids, namesOf)).toEqual(ids.map(() => [secret("g")]))
  })

  check("a key that is rolled back with its transaction is not used again", function* () {
    const repository = yield* pupils
    yield* Effect.flip(Storage.transaction(Effect.andThen(repository.save("a", 0, [named(1)]), Effect.fail("no"))))
    yield* repository.save("a", 0, [named(2)])
    expect(yield* namesOf("a")).toEqual([secret(2)])
  })

  check("a resend and a repeated command are replayed, also after their subject is forgotten", function* () {
    const repository = yield* pupils
    const resend = repository.save("a", 0, [{ id: "e-1", event: guarded("g") }])
    const repeat = repository.execute("a", () => Result.succeed([guarded("g")]), { idempotencyKey: "once" })
    yield* Effect.andThen(resend, repeat)
    for (const again of [resend, repeat]) expect(yield* again).toMatchObject({ replayed: true, events: [guarded("g")] })

    yield* forget("guardian", "g")
    const events = [{ guardians: [{ name: Personal.forgotten }] }]
    for (const again of [resend, repeat]) expect(yield* again).toMatchObject({ replayed: true, events })
  })

  check("the data of a forgotten subject is refused, and the commands beside it are not", function* () {
    const repository = yield* pupils
    yield* repository.save("a", 0, [guarded("g")])
    yield* forget("guardian", "g")
    const events = [named(1), named(2), guarded("h", "g"), named(3), guarded("h")]
    const results = yield* Effect.forEach(
      events,
      (event) => Effect.result(repository.execute("a", () => Result.succeed([event]))),
      { concurrency: "unbounded" }
    )
    expect(results.filter(Result.isFailure).map(({ failure }) => failure)).toMatchObject([
      { _tag: "InvalidEvent", reason: "SubjectForgotten", message: expect.not.stringContaining("secret") }
    ])
    expect(new Set(yield* namesOf("a"))).toEqual(new Set([Personal.forgotten, ...[1, 2, 3, "h"].map(secret)]))
  })

  check("a command that copies a cached value after an erasure decides again, and stores Forgotten", function* () {
    const repository = yield* withBeforeCommit(Effect.void)
    yield* repository.save("a", 0, [named(1)])
    yield* forget("pupil", "a")
    const { state } = yield* repository.execute("a", ([name]) =>
      Result.succeed([Named.make({ name: name!, grade: 8 })])
    )
    expect(state).toEqual([Personal.forgotten, Personal.forgotten])
  })

  check("a writer that has read a key just before its erasure stores nothing", function* () {
    yield* (yield* pupils).save("a", 0, [guarded("g")])
    const [isSealed, isErased] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
    const slow = yield* withBeforeCommit(
      Effect.andThen(Deferred.succeed(isSealed, undefined), Deferred.await(isErased))
    )
    const write = yield* Effect.forkChild(slow.save("b", 0, [guarded("g")]))
    yield* Deferred.await(isSealed)
    yield* forget("guardian", "g")
    yield* Deferred.succeed(isErased, undefined)
    yield* fails(Fiber.join(write), { _tag: "InvalidEvent", reason: "SubjectForgotten" })
    expect(yield* slow.find("b")).toEqual(Option.none())
  })

  check(
    "the limit on an event's size counts its ciphertext",
    function* () {
      const repository = yield* pupils
      yield* repository.save("a", 0, [named("x".repeat(1200))])
      yield* fails(repository.save("a", 1, [named("x".repeat(1600))]), { _tag: "LimitExceeded" })
    },
    { maxEventBytes: 2000 }
  )

  check("inline followers get the values, and an inline reader of all events gets what is stored", function* () {
    const seen: Array<unknown> = []
    const note = ({ event }: { readonly event: unknown }) => Effect.sync(() => seen.push(event))
    const options = { version: 1, handle: note, reset: Effect.void }
    const ownDefinition = Event.make("pupil.named", { name: Name })
    const Copy = View.make({
      name: "copy",
      version: 1,
      events: [ownDefinition],
      key: ({ stream }) => stream.id,
      schema: Name,
      initial: "",
      evolve: { "pupil.named": (_, { name }) => name }
    })
    const inline = [
      ByName,
      Copy,
      Projection.make({ ...options, name: "typed", events: [Named] }),
      Projection.make({ ...options, name: "raw", events: "all" })
    ]
    yield* (yield* Repository.make(Pupil, { inline })).save("a", 0, [named(1)])
    expect([yield* valueAt(ByName, secret(1)), yield* valueAt(Copy, "a")]).toEqual([1, secret(1)])
    expect(seen).toEqual([named(1), (yield* wholeLog)[0]!.event])
  })
}

const reading = ({ check }: Kit): void => {
  check("each subject is forgotten by itself, by every reader", function* () {
    const repository = yield* pupils
    yield* repository.save("a", 0, [named(1), guarded("g", "h")])
    yield* repository.save("b", 0, [named(2)])
    yield* forget("pupil", "a")
    yield* forget("guardian", "h")

    const guardians = [guarded("g").guardians[0], { id: "h", name: Personal.forgotten }]
    const expected = [{ event: { name: Personal.forgotten, grade: 7 } }, { event: { guardians } }]
    const readers: Array<Stream.Stream<unknown, unknown, Storage.Services>> = [
      repository.history("a"),
      repository.subscribe("a"),
      EventLog.stream({ events: [Named, Guarded] }),
      EventLog.subscribe({ events: [Named, Guarded] })
    ]
    for (const reader of readers) expect(yield* Stream.runCollect(Stream.take(reader, 2))).toMatchObject(expected)
    yield* Projector.catchUp(ByName)
    expect([yield* View.count(ByName), yield* valueAt(ByName, secret(2))]).toEqual([1, 1])
  })

  check("each tenant has its own key for a subject", function* () {
    const repository = yield* as("t", Repository.make(Aggregate.make({ ...pupilOptions, tenancy: true })))
    for (const tenant of ["t", "u"]) yield* as(tenant, repository.save("a", 0, [named(tenant)]))
    yield* (yield* KeyStore).remove([{ ...subject("a"), tenant: "t" }])
    expect((yield* as("u", repository.get("a"))).state).toEqual([secret("u")])
    yield* fails(as("t", repository.get("a")), { reason: "KeyMissing" })
  })

  check("a key that is missing is an error and no erasure, even once another has been made", function* () {
    const repository = yield* pupils
    yield* repository.save("a", 0, [named(1)])
    yield* (yield* KeyStore).remove([subject("a")])
    yield* fails(namesOf("a"), { _tag: "UnreadableEvent", reason: "KeyMissing", version: 1 })
    yield* repository.append("b", 0, [named(2)])
    const [another] = yield* (yield* KeyStore).get([subject("b")])
    yield* (yield* KeyStore).create([{ subject: subject("a"), value: another! }])
    yield* fails(namesOf("a"), { _tag: "UnreadableEvent", reason: "KeyMissing", version: 1 })
  })

  check("a page asks for its keys once, and only what needs a key fails while the key store is down", function* () {
    const repository = yield* pupils
    for (const id of ["a", "b", "c"]) yield* repository.save(id, 0, [named(id), guarded(id)])
    let calls = 0
    const counting = Effect.updateService(KeyStore, (keys) => ({ ...keys, get: (ids) => (calls++, keys.get(ids)) }))
    expect((yield* counting(EventLog.read({ events: [Named, Guarded] }))).envelopes).toHaveLength(6)
    expect(calls).toBe(1)

    const error = new StorageError({ reason: "Unavailable", problem: "down" })
    const whileDown = Effect.updateService(KeyStore, (keys) => ({ ...keys, get: () => Effect.fail(error) }))
    const cutOff = yield* whileDown(pupils)
    yield* fails(cutOff.get("a"), { _tag: "StorageError", reason: "Unavailable" })
    yield* fails(cutOff.save("d", 0, [named(1)]), { _tag: "StorageError", reason: "Unavailable" })
    yield* cutOff.save("d", 0, [guarded()])
    expect(yield* whileDown(wholeLog)).toHaveLength(7)
  })

  check("a reader of all events sees the values only if it asks, whatever the handlers beside it do", function* () {
    yield* (yield* pupils).save("a", 0, [named(1)])
    const seen: Record<string, unknown> = {}
    const noting = (name: string) => ({
      name,
      handle: ({ event }: { readonly event: unknown }) => Effect.sync(() => (seen[name] = event))
    })
    const handlers = [
      Subscriber.handler({ ...noting("typed"), events: [Named] }),
      Subscriber.handler({ ...noting("raw"), events: "all" }),
      Subscriber.handler({ ...noting("upgraded"), events: "all", upgradeWith: [Pupil] }),
      Subscriber.handler({ ...noting("asking"), events: "all", decrypt: true }),
      Subscriber.handler({ ...noting("both"), events: "all", upgradeWith: [Pupil], decrypt: true })
    ]
    yield* Projector.catchUp(Subscriber.make({ name: "all", from: "start", handlers }))
    const [hidden, shown] = [{ payload: { grade: 7 } }, { payload: { name: secret(1) } }]
    expect(seen).toMatchObject({ typed: named(1), raw: hidden, upgraded: hidden, asking: shown, both: shown })
    expectNoSecrets([seen["raw"], seen["upgraded"]])
  })

  check("an event that waits behind a slow handler does not keep its values past an erasure", function* () {
    const repository = yield* pupils
    for (const id of ["a", "b"]) yield* repository.save(id, 0, [named(id)])
    const [hasBegun, mayEnd] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
    const names: Array<unknown> = []
    const subscriber = Subscriber.make({
      name: "slow",
      from: "start",
      events: [Named],
      key: () => "one",
      handle: ({ event }) => (
        names.push(event.name),
        Effect.andThen(Deferred.succeed(hasBegun, undefined), Deferred.await(mayEnd))
      )
    })
    const run = yield* Effect.forkChild(Projector.catchUp(subscriber))
    yield* Deferred.await(hasBegun)
    yield* forget("pupil", "b")
    yield* Personal.waitFor({ kind: "pupil", id: "b" })
    yield* Deferred.succeed(mayEnd, undefined)
    yield* Fiber.join(run)
    expect(names).toEqual([secret("a"), Personal.forgotten])
  })

  check("a broker gets ciphertext unless the relay decrypts, and a consumer can read either", function* () {
    yield* (yield* pupils).save("a", 0, [named(1)])
    const sent: Array<Message.Message> = []
    const publish = (messages: ReadonlyArray<Message.Message>) => Effect.sync(() => void sent.push(...messages))
    for (const relay of [Relay.make({ name: "sealed" }), Relay.make({ name: "clear", decrypt: true })])
      yield* Effect.provideService(Projector.catchUp(relay), Publisher, { publish })
    const [sealed, clear] = [sent[0]!, sent[1]!]
    const decode = Message.decoder([Named])
    const nameIn = (message: Message.Received) => Result.getOrThrow(decode(message)).event.name

    expectNoSecrets(sealed)
    expect(decode(sealed)).toMatchObject({ failure: { _tag: "UnreadableEvent", reason: "Encrypted" } })
    expect(Message.decoder([Event.make("pupil.named", { grade: Schema.Int })])(sealed)).toMatchObject({
      success: { event: { grade: 7 } }
    })
    expect([clear, yield* Message.decrypt(clear), yield* Message.decrypt(sealed)].map(nameIn)).toEqual(
      [1, 1, 1].map(secret)
    )
    expect(nameIn(Message.redact(sealed))).toEqual(Personal.forgotten)
    const moved = { ...sealed, body: sealed.body.replace(/"data":"./, (start) => start.replace(/.$/, "!")) }
    yield* fails(Message.decrypt(moved), { _tag: "UnreadableEvent", reason: "BadPayload" })

    yield* forget("pupil", "a")
    expect(nameIn(yield* Message.decrypt(sealed))).toEqual(Personal.forgotten)
  })

  check("a value that was stored before its field became personal is still read", function* () {
    const Plain = Event.make("pupil.named", { name: Schema.String, grade: Schema.Int })
    const before = Aggregate.make({ ...pupilOptions, events: [Plain], evolve: { "pupil.named": () => [] } })
    yield* (yield* Repository.make(before)).save("a", 0, [Plain.make({ name: "old", grade: 1 })])
    yield* (yield* pupils).execute("a", rename(2))
    expect(yield* namesOf("a")).toEqual(["old", secret(2)])
  })
}

export const personal = (kit: Kit): void => {
  writing(kit)
  reading(kit)
}
