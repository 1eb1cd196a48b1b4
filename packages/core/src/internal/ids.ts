import * as SecureRandom from "effect/crypto/SecureRandom"

/** Asking the system for each id's random bits would cost more than the rest of encoding its event. */
let digits = ""
let used = 0

/** A UUIDv7. Ids of one time lie together in an index. */
export const eventId = (now: number): string => {
  if (used === digits.length) [digits, used] = [SecureRandom.randomHexUnsafe(19 * 256), 0]
  const random = digits.slice(used, (used += 19))
  const time = now.toString(16).padStart(12, "0")
  const variant = "89ab"[Number.parseInt(random[18]!, 16) % 4]
  return [
    time.slice(0, 8),
    time.slice(8),
    `7${random.slice(0, 3)}`,
    variant + random.slice(3, 6),
    random.slice(6, 18)
  ].join("-")
}
