/** Makes any text fit to be a key on every storage: a view's key, an index entry, a stream id or a fingerprint. */
import * as Digest from "effect/crypto/Digest"
import * as Effect from "effect/Effect"
import { isStorable, limits, overBytes } from "./limits.ts"

/** The lowest character that text can hold. It marks a digest, and ends the range of one exact entry. */
export const lowest = "\x01"

const isPlain = (key: string): boolean =>
  isStorable(key) && !key.includes(lowest) && overBytes("a key", key, limits.idBytes) === undefined

const digest = (key: string): Effect.Effect<string> =>
  Digest.Digest.use(({ digestHex }) => digestHex(Digest.sha256, new TextEncoder().encode(JSON.stringify(key)))).pipe(
    Effect.map((hex) => `${key.slice(0, 100).toWellFormed().replaceAll("\0", lowest)}${lowest}${hex}`),
    Effect.provide(Digest.layerWebCrypto)
  )

/** The key itself where every storage can hold it. Otherwise its start, which keeps it near its place, and its digest. */
export const storedKey = (key: string): Effect.Effect<string> => (isPlain(key) ? Effect.succeed(key) : digest(key))
