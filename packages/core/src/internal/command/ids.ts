import * as SecureRandom from "effect/crypto/SecureRandom"

/** Asking the system for each append's random bits would cost more than the rest of encoding its event. */
let digits = ""
let used = 0

/** Many appends fall in one millisecond, and share the start of their ids. */
let last = { now: Number.NaN, start: "" }

const startAt = (now: number): string => {
  if (now !== last.now) {
    const time = now.toString(16).padStart(12, "0")
    last = { now, start: `${time.slice(0, 8)}-${time.slice(8)}-7` }
  }
  return last.start
}

/** UUIDv7s for the events of one append. They count up from a random start, so they lie side by side in an index. */
export const eventIds = (now: number): ((index: number) => string) => {
  if (used === digits.length) [digits, used] = [SecureRandom.randomHexUnsafe(19 * 256), 0]
  const random = digits.slice(used, (used += 19))
  const variant = "89ab"[Number.parseInt(random[18]!, 16) % 4]
  const start = `${startAt(now)}${random.slice(0, 3)}-${variant}${random.slice(3, 6)}-${random.slice(6, 12)}`
  const first = Number.parseInt(random.slice(12, 18), 16)
  return (index) => start + ((first + index) % 2 ** 24).toString(16).padStart(6, "0")
}
