import { expect } from "@effect/vitest"
import { type Context, Effect, Fiber, Latch, Layer, Option, Redacted, Schema, Stream } from "effect"
import { Activity, DurableDeferred, Workflow } from "effect/workflow"
import {
  Aggregate,
  CheckpointStore,
  Event,
  EventStore,
  Keys,
  KeyStore,
  MemoryStorage,
  Operations,
  Personal,
  Repository,
  Storage,
  StorageError,
  TenantResolver
} from "eventfold"
import { EventSourcedEngine, Executions, Saga, Tcc } from "eventfold/workflow"
import { eventually } from "../../../test/support/processes.ts"
import { Member } from "../../node/test/fixtures/members.ts"
import { engine, onEachStorage, outcomeOf, withStore } from "./support.ts"

const Secret = Personal.of(Schema.String, { kind: "customer", idField: "customerId" })

/** The same workflows before and after their fields became personal. */
const defineWith = (email: typeof Secret) => {
  const Contact = Schema.Struct({ customerId: Schema.String, email })
  const Bounced = Schema.TaggedStruct("Bounced", Contact.fields)
  const flow = (name: string) =>
    Workflow.make(name, {
      payload: Contact,
      idempotencyKey: ({ customerId }) => customerId,
      success: Contact,
      error: Bounced
    })
  return {
    Contact,
    Bounced,
    Main: flow("main"),
    Child: flow("child"),
    Changed: DurableDeferred.make("changed", { success: Contact })
  }
}

const current = defineWith(Secret)
const earlier = defineWith(Schema.String as never)
const { Bounced, Changed, Child, Contact, Main } = current
type Contact = typeof Contact.Type

const Go = DurableDeferred.make("go")
const contact = (customerId: string, label = "home"): Contact => ({
  customerId,
  email: `${label}.${customerId}@secret.example`
})
const [ann, bob] = [contact("ann"), contact("bob")]
const annErased = { customerId: "ann", email: Personal.forgotten }

const forget = (id: string) =>
  Effect.tap(Personal.forget({ kind: "customer", id }), Personal.waitFor({ kind: "customer", id }))

/** The personal values that the stored events have in the clear. */
const inTheClear = EventStore.EventStore.use((store) =>
  Effect.flatMap(store.head, (until) => store.readLog({ after: 0, until }, 1000, {}))
).pipe(Effect.map(({ events }) => [...new Set(JSON.stringify(events).match(/[\w.]+@secret\.example/g))].toSorted()))

/** Steps that write down what they were given. */
const makeSteps = (success = Contact) => {
  const ran: Array<string> = []
  const step = (name: string, given: Contact, work: Effect.Effect<Contact> = Effect.succeed(given)) =>
    Activity.make({
      name,
      success,
      execute: Effect.suspend(() => {
        ran.push(`${name} ${Personal.isForgotten(given.email) ? "nobody" : given.email}`)
        return work
      })
    })
  return { ran, step }
}

const settle = Effect.fnUntraced(function* (payload: Contact, workflow: typeof Main = Main) {
  const id = yield* workflow.execute(payload, { discard: true })
  return Option.getOrThrow(yield* (yield* Executions.Executions).settled(id))
})

/** Starts a worker whose workflow lists these steps and signals, and runs none of them. */
const listing = (workflow: Workflow.Any, steps: Context.Service.Shape<typeof EventSourcedEngine.PersonalSteps>) => {
  const listed = (workflow as typeof Main).annotate(EventSourcedEngine.PersonalSteps, steps) // its body never runs
  return Effect.flatMap(engine(listed.toLayer(Effect.succeed)), ({ stop }) => stop)
}

/** Tells the storage of the kind of subject, and nothing of workflows. */
const Customer = Aggregate.make({
  name: "customer",
  events: [Event.make("customer.joined", { name: Personal.of(Schema.String) })],
  schema: Schema.Null,
  initial: null,
  evolve: { "customer.joined": () => null }
})

onEachStorage(({ test }) => {
  test("no kind of result is stored in the clear, and each reads as forgotten after an erasure", function* () {
    const { step } = makeSteps()
    const seen: Array<unknown> = []
    const body = Effect.fnUntraced(function* (payload: Contact) {
      const of = (label: string) => contact(payload.customerId, label)
      const bounce = (label: string) => Effect.fail(Bounced.make(of(label)))
      const party = Tcc.participant({
        name: "party",
        success: Contact,
        try: Effect.succeed(of("tcc")),
        confirm: () => Effect.void,
        cancel: () => Effect.void
      })
      const undoable = Workflow.withCompensation(step("racer", of("race")), () => Effect.void)
      const failing = Activity.make({ name: "failing", error: Bounced, execute: bounce("rollback") })
      const results = [
        payload,
        yield* step("plain", of("step")),
        yield* Effect.orDie(Storage.transaction(step("in a transaction", of("transaction")))),
        yield* Effect.flip(Storage.transaction(failing)),
        yield* Effect.flip(Saga.step({ name: "saga", error: Bounced, execute: () => bounce("saga") })),
        yield* Saga.step({ name: "value", success: Contact, execute: () => Effect.succeed(of("value")) }),
        ...(yield* Tcc.run([party])),
        yield* DurableDeferred.raceAll({ name: "race", success: Contact, error: Schema.Never, effects: [undoable] }),
        yield* Child.execute(of("child")),
        yield* DurableDeferred.await(Changed)
      ]
      // Without a schema for it, a step stores nothing of what its command gives.
      yield* Saga.step({ name: "no value", execute: () => Effect.succeed(of("dropped")) })
      seen.splice(0, Infinity, ...results.map((result) => (result as Contact).email))
      yield* DurableDeferred.await(Go)
      return payload
    }, Effect.orDie)
    const { executions, here } = yield* engine(Layer.merge(Main.toLayer(body), Child.toLayer(Effect.succeed)))
    const labels = ["home", "step", "transaction", "rollback", "saga", "value", "tcc", "race", "child", "signal"]

    const ids = []
    for (const person of [ann, bob]) {
      const id = yield* here(Main.execute(person, { discard: true }))
      yield* executions.signal(id, Changed, contact(person.customerId, "signal"))
      const emails = labels.map((label) => contact(person.customerId, label).email)
      yield* eventually(
        Effect.sync(() => seen.join()),
        emails.join()
      )
      ids.push(id)
    }
    expect(yield* inTheClear).toEqual([])

    expect(yield* forget("ann")).toMatchObject({ streams: 2 })
    yield* executions.signal(ids[0]!, Go, undefined)
    expect(yield* here(Main.execute(ann))).toEqual(annErased)
    expect(seen).toEqual(labels.map(() => Personal.forgotten))
    yield* executions.signal(ids[1]!, Go, undefined)
    expect(yield* here(Main.execute(bob))).toEqual(bob)
  })

  test("a result and an error that a process has given are forgotten there too, and no view is rebuilt", function* () {
    const { here } = yield* engine(
      Layer.merge(
        Main.toLayer(Effect.succeed),
        Child.toLayer((payload) => Effect.fail(Bounced.make(payload)))
      )
    )
    const both = here(Effect.all([Main.execute(ann), Effect.flip(Child.execute(ann))]))
    const generations = CheckpointStore.CheckpointStore.use((store) => store.list("eventfold.workflows"))
    expect(yield* both).toEqual([ann, Bounced.make(ann)])
    const before = (yield* generations).map(({ id }) => id)
    expect(yield* forget("ann")).toEqual({ events: 4, streams: 2, isRepeat: false })
    expect(yield* both).toEqual([annErased, Bounced.make(annErased)])
    expect(yield* here(Effect.flatMap(Main.executionId(ann), (id) => Main.poll(id)))).toMatchObject({
      value: { exit: { value: annErased } }
    })
    expect((yield* generations).map(({ id }) => id)).toEqual(before)
  })

  test("a running body hands no erased value to another step, and repeats none", function* () {
    const { ran, step } = makeSteps()
    const [first, slow] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const { here } = yield* engine(
      Main.toLayer((payload) =>
        Effect.zipWith(
          step("slow", payload, Effect.as(slow.await, ann)),
          Effect.andThen(step("first", payload, Effect.as(first.await, ann)), step("second", payload)),
          (found) => found,
          { concurrent: true }
        )
      )
    )
    const running = yield* Effect.forkChild(here(Main.execute(ann)))
    yield* eventually(
      Effect.sync(() => ran.length),
      2
    )
    yield* forget("ann")
    yield* Effect.andThen(first.open, Effect.delay(slow.open, 100))
    expect(yield* Fiber.join(running)).toEqual(annErased)
    expect(ran.toSorted()).toEqual([`first ${ann.email}`, "second nobody", `slow ${ann.email}`])
  })

  test("a real value of someone who has been forgotten is neither stored nor passed on, also in a transaction", function* () {
    const { ran, step } = makeSteps()
    const lookUp = Effect.flatMap(step("find", bob, Effect.succeed(ann)), (found) => step("send", found))
    const { here } = yield* engine(Main.toLayer(() => Effect.orDie(Storage.transaction(lookUp))))
    yield* forget("ann")
    expect(yield* here(Main.execute(ann))).toEqual(annErased)
    expect([ran, yield* inTheClear]).toEqual([[`find ${bob.email}`, "send nobody"], []])
  })

  test("a body that skips a recorded step once its subject is forgotten is suspended, and told why", function* () {
    const { step } = makeSteps()
    const send = (payload: Contact) =>
      Personal.isForgotten(payload.email) ? Effect.succeed(payload) : step("send", payload)
    const waitIfKnown = ({ email }: Contact) => (Personal.isForgotten(email) ? Effect.void : DurableDeferred.await(Go))
    const { executions, here } = yield* engine(Main.toLayer((payload) => Effect.tap(send(payload), waitIfKnown)))
    const { id } = yield* here(settle(ann))
    yield* Effect.andThen(forget("ann"), executions.resume(id))
    expect((yield* here(settle(ann))).error).toMatch(/step "send".* a value that has been forgotten/)
  })

  test("a key store that is down is waited for", function* () {
    const { ran, step } = makeSteps()
    let calls = 0
    const down = new StorageError({ reason: "Unavailable", problem: "the key store is down" })
    const { here } = yield* Effect.updateService(
      engine(Main.toLayer((payload) => step("send", payload))),
      KeyStore.KeyStore,
      (store) => ({
        ...store,
        get: (subjects) =>
          Effect.suspend(() => (++calls > 6 && calls % 2 === 0 ? Effect.fail(down) : store.get(subjects)))
      })
    )
    expect([yield* here(Main.execute(ann)), ran]).toEqual([ann, [`send ${ann.email}`]])
    expect(calls).toBeGreaterThan(10)
  })

  test("a value whose key a failover loses before its commit is encrypted again", function* () {
    const keys = yield* KeyStore.KeyStore
    const outcomes: Array<string> = []
    const loseKey = yield* Effect.cached(keys.remove([{ tenant: "", kind: "customer", id: "ann" }]))
    const { here } = yield* Effect.updateService(
      engine(Main.toLayer(Effect.succeed)),
      EventStore.EventStore,
      (store) => ({
        ...store,
        commit: (commit, waits) =>
          Effect.andThen(commit.appends.length > 0 ? loseKey : Effect.void, store.commit(commit, waits)).pipe(
            Effect.tap((outcome) => Effect.sync(() => outcomes.push(outcome)))
          )
      })
    )
    expect((yield* here(settle(ann))).status).toBe("completed")
    expect(yield* here(Main.execute(ann))).toEqual(ann)
    expect(outcomes.filter((outcome) => outcome === "epoch changed")).toHaveLength(1)
  })

  test("a key that is merely missing suspends the execution, which goes on once it is back", function* () {
    const { executions, here } = yield* engine(Main.toLayer((payload) => Effect.as(DurableDeferred.await(Go), payload)))
    const { id } = yield* here(settle(ann))
    const [keys, subject] = [yield* KeyStore.KeyStore, { tenant: "", kind: "customer", id: "ann" }]
    const [value] = yield* keys.get([subject])
    yield* Effect.andThen(keys.remove([subject]), executions.signal(id, Go, undefined))
    expect((yield* here(settle(annErased))).error).toContain("has not been forgotten")
    yield* Effect.andThen(keys.create([{ subject, value: value! }]), executions.resume(id))
    expect(yield* here(Main.execute(ann))).toEqual(ann)
  })

  test("an erasure in one tenant leaves the same id in another alone, and a purged tenant gets no new key", function* () {
    const { here } = yield* engine(Main.toLayer(Effect.succeed), { tenancy: true }).pipe(TenantResolver.actAs("a"))
    const resultIn = (tenant: string) => here(Main.execute(ann)).pipe(TenantResolver.actAs(tenant))
    yield* Effect.all([resultIn("a"), resultIn("b"), TenantResolver.actAs("a")(forget("ann"))])
    expect([yield* resultIn("a"), yield* resultIn("b")]).toEqual([annErased, ann])

    const { purgeTenant } = yield* Effect.provide(Operations.Operations, Operations.layer({}))
    yield* purgeTenant({ tenant: "b", by: "test" })
    expect(yield* outcomeOf(resultIn("b"))).toContain("has been purged")
    expect(yield* (yield* KeyStore.KeyStore).list({ tenant: "b" }, 10)).toEqual([])
  })

  test("an erasure first encrypts what was stored before the fields were personal", function* () {
    const layerOf = ({ Changed, Child, Contact, Main }: typeof current) => {
      const { step } = makeSteps(Contact)
      const body = Effect.fnUntraced(function* (payload: Contact) {
        const of = (label: string) => contact(payload.customerId, label)
        yield* step(`find ${payload.customerId.length}`, of("found"))
        yield* Effect.orDie(Child.execute(of("child")))
        return yield* DurableDeferred.await(Changed)
      })
      return Layer.merge(Main.toLayer(body), Child.toLayer(Effect.succeed))
    }
    const finish = Effect.fnUntraced(function* ({ Changed, Main }: typeof current, payload: Contact) {
      const id = yield* Main.execute(payload, { discard: true })
      yield* (yield* Executions.Executions).signal(id, Changed, contact(payload.customerId, "signal"))
      return yield* Main.execute(payload)
    })
    const old = yield* engine(layerOf(earlier))
    yield* old.here(Effect.andThen(finish(earlier, ann), earlier.Main.execute(bob, { discard: true })))
    yield* eventually(
      Effect.map(inTheClear, (values) => values.length),
      7
    )
    yield* old.stop

    const next = yield* engine(layerOf(current))
    yield* Effect.andThen(next.here(finish(current, contact("carla"))), forget("ann"))
    expect(yield* inTheClear).toEqual([])
    expect(yield* next.here(Main.execute(ann))).toEqual(annErased)
    yield* next.stop

    // Code that knows nothing of this can go on, and stores nothing more in the clear.
    const stale = yield* engine(layerOf(earlier))
    expect(yield* stale.here(finish(earlier, bob))).toEqual(contact("bob", "signal"))
    expect(yield* inTheClear).toEqual([])
  })

  test("a rotation waits for the keys that the encryption of stored executions is making", function* () {
    const old = yield* engine(earlier.Main.toLayer(Effect.succeed))
    yield* Effect.andThen(old.here(earlier.Main.execute(ann)), old.stop)
    yield* (yield* engine(Main.toLayer(Effect.succeed))).here(Main.execute(bob))

    const storage = yield* Storage.Storage
    const masterKey = Redacted.make(`${"A".repeat(43)}=,none`)
    const withMaster = Effect.provideService(Storage.Storage, {
      ...storage,
      settings: { ...storage.settings, masterKey }
    })
    const isEncrypting = Latch.makeUnsafe()
    const rotation = yield* Effect.forkChild(isEncrypting.whenOpen(withMaster(Keys.rotate())))
    yield* withMaster(Personal.encryptStored([])).pipe(
      withStore((store) => ({
        rewrite: (all) => isEncrypting.open.pipe(Effect.andThen(Effect.sleep(400)), Effect.andThen(store.rewrite(all)))
      }))
    )
    expect(yield* Fiber.join(rotation)).toMatchObject({ rewrapped: 2 })
  })

  test("a result that a transaction has rolled back is forgotten too, also if it was stored in the clear", function* () {
    const seen: Array<unknown> = []
    const layerOf = ({ Contact, Main }: typeof current) =>
      Main.toLayer((payload) => {
        const find = makeSteps(Contact).step("find", contact(payload.customerId, "found"))
        const refused = Effect.flip(Storage.transaction(Effect.flatMap(find, (found) => Effect.fail(found))))
        return Effect.tap(refused, (found) => (seen.push((found as Contact).email), DurableDeferred.await(Go))).pipe(
          Effect.as(payload)
        )
      })
    const old = yield* engine(layerOf(earlier))
    const { id } = yield* Effect.tap(old.here(settle(ann, earlier.Main)), old.stop)
    const { executions, here } = yield* engine(layerOf(current))
    yield* Effect.andThen(here(settle(bob)), forget("ann"))
    expect(yield* inTheClear).toEqual([])
    yield* Effect.andThen(executions.signal(id, Go, undefined), here(Main.execute(ann)))
    expect(seen.at(-1)).toEqual(Personal.forgotten)
  })

  test("a step's result that has no id is encrypted where it repeats a personal value", function* () {
    const copy = Activity.make({ name: "copy", success: Schema.String, execute: Effect.succeed(`${ann.email}`) })
    const old = yield* engine(earlier.Main.toLayer((payload) => Effect.as(copy, payload)))
    yield* Effect.andThen(old.here(earlier.Main.execute(ann)), old.stop)
    yield* engine(Main.toLayer(Effect.succeed))
    expect(yield* forget("ann")).toMatchObject({ events: 3 })
    expect(yield* inTheClear).toEqual([])
  })

  test("steps and signals that the new code has not come to keep an erasure from succeeding until they are listed", function* () {
    const { step } = makeSteps(earlier.Contact)
    const body = () => Effect.andThen(step("find 1", contact("bob", "found")), DurableDeferred.await(earlier.Changed))
    const old = yield* engine(earlier.Main.toLayer(body))
    const id = yield* old.here(earlier.Main.execute(ann, { discard: true }))
    yield* old.executions.signal(id, earlier.Changed, contact("bob", "signal"))
    yield* Effect.andThen(old.here(earlier.Main.execute(ann)), old.stop)

    const find = makeSteps().step("find 0", bob)
    yield* listing(Main, [])
    expect(yield* outcomeOf(forget("bob"))).toContain(
      'in the clear: step "find #" of workflow "main", signal "changed" of workflow "main". List'
    )
    yield* listing(Main, [find])
    expect(yield* outcomeOf(forget("bob"))).toContain('in the clear: signal "changed" of workflow "main". List')
    yield* listing(Main, [find, Changed])
    expect(yield* forget("bob")).toMatchObject({ events: 3, isRepeat: false })
    expect(yield* inTheClear).toEqual([])
  })

  test("that also holds for the first personal field of any workflow, and for a second field of one step", function* () {
    const Plain = Workflow.make("plain", { payload: {}, idempotencyKey: () => "" })
    const find = (email: typeof Secret, other: typeof Secret) =>
      Activity.make({
        name: "find",
        success: Schema.Struct({ customerId: Schema.String, found: Schema.Array(Schema.Struct({ email, other })) }),
        execute: Effect.succeed({ customerId: "ann", found: [{ email: ann.email, other: bob.email }] })
      })
    const plain = earlier.Contact.fields.email
    const old = yield* engine(Plain.toLayer(() => Effect.asVoid(find(plain, plain))))
    yield* Effect.andThen(old.here(Plain.execute({})), old.stop)
    yield* Repository.make(Customer)
    expect(yield* outcomeOf(forget("ann"))).toContain('step "find" of workflow "plain"')

    const Again = Workflow.make("plain", { payload: {}, idempotencyKey: () => "again" })
    const next = yield* engine(Again.toLayer(() => Effect.asVoid(find(Secret, plain))))
    yield* Effect.andThen(next.here(Again.execute({})), next.stop)
    expect(yield* outcomeOf(forget("ann"))).toContain('step "find" of workflow "plain"')

    yield* listing(Plain, [find(Secret, Secret)])
    expect([yield* forget("ann"), yield* inTheClear]).toMatchObject([{ events: 2 }, []])
  })

  test("an assumption covers a workflow's results so far, and no erasure reads those again", function* () {
    const Credit = Schema.Struct({ customerId: Schema.String, cents: Schema.Int })
    const credit = Activity.make({
      name: "credit",
      success: Credit,
      execute: Effect.succeed({ customerId: "ann", cents: 1 })
    })
    const { here } = yield* engine(Main.toLayer((payload) => Effect.as(credit, payload)))
    const assuming = (workflow: string) => Personal.forget({ kind: "customer", id: "ann" }, { assumePlain: [workflow] })
    yield* here(Main.execute(ann))
    expect(yield* outcomeOf(assuming("child"))).toContain('step "credit"')
    yield* Effect.andThen(assuming("main"), forget("carla"))
    yield* here(Main.execute(bob))
    expect(yield* outcomeOf(forget("bob"))).toContain('step "credit"')
    yield* listing(Main, [credit])
    expect(yield* forget("bob")).toMatchObject({ events: 2 })
  })

  test("the plan of an erasure counts what executions have in the clear, and changes none of it", function* () {
    const old = yield* engine(earlier.Main.toLayer(Effect.succeed))
    yield* Effect.andThen(old.here(earlier.Main.execute(ann)), old.stop)
    yield* engine(Main.toLayer(Effect.succeed))
    const operations = yield* Effect.provide(Operations.Operations, Operations.layer({ aggregates: [Member] }))
    const subject = { kind: "customer", id: "ann", by: "test" }
    const [plan, mistake] = [yield* operations.planForget(subject), operations.forget({ ...subject, id: "anne" })]
    expect(yield* outcomeOf(mistake)).toContain("nothing was changed")
    expect(yield* inTheClear).toEqual([ann.email])
    expect(plan).toMatchObject({ events: 2, streams: 1, workflows: ["main"] })
    expect(yield* operations.planEncryption).toMatchObject({ workflows: ["main"] })
    expect([yield* operations.forget(subject), yield* inTheClear]).toMatchObject([{ events: 2, streams: 1 }, []])
  })

  test("an import needs the keys of its executions, and an erasure then finds those", function* () {
    const layer = Main.toLayer(Effect.succeed)
    const exported = Effect.gen(function* () {
      yield* (yield* engine(layer)).here(Main.execute(ann))
      const { exportEvents } = yield* Operations.Operations
      return yield* Effect.forEach([false, true], (keys) => Stream.runCollect(exportEvents({ keys })))
    })
    const source = Layer.provideMerge(Operations.layer({}), MemoryStorage.layer)
    const [without, whole] = yield* Effect.provide(Effect.scoped(exported), source, { local: true })
    const { importEvents } = yield* Effect.provide(Operations.Operations, Operations.layer({}))
    expect(yield* outcomeOf(importEvents(Stream.fromArray(without!)))).toMatch(/customer "ann", whose key/)
    yield* importEvents(Stream.fromArray(whole!))
    const { here } = yield* engine(layer)
    expect([yield* here(Main.execute(ann)), yield* forget("ann")]).toMatchObject([ann, { events: 2 }])
  })

  test("an execution that suspends on failure does not store the message of a personal error", function* () {
    class Undeliverable extends Schema.TaggedError<Undeliverable>()("Undeliverable", Contact.fields) {
      override get message() {
        return `cannot write to ${this.email}`
      }
    }
    const Patient = Workflow.make("patient", {
      payload: Contact,
      idempotencyKey: ({ customerId }) => customerId,
      error: Undeliverable
    }).annotate(Workflow.SuspendOnFailure, true)
    const { here } = yield* engine(Patient.toLayer((payload) => Effect.fail(new Undeliverable(payload))))
    expect((yield* here(settle(ann, Patient as never))).error).toMatch(/^Undeliverable, whose message is left out/)
    expect(yield* inTheClear).toEqual([])
  })

  test("a field that names no subject, a missing id and a personal idempotency key are refused", function* () {
    const payload = { email: Personal.of(Schema.String) }
    const Nameless = Workflow.make("nameless", { payload, idempotencyKey: () => "" })
    expect(yield* outcomeOf(engine(Nameless.toLayer(() => Effect.void)))).toMatch(/"payload.email" does not say whose/)

    const ran: Array<string> = []
    const execute = Effect.sync(() => (ran.push("bare"), "a value"))
    const bare = Activity.make({ name: "bare", success: Secret, execute })
    const { here } = yield* engine(Main.toLayer((payload) => Effect.as(bare, payload)))
    expect([(yield* here(settle(ann))).error, ran]).toEqual([expect.stringContaining('idField "customerId"'), []])
    expect(yield* outcomeOf(here(Main.execute(contact(""))))).toMatch(/"customerId" has to say whose/)

    const ByEmail = Workflow.make("by email", { payload: Contact, idempotencyKey: ({ email }) => `${email}` })
    expect(yield* outcomeOf(here(ByEmail.execute(ann)))).toMatch(/idempotencyKey depends on a personal field/)
  })
})
