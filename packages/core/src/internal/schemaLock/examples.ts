/** Functions cannot be compared, so the lock records what they do. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import { codecOf } from "../codec.ts"
import { parseJson } from "../json.ts"

/** In a struct, as in an event, its key can also be absent. */
const holderOf = memoize((ast: AST.AST) => Schema.Struct({ value: Schema.make<Schema.Codec<unknown, unknown>>(ast) }))

/** A value as JSON, by none of the application's codecs, since a codec and its inverse can change together. */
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

const generate = (schema: Schema.Top): ReadonlyArray<unknown> =>
  Result.getOrElse(
    Result.try(() =>
      Effect.runSync(Arbitrary.sampleEffect(Arbitrary.schema(schema), { count: 60, size: 10, seed: 1 }))
    ),
    () => []
  )

/** The last whole numbers and the last lengths of text that `accepts` takes, which is where a limit would move. */
const edges = (accepts: (stored: unknown) => boolean): ReadonlyArray<unknown> => {
  const along = (make: (size: number) => unknown, doublings: number): Array<unknown> =>
    Array.from({ length: doublings }, (_, power) => [Math.floor(2 ** (power - 1)), 2 ** power] as const).flatMap(
      ([from, to]) => {
        if (accepts(make(from)) === accepts(make(to))) return []
        let [inside, outside] = accepts(make(from)) ? [from, to] : [to, from]
        while (Math.abs(inside - outside) > 1) {
          const middle = Math.floor((inside + outside) / 2)
          if (accepts(make(middle))) inside = middle
          else outside = middle
        }
        return [make(inside)]
      }
    )
  return [along((n) => n, 53), along((n) => -n, 53), along((n) => "a".repeat(n), 10)].flatMap((found) =>
    found.filter((_, index) => index === 0 || index === found.length - 1)
  )
}

const literalsOf = (ast: AST.AST): ReadonlyArray<unknown> => {
  if (AST.isUnion(ast)) return ast.types.flatMap(literalsOf)
  if (AST.isEnum(ast)) return ast.enums.map(([, value]) => value)
  return AST.isLiteral(ast) && typeof ast.literal !== "bigint" ? [ast.literal] : []
}

/** Texts that this schema can store, with what it reads them as: its `examples`, literals, limits, and generated ones. */
export const examplesOf = (ast: AST.AST): Record<string, Schema.Json> => {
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

  const { value: schema } = holder.fields
  const annotated = [ast, ...(ast.checks ?? [])].flatMap(({ annotations }) => annotations?.["examples"] ?? [])
  const generated = generate(schema).flatMap(store)
  // Random stored values come second, since random text can be read as a date in the local time zone.
  if (generated.length < 10)
    generated.push(...generate(Schema.toEncoded(Schema.toCodecJson(schema))).flatMap(storeAgain))
  const bySize = [...new Set(generated)].sort((a, b) => a.length - b.length)
  const texts = [
    ...annotated.flatMap(store),
    ...literalsOf(AST.toEncoded(ast)).flatMap(storeAgain),
    ...edges((stored) => storeAgain(stored).length > 0).flatMap(storeAgain),
    ...Array.from({ length: 10 }, (_, step) => bySize[Math.round((step * (bySize.length - 1)) / 9)] ?? []).flat()
  ]
  return Object.fromEntries(texts.map((text) => [text, Result.getOrThrow(read(ast, text)) ?? null]))
}
