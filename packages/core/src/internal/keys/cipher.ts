/**
 * Authenticated encryption with ChaCha20-Poly1305, from `effect/crypto`. A short text takes a seventh of the time that
 * AES-GCM needs through `crypto.subtle`. Random nonces are safe for some four billion encryptions under one key.
 */
import * as Aead from "effect/crypto/Aead"
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Base64 from "effect/encoding/Base64"
import { type Decrypt, tagLength } from "../shared/decryption.ts"

const { implementation, keyLength, nonceLength } = Aead.chacha20Poly1305

const encoder = new TextEncoder()

const scratch = new Uint8Array(4096)

/** A text in UTF-8, until the next call. Making a buffer for it would take a tenth as long as the cipher does. */
const briefly = (text: string): Uint8Array =>
  3 * text.length > scratch.length
    ? encoder.encode(text)
    : scratch.subarray(0, encoder.encodeInto(text, scratch).written)

/** Asking the system for a few random bytes takes as long as an encryption, so it is asked for many at a time. */
const pool = { bytes: new Uint8Array(0) as Uint8Array, used: 0 }

/** What it gives out is wiped from the pool, so no key stays behind there. */
export const randomBytes = (length: number): Uint8Array => {
  if (pool.used + length > pool.bytes.length) [pool.bytes, pool.used] = [SecureRandom.randomBytesUnsafe(4096), 0]
  const bytes = pool.bytes.slice(pool.used, pool.used + length)
  pool.bytes.fill(0, pool.used, (pool.used += length))
  return bytes
}

export const randomKeyBytes = (): Uint8Array => randomBytes(keyLength)

/** Gives the nonce, the ciphertext and the tag, in Base64. Only the same `boundTo` decrypts it again. */
export const encrypt = (key: Uint8Array, plaintext: Uint8Array, boundTo: string): string => {
  const nonce = randomBytes(nonceLength)
  const ciphertext = implementation!.encrypt(key, nonce, plaintext, briefly(boundTo))
  const joined = new Uint8Array(nonceLength + ciphertext.length)
  joined.set(nonce)
  joined.set(ciphertext, nonceLength)
  return Base64.encode(joined)
}

/** It gives nothing unless `encrypt` has made the text, with this key and this `boundTo`. */
export const decrypt = (run: Decrypt, key: Uint8Array, text: string, boundTo: string): Uint8Array | undefined => {
  const decoded = Base64.decode(text)
  if (decoded._tag === "Failure" || decoded.success.length < nonceLength + tagLength || key.length !== keyLength)
    return undefined
  const [nonce, ciphertext] = [decoded.success.subarray(0, nonceLength), decoded.success.subarray(nonceLength)]
  return run(key, nonce, ciphertext, briefly(boundTo))
}

/** The length of what `encrypt` gives for so many bytes. */
export const encryptedLength = (bytes: number): number => 4 * Math.ceil((nonceLength + bytes + tagLength) / 3)
