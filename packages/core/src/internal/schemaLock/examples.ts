/** Functions cannot be compared, so the lock records what they do. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import { codecOf } from "../codec/codec.ts"
import { parseJson } from "../codec/json.ts"
import type { Node } from "./file.ts"
import { findAccepted, limitsOf } from "./limits.ts"
import { partsOf } from "./variations.ts"

/** Wraps a schema in a struct, so that its key can also be absent, as in an event. */
const holderOf = memoize((ast: AST.AST) => Schema.Struct({ value: Schema.make<Schema.Codec<unknown, unknown>>(ast) }))

/** A value as JSON. It does not use the application's codecs, since an encoder and its decoder can change together. */
const show = (value: unknown): Schema.Json =>
  parseJson(
    JSON.stringify(value, (_, item: unknown) => {
      if (item instanceof Map || item instanceof Set || item instanceof Uint8Array) return [...item]
      if (typeof item === "bigint") return `${item}n`
      if (typeof item === "number") return Number.isFinite(item) ? item : `(${item})`
      if (item === undefined || typeof item === "symbol") return `(${String(item)})`
      const isOpaque = Predicate.isObject(item) && Object.keys(item).length === 0 && item.constructor !== Object
      return isOpaque && "toString" in item ? String(item) : item
    })
  )

/** What a stored text, or else an absent key, is read as. It succeeds with `undefined` if the key stays absent. */
export const read = (ast: AST.AST, text?: string): Result.Result<Schema.Json | undefined, string> =>
  Result.map(codecOf(holderOf(ast)).decode(text === undefined ? "{}" : `{"value":${text}}`), (holder) =>
    "value" in holder ? show(holder.value) : undefined
  )

/** Predicates on stored JSON. They run thousands of times, so they build neither text nor error messages. */
export const testsOf = memoize((ast: AST.AST) => {
  const json = Schema.toCodecJson(holderOf(ast))
  const [decode, encode] = [Schema.decodeUnknownOption(json), Schema.encodeUnknownOption(json)]
  const holds = (test: () => boolean): boolean => Result.getOrElse(Result.try(test), () => false)
  return {
    canRead: (value: unknown): boolean => holds(() => Option.isSome(decode({ value }))),
    /** Whether the value is written back unchanged. If it is not, no database can hold it. */
    canStore: (value: unknown): boolean =>
      holds(() =>
        Option.exists(
          Option.flatMap(decode({ value }), encode),
          (again) => JSON.stringify(again) === JSON.stringify({ value })
        )
      )
  }
})

const generate = (schema: Schema.Top): ReadonlyArray<unknown> =>
  Result.getOrElse(
    Result.try(() =>
      Effect.runSync(Arbitrary.sampleEffect(Arbitrary.schema(schema), { count: 60, size: 10, seed: 1 }))
    ),
    () => []
  )

const literalsOf = (ast: AST.AST): ReadonlyArray<unknown> => {
  if (AST.isUnion(ast)) return ast.types.flatMap(literalsOf)
  if (AST.isEnum(ast)) return ast.enums.map(([, value]) => value)
  return AST.isLiteral(ast) && typeof ast.literal !== "bigint" ? [ast.literal] : []
}

/** The names of the fields in a schema, and the types of its nodes, among which are its literals. */
export interface Vocabulary {
  readonly fields: ReadonlySet<string | number>
  readonly types: ReadonlySet<string>
}

/** The path and type of each part of a stored text. Each literal counts as a type, since a check may treat it specially. */
const featuresOf = (text: string, { fields, types }: Vocabulary): Array<string> =>
  partsOf(parseJson(text)).flatMap(([path, part]) => {
    if (part === "") return [] // it has too little to vary
    const isLiteral =
      typeof part === "boolean" || types.has(typeof part === "string" ? `'${part}'` : JSON.stringify(part))
    return JSON.stringify([
      path.map((key) => (fields.has(key) ? key : 0)),
      isLiteral || part === null ? part : typeof part
    ])
  })

/** A few of the texts, which between them have as many features as they can. The earlier text wins a tie. */
const covering = (texts: ReadonlyArray<string>, vocabulary: Vocabulary): Array<string> => {
  const candidates = texts.map((text) => ({ text, features: [...new Set(featuresOf(text, vocabulary))] }))
  const chosen: Array<string> = []
  const covered = new Set<string>()
  while (chosen.length < 6) {
    const gains = candidates.map(({ features }) => features.filter((feature) => !covered.has(feature)).length)
    const best = candidates[gains.indexOf(Math.max(1, ...gains))]
    if (best === undefined) break
    chosen.push(best.text)
    for (const feature of best.features) covered.add(feature)
  }
  return chosen
}

/** Texts that are likelier to pass a check than random ones, and easier to read. */
const commonValues = [
  "aaa",
  "AAA",
  "AA",
  "a@example.com",
  "https://example.com/a",
  "2020-01-15",
  "2020-01-15T12:00:00.000Z",
  "1",
  1
]

/** Texts that this schema can store with what it reads them as, and the limits around a few of them. */
export const examplesOf = (ast: AST.AST, vocabulary: Vocabulary): Required<Pick<Node, "examples" | "limits">> => {
  const holder = holderOf(ast)
  const codec = codecOf(holder)
  const store = (value: unknown): Array<string> => {
    const encoded = codec.encode({ value })
    const stored = Result.isSuccess(encoded) ? parseJson(encoded.success.text) : {}
    return "value" in stored ? [JSON.stringify(stored.value)] : []
  }
  const storeAgain = (stored: unknown): Array<string> => {
    const decoded = codec.decode(JSON.stringify({ value: stored }))
    return Result.isSuccess(decoded) ? store(decoded.success.value) : []
  }
  const { canStore } = testsOf(ast)

  const { value: schema } = holder.fields
  const annotated = [ast, ...(ast.checks ?? [])]
    .flatMap(({ annotations }) => annotations?.["examples"] ?? [])
    .flatMap(store)
  const generated = generate(schema).flatMap(store)
  // Random stored values come second, since random text can be read as a date in the local time zone.
  if (generated.length < 10)
    generated.push(...generate(Schema.toEncoded(Schema.toCodecJson(schema))).flatMap(storeAgain))
  const bySize = [...new Set(generated)].sort((a, b) => a.length - b.length)
  const plain = commonValues.filter(canStore).flatMap(storeAgain)
  const found = findAccepted(canStore).flatMap(storeAgain)
  const varied = [...annotated.slice(0, 6), ...covering([...plain, ...bySize, ...found], vocabulary)]
  const texts = [
    ...annotated,
    ...varied,
    ...literalsOf(AST.toEncoded(ast)).flatMap(storeAgain),
    ...found,
    ...Array.from({ length: 10 }, (_, step) => bySize[Math.round((step * (bySize.length - 1)) / 9)] ?? []).flat()
  ]
  return {
    examples: Object.fromEntries(texts.map((text) => [text, Result.getOrThrow(read(ast, text)) ?? null])),
    limits: Object.fromEntries(varied.map((text) => [text, limitsOf(text, canStore)]))
  }
}
