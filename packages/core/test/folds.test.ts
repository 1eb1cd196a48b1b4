// What the trials of a fold notice, and what they must not take for a change.
import { describe, expect, it } from "@effect/vitest"
import { BigDecimal, Data, DateTime, Effect, HashMap, Option, Result, Schema, SchemaTransformation } from "effect"
import { Aggregate, CheckpointStore, Event, MemoryStorage, Projector, Repository, View } from "eventfold"

const Line = Schema.Struct({ sku: Schema.String, quantity: Schema.Int })
const fields = {
  cents: Schema.Int,
  kind: Schema.Literals(["card", "cash", "voucher"]),
  note: Schema.String,
  at: Schema.Date,
  price: Schema.BigDecimal,
  taxes: Schema.Record(Schema.String, Schema.Int),
  lines: Schema.Array(Line),
  // No generator finds a value for this by itself.
  account: Schema.String.check(Schema.makeFilter((text) => /^acc-\d{8}$/.test(text)))
}
const Paid = Event.make("paid", fields)
const Closed = Event.make("closed", {})
const Row = Schema.Struct({ open: Schema.Boolean, total: Schema.Number, notes: Schema.Array(Schema.String) })

type Step = (row: typeof Row.Type, event: any, envelope: any) => typeof Row.Type | View.Remove
const base = {
  name: "rows",
  version: 1,
  events: [Paid, Closed],
  key: ({ stream }: any) => stream.id,
  schema: Row,
  initial: { open: true, total: 0, notes: [] },
  evolve: {
    paid: ((row, { cents }) => ({ ...row, total: row.total + cents })) as Step,
    closed: ((row) => ({ ...row, open: false })) as Step
  }
}
const onPaid = (paid: Step) => ({ evolve: { ...base.evolve, paid } })
const adding = (amount: (event: any, envelope: any) => number) =>
  onPaid((row, event, envelope) => ({ ...row, total: row.total + amount(event, envelope) }))
const upgraded = (factor: number) => ({
  events: [Paid.upgrade(fields, (old) => ({ ...old, cents: old.cents * factor })), Closed]
})
const withTip = { events: [Event.make("paid", { ...fields, tip: Schema.optional(Schema.Int) }), Closed] }

/** The number of generations after each of these releases has run, and then each again. */
const generationsAfter = (...releases: Array<object>) =>
  Effect.gen(function* () {
    for (const release of [...releases, ...releases])
      yield* Effect.ignore(Projector.catchUp(View.make({ ...base, ...release } as any)))
    return (yield* (yield* CheckpointStore.CheckpointStore).list("rows")).length
  }).pipe(Effect.provide(MemoryStorage.layer))

const limit = 500
const plans: any = { gold: { cents: 900 } }

const edits: Record<string, readonly [object, object]> = {
  "a helper's constant": [adding(({ cents }) => cents * 0.05), adding(({ cents }) => cents * 0.06)],
  rounding: [adding(({ cents }) => Math.floor(cents / 3)), adding(({ cents }) => Math.round(cents / 3))],
  "a round limit in a constant": [
    adding(({ cents }) => Number(cents > limit)),
    adding(({ cents }) => Number(cents >= limit))
  ],
  "a negative limit": [
    onPaid((row, { cents }) => ({ ...row, open: cents < -5300 })),
    onPaid((row, { cents }) => ({ ...row, open: cents < -5400 }))
  ],
  "the rounding of a decimal": [
    adding(({ price }) => Number(BigDecimal.format(BigDecimal.round(price, { scale: 2, mode: "floor" })))),
    adding(({ price }) => Number(BigDecimal.format(BigDecimal.round(price, { scale: 2, mode: "half-even" }))))
  ],
  "a rate from a date on": [19, 21].map((rate) =>
    onPaid((row, { at }) => ({ ...row, total: at >= new Date("2046-07-01") ? rate : 7 }))
  ) as [object, object],
  "a step that parses a text": [3, 1].map((factor) => adding(({ note }) => Number(BigInt(note)) * factor)) as [
    object,
    object
  ],
  "a step that throws on every made-up event": [
    onPaid((row, { note }) => ({ ...row, total: plans[note].cents * 3 })),
    onPaid((row, { note }) => ({ ...row, total: plans[note].cents }))
  ],
  "an entry of a record": [3, 1].map((factor) =>
    onPaid((row, event) => ({ ...row, total: (event.taxes.vat ?? 0) * factor }))
  ) as [object, object],
  "an entry of the metadata that it did not read": [
    {},
    adding(({ cents }, { metadata: { imported } }) => (imported ? 0 : cents))
  ],
  "the use of a new optional field with a name that is in use further in": [
    {},
    {
      events: [Event.make("paid", { ...fields, quantity: Schema.optionalKey(Schema.Int) }), Closed],
      ...adding(({ cents, quantity = 1 }) => cents * quantity)
    }
  ],
  "the sign": [{}, adding(({ cents }) => Math.abs(cents))],
  "a threshold by one": [
    onPaid((row, { cents }) => (cents > 25_000 ? row : { ...row, total: cents })),
    onPaid((row, { cents }) => (cents >= 25_000 ? row : { ...row, total: cents }))
  ],
  "a new threshold": [{}, adding(({ cents }) => Math.min(cents, 100_000))],
  "one literal's branch": [{}, adding(({ cents, kind }) => (kind === "voucher" ? 0 : cents))],
  "a branch on free text": [
    onPaid((row, { cents, note }) => ({ ...row, total: note === "refund" ? -cents : cents })),
    onPaid((row, { cents, note }) => ({ ...row, total: note === "refund" ? 0 : cents }))
  ],
  "a branch on the state": [{}, onPaid((row, { cents }) => (row.open ? { ...row, total: row.total + cents } : row))],
  "the condition for removing a row": [
    onPaid((row, { cents }) => (row.total === cents ? View.remove : row)),
    onPaid((row) => row)
  ],
  "how many items are kept": [
    onPaid((row, { note }) => ({ ...row, notes: [...row.notes, note].slice(-20) })),
    onPaid((row, { note }) => ({ ...row, notes: [...row.notes, note].slice(-30) }))
  ],
  "the case of a text": [
    onPaid((row, { note }) => ({ ...row, notes: [note] })),
    onPaid((row, { note }) => ({ ...row, notes: [note.toLowerCase()] }))
  ],
  "nested lines": [
    adding(({ lines }) => lines.length),
    adding(({ lines }) => new Set(lines.map(({ sku }: any) => sku)).size)
  ],
  "a date's unit": [adding(({ at }) => at.getUTCDate()), adding(({ at }) => at.getUTCDay())],
  "the envelope's time": [
    adding((_, { recordedAt }) => DateTime.toEpochMillis(recordedAt)),
    adding((_, { occurredAt }) => DateTime.toEpochMillis(occurredAt))
  ],
  "the metadata": [{}, adding(({ cents }, { metadata }) => (metadata.userId ? cents : 0))],
  "another event's step": [{}, { evolve: { ...base.evolve, closed: () => View.remove } }],
  "the initial value": [{}, { initial: { ...base.initial, total: 1 } }],
  "the key": [{}, { key: ({ stream }: any) => stream.id.toLowerCase() }],
  "an index": [
    { indexes: { size: (row: any) => row.total > 500 } },
    { indexes: { size: (row: any) => row.total > 900 } }
  ],
  "an upgrade": [upgraded(100), upgraded(10)],
  "the stored form of a row": [{}, { schema: Schema.Struct({ ...Row.fields, total: Schema.FiniteFromString }) }],
  "the use of a new optional field": [{}, { ...withTip, ...adding(({ cents, tip }) => cents + (tip ?? 0)) }]
}

const Reopened = Event.make("reopened", { by: Schema.String })
const nonEdits: Record<string, ReadonlyArray<object>> = {
  minifying: [
    onPaid((row, { cents }) => (cents > 1000 ? row : { ...row, total: row.total + cents })),
    onPaid(new Function("e", "{cents:t}", "return t>1e3?e:{notes:e.notes,total:t+e.total,open:!!e.open}") as Step)
  ],
  "the order of events": [{}, { events: [Closed, Paid] }],
  "a new event": [{}, { events: [Paid, Closed, Reopened], evolve: { ...base.evolve, reopened: () => base.initial } }],
  "a new event with an optional field in the row, and then the old code built again": [
    {},
    {
      events: [Paid, Closed, Reopened],
      schema: Schema.Struct({ ...Row.fields, by: Schema.optionalKey(Schema.String) }),
      evolve: { ...base.evolve, reopened: (row: object, { by }: any) => ({ ...row, by }) }
    },
    adding(({ cents }) => cents + 0)
  ],
  "a new version of an event": [{}, upgraded(1)],
  "a new optional field that it passes over": [{}, withTip],
  "another literal": [
    {},
    { events: [Event.make("paid", { ...fields, kind: Schema.Literals(["gift", "card", "cash", "voucher"]) }), Closed] }
  ],
  "mending a step that threw": [
    adding(({ cents }) => {
      if (cents < 10) throw new Error("too small")
      return cents
    }),
    {}
  ],
  "a loop that would not end on a step of zero": [
    onPaid((row, { cents }) => {
      let total = 0
      while (total < 10) total += cents
      return { ...row, total }
    })
  ],
  "a loop that does not end on a made-up state": [
    onPaid((row) => {
      for (let rest = 10; rest > 0; rest -= row.total);
      return row
    })
  ],
  "any edit, with trials turned off": [{ trials: false }, { trials: false, ...adding(() => 1) }]
}

describe("a view gets a new generation when the edit is to", () => {
  for (const [edit, releases] of Object.entries(edits))
    it.effect(edit, () => Effect.map(generationsAfter(...releases), (count) => expect(count).toBe(2)))
})

describe("a view keeps its rows after", () => {
  for (const [edit, releases] of Object.entries(nonEdits))
    it.effect(edit, () => Effect.map(generationsAfter(...releases), (count) => expect(count).toBe(1)))
})

it.effect("turning trials off does not lead back to the rows of an earlier fold", () =>
  Effect.gen(function* () {
    for (const release of [adding(() => 3), {}]) yield* Projector.catchUp(View.make({ ...base, ...release } as any))
    const untried = View.make({ ...base, trials: false } as any)
    expect((yield* Effect.flip(Projector.catchUp(untried))).message).toContain("Raise its version")
    expect((yield* Effect.flip(View.count(untried)))._tag).toBe("ViewUnavailable")
  }).pipe(Effect.provide(MemoryStorage.layerWith({ waitTimeout: 1 })))
)

it.effect("a fold that draws random values is refused, where its results would be stored", () =>
  Effect.gen(function* () {
    const evolve = { closed: (total: number) => total + Math.random() }
    const options = { name: "random", events: [Closed], schema: Schema.Number, initial: 0, evolve }
    const view = View.make({ ...options, version: 1, key: () => "all" })
    const aggregate = Aggregate.make({ ...options, snapshot: {} })
    for (const error of [yield* Effect.flip(Projector.catchUp(view)), yield* Effect.flip(Repository.make(aggregate))])
      expect(error.message).toContain(`two results for one "closed" event`)
  }).pipe(Effect.provide(MemoryStorage.layer))
)

describe("no state is changed by way of another stream", () => {
  const Put = Event.make("put", { item: Schema.String })
  const Emptied = Event.make("emptied", {})
  const Items = Schema.Struct({ items: Schema.mutable(Schema.Array(Schema.String)) })

  const [none, rare] = [{ items: [] }, "a text that is not in the fold"]

  class Open {
    items: Array<string> = []
    put(item: string) {
      this.items.push(item)
    }
  }
  class Hidden {
    #items: Array<string>
    constructor(items: ReadonlyArray<string> = []) {
      this.#items = [...items]
    }
    get items() {
      return this.#items
    }
  }
  class Described extends Schema.Class<Described>("Described")(Items.fields) {}
  class Structural extends Data.Class<typeof Items.Type> {}
  const via = (make: (items: Array<string>) => any) =>
    Items.pipe(
      Schema.decodeTo(
        Schema.declare((value): value is any => typeof value === "object"),
        SchemaTransformation.transform({ decode: ({ items }) => make(items), encode: ({ items }) => ({ items }) })
      )
    )

  const carts: Record<string, readonly [Schema.Codec<any, unknown>, () => unknown]> = {
    "plain data": [Items, () => ({ items: [] })],
    "a class": [via((items) => Object.assign(new Open(), { items })), () => new Open()],
    "a class with private fields": [via((items) => new Hidden(items)), () => new Hidden()],
    "a Schema.Class": [Described, () => new Described({ items: [] })],
    "a Data.Class": [Items, () => new Structural({ items: [] })]
  }
  for (const [kind, [schema, empty]] of Object.entries(carts))
    it.effect(`a fold that changes ${kind} in place, and returns a constant`, () =>
      Effect.gen(function* () {
        const constant = empty()
        const put = (cart: any, { item }: typeof Put.Type) => (cart.items.push(item), cart)
        const options = {
          name: "cart",
          events: [Put, Emptied],
          schema,
          initial: constant,
          evolve: { put, emptied: () => constant }
        }
        const carts = yield* Repository.make(Aggregate.make(options))
        const view = View.make({ ...options, version: 1, key: ({ stream }) => stream.id })
        const ids = ["a", "b", "c", "d"]
        for (const id of ids)
          yield* carts.save(id, 0, [...(id < "c" ? [] : [Emptied.make({})]), Put.make({ item: id })])
        yield* Projector.catchUp(view)
        for (const id of ids) {
          expect((yield* carts.get(id)).state.items).toEqual([id])
          expect(Option.getOrThrow(yield* View.get(view, id)).items).toEqual([id])
        }
      }).pipe(Effect.provide(MemoryStorage.layer))
    )

  for (const [way, emptied] of Object.entries({
    "returns a constant": () => none,
    "returns a constant in a field": (cart: object) => ({ ...cart, items: none.items }),
    "assigns a constant": (cart: object) => Object.assign(cart, none)
  }))
    for (const trials of [true, false])
      it(`a step that ${way} in a branch that no trial reaches, with trials: ${trials}`, () => {
        const Cart = Aggregate.make({
          name: "cart",
          events: [Put],
          schema: Items,
          initial: { items: [] },
          evolve: {
            put: (cart, { item }) => (item === rare ? (emptied(cart) as typeof cart) : (cart.items.push(item), cart))
          },
          trials
        })
        for (const item of ["a", "b"])
          expect(Aggregate.fold(Cart, [Put.make({ item: rare }), Put.make({ item })])).toEqual({ items: [item] })
      })

  it.effect("a caller or a decision that changes the constant which it was given", () =>
    Effect.gen(function* () {
      const constant = { items: [], byName: HashMap.make(["all", []]) }
      const Lists = Schema.HashMap(Schema.String, Items.fields.items)
      const Cart = Aggregate.make({
        name: "cart",
        events: [Emptied],
        schema: Schema.Struct({ ...Items.fields, byName: Lists }),
        initial: constant,
        evolve: { emptied: () => constant }
      })
      const spoil = ({ byName, items }: typeof Cart.initial) => [
        items.push("x"),
        HashMap.getUnsafe(byName, "all").push("x")
      ]
      const carts = yield* Repository.make(Cart)
      const empty = (id: string) =>
        carts.execute(id, (cart) => (spoil(cart), Result.succeed([Emptied.make({})])), {
          create: true,
          idempotencyKey: "key"
        })
      spoil((yield* carts.save("a", 0, [Emptied.make({})])).state)
      spoil((yield* carts.get("a")).state)
      for (const id of ["a", "a", "b"]) spoil((yield* empty(id)).state)
      spoil(Aggregate.fold(Cart, [Emptied.make({})]))
      const { byName, items } = (yield* carts.get("b")).state
      expect([items, HashMap.getUnsafe(byName, "all")]).toEqual([[], []])
    }).pipe(Effect.provide(MemoryStorage.layer))
  )

  it("an initial state that cannot be copied is refused", () => {
    const options = { name: "cart", events: [Emptied], evolve: { emptied: (cart: any) => cart } }
    expect(() => Aggregate.make({ ...options, schema: Items, initial: new Hidden() })).toThrow("cannot be copied")
  })
})

describe("a view whose fold keeps more than its schema stops, and names the field", () => {
  const Count = Schema.Struct({ count: Schema.Int })
  const more = { count: 1, seen: true }
  const cases: Record<string, readonly [Schema.Codec<any, unknown>, unknown, string]> = {
    "at the top": [Count, more, "at seen."],
    "in an array": [Schema.Struct({ list: Schema.Array(Count) }), { list: [more] }, "at list.0.seen."],
    "in a record, whose keys are data": [Schema.Record(Schema.String, Count), { secret: more }, "at *.seen."],
    "in an Option": [Schema.Option(Count), Option.some(more), "seen."],
    "in a Map": [Schema.ReadonlyMap(Schema.String, Count), new Map([["a", more]]), "seen."],
    "in a HashMap": [Schema.HashMap(Schema.String, Count), HashMap.make(["a", more]), "seen."]
  }
  for (const [where, [schema, value, place]] of Object.entries(cases))
    it.effect(where, () =>
      Effect.gen(function* () {
        const options = { name: "lossy", events: [Closed], schema, initial: value, evolve: { closed: () => value } }
        const view = View.make({ ...options, version: 1, key: ({ stream }) => stream.id })
        const aggregate = Aggregate.make(options)
        yield* (yield* Repository.make(aggregate)).save("a", 0, [Closed.make({})])
        expect((yield* Effect.flip(Projector.catchUp(view))).message).toContain(place)
        expect((yield* Effect.flip(Repository.make(aggregate, { inline: [view] }))).message).toContain(place)
      }).pipe(Effect.provide(MemoryStorage.layer))
    )
})

it.effect("a view may keep an event with its tag, and a record without a prototype", () =>
  Effect.gen(function* () {
    const Noted = Event.make("noted", { text: Schema.String })
    const Note = Schema.Struct({ text: Schema.String })
    const options = {
      name: "notes",
      events: [Noted],
      schema: Schema.Record(Schema.String, Schema.Array(Note)),
      initial: {},
      evolve: { noted: (_: unknown, event: typeof Noted.Type) => Object.groupBy([event], () => "all") as any }
    }
    const view = View.make({ ...options, version: 1, key: ({ stream }) => stream.id })
    yield* (yield* Repository.make(Aggregate.make(options), { inline: [view] })).save("a", 0, [
      Noted.make({ text: "x" })
    ])
    expect(yield* View.get(view, "a")).toEqual(Option.some({ all: [{ text: "x" }] }))
  }).pipe(Effect.provide(MemoryStorage.layer))
)
