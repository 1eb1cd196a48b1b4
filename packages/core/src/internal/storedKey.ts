/** Makes any text fit to be a key on every storage: a view's key, an index entry or a stream id. */
import * as Digest from "effect/crypto/Digest"
import * as Effect from "effect/Effect"
import { builtInModule } from "./builtIns.ts"
import { isStorable, limits, overBytes } from "./limits.ts"

/** The lowest character that text can hold. It marks a digest, and ends the range of one exact entry. */
export const lowest = "\x01"

const isPlain = (key: string): boolean =>
  isStorable(key) && !key.includes(lowest) && overBytes("a key", key, limits.idBytes) === undefined

/** The part of `node:crypto` that is used here. */
interface NodeCrypto {
  readonly hash?: (algorithm: "sha256", text: string) => string
}

const nativeHash = builtInModule<NodeCrypto>("node:crypto")?.hash

/** Web Crypto is the second choice: it is slower, and answers from another thread, in an order that no seed decides. */
const sha256 = (text: string): Effect.Effect<string> =>
  nativeHash !== undefined
    ? Effect.sync(() => nativeHash("sha256", text))
    : Digest.Digest.use(({ digestHex }) => digestHex(Digest.sha256, new TextEncoder().encode(text))).pipe(
        Effect.provide(Digest.layerWebCrypto)
      )

const digest = (key: string): Effect.Effect<string> =>
  Effect.map(
    sha256(JSON.stringify(key)),
    (hex) => `${key.slice(0, 100).toWellFormed().replaceAll("\0", lowest)}${lowest}${hex}`
  )

/** The key itself where every storage can hold it. Otherwise its start, which keeps it near its place, and its digest. */
export const storedKey = (key: string): Effect.Effect<string> => (isPlain(key) ? Effect.succeed(key) : digest(key))

/**
 * A command's fingerprint as a digest, with no part in the clear. Format 1 held its `storedKey`, so that is what is
 * digested, here as in the migration. No `storedKey` has this form, which lets the migration tell the two apart.
 */
export const storedFingerprint = (fingerprint: string): Effect.Effect<string> =>
  Effect.map(Effect.flatMap(storedKey(fingerprint), sha256), (hex) => `${lowest}sha256:${hex}`)
