import * as Predicate from "effect/Predicate"

const escapedKey = /\\.[^"\\]*"\s*:/
const escapeOrQuote = /\\.|"(\s*:)?/g

/**
 * `JSON.parse`, without a fault that it has in Node 24: once a process has seen the key `"\\"`, it may read `"\t"` as
 * that key (nodejs/node#63785). So where a key has an escape, the keys are parsed apart from their objects.
 */
export const parseJson: (text: string) => ReturnType<typeof JSON.parse> = (text) => {
  if (!text.includes("\\") || !escapedKey.test(text)) return JSON.parse(text)
  const keys: Array<string> = []
  let numbered = ""
  let copied = 0
  let opened: number | undefined
  for (const { 0: token, 1: colon, index } of text.matchAll(escapeOrQuote)) {
    if (token[0] !== '"') continue
    if (opened !== undefined && colon !== undefined) {
      numbered += `${text.slice(copied, opened)}"${keys.length}"`
      copied = index + 1
      keys.push(JSON.parse(text.slice(opened, copied)))
    }
    opened = opened === undefined ? index : undefined
  }
  return JSON.parse(numbered + text.slice(copied), (_, value: unknown) =>
    Predicate.isObject(value)
      ? Object.fromEntries(Object.entries(value).map(([number, field]) => [keys[Number(number)], field]))
      : value
  )
}

/** A record whose keys are in order. */
export const sortedRecord = <A>(entries: Iterable<readonly [string, A]>): Record<string, A> =>
  Object.fromEntries([...entries].sort(([a], [b]) => (a < b ? -1 : 1)))

/** JSON text that does not depend on the order of keys. Stored digests are made from it, so it must not change. */
export const canonicalJson = (json: unknown): string =>
  JSON.stringify(json, (_, value: unknown) => (Predicate.isObject(value) ? sortedRecord(Object.entries(value)) : value))
