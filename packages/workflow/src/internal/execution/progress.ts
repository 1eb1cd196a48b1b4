/** How far the body has got in the record. Results do not come in the order of their places, since a signal may be early. */
export interface Progress {
  readonly note: (key: string, place: number) => void
  /** How many results the body has got. */
  readonly count: () => number
  /** The key of the one with the latest place, leaving out the first so many. It is `""` if there is none. */
  readonly latestSince: (count: number) => string
}

export const makeProgress = (): Progress => {
  /** The results that have a later place than all that came after them. */
  const peaks: Array<{ readonly key: string; readonly place: number; readonly index: number }> = []
  let count = 0
  return {
    note: (key, place) => {
      while (peaks.length > 0 && peaks.at(-1)!.place <= place) peaks.pop()
      peaks.push({ key, place, index: count++ })
    },
    count: () => count,
    latestSince: (count) => peaks.find(({ index }) => index >= count)?.key ?? ""
  }
}
