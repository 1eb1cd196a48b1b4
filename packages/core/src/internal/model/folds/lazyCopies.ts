/**
 * Copies of a large state, each of whose fields is copied when it is first read. A decision or a caller that looks at a
 * total does not pay for the thousand items beside it. This is safe only if nobody ever changes the original.
 */
import { memoize } from "effect/Function"
import { copyParts } from "./copies.ts"

/** Throws where `copyParts` would, but copies no plain data. */
const ensureCopyable = (value: unknown): void => {
  if (typeof value !== "object" || value === null) return
  const prototype = Object.getPrototypeOf(value)
  if (prototype === Object.prototype) for (const key in value) ensureCopyable((value as Record<string, unknown>)[key])
  else if (Array.isArray(value)) for (const item of value) ensureCopyable(item)
  else if (prototype === Map.prototype || prototype === Set.prototype)
    for (const part of value as Iterable<unknown>) ensureCopyable(part)
  else copyParts(value)
}

/** It has to be known now that the later copies will succeed, since a state that cannot be copied must not be cached. */
export const canCopyLazily = memoize((state: object): boolean => {
  try {
    ensureCopyable(state)
    return Object.getPrototypeOf(state) === Object.prototype
  } catch {
    return false
  }
})

/** Fails on an object that is frozen or sealed. */
const makeOrdinary = (holder: object, key: string, value: unknown): boolean =>
  Reflect.defineProperty(holder, key, { value, writable: true, enumerable: true, configurable: true })

/** The field becomes an ordinary one when it is first read or written. */
const deferField = (copy: object, key: string, original: object): void => {
  let own: unknown
  Object.defineProperty(copy, key, {
    get() {
      own ??= copyParts(original)
      makeOrdinary(this, key, own)
      return own
    },
    set(value) {
      if (!makeOrdinary(this, key, value))
        throw new TypeError(`Cannot assign to "${key}" of a state that is frozen or sealed`)
    }
  })
}

/** For a state that `canCopyLazily`. The copy has no further key, since `Equal.equals` compares hidden ones too. */
export const copyLazily = (state: object): object => {
  const copy = { ...state }
  for (const [key, field] of Object.entries(state))
    if (typeof field === "object" && field !== null) deferField(copy, key, field)
  return copy
}
