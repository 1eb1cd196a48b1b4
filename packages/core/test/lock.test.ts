import { describe, expect, it, vi } from "@effect/vitest"
import { Arbitrary, DateTime, Effect, Equal, Option, Random, Result, Schema as S, SchemaTransformation } from "effect"
import { Aggregate, Event, EventCodec, type Follower, Projection, SchemaLock, Subscriber } from "eventfold"

type Field = Event.Fields[string]

const aggregate = (events: ReadonlyArray<Event.Any>, options: { name?: string; tenancy?: boolean | "shared" } = {}) =>
  Aggregate.make({
    name: "order",
    ...options,
    events,
    schema: S.Null,
    initial: null,
    evolve: Object.fromEntries(events.map(({ name }) => [name, () => null]))
  })
const app = (...events: ReadonlyArray<Event.Any>) => ({ aggregates: [aggregate(events)] })
const placed = (fields: Event.Fields) => app(Event.make("placed", fields))
const lock = (definitions: SchemaLock.Definitions, text?: string) =>
  Result.getOrThrow(SchemaLock.update(definitions, text)).text
const failure = (result: Result.Result<unknown, Error>) =>
  Result.isFailure(result) ? result.failure.message : "passed"
const verdict = (before: SchemaLock.Definitions, after: SchemaLock.Definitions) =>
  failure(SchemaLock.update(after, lock(before)))

const scaled = (factor: number) =>
  S.Int.pipe(
    S.decodeTo(
      S.Date,
      SchemaTransformation.transform({ decode: (n) => new Date(n * factor), encode: (date) => date.getTime() / factor })
    )
  )
class Money {
  readonly cents: number
  constructor(cents: number) {
    this.cents = cents
  }
}
const money = (factor: number) =>
  S.instanceOf(Money, {
    toEquivalence: () => (a, b) => a.cents === b.cents,
    toCodecJson: () =>
      S.link<Money>()(
        S.Int,
        SchemaTransformation.transform({ decode: (n) => new Money(n * factor), encode: ({ cents }) => cents / factor })
      )
  })
const anything = S.makeFilter(() => true)
const below = (limit: number) => S.Int.check(S.makeFilter((n) => n < limit))
const expecting = (expected: string) => S.Int.check(S.makeFilter(() => true, { expected }))
const shorter = (limit: number) => S.String.check(S.makeFilter((text) => text.length < limit))
const between = (minimum: number, maximum: number) => S.Int.check(S.isBetween({ minimum, maximum }))
const orElse = (value: number) => S.Int.pipe(S.withDecodingDefaultKey(Effect.succeed(value)))
const counts = (value: Record<string, number>) =>
  S.Record(S.String, S.Int).pipe(S.withDecodingDefaultKey(Effect.succeed(value)))
const tree = (fields: Event.Fields) => {
  const Tree: S.Codec<unknown, unknown> = S.Struct({ ...fields, kids: S.Array(S.suspend(() => Tree)) })
  return Tree
}
const classOf = (name: string, fields: Event.Fields): Field => {
  class Made extends S.Class<Made>(name)(fields as {}) {}
  return Made
}
const keyed = (keys: Record<string, string>, more: Event.Fields = {}) =>
  S.Struct({ from: S.String, to: S.String, ...more }).pipe(S.encodeKeys(keys))
const card = (fields: Event.Fields = {}) => S.TaggedStruct("card", fields)
const cash = S.TaggedStruct("cash", {})
const atLeast = (n: bigint) => S.BigInt.check(S.isGreaterThanOrEqualToBigInt(n))
const since = (year: string) => S.Date.check(S.isGreaterThanDate(new Date(year)))

/** From the first to the second is compatible. The way back breaks the field, for the reason given. */
const widenings: Array<[string, Field, Field, string]> = [
  ["Int to Finite", S.Int, S.Finite, "x: it was finite, and is int"],
  ["Finite to Number", S.Finite, S.Number, "x: it was number, and is finite"],
  ["a lower minimum", between(1, 9), between(0, 9), `x: stored values may fail its check "value >= 1"`],
  ["a higher maximum", between(1, 9), between(1, 10), `"value <= 9"`],
  ["an open bound closed", S.Finite.check(S.isLessThan(1)), S.Finite.check(S.isLessThanOrEqualTo(1)), `"value < 1"`],
  ["a longer text", S.String.check(S.isMaxLength(3)), S.String.check(S.isBetweenLength(0, 4)), `"length <= 3"`],
  ["a bigint bound", atLeast(2n ** 60n + 1n), atLeast(2n ** 60n), `"bigint >= 1152921504606846977"`],
  ["a date bound", since("2020"), since("2019"), `"date > 2020`],
  ["a dropped pattern", S.String.check(S.isPattern(/^a/)), S.String, `"matches /^a/"`],
  ["a dropped custom check", below(10), S.Int, `"custom"`],
  ["a custom limit raised", below(999_999), below(1_000_000), "x: a stored 999999 no longer decodes"],
  ["a custom length raised", shorter(40), shorter(41), `x: a stored "${"a".repeat(40)}" no longer decodes`],
  ["another literal", S.Literals(["a", "b"]), S.Literals(["c", "b", "a"]), "x: it no longer takes 'c'"],
  ["literals to text", S.Literals(["a", "b"]), S.NonEmptyString, "x: it no longer takes string"],
  ["a template to text", S.TemplateLiteral(["a", S.Int]), S.String, "x: it was string, and is template"],
  ["null allowed", S.Date, S.NullOr(S.Date), "x: it no longer takes null"],
  ["made optional", S.Int, S.optional(S.Int), "x: it is now required"],
  ["given a default", S.Int, orElse(1), "x: it is now required"],
  ["a default for undefined too", S.Date, S.Date.pipe(S.withDecodingDefault(Effect.succeed(new Date(0)))), "required"],
  ["a new optional field", card(), card({ a: S.optionalKey(S.Int) }), "x.a: it is removed or renamed"],
  ["a new field with a default", card(), card({ a: orElse(0) }), "x.a: it is removed or renamed"],
  ["a new tagged member", S.Union([card(), S.Null]), S.Union([cash, card(), S.Null]), "takes { _tag: 'cash' }"],
  ["inside a member", S.Union([cash, card({ a: S.Int })]), S.Union([card({ a: S.Finite }), cash]), "x.a: it was"],
  ["a later rival", S.String, S.Union([S.String, S.Date]), "x: it no longer takes Date"],
  ["items", S.Array(card({ a: S.Int })), S.Array(card({ a: S.Finite })), "x[].a: it was finite"],
  ["empty arrays allowed", S.NonEmptyArray(S.Int), S.Array(S.Int), "x[0]: it is now required"],
  ["a longer tuple", S.Tuple([S.Int]), S.Tuple([S.Int, S.optionalKey(S.String)]), "x[1]: it is removed"],
  ["a tuple to an array", S.Tuple([S.Int, S.Int]), S.Array(S.Int), "x: its layout has changed"],
  ["a record's values", S.Record(S.String, S.Int), S.Record(S.String, S.Finite), "x.*: it was finite"],
  ["a record's keys", S.Record(S.NonEmptyString, S.Int), S.Record(S.String, S.Int), "x.(key): stored values"],
  ["inside an Option", S.Option(S.Int), S.Option(S.Finite), "x: it was finite"],
  ["inside a nullable Option", S.OptionFromNullOr(S.Int), S.OptionFromNullOr(S.Finite), "it was finite"],
  ["inside a map", S.ReadonlyMap(S.String, S.Int), S.ReadonlyMap(S.String, S.Finite), "x: it was finite"],
  ["inside JSON text", S.fromJsonString(card({ a: S.Int })), S.fromJsonString(card({ a: S.Finite })), "x.a: it was"],
  ["a new default under a custom check", card().check(anything), card({ a: orElse(0) }).check(anything), "x.a: it is"],
  ["inside a class", classOf("A", { a: S.Int }), classOf("B", { a: S.Finite }), "x.a: it was finite"],
  ["inside recursion", tree({ a: S.Int }), tree({ a: S.Finite }), "x.a: it was finite"],
  ["a new renamed key", keyed({ to: "t" }), keyed({ to: "t", a: "b" }, { a: S.optionalKey(S.Int) }), "x.a: it is rem"],
  ["to any JSON", S.Struct({ a: S.Array(S.Int) }), S.Json, "x: it was json, and is struct"]
]

/** Neither way is compatible. */
const changes: Array<[string, Field, Field, string]> = [
  ["String to Date", S.String, S.Date, "x: it was string, and is Date"],
  ["String to BigInt", S.String, S.BigInt, "x: it was string, and is bigint"],
  ["Date to any JSON", S.Date, S.Json, "x: it was Date, and is json"],
  ["Int to millis", S.Int, S.DateFromMillis, "x: it was int, and is Date from int (dateFromMillis)"],
  ["seconds to millis", scaled(1000), S.DateFromMillis, "(custom), and is Date from int (dateFromMillis)"],
  ["another factor", scaled(1000), scaled(1), "was read as"],
  ["a declaration's codec", money(100), money(1), "was read as"],
  ["another encoding of bytes", S.Uint8ArrayFromHex, S.Uint8ArrayFromBase64Url, "(Uint8ArrayFromHex), and is"],
  ["another pattern", S.String.check(S.isPattern(/^a/)), S.String.check(S.isPattern(/^b/)), `"matches /^b/"`],
  ["another default", orElse(0), orElse(1), "x: where it is not stored it was read as 0, and is read as 1"],
  ["more in a default", counts({}), counts({ a: 1 }), `it was read as {}, and is read as {"a":1}`],
  ["a default for an optional field", S.optionalKey(S.Int), orElse(1), "read as absent, and is read as 1"],
  ["a renamed field", card({ a: S.Int }), card({ b: S.Int }), "x.b: it is new and required"],
  ["another encoded key", keyed({ to: "t" }), keyed({ to: "u" }), `x.to: it is no longer read from the stored key "t"`],
  ["swapped keys", keyed({ from: "a", to: "b" }), keyed({ from: "b", to: "a" }), `stored key "a"`],
  [
    "swapped texts of an enum",
    S.Enum({ A: "a", B: "b" }),
    S.Enum({ A: "b", B: "a" }),
    "'a' was the enum's A, and is B"
  ],
  ["a custom check that expects something else", expecting("under 5"), expecting("under 4"), `"custom: under 4"`],
  ["a reordered enum", S.Enum({ Up: 0, Down: 1 }), S.Enum({ Down: 0, Up: 1 }), "0 was the enum's Up, and is Down"],
  ["an earlier rival", S.String, S.Union([S.Date, S.String]), "x: what was stored as string may now be read as Date"],
  ["a rival that JSON tries first", S.String, S.Union([S.String, S.BigInt]), "may now be read as bigint"],
  ["reordered rivals", S.Union([S.Date, S.String]), S.Union([S.String, S.Date]), "Date may now be read as string"],
  ["null for undefined", S.optional(S.Int), S.optional(S.NullOr(S.Int)), "undefined may now be read as null"],
  [
    "a default that takes null",
    S.UndefinedOr(S.Int),
    S.UndefinedOr(S.Int.pipe(S.withDecodingDefault(Effect.succeed(1)))),
    "field x"
  ],
  ["a second match", S.Union([S.Int], { mode: "oneOf" }), S.Union([S.Int, S.Finite], { mode: "oneOf" }), "read as"],
  ["a swapped tuple", S.Tuple([S.Int, S.String]), S.Tuple([S.String, S.Int]), "x[0]: it was int, and is string"],
  ["a required field in recursion", tree({}), tree({ a: S.Int }), "x.a: it is new and required"],
  ["a required field in a class", classOf("A", { a: S.Int }), classOf("A", { a: S.Int, b: S.Int }), "x.b: it is new"],
  [
    "a field among a record's keys",
    S.Record(S.String, S.Finite),
    S.StructWithRest(S.Struct({ a: S.optionalKey(S.Int) }), [S.Record(S.String, S.Finite)]),
    "x.a: it is new, and a stored key may have its name"
  ]
]

/** Both ways are compatible. */
const equivalents: Array<[string, Field, Field]> = [
  ["a brand and a description", S.Int, S.Int.annotate({ description: "Cents" }).pipe(S.brand("Cents"))],
  ["the order of fields", S.Struct({ a: S.Int, b: S.Date }), S.Struct({ b: S.Date, a: S.Int })],
  ["a struct as a class", S.Struct({ a: S.Date }), classOf("A", { a: S.Date })],
  ["the same whole numbers", S.Int.check(S.isGreaterThan(0)), S.Int.check(S.isGreaterThanOrEqualTo(1))],
  ["a renamed member of an enum of texts", S.Enum({ Open: "open" }), S.Enum({ OPEN: "open" })],
  ["a name for a custom check", below(10), below(10).annotate({ identifier: "Digit" })],
  ["a text for a custom check", S.Int.check(anything), expecting("a number")],
  ["an enum as literals", S.Enum({ A: "a", B: "b" }), S.Literals(["b", "a"])],
  ["one of Effect's own, which no generator knows", S.IpAddressFromString, S.IpAddressFromString],
  ["the same custom codec", scaled(1000), scaled(1000)]
]

describe("an edit to a field", () => {
  const edit = (before: Field, after: Field) => verdict(placed({ x: before }), placed({ x: after }))

  it.each(widenings)("passes, and its reverse fails: %s", (_, narrow, wide, problem) => {
    expect(edit(narrow, wide)).toBe("passed")
    expect(edit(wide, narrow)).toContain(problem)
  })

  it.each(changes)("fails both ways: %s", (_, before, after, problem) => {
    expect(edit(before, after)).toContain(problem)
    expect(edit(after, before)).toContain("field x")
  })

  it.each(equivalents)("passes both ways: %s", (_, a, b) =>
    expect([edit(a, b), edit(b, a)]).toEqual(["passed", "passed"])
  )

  it("names the event, the field and the upgrade to write", () =>
    expect(verdict(placed({ id: S.Int }), placed({ id: S.Int, lines: S.Array(S.Int) }))).toBe(
      "Stored events would not be read as they were written:\n" +
        `  "placed" v1, field lines: it is new and required, and no stored event has it. ` +
        "Put v1 back as it was, and make the change as v2: .upgrade({ …, lines: … }, (v1) => ({ … }))"
    ))

  it("may have any name", () => {
    const fields = (schema: Field) => Object.fromEntries(["constructor", "type", "a.b"].map((key) => [key, schema]))
    expect(verdict(placed(fields(S.Int)), placed(fields(S.Finite)))).toBe("passed")
    expect(verdict(placed({}), placed(fields(S.Int)))).toContain("field constructor: it is new")
  })

  it("is judged by the examples that a schema is given, which it needs if none can be generated", () => {
    const code = (...known: Array<string>) => S.String.check(S.makeFilter((text) => known.includes(text)))
    expect(failure(SchemaLock.update(placed({ x: code("Euro") }), undefined))).toMatch(
      /"placed".*field x.*annotate\({ examples/
    )
    const annotated = code("Euro", "Yen").annotate({ examples: ["Euro", "Yen"] })
    expect(edit(annotated, code("Euro"))).toContain(`a stored "Yen" no longer decodes`)
  })

  it("is judged by every literal that a custom codec stores", () => {
    const codes = Array.from({ length: 30 }, (_, index) => `C${index}`)
    const table = (rates: Array<number>) =>
      S.Literals(codes).pipe(
        S.decodeTo(
          S.Int,
          SchemaTransformation.transform({
            decode: (code) => rates[codes.indexOf(code)]!,
            encode: (rate) => codes[rates.indexOf(rate)]!
          })
        )
      )
    const rates = [...codes.keys()]
    const text = lock(placed({ x: table(rates) }))
    for (const index of rates)
      expect(failure(SchemaLock.check(placed({ x: table(rates.with(index, 99)) }), text))).toContain(`"C${index}" was`)
  })

  it.each([
    ["random", S.String.pipe(S.withDecodingDefaultKey(Effect.sync(() => crypto.randomUUID())))],
    ["the time", S.DateTimeUtc.pipe(S.withDecodingDefault(DateTime.now))]
  ])("is refused for a default that is %s", (_, y) =>
    expect(verdict(placed({}), placed({ y }))).toContain("default of field y is not constant")
  )

  it("is refused for a schema without an end", () => {
    const endless = (): S.Codec<unknown, unknown> => S.Array(S.suspend(endless))
    expect(failure(SchemaLock.update(placed({ x: endless() }), undefined))).toContain("refer to a constant")
  })
})

describe("a custom check", () => {
  /** One schema under a loose check and under a tighter one, with the same text. */
  const pair = <A>(schema: S.Codec<A, unknown>, loose: (value: A) => boolean, tight: (value: A) => boolean) =>
    [loose, (value: A) => loose(value) && tight(value)].map((holds) =>
      schema.check(S.makeFilter(holds, { expected: "a valid one" }))
    )
  const always = () => true
  const sum = (all: ReadonlyArray<number>) => all.reduce((a, b) => a + b, 0)
  const isDistinct = (all: ReadonlyArray<unknown>) => new Set(all).size === all.length
  const Span = S.Struct({ from: S.Int, to: S.Int })
  const Stay = S.Struct({ from: S.Date, to: S.Date })
  const Line = S.Struct({ sku: S.String, cents: S.Natural })
  const Payment = S.Struct({ by: S.Literals(["card", "cash", "wire"]), cents: S.Int, note: S.optionalKey(S.String) })
  const hour = 3_600_000

  // prettier-ignore
  const tightenings: Record<string, Array<Field>> = {
    "a number's limit": pair(S.Int, (n) => n <= 1_000_000, (n) => n < 1_000_000),
    "a narrow window": pair(S.Int, (n) => n >= 1900 && n <= 2100, (n) => n >= 1901),
    "one number": pair(S.Int, (n) => n >= 0, (n) => n !== 13),
    "a multiple": pair(S.Int, (n) => n % 5 === 0, (n) => n % 10 === 0),
    "the greatest multiple": pair(S.Int, (n) => n % 100 === 0 && n <= 7500, (n) => n <= 7000),
    "a fraction's limit": pair(S.Finite, (n) => n >= 0 && n <= 0.75, (n) => n <= 0.74),
    "the least fraction": pair(S.Finite, (n) => n > 0, (n) => n >= 0.001),
    "decimal places": pair(S.Finite, (n) => Number(n.toFixed(3)) === n, (n) => Number(n.toFixed(2)) === n),
    "a bigint's limit": pair(S.BigInt, (n) => n < 10n ** 12n, (n) => n < 10n ** 11n),
    "a date's limit": pair(S.Date, (at) => at >= new Date("2000"), (at) => at >= new Date("2001")),
    "a long text": pair(S.String, (text) => text.length <= 65_535, (text) => text.length <= 65_000),
    "the length after a prefix": pair(S.String, (text) => /^https:.{1,200}$/.test(text), (text) => text.length < 200),
    "one character": pair(S.String, (text) => text.length < 99, (text) => !text.includes(";")),
    "the first character": pair(S.String, (text) => /^\w+$/.test(text), (text) => !text.startsWith("_")),
    "two spaces": pair(S.String, always, (text) => !text.includes("  ")),
    "a reserved word": pair(S.String, (text) => text !== "", (text) => text !== "admin"),
    "an address": pair(S.String, (text) => text.includes("@"), (text) => /@.*\./.test(text)),
    "a list of codes": pair(S.String, (text) => ["EUR", "GBP", "USD"].includes(text), (text) => text !== "GBP").map(
      (schema) => schema.annotate({ examples: ["EUR"] })
    ),
    "an array's length": pair(S.Array(S.Int), (all) => all.length <= 500, (all) => all.length <= 499),
    "distinct items": pair(S.Array(S.String), always, isDistinct),
    "the number of distinct items": pair(S.Array(Line), (all) => isDistinct(all.map(({ sku }) => sku)) && all.length <= 50, (all) => all.length < 50),
    "a total": pair(S.Array(Line), (all) => sum(all.map(({ cents }) => cents)) <= 1e6, (all) => sum(all.map(({ cents }) => cents)) < 1e6),
    "a record's size": pair(S.Record(S.String, S.Int), (all) => Object.keys(all).length <= 64, (all) => Object.keys(all).length <= 60),
    "a set's size": pair(S.ReadonlySet(S.Int), (all) => all.size <= 64, (all) => all.size <= 60),
    "equal fields": pair(Span, ({ from, to }) => from <= to, ({ from, to }) => from < to),
    "the distance of two fields": pair(Span, ({ from, to }) => to - from <= 365, ({ from, to }) => to - from <= 364),
    "equal texts": pair(S.Struct({ from: S.String, to: S.String }), always, ({ from, to }) => from === "" || from !== to),
    "the time between two dates": pair(Stay, ({ from, to }) => +to - +from <= 8 * hour, ({ from, to }) => +to - +from <= 7 * hour),
    "a limit for one literal": pair(Payment, ({ by, cents }) => by !== "cash" || cents <= 3000_00, ({ by, cents }) => by !== "cash" || cents <= 2000_00),
    "an optional field's length": pair(Payment, ({ note = "" }) => note.length <= 140, ({ note = "" }) => note.length <= 139)
  }

  it.each(Object.entries(tightenings))("cannot be tightened, and is recorded if loosened: %s", (_, [loose, tight]) => {
    const [wide, narrow] = [placed({ x: loose! }), placed({ x: tight! })]
    expect(failure(SchemaLock.check(wide, lock(wide)))).toBe("passed")
    expect(verdict(wide, narrow)).toMatch(/field x: a stored .* no longer decodes/)
    expect(verdict(narrow, wide)).toBe("passed")
    expect(failure(SchemaLock.check(wide, lock(narrow)))).toContain("is changed")
  })

  it.each<[string, (x: Field) => Field]>([
    ["an optional field of an array's items", (x) => S.Array(S.Struct({ a: S.optional(x) }))],
    ["a union", (x) => S.Union([cash, card({ a: S.NullOr(x) })])],
    ["a record of options", (x) => S.Record(S.String, S.Option(x))],
    ["a class", (x) => classOf("A", { a: x })],
    ["JSON text", (x) => S.fromJsonString(S.Tuple([x]))],
    ["recursion", (x) => tree({ a: x })]
  ])("cannot be tightened inside %s", (_, around) => {
    const [loose, tight] = tightenings["equal fields"]!.map((x) => placed({ x: around(x) }))
    expect(verdict(loose!, tight!)).toContain("no longer decodes")
  })

  it("is the same however its code is written", () => {
    const spelled = Span.check(S.makeFilter((span) => !(span.to < span.from)))
    expect(lock(placed({ x: spelled }))).toBe(lock(placed({ x: Span.check(S.makeFilter((s) => s.from <= s.to)) })))
  })

  it("may read the clock", ({ onTestFinished }) => {
    onTestFinished(() => void vi.useRealTimers())
    const past = () =>
      placed({
        at: S.Date.check(S.makeFilter((at) => at <= new Date())),
        seconds: S.Int.check(S.makeFilter((seconds) => seconds <= Date.now() / 1000))
      })
    const text = lock(past())
    vi.setSystemTime(Date.now() + 400 * 24 * hour)
    expect(failure(SchemaLock.check(past(), text))).toBe("passed")
  })
})

describe("whenever the lock takes an edit, what the old schema stored is read as the same value", () => {
  const pool = [...new Set([...widenings, ...changes, ...equivalents].flatMap(([, a, b]) => [a, b]))]
  const wrappers: Array<(x: Field, other: Field) => Field> = [
    (x) => S.Array(x),
    (x) => S.Option(x),
    (x) => S.NullOr(x),
    (x) => S.Struct({ a: S.optional(x) }),
    (x, other) => S.Union([other, x]),
    (x, other) => S.Union([x, other]),
    (x, other) => S.Union([S.Struct({ a: other }), S.Struct({ a: x })]),
    (x, other) => S.Union([x, other], { mode: "oneOf" }),
    (x) => S.Tuple([S.Int, x]),
    (x) => S.Record(S.String, S.Struct({ a: x })),
    (x) => tree({ a: x })
  ]

  /** A field that was added with a default is all that the new value may have more. */
  const keeps = (old: any, value: any): boolean => {
    if (Equal.equals(old, value)) return true
    if (Option.isOption(old)) return Option.isOption(value) && keeps(Option.toArray(old), Option.toArray(value))
    const isPlain = (each: any) => each?.constructor === Object || S.isSchema(each?.constructor)
    const comparable = Array.isArray(old) ? old.length === value?.length : isPlain(old) && isPlain(value)
    return comparable && Object.keys(old).every((key) => keeps(old[key], value[key]))
  }

  /** Tries each edit, and gives how many passed. */
  const tryEdits = (before: Field, afters: ReadonlyArray<Field>) => {
    const old = Event.make("placed", { x: before })
    const locked = SchemaLock.update(app(old), undefined)
    const values = Result.try(() =>
      Effect.runSync(Arbitrary.sampleEffect(Arbitrary.schema(old), { count: 40, seed: 7 }))
    )
    if (Result.isFailure(locked) || Result.isFailure(values)) return 0
    const stored = values.success.flatMap((value) =>
      Option.toArray(Result.getSuccess(EventCodec.make([old]).encode(value)))
    )
    return afters.filter((after) => {
      const now = Event.make("placed", { x: after })
      const passes = Result.isSuccess(SchemaLock.update(app(now), locked.success.text))
      expect(passes || after !== before, `unchanged: ${locked.success.text}`).toBe(true)
      for (const row of passes ? stored : []) {
        const stream = { tenant: "", aggregate: "order", id: "1" }
        const header = { id: "1", stream, version: 1, metadata: "{}", recordedAt: 0, occurredAt: null }
        const read = Result.getOrUndefined(EventCodec.make([now]).decodeEvent({ ...row, ...header }))
        if (!keeps(row.event, read)) expect.fail(`${row.payload} from ${locked.success.text} to ${lock(app(now))}`)
      }
      return passes
    }).length
  }

  const seed = Number(process.env["EVENTFOLD_TEST_SEED"] ?? 1)

  it.effect(`for random edits of nested schemas, with seed ${seed}`, () =>
    Effect.gen(function* () {
      const pick = <A>(all: ReadonlyArray<A>) =>
        Effect.map(Random.nextIntBetween(0, all.length - 1), (index) => all[index]!)
      let passed = 0
      for (let round = 0; round < 100; round++) {
        const [, a, b] = yield* pick([...widenings, ...changes])
        const [other, third] = [yield* pick(pool), yield* pick(pool)]
        const [inner, outer, another] = [yield* pick(wrappers), yield* pick(wrappers), yield* pick(wrappers)]
        const around = round % 2 === 0 ? (x: Field) => x : (x: Field) => outer(x, third)
        const forms = [a, b, inner(a, other), inner(b, other), inner(a, third), another(a, other)].map(around)
        passed += tryEdits(forms[round % 4]!, forms)
      }
      expect(passed).toBeGreaterThan(120)
    }).pipe(Random.withSeed(seed))
  )
})

describe("the events of an application", () => {
  const V1 = Event.make("placed", { euros: S.Int })
  const V2 = V1.upgrade({ cents: S.Int }, ({ euros }) => ({ cents: euros * 100 }))
  const Paid = Event.make("paid", { cents: S.Int })
  const book = (event: Event.Any, name = "book") =>
    Projection.make({ name, version: 1, events: [event], handle: () => Effect.void, reset: Effect.void })

  it("keep every version, their aggregate, its name and its tenancy", () => {
    expect(verdict(app(V2), app(V1))).toContain(`"placed" v2: this version is gone`)
    expect(verdict(app(V2), placed({ cents: S.Int }))).toContain(`"placed" v1, field euros: it is removed`)
    expect(verdict(app(V1, Paid), app(V1))).toContain(`"paid": aggregate "order" no longer lists it`)
    const moved = { aggregates: [aggregate([V1]), aggregate([Paid], { name: "bill" })] }
    expect(verdict(app(V1, Paid), moved)).toContain(`"paid": aggregate "order" no longer lists it`)
    expect(verdict(app(V1), { aggregates: [aggregate([V1], { name: "sale" })] })).toContain(`"order": no aggregate`)
    expect(verdict(app(V1), { aggregates: [aggregate([V1], { tenancy: true })] })).toContain("tenancy has changed")
    const shared = { aggregates: [aggregate([V1], { tenancy: "shared" })] }
    expect(lock(shared)).toBe(lock(app(V1)))
  })

  it("may gain events, versions and wider fields, which the check wants recorded", () => {
    const wider = app(
      Event.make("placed", { euros: S.Finite }).upgrade({}, () => ({})),
      Paid
    )
    const text = lock(app(V1))
    expect(Result.getOrThrow(SchemaLock.update(wider, text)).changes).toEqual([
      `"paid" v1 of aggregate "order" is new`,
      `"placed" v1 of aggregate "order" is changed`,
      `"placed" v2 of aggregate "order" is new`
    ])
    expect(failure(SchemaLock.check(wider, text))).toMatch(/compatible.*"paid" v1.*schema update/)
    expect(failure(SchemaLock.check(wider, lock(wider, text)))).toBe("passed")
    expect(failure(SchemaLock.check(app(V1, Paid), lock(wider, text)))).toContain("it was finite, and is int")
  })

  it("are not updated past a break, unless that very name was never deployed", () => {
    const edited = app(Event.make("placed", { euros: S.String }), Event.make("paid", {}))
    const update = (...neverDeployed: Array<string>) =>
      SchemaLock.update(edited, lock(app(V1, Paid)), { neverDeployed })
    expect(failure(update())).toMatch(/"paid" v1.*\n.*"placed" v1/)
    expect(failure(update("paid", "order"))).toMatch(/written:\n {2}"placed" v1[^\n]*$/)
    expect(Result.getOrThrow(update("paid", "placed")).text).toBe(lock(edited))
  })

  it("record a custom check that takes more, so that it cannot be narrowed again", () => {
    const [narrow, wide] = [placed({ x: below(1000) }), placed({ x: below(2000) })]
    expect(failure(SchemaLock.check(wide, lock(narrow)))).toContain("is changed")
    expect(failure(SchemaLock.check(narrow, lock(wide, lock(narrow))))).toContain("a stored 1999 no longer decodes")
  })

  it("get new examples when only a function of one that was never deployed has changed", () => {
    const [before, after] = [placed({ at: scaled(1000) }), placed({ at: scaled(1) })]
    expect(Result.getOrThrow(SchemaLock.update(after, lock(before), { neverDeployed: ["placed"] })).text).toBe(
      lock(after)
    )
  })

  it("include those that only a follower defines, which it may stop reading", () => {
    const before = { followers: [book(V1)] }
    const edited = Event.make("placed", { euros: S.String })
    expect(verdict(before, { followers: [book(edited)] })).toContain(`"placed" v1, field euros`)
    expect(verdict(before, { followers: [book(edited, "renamed")] })).toContain(`"placed" v1, field euros`)
    expect(verdict(before, { ...app(edited), followers: [book(edited)] })).toContain(`"placed" v1, field euros`)
    expect(verdict(before, { followers: [book(Paid)] })).toBe("passed")
  })

  it("include those of a subscriber's handlers", () => {
    const mail = (...events: Array<Event.Any>) => {
      const handlers = events.map((event, i) =>
        Subscriber.handler({ name: `h${i}`, events: [event], handle: () => Effect.void })
      )
      return { followers: [Subscriber.make({ name: "mail", from: "now", handlers })] }
    }
    const noted = (note: Field) => Event.make("placed", { note })
    expect(verdict(mail(V1, noted(S.String)), mail(V1, noted(S.String)))).toBe("passed")
    expect(verdict(mail(V1, noted(S.String)), mail(V1, noted(S.Date)))).toContain(`"placed" v1, field note`)
  })

  it("must be readable by a follower's own definition, which may leave fields out", () => {
    const update = (event: Event.Any) => failure(SchemaLock.update({ ...app(V2), followers: [book(event)] }, undefined))
    expect(update(V1)).toContain(`v2: this version is gone. Give follower "book" the definition that aggregate "order"`)
    expect(update(Event.make("placed", {}).upgrade({}, () => ({})))).toBe("passed")
  })

  it("let a follower read more or fewer of the fields that an aggregate writes", () => {
    const reading = (event: Event.Any) => ({ ...app(V1), followers: [book(event)] })
    const [none, all] = [reading(Event.make("placed", {})), reading(Event.make("placed", { euros: S.Int }))]
    expect([verdict(none, all), verdict(all, none), verdict(none, reading(V1))]).toEqual(["passed", "passed", "passed"])
    expect(verdict(all, reading(Event.make("placed", { euros: S.String })))).toContain("field euros")
  })

  it("do not gain one that a follower would take for another of the same name", () => {
    const before = { ...app(V1), followers: [book(V1)] }
    const bets = aggregate([Event.make("placed", { horse: S.String })], { name: "bet" })
    expect(verdict(before, { ...before, aggregates: [...before.aggregates, bets] })).toMatch(
      /field euros.*follower "book".*aggregate "bet".*name the aggregates/
    )
  })

  it("may share a name if each follower or handler names its aggregates", () => {
    const Bet = Event.make("placed", { horse: S.String })
    const [orders, bets] = [aggregate([V1]), aggregate([Bet], { name: "bet" })]
    const handle = () => Effect.void
    const update = (follower: Follower.Any) =>
      failure(SchemaLock.update({ aggregates: [orders, bets], followers: [follower] }, undefined))
    const reading = (...aggregates: Array<Aggregate.Any>) =>
      Projection.make({ name: "book", version: 1, aggregates, events: [V1], handle, reset: Effect.void })
    expect(update(reading(orders))).toBe("passed")
    expect(update(reading(orders, bets))).toContain("field euros")
    const handlers = [
      Subscriber.handler({ name: "orders", aggregates: [orders], events: [V1], handle }),
      Subscriber.handler({ name: "bets", aggregates: [bets], events: [Bet], handle })
    ]
    expect(update(Subscriber.make({ name: "mail", from: "now", handlers }))).toBe("passed")
  })
})

describe("the file", () => {
  const fields = { status: S.Literals(["open", "paid"]), note: S.optionalKey(S.NonEmptyString), at: S.DateFromMillis }
  const definitions = placed({ ...fields, due: scaled(1000) })
  const text = lock(definitions)

  it("shows each field, in an order that the code's does not affect", () => {
    expect(JSON.parse(lock(placed(fields))).aggregates.order.events.placed.v1.fields).toEqual({
      at: { type: "Date", via: "dateFromMillis", from: "int" },
      note: { type: "string", optional: true, checks: ["length >= 1"] },
      status: { type: "union", of: ["'open'", "'paid'"] }
    })
    expect(lock(placed({ due: scaled(1000), ...fields }))).toBe(text)
  })

  it("is the same in every time zone", ({ onTestFinished }) => {
    onTestFinished(() => void vi.unstubAllEnvs())
    const lockIn = (zone: string) => {
      vi.stubEnv("TZ", zone)
      return lock(placed({ at: S.OptionFromOptionalKey(S.Date), due: S.OptionFromNullOr(S.DateFromString) }))
    }
    expect(lockIn("Asia/Tokyo")).toBe(lockIn("America/Lima"))
  })

  const reversed = (_: string, value: unknown) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value

  it.each([
    ["with CRLF", text.replaceAll("\n", "\r\n")],
    ["with a byte order mark", `\uFEFF${text}`],
    ["on one line, with its keys in another order", JSON.stringify(JSON.parse(text), reversed)]
  ])("means the same %s, and is then left alone", (_, saved) => {
    expect(failure(SchemaLock.check(definitions, saved))).toBe("passed")
    expect(failure(SchemaLock.check(placed({ ...fields, due: scaled(1) }), saved))).toContain("field due")
    expect(lock(definitions, saved)).toBe(saved)
  })

  it.each([
    ["it is empty", " \n"],
    ["merge conflict markers", text.replace(/^.*"at": .*$/m, "<<<<<<< HEAD\r\n$&\r\n=======\r\n$&\r\n>>>>>>> main")],
    ["not UTF-8", Buffer.from(`\uFEFF${text}`, "utf16le").toString()],
    ["not JSON", text.slice(0, -20)],
    ["not a lock that this release wrote", "{}"],
    ["eventfoldSchemaLock", text.replace(": 1,", ": 2,")],
    ["cheks", text.replace(`"checks"`, `"cheks"`)]
  ])("is neither passed nor overwritten when the message says: %s", (cause, saved) => {
    for (const run of [SchemaLock.check, SchemaLock.update])
      expect(failure(run(definitions, saved))).toMatch(new RegExp(`damaged: .*${cause}`))
  })

  it("is called damaged whichever word or number in it is changed", () => {
    const places = [...text.matchAll(/\w+/g)].filter(([word]) => word !== "checksum")
    expect(places.length).toBeGreaterThan(50)
    for (const { 0: word, index } of places) {
      const other = { true: "false", false: "true", int: "string" }[word] ?? (word === "7" ? "8" : "7")
      const saved = text.slice(0, index) + other + text.slice(index + word.length)
      expect(failure(SchemaLock.check(definitions, saved)), word).toContain("damaged")
    }
  })

  describe("as 0.1.0 wrote it, without checksums and limits", () => {
    const old = (definitions: SchemaLock.Definitions) =>
      JSON.stringify(JSON.parse(lock(definitions)), (key, value) =>
        /^(checksum|limits)$/.test(key) ? undefined : value
      )

    it("passes, and gains its checksums at the next update", () => {
      expect(failure(SchemaLock.check(placed(fields), old(placed(fields))))).toBe("passed")
      expect(lock(placed(fields), old(placed(fields)))).toBe(lock(placed(fields)))
    })

    it("needs an update if it has a custom check, and guards what it did until then", () => {
      const before = placed({ x: below(10) })
      expect(failure(SchemaLock.check(before, old(before)))).toMatch(/lacks the limits.*schema update/)
      expect(failure(SchemaLock.update(placed({ x: below(9) }), old(before)))).toContain("a stored 9 no longer")
    })

    it("is read whatever its schemas", () => {
      for (const x of [...widenings, ...changes, ...equivalents].flatMap(([, a, b]) => [a, b]))
        expect(failure(SchemaLock.update(placed({ x }), old(placed({ x }))))).toBe("passed")
    })

    it.each([
      [`"int"`, `"itn"`],
      [`"int"`, `"Int"`],
      [`"int"`, `""`],
      [`"int"`, `"#1"`],
      [`"int"`, `"struct"`],
      [`"int"`, "7"],
      [`"int"`, "null"],
      [`"Date"`, `"Dtae"`],
      [`"union"`, `"string"`],
      [`"struct"`, `"array"`],
      [`"'open'"`, `"'open"`],
      [`"length >= 1"`, `"length >= one"`],
      [`"dateFromMillis"`, `"dateFromMilis"`],
      [`,"from":"int"`, ""],
      [`"v1"`, `"v2"`]
    ])("is called damaged where %s has become %s", (whole, damaged) =>
      expect(failure(SchemaLock.check(placed(fields), old(placed(fields)).replace(whole, damaged)))).toContain(
        "damaged"
      )
    )
  })

  it("must exist, and have something to lock", () => {
    expect(failure(SchemaLock.check(definitions, undefined))).toContain("the file is missing")
    expect(failure(SchemaLock.update({}, undefined))).toContain("no aggregates or followers")
  })
})
