/** The signals that branches wait for. Finding those that have happened takes no look at those that have not. */
import { entryOf, signalKey, type State } from "../model/state.ts"

export interface Wait {
  /** The name of its signal. */
  readonly name: string
}

export interface Watchlist<A extends Wait> {
  readonly add: (wait: A) => void
  readonly remove: (wait: A) => void
  /** The earliest wait that passes the test, of those whose signal happened before this place. */
  readonly findBefore: (place: number, test?: (wait: A) => boolean) => A | undefined
}

export const makeWatchlist = <A extends Wait>(state: () => State): Watchlist<A> => {
  const open = new Map<string, Set<A>>()
  /** In the order of their places. */
  const happened: Array<{ readonly wait: A; readonly place: number }> = []
  let checkedPlaces = state().places

  const insert = (wait: A, place: number): void =>
    void happened.splice(happened.findLastIndex((other) => other.place <= place) + 1, 0, { wait, place })

  const catchUp = (): void => {
    const { lastSignal, places } = state()
    const fresh = []
    for (let signal = lastSignal; signal !== undefined && signal.place >= checkedPlaces; signal = signal.previous)
      fresh.push(signal)
    checkedPlaces = places
    for (const { name, place } of fresh.toReversed()) {
      for (const wait of open.get(name) ?? []) insert(wait, place)
      open.delete(name)
    }
  }

  return {
    add: (wait) => {
      const place = entryOf(state(), signalKey(wait.name))?.place
      if (place !== undefined) insert(wait, place)
      else open.set(wait.name, (open.get(wait.name) ?? new Set<A>()).add(wait))
    },
    remove: (wait) => {
      if (open.get(wait.name)?.delete(wait)) return
      const index = happened.findIndex((each) => each.wait === wait)
      if (index >= 0) happened.splice(index, 1)
    },
    findBefore: (before, test = () => true) => {
      if (open.size > 0) catchUp()
      for (const { place, wait } of happened) {
        if (place >= before) break
        if (test(wait)) return wait
      }
      return undefined
    }
  }
}
