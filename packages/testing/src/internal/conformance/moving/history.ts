/** Keys, tombstones and operators' acts in exports and imports. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as Event from "eventfold/Event"
import { EventStore } from "eventfold/EventStore"
import { KeyStore } from "eventfold/KeyStore"
import type * as Operations from "eventfold/Operations"
import * as Personal from "eventfold/Personal"
import * as Repository from "eventfold/Repository"
import { added, as, Counter, counters, fails, type Kit, wholeLog } from "../fixtures.ts"
import { eventLine, exported, fileOf, importing, ofType, operating, otherStorage, tallies, Tally } from "./shared.ts"

const Signed = Event.make("letter.signed", {
  personId: Schema.String,
  name: Personal.of(Schema.String, { kind: "person", idField: "personId" })
})

const Letter = Aggregate.make({
  name: "letter",
  events: [Signed],
  schema: Schema.String,
  initial: "",
  evolve: { "letter.signed": (_, { name }) => (Personal.isForgotten(name) ? "forgotten" : name) }
})

const letters = Repository.make(Letter)
const sign = (letter: string, personId: string) =>
  Effect.flatMap(letters, (all) => all.append(letter, 0, [Signed.make({ personId, name: `Name of ${personId}` })]))
const names = (...ids: Array<string>) =>
  Effect.flatMap(letters, (all) => Effect.forEach(ids, (id) => Effect.map(all.get(id), ({ state }) => state)))
const forget = (id: string) => Personal.forget({ kind: "person", id })

const by = "operator"
const app = { aggregates: [Counter, Tally, Letter] }

export const history = ({ check }: Kit): void => {
  check("tombstones always travel and keys on request, and events do not go without their keys", function* () {
    const [first, last] = [yield* otherStorage, yield* otherStorage]
    yield* first(Effect.all([sign("a", "ann"), sign("b", "bob"), sign("c", "bob"), forget("ann")]))
    const [bare, withKeys] = [yield* first(exported()), yield* first(exported({ keys: true }))]
    expect([ofType("tombstone", bare).length, ofType("key", bare).length]).toEqual([1, 0])
    expect(withKeys.join("")).not.toContain("Name of")

    yield* fails(importing(bare), { input: "line 3", problem: expect.stringContaining(`person "bob"`) })
    expect(yield* wholeLog).toEqual([])
    expect(yield* importing(withKeys)).toMatchObject({ kind: "whole", keys: 1, tombstones: 1 })
    expect(yield* names("a", "b")).toEqual(["forgotten", "Name of bob"])
    yield* fails(sign("d", "ann"), { message: expect.stringContaining("forgotten") })

    yield* last(importing(yield* exported({ keys: true, stream: { aggregate: "letter", id: "b" } })))
    expect(yield* last(names("b"))).toEqual(["Name of bob"])
    // Only the index of subjects leads from a person to the letters.
    expect(yield* forget("bob")).toMatchObject({ events: 2, streams: 2 })
  })

  check("a tombstone wins, whether it is in the input or in the target", function* () {
    const source = yield* otherStorage
    yield* source(Effect.all([sign("a", "ann"), sign("b", "bob")]))
    yield* importing(yield* source(exported({ keys: true })))
    yield* forget("ann")
    yield* source(Effect.all([sign("c", "ann"), forget("bob")]))

    const lines = yield* source(exported({ keys: true }))
    expect(yield* importing(lines)).toMatchObject({ stored: 2, keys: 0, forgotten: 1 })
    expect(yield* names("a", "b", "c")).toEqual(["forgotten", "forgotten", "forgotten"])
    expect(yield* importing(lines)).toMatchObject({ stored: 0, forgotten: 0 })
    expect(ofType("key", yield* exported({ keys: true }))).toEqual([])
  })

  check("events whose keys a failover has just lost are stored only by the next run", function* () {
    const source = yield* otherStorage
    const lines = yield* source(Effect.andThen(sign("a", "ann"), exported({ keys: true })))
    const lose = (yield* KeyStore).remove([{ tenant: "", kind: "person", id: "ann" }])
    const once = yield* Effect.cached(lose)
    const interrupted = Effect.updateService(importing(lines), EventStore, (store) => ({
      ...store,
      raiseEpochs: (aggregates, wait) => Effect.andThen(once, store.raiseEpochs(aggregates, wait))
    }))
    yield* fails(interrupted, { _tag: "StorageError", reason: "Rewound" })
    expect(yield* wholeLog).toEqual([])
    yield* importing(lines)
    expect(yield* names("a")).toEqual(["Name of ann"])
  })

  check("the keys that only a repair's original needs travel with it, those of its inner wrappings too", function* () {
    const [source, ofStream] = [yield* otherStorage, yield* otherStorage]
    const event = { aggregate: "letter", id: "a", version: 1, by }
    const originals = operating((all) => Stream.runCollect(all.listRepairs({ ...event, decrypt: true })), app)
    // An original that does not fit its schema is wrapped for its stream, and then for the subjects of the correction.
    const unsound = fileOf([eventLine("a", 1, { aggregate: "letter", name: Signed.name, payload: { nom: "Ann" } })])
    yield* source(importing(unsound))
    yield* source(operating((all) => all.correctEvent({ ...event, payload: { personId: "ann", name: "Ann" } }), app))
    yield* source(operating((all) => all.voidEvent(event), app))
    const expected = [{ nom: "Ann" }, { personId: "ann", name: "Ann" }]
    const expectOriginals = Effect.map(originals, (all) =>
      expect(all.map(({ original }) => JSON.parse(original.payload))).toEqual(expected)
    )

    yield* fails(importing(yield* source(exported())), { problem: expect.stringContaining("--keys") })
    yield* Effect.andThen(importing(yield* source(exported({ keys: true }))), expectOriginals)
    const lines = yield* source(exported({ keys: true, stream: event }))
    yield* ofStream(Effect.andThen(importing(lines), expectOriginals))
  })

  check("an event that was voided because its key is lost does not stop an import", function* () {
    const lose = KeyStore.use((keys) => keys.remove([{ tenant: "", kind: "person", id: "ann" }]))
    const voidIt = operating((all) => all.voidEvent({ aggregate: "letter", id: "a", version: 1, by }), app)
    const source = yield* otherStorage
    yield* source(Effect.all([sign("a", "ann"), lose, voidIt]))
    expect(yield* importing(yield* source(exported({ keys: true })))).toMatchObject({ stored: 2 })
  })

  check("a key that has come with an unusual id can be written with", function* () {
    const lines = yield* (yield* otherStorage)(Effect.andThen(sign("a", "ann"), exported({ keys: true })))
    const { keyId } = JSON.parse(ofType("key", lines)[0]!)
    yield* importing(lines.map((line) => line.replaceAll(keyId, String.raw`é\"`)))
    yield* sign("b", "ann")
    expect(yield* names("b")).toEqual(["Name of ann"])
  })

  check("a subject that has another key in the target is refused", function* () {
    const source = yield* otherStorage
    yield* Effect.all([source(sign("a", "ann")), sign("b", "ann")])
    const lines = yield* source(exported({ keys: true }))
    yield* fails(importing(lines), { input: "line 2", problem: expect.stringContaining("another key") })
  })

  check(
    "another system's events are checked by the definitions, and their personal values are encrypted",
    function* () {
      const signed = (payload: object) =>
        fileOf([eventLine("a", 1, { aggregate: "letter", name: Signed.name, payload })])
      yield* fails(importing(signed({ name: "Ann Other" }), {}, app), { input: "line 2" })
      const file = signed({ personId: "ann", name: "Ann Other" })
      for (const stored of [1, 0]) expect(yield* importing(file, {}, app)).toMatchObject({ stored })
      expect((yield* exported()).join("")).not.toContain("Ann Other")
      expect(yield* names("a")).toEqual(["Ann Other"])
      yield* forget("ann")
      expect(yield* names("a")).toEqual(["forgotten"])
    }
  )

  check("a voided event travels with its original, which can be restored in the target", function* () {
    const event = { aggregate: "counter", id: "a", version: 2, by }
    yield* (yield* counters).append("a", 0, [added(1), added(2)])
    yield* operating((all) => all.voidEvent(event), app)
    for (const selection of [{}, { stream: event }]) {
      const target = yield* otherStorage
      const total = target(Effect.flatMap(counters, (all) => all.get("a")))
      yield* target(importing(yield* exported(selection)))
      expect(yield* total).toEqual({ state: 1, version: 2 })
      yield* target(operating((all) => all.restoreEvent(event), app))
      expect(yield* total).toEqual({ state: 3, version: 2 })
    }
  })

  check("a purged tenant stays closed after a whole import, and comes back only once it is reopened", function* () {
    const write = (tenant: string) =>
      as(
        tenant,
        Effect.flatMap(tallies, (all) => all.append("a", 0, [added(1)]))
      )
    yield* Effect.all([write("acme"), write("other")])
    const acme = yield* exported({ tenant: "acme" })
    yield* operating((all) => all.purgeTenant({ tenant: "acme", by }), app)
    const [target, unrelated] = [yield* otherStorage, yield* otherStorage]
    yield* target(importing(yield* exported()))
    expect(yield* target(wholeLog)).toEqual(yield* wholeLog)
    yield* fails(target(write("acme")), { _tag: "NotAllowed" })

    // A purge is about one storage.
    yield* unrelated(importing(acme))
    yield* unrelated(importing(yield* exported()))
    yield* unrelated(
      as(
        "acme",
        Effect.flatMap(tallies, (all) => all.append("b", 0, [added(1)]))
      )
    )

    yield* fails(importing(acme), { _tag: "NotAllowed", message: expect.stringContaining("tenants reopen") })
    yield* operating((all) => all.reopenTenant({ tenant: "acme", by }), app)
    expect(yield* importing(acme)).toMatchObject({ stored: 1 })
  })

  check("an export during which history changes fails before its last line", function* () {
    yield* (yield* counters).append("a", 0, [added(1)])
    yield* Effect.all([sign("a", "ann"), sign("b", "bob")])
    const services = yield* Effect.context<Effect.Services<ReturnType<typeof forget>>>()
    const during = (keys: boolean, act: (all: Operations.Service) => Effect.Effect<unknown, unknown>) =>
      operating(
        (all) =>
          Stream.runCollect(
            Stream.tap(all.exportEvents({ keys }), (line) =>
              ofType("header", [line]).length > 0 ? act(all) : Effect.void
            )
          ),
        app
      )
    const changed = { message: expect.stringContaining("changed history during the export") }
    yield* fails(
      during(false, (all) => all.voidEvent({ aggregate: "counter", id: "a", version: 1, by })),
      changed
    )
    yield* fails(
      during(true, () => Effect.provideContext(forget("ann"), services)),
      changed
    )
    expect(
      ofType("tombstone", yield* during(false, () => Effect.provideContext(forget("bob"), services)))
    ).toHaveLength(2)
  })
}
