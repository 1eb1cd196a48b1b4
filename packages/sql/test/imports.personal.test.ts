// Imports of personal data, beside `encrypt`, repairs and purges.
import { expect } from "@effect/vitest"
import { Effect, Layer, Schema } from "effect"
import { Workflow } from "effect/workflow"
import { Aggregate, Event, KeyStore, Personal, Repository } from "eventfold"
import { EventSourcedEngine } from "eventfold/workflow"
import { fails } from "../../testing/src/internal/conformance/fixtures.ts"
import {
  app,
  type appWith,
  halfPersonal,
  member,
  plain,
  storedText
} from "../../testing/src/internal/conformance/forgetting/shared.ts"
import {
  eventLine,
  exported,
  fileOf,
  importing,
  operating,
  otherStorage
} from "../../testing/src/internal/conformance/moving/shared.ts"
import { rows } from "./bank.ts"
import { onEachDatabase } from "./eachDatabase.ts"
import { afterFirstBlock, fillBlocks } from "./stoppedImports.ts"

const join = (code: typeof app, id: string, mentor?: string) =>
  Effect.flatMap(code.start, (all) => all.join(id, mentor))
const voidFirst = (code: typeof app, id: string) =>
  operating((all) => all.voidEvent({ aggregate: "member", id, version: 1, by: "ada" }), { aggregates: [code.Member] })

/** Forgets a member, and runs `encrypt` first if the erasure asks for that. */
const forgetAsTold = (id: string) =>
  Personal.forget(member(id)).pipe(
    Effect.catchTag("NotAllowed", () =>
      Effect.andThen(Personal.encryptStored([app.Member]), Personal.forget(member(id)))
    ),
    Effect.andThen(Personal.waitFor(member(id)))
  )

onEachDatabase((test) => {
  test("an erasure reaches the values that were imported while encrypt ran", function* () {
    const lines = yield* (yield* otherStorage)(Effect.andThen(join(plain, "late"), exported()))
    yield* join(plain, "a")
    const once = yield* Effect.cached(
      Effect.orDie(Effect.provideContext(importing(lines), yield* Effect.context<any>()))
    )
    yield* fails(Personal.encryptStored([app.Member], { onProgress: () => Effect.asVoid(once) }), { reason: "Busy" })
    yield* forgetAsTold("late")
    expect(yield* storedText).not.toContain("secret late")
  })

  test("an erasure reaches the original of a voided event that was imported in the clear", function* () {
    const lines = yield* (yield* otherStorage)(
      Effect.andThen(Effect.all([join(plain, "old"), voidFirst(plain, "old")]), exported())
    )
    yield* join(app, "a")
    yield* importing(lines, {}, { aggregates: [app.Member] })
    yield* forgetAsTold("old")
    expect(yield* storedText).not.toContain("secret old")
  })

  test("an original whose subject has another key in the target is refused", function* () {
    const lines = yield* (yield* otherStorage)(
      Effect.andThen(Effect.all([join(app, "a", "m"), voidFirst(app, "a")]), exported({ keys: true }))
    )
    yield* join(app, "b", "m")
    yield* fails(importing(lines), { _tag: "InvalidInput", problem: expect.stringContaining("another key") })
  })

  test("a lost key is refused by the checks, although an original has needed it first", function* () {
    const lose = KeyStore.KeyStore.use((keys) => keys.remove([{ tenant: "", kind: "mentor", id: "m" }]))
    const history = Effect.all([join(app, "a", "m"), voidFirst(app, "a"), join(app, "b", "m"), lose])
    const lines = yield* (yield* otherStorage)(Effect.andThen(history, exported({ keys: true })))
    yield* fails(importing(lines), { _tag: "InvalidInput" })
    expect(yield* join(app, "c", "n")).toMatchObject({ version: 1 })
  })

  test("a later export adds what is new, although the source has been encrypted since", function* () {
    const source = yield* otherStorage
    yield* importing(yield* source(Effect.andThen(join(plain, "a"), exported())))
    yield* source(Effect.all([Personal.encryptStored([app.Member]), join(app, "b")]))
    yield* importing(yield* source(exported({ keys: true })), {}, { aggregates: [app.Member] })
    expect(yield* (yield* app.start).namesOf("b")).toEqual(["secret b", "secret m"])
  })

  const withApp = { aggregates: [app.Member] }
  const clash = { _tag: "InvalidInput", problem: expect.stringContaining("this event with other content") }
  const correctFirst = (id: string, payload: Record<string, string>) =>
    operating((all) => all.correctEvent({ aggregate: "member", id, version: 1, payload, by: "ada" }), withApp)

  /** Gives a source that has encrypted member "a" since the target got it in the clear. */
  const encryptedSince = Effect.gen(function* () {
    const source = yield* otherStorage
    yield* importing(yield* source(Effect.andThen(join(plain, "a"), exported())))
    yield* source(Personal.encryptStored([app.Member]))
    return source
  })

  test("an encrypted value that only the source has corrected is a clash", function* () {
    const source = yield* encryptedSince
    yield* source(correctFirst("a", { name: "right", mentorId: "m", mentor: "right" }))
    yield* fails(importing(yield* source(exported({ keys: true })), {}, withApp), clash)
  })

  test("a correction that both storages have is no clash once they have encrypted it", function* () {
    const source = yield* otherStorage
    const correction = { aggregate: "member", id: "a", version: 1, by: "ada" }
    const payload = { name: "right", mentorId: "m", mentor: "right" }
    yield* source(join(plain, "a"))
    yield* source(operating((all) => all.correctEvent({ ...correction, payload }), { aggregates: [plain.Member] }))
    yield* importing(yield* source(exported()))
    const lines = yield* source(Effect.andThen(Personal.encryptStored([app.Member]), exported({ keys: true })))
    yield* importing(lines, {}, withApp)
    yield* Personal.encryptStored([app.Member])
    expect(yield* importing(lines, {}, withApp)).toMatchObject({ stored: 0 })
  })

  test("an import that has encrypted a corrected event resumes before the correction's act", function* () {
    const code = (name: Parameters<typeof appWith>[0]) => {
      const Added = Event.make("person.added", { name: Schema.NullOr(name) })
      const fold = { schema: Schema.Int, initial: 0, evolve: { "person.added": (count: number) => count + 1 } }
      const Person = Aggregate.make({ ...fold, name: "person", events: [Added] })
      const add = (id: string, name: string | null) =>
        Effect.flatMap(Repository.make(Person), (people) => people.append(id, 0, [Added.make({ name })]))
      return { add, aggregates: [Person] }
    }
    const [before, after] = [code(Schema.String), code(Personal.of(Schema.String))]
    const correct = (id: string) =>
      operating(
        (all) => all.correctEvent({ aggregate: "person", id, version: 1, payload: { name: "Ada" }, by: "ada" }),
        before
      )
    const history = Effect.all([before.add("a", null), before.add("z", null), fillBlocks, correct("a"), correct("z")])
    const lines = yield* (yield* otherStorage)(Effect.andThen(history, exported()))
    yield* Effect.andThen(after.add("b", "Bob"), Personal.forget({ kind: "person", id: "z" }))
    yield* Effect.exit(importing(lines, afterFirstBlock, after))
    expect((yield* importing(lines, {}, after)).skipped).toBeGreaterThan(1)
  })

  test("an imported erasure reaches the payload of a workflow that the target has in the clear", function* () {
    const run = (email: Parameters<typeof appWith>[0], memberId: string) => {
      const payload = { memberId: Schema.String, email }
      const Welcome = Workflow.make("welcome", { payload, idempotencyKey: ({ memberId }) => memberId })
      const engine = Layer.provideMerge(
        Welcome.toLayer(() => Effect.void),
        EventSourcedEngine.layer
      )
      return Effect.provide(Welcome.execute({ memberId, email: `${memberId}@secret` }), engine, { local: true })
    }
    const source = yield* otherStorage
    yield* importing(yield* source(Effect.andThen(run(Schema.String, "a"), exported())))
    const Email = Personal.of(Schema.String, { kind: "member", idField: "memberId" })
    yield* source(Effect.all([run(Email, "b"), Personal.forget(member("a"))]))
    yield* importing(yield* source(exported({ keys: true })))
    expect(yield* storedText).not.toContain("a@secret")
  })

  test("the plain fields of an encrypted event are compared", function* () {
    const fileWith = (mentorId: string) =>
      fileOf([
        eventLine("a", 1, {
          aggregate: "member",
          name: "member.joined",
          payload: { name: "Ada", mentorId, mentor: "Bob" }
        })
      ])
    const code = { aggregates: [halfPersonal.Member] }
    yield* importing(fileWith("m"), {}, code)
    expect(yield* importing(fileWith("m"), {}, code)).toMatchObject({ stored: 0 })
    yield* fails(importing(fileWith("n"), {}, code), clash)
  })

  test("an import of an erasure does not succeed while the target has the values in the clear", function* () {
    const source = yield* encryptedSince
    const lines = yield* source(Effect.andThen(Personal.forget(member("a")), exported({ keys: true })))
    const unfinished = { _tag: "NotAllowed", problem: expect.stringContaining("eventfold encrypt") }
    for (let run = 0; run < 2; run++) yield* fails(importing(lines, {}, withApp), unfinished)
    yield* Personal.encryptStored([app.Member])
    yield* importing(lines, {}, withApp)
    expect(yield* (yield* app.start).namesOf("a")).toEqual([Personal.forgotten, "secret m"])
  })

  for (const members of [1, 7000]) {
    test(`an erasure after the checks is not undone by an import of ${members} in the clear`, function* () {
      const payload = { name: "Ada", mentorId: "m", mentor: "secret m" }
      const lines = fileOf(
        Array.from({ length: members }, (_, n) =>
          eventLine("a", n + 1, { aggregate: "member", name: "member.joined", payload, position: n + 1 })
        ),
        "everything"
      )
      yield* join(app, "b")
      const forget = Effect.provideContext(Personal.forget({ kind: "mentor", id: "m" }), yield* Effect.context<any>())
      yield* importing(lines, { onChecked: () => Effect.asVoid(Effect.orDie(forget)) }, withApp)
      expect((yield* storedText).includes("secret m")).toBe(false)
    })
  }

  test("a purge leaves no id of a stream that was imported", function* () {
    const fields = { aggregate: "tally", tenant: "acme" }
    yield* importing(fileOf(Array.from({ length: 12_000 }, (_, n) => eventLine("customer-4711", n + 1, fields))))
    yield* operating((all) => all.purgeTenant({ tenant: "acme", by: "ada" }))
    expect((yield* rows("SELECT entry FROM eventfold_catalog")).join()).not.toContain("customer-4711")
  })

  test("the plan of an encryption changes nothing", function* () {
    yield* Effect.all([join(halfPersonal, "a"), join(halfPersonal, "b")])
    const before = yield* rows("SELECT entry FROM eventfold_catalog")
    yield* operating((all) => all.planEncryption, { aggregates: [app.Member] })
    yield* Personal.encryptStored([halfPersonal.Member]) // the deployed code's step of every deployment
    expect(yield* rows("SELECT entry FROM eventfold_catalog")).toEqual(before)
  })
})
