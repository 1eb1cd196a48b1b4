/**
 * The results that a branch is about to ask for. One may be stored well before its branch hears so, or be held up by a
 * transaction, and the results after it have to wait all the same.
 */
import { outcomeOf, type State } from "../model/state.ts"

export interface Claims {
  readonly add: (key: string) => void
  /** Says whether there was such a claim. */
  readonly remove: (key: string) => boolean
  /** Of those that are stored, the place of the first. It is `Infinity` if there is none. */
  readonly firstPlace: () => number
  /** Gives up those that are stored. */
  readonly dropStored: () => void
}

export const makeClaims = (state: () => State): Claims => {
  const [unstored, places] = [new Set<string>(), new Map<string, number>()]
  let checked = state()

  const add = (key: string): void => {
    const place = outcomeOf(state(), key)?.place
    if (place === undefined) return void unstored.add(key)
    unstored.delete(key)
    places.set(key, place)
  }

  return {
    add,
    remove: (key) => unstored.delete(key) || places.delete(key),
    firstPlace: () => {
      if (checked !== state()) unstored.forEach(add)
      checked = state()
      let first = Infinity
      for (const place of places.values()) first = Math.min(first, place)
      return first
    },
    dropStored: () => places.clear()
  }
}
