/**
 * Finds the literals in a fold's source, since its branches usually turn on them. They are used only as inputs to
 * trials.
 */

export interface Literals {
  readonly numbers: ReadonlyArray<number>
  readonly texts: ReadonlyArray<string>
  /** Milliseconds since the epoch. */
  readonly times: ReadonlyArray<number>
  /** The properties that it reads, any of which may be the key of a record. */
  readonly properties: ReadonlyArray<string>
  /** Whether it has a loop with a condition, which may never end if its step is zero or negative. */
  readonly hasOpenLoop: boolean
}

const quoted = /(["'`])((?:\\.|(?!\1)[^\\\n]){1,60})\1/g
const number = /(?<![\w.$])(-?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:e-?\d+)?)/g
const date = /["'`](\d{4}-\d\d-\d\d)/g
const property = /(?<=[\w)\]]\??)\.([a-zA-Z_]\w*)(?![\w(])/g

export const literalsIn = (source: string): Literals => {
  const all = (pattern: RegExp): Array<string> => [
    ...new Set(Array.from(source.matchAll(pattern), (match) => match.at(-1)!))
  ]
  return {
    numbers: all(number)
      .map((digits) => Number(digits.replaceAll("_", "")))
      .filter(Number.isFinite),
    texts: all(quoted),
    times: all(date).map(Date.parse).filter(Number.isFinite),
    properties: all(property),
    hasOpenLoop: /\bwhile\s*\(|\bfor\s*\([^;)]*;/.test(source)
  }
}
