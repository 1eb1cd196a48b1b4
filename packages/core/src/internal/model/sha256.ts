/** SHA-256 in any runtime. Web Crypto will not do: it is absent from pages without HTTPS, and from React Native. */
import { builtInModule } from "./nodeModules.ts"

const primes: Array<number> = []
for (let candidate = 2; primes.length < 64; candidate++) {
  if (primes.every((prime) => candidate % prime !== 0)) primes.push(candidate)
}

/** FIPS 180-4 takes its constants from the first 32 bits of the fractions of the primes' roots. */
const fractionBits = (root: number): number => Math.floor((root % 1) * 2 ** 32)
const initialHash = primes.slice(0, 8).map((prime) => fractionBits(Math.sqrt(prime)))
const roundConstants = primes.map((prime) => fractionBits(Math.cbrt(prime)))

const rotate = (word: number, bits: number): number => (word >>> bits) | (word << (32 - bits))

/** The bytes, a set bit, zeros and the length in bits, which together fill blocks of 64 bytes. */
const padded = (bytes: Uint8Array): DataView => {
  const blocks = new Uint8Array(Math.ceil((bytes.length + 9) / 64) * 64)
  blocks.set(bytes)
  blocks[bytes.length] = 0x80
  const view = new DataView(blocks.buffer)
  view.setBigUint64(blocks.length - 8, BigInt(bytes.length * 8))
  return view
}

type Words = [number, number, number, number, number, number, number, number]

const portable = (text: string): string => {
  const message = padded(new TextEncoder().encode(text))
  const schedule = new Int32Array(64)
  let hash = initialHash
  for (let block = 0; block < message.byteLength; block += 64) {
    for (let t = 0; t < 16; t++) schedule[t] = message.getInt32(block + 4 * t)
    for (let t = 16; t < 64; t++) {
      const [x, y] = [schedule[t - 15]!, schedule[t - 2]!]
      const sigma0 = rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)
      const sigma1 = rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10)
      schedule[t] = schedule[t - 16]! + sigma0 + schedule[t - 7]! + sigma1
    }
    let words = hash
    for (let t = 0; t < 64; t++) {
      const [a, b, c, d, e, f, g, h] = words as Words // there are always eight
      const choice = (e & f) ^ (~e & g)
      const majority = (a & b) ^ (a & c) ^ (b & c)
      const t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice + roundConstants[t]! + schedule[t]!
      const t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority
      words = [(t1 + t2) | 0, a, b, c, (d + t1) | 0, e, f, g]
    }
    hash = hash.map((word, index) => (word + words[index]!) >>> 0)
  }
  return hash.map((word) => word.toString(16).padStart(8, "0")).join("")
}

/** The part of `node:crypto` that is used here. */
interface NodeCrypto {
  readonly hash?: (algorithm: "sha256", text: string) => string
}

const native = builtInModule<NodeCrypto>("node:crypto")?.hash

/** The digest of a text's UTF-8, in hexadecimal. */
export const sha256 = (text: string): string => (native === undefined ? portable(text) : native("sha256", text))
